//! Rules for 64-bit code without call frame information, whose prologue shows that it keeps a frame.

use super::rule::{CFA, Rule, Value};
use super::{Arch, FramePc};
use crate::cursor::Cursor;
use crate::symbols::Code;

/// How far into a function the compiler may move the instructions that set its frame up.
const PROLOGUE_SIZE: usize = 32;

pub(super) fn rule(code: &Code, arch: Arch, place: FramePc) -> Option<Rule> {
    let elf = code.binary.elf();
    if place.interrupted && code.is_stub(place.pc) {
        return frameless(arch);
    }
    let start = code.binary.symbols().function_at(place.inside(arch))?.address;
    let function = elf.bytes_at(start)?;
    let position = usize::try_from(place.pc - start).ok()?;
    match arch {
        Arch::X86_64 => x86_64(function, position, place.interrupted),
        Arch::Arm64 => arm64(function, position, place.interrupted),
        Arch::X86 | Arch::Arm => None,
    }
}

/// The state at a function's first and last instruction.
pub(super) fn frameless(arch: Arch) -> Option<Rule> {
    let stack_pointer = arch.stack_pointer();
    Some(match arch.link_register() {
        Some(link) => {
            Rule::inferred(Value::Register(stack_pointer, 0), Value::Register(link, 0), Vec::new())
        }
        None => {
            let word = i64::from(arch.word_size());
            Rule::inferred(
                Value::Register(stack_pointer, word),
                Value::Stored(CFA, -word),
                Vec::new(),
            )
        }
    })
}

/// A frame of `size` bytes that starts at `base` with the saved frame pointer and return address.
pub(super) fn framed(base: u8, size: i64, frame_pointer: u8) -> Option<Rule> {
    let saved = vec![(frame_pointer, Value::Stored(CFA, -size))];
    Some(Rule::inferred(Value::Register(base, size), Value::Stored(CFA, 8 - size), saved))
}

fn x86_64(function: &[u8], position: usize, interrupted: bool) -> Option<Rule> {
    const RBP: u8 = 6;
    const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
    const PUSH_RBP: u8 = 0x55;
    const MOV_RSP_RBP: [u8; 3] = [0x48, 0x89, 0xe5];
    const RET: u8 = 0xc3;
    let push = if function.starts_with(&ENDBR64) { ENDBR64.len() } else { 0 };
    if interrupted && (position <= push || function.get(position) == Some(&RET)) {
        return frameless(Arch::X86_64);
    }
    let set_up = function.windows(3).take(PROLOGUE_SIZE).position(|bytes| bytes == MOV_RSP_RBP)?;
    if function.get(push) != Some(&PUSH_RBP) {
        return None;
    }
    framed(if position <= set_up { Arch::X86_64.stack_pointer() } else { RBP }, 16, RBP)
}

fn arm64(function: &[u8], position: usize, interrupted: bool) -> Option<Rule> {
    const X29: u8 = 29;
    const MOV_X29_SP: u32 = 0x9100_03fd;
    const RET: u32 = 0xd65f_03c0;
    let instruction = |at: usize| Cursor::new(function.get(at..)?, false).u32();
    let find = |test: &dyn Fn(u32) -> bool| {
        (0..PROLOGUE_SIZE).step_by(4).find(|&at| instruction(at).is_some_and(test))
    };
    // stp x29, x30, [sp, #-size]!
    let push = find(&|word| word & 0xffe0_7fff == 0xa9a0_7bfd);
    if interrupted && (position <= push.unwrap_or(0) || instruction(position) == Some(RET)) {
        return frameless(Arch::Arm64);
    }
    let size = i64::from(0x80 - (instruction(push?)? >> 15 & 0x7f)) * 8;
    framed(
        if position <= find(&|word| word == MOV_X29_SP)? {
            Arch::Arm64.stack_pointer()
        } else {
            X29
        },
        size,
        X29,
    )
}
