//! Classifies arm64 instructions.

use super::{Effect, Store, register, signed};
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
