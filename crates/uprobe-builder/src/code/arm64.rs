//! Classifies arm64 instructions.

use super::{Effect, Flow, Store, register, signed};
use crate::arch::Arch;

pub(super) fn effect(word: u32, address: u64) -> Effect {
    let target = |shift: u32, bits| address.wrapping_add_signed(signed(word >> shift, bits) * 4);
    let is_frame = |shift| Arch::Arm64.is_frame_register(register(word, shift, 5));
    match word {
        0xd503_201f => Effect::Nop,
        _ if word & 0xfc00_0000 == 0x1400_0000 => Effect::Jump(target(0, 26)),
        _ if word & 0xfc00_0000 == 0x9400_0000 => Effect::Call,
        // b.cond, cbz and cbnz; then tbz and tbnz.
        _ if word & 0xff00_0000 == 0x5400_0000 || word & 0x7e00_0000 == 0x3400_0000 => {
            Effect::Branch(target(5, 19))
        }
        _ if word & 0x7e00_0000 == 0x3600_0000 => Effect::Branch(target(5, 14)),
        _ if word & 0xfe00_0000 == 0xd600_0000 => match word >> 21 & 3 {
            0 => Effect::IndirectJump,
            1 => Effect::Call,
            _ => Effect::Return,
        },
        _ if word & 0x3a40_0000 == 0x2800_0000 => store_pair(word),
        _ if word & 0x3a40_0000 == 0x3800_0000 => store_single(word),
        // An add or sub from sp or x29, which may be one step of several.
        _ if word & 0xbf80_0000 == 0x9100_0000 && is_frame(5) && !is_frame(0) => {
            Effect::TakesAddress(None)
        }
        _ => Effect::Other,
    }
}

/// The kernel can neither step over nor emulate the others (`arm_probe_decode_insn`).
pub(super) fn is_probeable(word: u32) -> bool {
    let is = |(mask, pattern): (u32, u32)| word & mask == pattern;
    let (literal, exception) = ((0x3b00_0000, 0x1800_0000), (0xff00_0000, 0xd400_0000));
    let (msr_immediate, msr) = ((0xfff8_f01f, 0xd500_401f), (0xfff0_0000, 0xd510_0000));
    let authenticated_branch = (0xfe00_0800, 0xd600_0800);
    let is_refused_hint = is((0xffff_f01f, 0xd503_201f))
        // nop, xpaclri, the signing of pointers, and bti.
        && !matches!(word >> 5 & 0x7f, 0 | 7 | 8 | 10 | 24..=27 | 32 | 34 | 36 | 38);
    !(is_exclusive(word)
        || is_refused_hint
        || [literal, exception, msr_immediate, msr, authenticated_branch].into_iter().any(is))
}

pub(super) fn is_exclusive(word: u32) -> bool {
    word & 0x3f00_0000 == 0x0800_0000
}

/// The flow of any instruction but a direct jump or a return.
pub(super) fn flow(word: u32, address: u64) -> Flow {
    match effect(word, address) {
        Effect::Call if word & 0xfc00_0000 == 0x9400_0000 => {
            Flow::Call(Some(address.wrapping_add_signed(signed(word, 26) * 4)))
        }
        Effect::Call => Flow::Call(None),
        Effect::IndirectJump => Flow::Pointer(None),
        // brk and udf.
        _ if word & 0xffe0_001f == 0xd420_0000 || word >> 16 == 0 => Flow::Trap,
        _ => Flow::Next,
    }
}

/// Whether `earlier` adds two registers into the one that `jump` goes through.
pub(super) fn sums_target(earlier: u32, jump: u32) -> bool {
    earlier & 0xff00_0000 == 0x8b00_0000 && register(earlier, 0, 5) == register(jump, 5, 5)
}

/// Whether it loads an element of an array of numbers that are narrower than a pointer.
pub(super) fn loads_table_entry(word: u32) -> bool {
    word & 0x3f20_0c00 == 0x3820_0800 && word >> 30 != 3 && word >> 22 & 3 != 0
}

/// The addresses that `adr`, or `adrp` and `add`, make.
pub(super) fn addresses_taken(words: impl Iterator<Item = (u64, u32)>) -> Vec<u64> {
    let (mut pages, mut addresses) = ([None; 32], Vec::new());
    for (address, word) in words {
        let distance = signed((word >> 5 & 0x7ffff) << 2 | word >> 29 & 3, 21);
        let number = |shift| usize::from(register(word, shift, 5).0);
        match word & 0x9f00_0000 {
            0x1000_0000 => addresses.push(address.wrapping_add_signed(distance)),
            0x9000_0000 => {
                pages[number(0)] = Some((address & !0xfff).wrapping_add_signed(distance << 12))
            }
            _ if word & 0xffc0_0000 == 0x9100_0000 => {
                addresses.extend(pages[number(5)].map(|page| page | u64::from(word >> 10 & 0xfff)));
            }
            _ => {}
        }
    }
    addresses
}

fn is_vector(word: u32) -> bool {
    word >> 26 & 1 == 1
}

fn store_pair(word: u32) -> Effect {
    let each = 4_i64 << if is_vector(word) { word >> 30 } else { word >> 31 };
    let indexed_after = word >> 23 & 3 == 1;
    let offset = if indexed_after { 0 } else { signed(word >> 15, 7) * each };
    Effect::Store(Store {
        base: register(word, 5, 5),
        offset,
        size: 2 * each.unsigned_abs(),
        source: None,
    })
}

fn store_single(word: u32) -> Effect {
    let size = match (word >> 23 & 1 == 1, is_vector(word)) {
        (true, true) => 16_i64,
        // A sign-extending load.
        (true, false) => return Effect::Other,
        (false, _) => 1 << (word >> 30),
    };
    let offset = match (word >> 24 & 1, word >> 21 & 1, word >> 10 & 3) {
        (1, ..) => i64::from(word >> 10 & 0xfff) * size,
        (_, 1, _) => return Effect::OtherStore,
        (_, _, 1) => 0,
        _ => signed(word >> 12, 9),
    };
    // As a source, register 31 is zero.
    let source = Some(register(word, 0, 5)).filter(|source| !is_vector(word) && source.0 != 31);
    Effect::Store(Store { base: register(word, 5, 5), offset, size: size.unsigned_abs(), source })
}
