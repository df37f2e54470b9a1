//! Picks out the ARM and Thumb instructions that move the stack or change the flow of control.

use super::{LR, PC, SP};
use crate::cursor::Cursor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Op {
    /// Leaves the stack pointer and the flow of control alone.
    Other,
    Add {
        to: u8,
        from: u8,
        amount: i64,
    },
    /// Gives a register a value that cannot be followed.
    Clobber(u8),
    /// Loads or stores registers at `offset` from the stack pointer, then moves that by `adjust`.
    Transfer {
        load: bool,
        mask: u16,
        offset: i64,
        adjust: i64,
    },
    Call,
    Jump(u64),
    /// `bx lr`.
    Return,
    /// A jump to a computed address: a tail call, or a switch.
    JumpIndirect,
    /// Makes that many following instructions conditional.
    IfThen(u8),
    /// A jump table or a trap.
    DeadEnd,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Instruction {
    pub op: Op,
    pub size: u8,
    pub conditional: bool,
}

/// Decodes the start of `code`, which lies at `address`. Instructions are little-endian on every
/// ARMv6 and later.
pub(super) fn at(code: &[u8], address: u64, thumb: bool) -> Option<Instruction> {
    let mut code = Cursor::new(code, false);
    let (size, (op, conditional)) = if thumb {
        match u32::from(code.u16()?) {
            first @ 0xe800.. => (4, thumb32(first, code.u16()?.into(), address)),
            only => (2, thumb16(only, address)),
        }
    } else {
        let word = code.u32()?;
        (4, (arm(word, address), word >> 28 < 0xe))
    };
    Some(Instruction { op, size, conditional })
}

fn register(word: u32, shift: u32) -> u8 {
    (word >> shift & 15) as u8
}

fn jump(from: u64, distance: u32, bits: u32) -> Op {
    Op::Jump(from.wrapping_add_signed(((distance << (32 - bits)) as i32 >> (32 - bits)).into()))
}

fn add(to: u8, from: u8, amount: u32, negative: bool) -> Op {
    match (to, from) {
        (PC, LR) if amount == 0 => Op::Return,
        (PC, _) | (_, PC) => clobber(to),
        _ => {
            Op::Add { to, from, amount: if negative { -i64::from(amount) } else { amount.into() } }
        }
    }
}

fn clobber(register: u8) -> Op {
    if register == PC { Op::DeadEnd } else { Op::Clobber(register) }
}

fn branch_to(register: u8) -> Op {
    if register == LR { Op::Return } else { Op::JumpIndirect }
}

fn push(mask: u32, bytes: u32) -> Op {
    Op::Transfer {
        load: false,
        mask: mask as u16,
        offset: -i64::from(bytes),
        adjust: -i64::from(bytes),
    }
}

fn pop(mask: u32, bytes: u32) -> Op {
    Op::Transfer { load: true, mask: mask as u16, offset: 0, adjust: bytes.into() }
}

fn access(load: bool, mask: u32, offset: u32) -> Op {
    Op::Transfer { load, mask: mask as u16, offset: offset.into(), adjust: 0 }
}

fn push_or_pop(is_pop: bool, mask: u32) -> Op {
    (if is_pop { pop } else { push })(mask, 4 * mask.count_ones())
}

fn thumb16(word: u32, address: u64) -> (Op, bool) {
    let (next, low, byte) =
        (address.wrapping_add(4), |shift| register(word, shift) & 7, word & 0xff);
    let high_destination = low(0) | (word >> 4 & 8) as u8;
    let op = match word >> 8 {
        0x1c..=0x1f => add(low(0), low(3), low(6).into(), word & 0x200 != 0),
        0x30..=0x3f => add(low(8), low(8), byte, word & 0x800 != 0),
        0x44 => clobber(high_destination),
        0x46 => add(high_destination, register(word, 3), 0, false),
        0x47 if word & 0x80 != 0 => Op::Call,
        0x47 => branch_to(register(word, 3)),
        0xa8..=0xaf => add(low(8), SP, 4 * byte, false),
        0xb0 => add(SP, SP, 4 * (word & 0x7f), word & 0x80 != 0),
        0xb1 | 0xb3 | 0xb9 | 0xbb => {
            return (jump(next, word >> 2 & 0x3e | word >> 3 & 0x40, 8), true);
        }
        0xb4 | 0xb5 => push_or_pop(false, byte | (word >> 8 & 1) << LR),
        0xbc | 0xbd => push_or_pop(true, byte | (word >> 8 & 1) << PC),
        0xbf if word & 15 != 0 => Op::IfThen(4 - word.trailing_zeros() as u8),
        0xd0..=0xdd => return (jump(next, byte << 1, 9), true),
        0xde => Op::DeadEnd,
        0xe0..=0xe7 => jump(next, word << 1, 12),
        _ => Op::Other,
    };
    (op, false)
}

fn thumb32(first: u32, second: u32, address: u64) -> (Op, bool) {
    if first >> 11 == 0b11110 && second >> 15 == 1 {
        return thumb32_branch(first, second, address.wrapping_add(4));
    }
    let (from, to, byte) = (register(first, 0), register(second, 8), second & 0xff);
    let (one, pair) = (1 << register(second, 12), 1 << register(second, 12) | 1 << to);
    let constant = (first >> 10 & 1) << 11 | (second >> 12 & 7) << 8 | byte;
    let op = match first {
        0xe92d | 0xe8bd => push_or_pop(first == 0xe8bd, second),
        0xe96d => push(pair, 4 * byte),
        0xe8fd => pop(pair, 4 * byte),
        0xe9cd | 0xe9dd => access(first == 0xe9dd, pair, 4 * byte),
        0xf84d if to == 0xd => push(one, byte),
        0xf85d if to == 0xb => pop(one, byte),
        0xf8cd | 0xf8dd => access(first == 0xf8dd, one, second & 0xfff),
        0xed2d | 0xed6d if to & 0xe == 0xa => push(0, 4 * byte),
        0xecbd | 0xecfd if to & 0xe == 0xa => pop(0, 4 * byte),
        0xe8d0..=0xe8df if second >> 5 == 0x780 => Op::DeadEnd,
        _ if first & 0xff70 == 0xf850 && one == 1 << PC => Op::JumpIndirect,
        // With this destination, the arithmetic below is a comparison.
        _ if to == PC => Op::Other,
        0xea4f if second & 0x70f0 == 0 => add(to, register(second, 0), 0, false),
        _ if matches!(first & 0xfbe0, 0xf100 | 0xf1a0) => {
            add(to, from, expand_thumb(constant), first & 0x80 != 0)
        }
        _ if matches!(first & 0xfbf0, 0xf200 | 0xf2a0) => {
            add(to, from, constant, first & 0x80 != 0)
        }
        _ if first & 0xfe00 == 0xea00 || first >> 11 == 0b11110 => Op::Clobber(to),
        _ => Op::Other,
    };
    (op, false)
}

fn thumb32_branch(first: u32, second: u32, next: u64) -> (Op, bool) {
    let (sign, j1, j2, low) =
        (first >> 10 & 1, second >> 13 & 1, second >> 11 & 1, (second & 0x7ff) << 1);
    match second & 0x5000 {
        0 if first >> 7 & 7 == 7 => (Op::Other, false),
        0 => (jump(next, sign << 20 | j2 << 19 | j1 << 18 | (first & 0x3f) << 12 | low, 21), true),
        0x1000 => {
            let high = sign << 24 | (1 ^ j1 ^ sign) << 23 | (1 ^ j2 ^ sign) << 22;
            (jump(next, high | (first & 0x3ff) << 12 | low, 25), false)
        }
        _ => (Op::Call, false),
    }
}

/// The value of a Thumb-2 modified immediate.
fn expand_thumb(constant: u32) -> u32 {
    match constant >> 8 {
        pattern @ 0..=3 => {
            (constant & 0xff) * [1, 0x0001_0001, 0x0100_0100, 0x0101_0101][pattern as usize]
        }
        _ => (0x80 | constant & 0x7f).rotate_right(constant >> 7),
    }
}

fn arm(word: u32, address: u64) -> Op {
    let is = |mask: u32, bits: u32| word & mask == bits;
    if word >> 28 == 0xf {
        return if is(0x0e00_0000, 0x0a00_0000) { Op::Call } else { Op::Other };
    }
    let (from, to, byte) = (register(word, 16), register(word, 12), word & 0xff);
    let (one, pair, split_byte) = (1 << to, 3 << to, word >> 4 & 0xf0 | word & 15);
    match word >> 16 & 0xfff {
        0x92d | 0x8bd => push_or_pop(is(1 << 20, 1 << 20), word & 0xffff),
        0x52d => push(one, word & 0xfff),
        0x49d => pop(one, word & 0xfff),
        0x58d | 0x59d => access(is(1 << 20, 1 << 20), one, word & 0xfff),
        0x16d if is(0xf0, 0xf0) => push(pair, split_byte),
        0x0cd if is(0xf0, 0xd0) => pop(pair, split_byte),
        0x1cd if is(0xd0, 0xd0) => access(is(0x20, 0), pair, split_byte),
        0xd2d | 0xd6d if is(0xe00, 0xa00) => push(0, 4 * byte),
        0xcbd | 0xcfd if is(0xe00, 0xa00) => pop(0, 4 * byte),
        0x12f if is(0xfff0, 0xff10) => branch_to(register(word, 0)),
        0x12f if is(0xfff0, 0xff30) => Op::Call,
        0x1a0 if is(0xff0, 0) => add(to, register(word, 0), 0, false),
        0x280..=0x29f | 0x240..=0x25f => {
            add(to, from, byte.rotate_right(word >> 7 & 30), is(1 << 22, 1 << 22))
        }
        0x080..=0x09f | 0x040..=0x05f | 0x3c0..=0x3df if !is(0x0200_0090, 0x90) => clobber(to),
        0xa00..=0xaff => jump(address.wrapping_add(8), word << 2, 26),
        0xb00..=0xbff => Op::Call,
        0x7f0..=0x7ff if is(0xf0, 0xf0) => Op::DeadEnd,
        0x400..=0x5ff if is(0x0010_f000, 0x0010_f000) => Op::JumpIndirect,
        0x790..=0x79f if to == PC && is(0x10, 0) => Op::DeadEnd,
        _ => Op::Other,
    }
}
