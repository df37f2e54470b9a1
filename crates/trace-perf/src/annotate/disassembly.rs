//! Instructions as text, from whichever objdump knows the file's architecture.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::process::{Command, Stdio};

use debug_info::{Binary, ElfFile, Machine};

use super::{Error, Options};

/// The text of each instruction in `range`, by address.
pub(super) fn of(
    binary: &Binary,
    range: Range<u64>,
    options: &Options,
) -> Result<BTreeMap<u64, String>, Error> {
    let elf = binary.elf();
    let cross: &[&str] = match elf.machine() {
        Machine::X86_64 | Machine::X86 => &["x86_64-linux-gnu-objdump"],
        Machine::Arm => &["arm-linux-gnueabihf-objdump", "arm-linux-gnueabi-objdump"],
        Machine::Arm64 => &["aarch64-linux-gnu-objdump"],
        _ => &[],
    };
    let usual = cross.iter().chain(&["objdump", "llvm-objdump"]).map(Path::new);
    let programs: Vec<_> =
        options.objdump.as_deref().map_or_else(|| usual.collect(), |program| vec![program]);
    let mut texts = programs
        .iter()
        .find_map(|program| run(program, elf, &range, options.style.as_deref()))
        .ok_or_else(|| Error::NoDisassembler {
            program: programs[0].to_owned(),
            file: elf.path().to_owned(),
        })?;
    if elf.section(".symtab").is_none() {
        texts.values_mut().for_each(|text| _ = rename_target(text, binary));
    }
    Ok(texts)
}

/// In a stripped file objdump names an address by the nearest exported symbol, however far away.
fn rename_target(text: &mut String, binary: &Binary) -> Option<()> {
    let (before, label) = text.split_once(" <")?;
    let number = before.rsplit([' ', ',', '(']).next()?.trim_start_matches("0x");
    let address = u64::from_str_radix(number, 16).ok()?;
    let symbols = binary.symbols();
    *text = match symbols.function_at(address).or_else(|| symbols.at(address).next()) {
        Some(symbol) => match (debug_info::demangle(symbol.name), address - symbol.address) {
            (name, 0) => format!("{before} <{name}>"),
            (name, offset) => format!("{before} <{name}+{offset:#x}>"),
        },
        None if label.contains("+0x") || label.contains("-0x") => before.to_owned(),
        None => return None,
    };
    Some(())
}

fn run(
    program: &Path,
    elf: &ElfFile,
    range: &Range<u64>,
    style: Option<&str>,
) -> Option<BTreeMap<u64, String>> {
    let mut command = Command::new(program);
    command.args(["--disassemble", "--demangle", "--no-show-raw-insn"]);
    command.args(style.map(|style| format!("--disassembler-options={style}")));
    // In a module, objdump counts from each section's start.
    let mut base = 0;
    if elf.is_relocatable() {
        let section = elf.sections().iter().find(|section| {
            section.executable && range.start.wrapping_sub(section.address) < section.size
        })?;
        command.arg(format!("--section={}", section.name));
        base = section.address;
    }
    command
        .arg(format!("--start-address={:#x}", range.start - base))
        .arg(format!("--stop-address={:#x}", range.end - base));
    let output =
        command.arg(std::path::absolute(elf.path()).ok()?).stdin(Stdio::null()).output().ok()?;
    let instruction = |line: &str| {
        let (address, text) = line.split_once(':')?;
        let address = u64::from_str_radix(address.trim(), 16).ok()?.checked_add(base)?;
        let (operation, operands) =
            text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
        range
            .contains(&address)
            .then(|| (address, format!("{operation:7} {}", operands.trim()).trim_end().to_owned()))
    };
    let instructions: BTreeMap<_, _> =
        String::from_utf8_lossy(&output.stdout).lines().filter_map(instruction).collect();
    (output.status.success() && !instructions.is_empty()).then_some(instructions)
}
