//! The decoders against objdump, on each processor's C library.

use std::collections::HashMap;
use std::process::Command;

use debug_info::{Binary, DebugSearch, SymbolKind};

use super::{Arch, Flow, Instruction, Register, ZERO, decode};

/// Calls `check` with each instruction of the exported functions, and objdump's mnemonic and operands.
fn compare(target: &str, library: &str, check: impl Fn(&Instruction, &str, &str) -> bool) {
    let binary = Binary::open(library, &DebugSearch::default()).unwrap();
    let arch = Arch::of(binary.elf()).unwrap();
    let mut objdump = Command::new(format!("{target}-objdump"));
    objdump
        .args((arch == Arch::X86_64).then_some("-Mintel"))
        .args((arch == Arch::Arm).then_some("-Mreg-names-raw"));
    let listing = objdump.args(["-d", "--no-show-raw-insn", library]).output().unwrap().stdout;
    let listing = String::from_utf8(listing).unwrap();
    let lines = listing.lines().filter_map(|line| {
        let (address, text) = line.trim().split_once(":\t")?;
        let text = text.split(['@', '<']).next()?.split("//").next()?.trim_start_matches("lock ");
        Some((
            u64::from_str_radix(address, 16).ok()?,
            text.split_once([' ', '\t']).unwrap_or((text, "")),
        ))
    });
    let texts: HashMap<_, _> = lines.collect();
    let (mut compared, mut faults) = (0, Vec::new());
    for function in binary.symbols().iter().filter(|it| it.kind == SymbolKind::Function) {
        let range = function.address..function.address + function.size;
        for instruction in decode(&binary, arch, &[range]).unwrap_or_default() {
            // Without mapping symbols objdump reads constants as code, and may then be out of step.
            let Some((mnemonic, operands)) = texts.get(&instruction.address) else { continue };
            let is_data = mnemonic.is_empty()
                || operands.contains("illegal")
                || operands.contains("undefined");
            compared += 1;
            if !is_data && !check(&instruction, mnemonic, operands.trim()) {
                faults.push(format!("{mnemonic} {operands}: {instruction:x?}"));
            }
        }
    }
    assert!(compared > 50_000, "{compared}");
    assert!(
        faults.is_empty(),
        "{} of {compared}:\n{}",
        faults.len(),
        faults[..faults.len().min(40)].join("\n")
    );
}

fn starts_with_any(text: &str, starts: &str) -> bool {
    starts.split(' ').any(|start| text.starts_with(start))
}

fn writes(instruction: &Instruction, register: Option<Register>) -> bool {
    register.is_none() || instruction.steps.iter().any(|step| step.written() == register)
}

fn has_target_of(instruction: &Instruction, operands: &str) -> bool {
    match instruction.flow {
        Flow::Jump(target) | Flow::Call(Some(target)) => operands.ends_with(&format!("{target:x}")),
        _ => true,
    }
}

/// For operands such as `x0, [x1, #8]`.
fn has_arm_address_of(
    instruction: &Instruction,
    operands: &str,
    number: impl Fn(&str) -> Option<Register>,
) -> bool {
    let Some((inside, _)) = operands.split_once(", [").and_then(|(_, rest)| rest.split_once(']'))
    else {
        return true;
    };
    let Some(memory) = instruction.memory else { return false };
    let (base, offset) = inside.split_once(", ").unwrap_or((inside, "#0"));
    let offset = offset.strip_prefix('#').and_then(|offset| offset.parse().ok());
    let is_plain = memory.address.base != ZERO && memory.address.base != super::SCRATCH;
    !is_plain
        || (number(base).is_none_or(|it| it == memory.address.base)
            && offset.is_none_or(|it: i64| it == memory.address.constant))
}

#[test]
fn arm64_agrees_with_objdump() {
    let number = |name: &str| {
        if name == "sp" { Some(31) } else { name.strip_prefix(['x', 'w'])?.parse().ok() }
    };
    compare(
        "aarch64-linux-gnu",
        "/usr/aarch64-linux-gnu/lib/libc.so.6",
        |it, mnemonic, operands| {
            let only_reads = starts_with_any(mnemonic, "st cmp cmn ccm tst cb tb br blr ret");
            (only_reads || writes(it, operands.split(',').next().and_then(number)))
                && has_arm_address_of(it, operands, number)
                && has_target_of(it, operands)
        },
    );
}

#[test]
fn arm_and_thumb_agree_with_objdump() {
    let number = |name: &str| name.strip_prefix('r')?.parse().ok();
    compare(
        "arm-linux-gnueabihf",
        "/usr/arm-linux-gnueabihf/lib/libc.so.6",
        |it, mnemonic, operands| {
            let only_reads =
                starts_with_any(mnemonic, "st cmp cmn tst teq cb bx blx ldm vst vld nop");
            (only_reads
                || it.flow != Flow::Next
                || writes(it, operands.split(',').next().and_then(number)))
                && has_arm_address_of(it, operands, number)
                && has_target_of(it, operands)
        },
    );
}

#[test]
fn x86_64_agrees_with_objdump() {
    let names = "ax dx cx bx si di bp sp 8 9 10 11 12 13 14 15";
    let number = |name: &str| {
        let name = name.strip_prefix(['r', 'e'])?.trim_end_matches('d');
        names.split(' ').position(|known| known == name).map(|number| number as Register)
    };
    compare("x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu/libc.so.6", |it, mnemonic, operands| {
        let only_reads = ["cmp", "test", "bt", "push", "call", "jmp", "mul", "div", "idiv"]
            .contains(&mnemonic)
            || it.flow != Flow::Next
            || (mnemonic == "imul" && !operands.contains(','));
        let touches =
            operands.contains('[') && !mnemonic.contains("lea") && it.flow != Flow::Padding;
        (only_reads || writes(it, operands.split(',').next().and_then(number)))
            && (!touches || it.memory.is_some())
            && has_target_of(it, operands)
    });
}
