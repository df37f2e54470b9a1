//! Rules from `.ARM.exidx` and `.ARM.extab`, as the ARM exception handling ABI defines them.

use debug_info::ElfFile;

use super::state::State;
use super::{LR, PC, SP};
use crate::cursor::Cursor;
use crate::unwind::rule::{Rule, Value};

const CANNOT_UNWIND: u32 = 1;
const COMPACT: u32 = 1 << 31;

pub(super) fn rule(elf: &ElfFile, address: u64) -> Option<Rule> {
    run(&instructions(elf, address)?)
}

/// The target of a 31-bit offset that is stored at `place`.
fn relative(place: u64, word: u32) -> u64 {
    place.wrapping_add_signed(((word << 1) as i32 >> 1).into())
}

fn instructions(elf: &ElfFile, address: u64) -> Option<Vec<u8>> {
    let word = |at: u64| Cursor::new(elf.bytes_at(at)?, !elf.is_little_endian()).u32();
    let index = elf.section(".ARM.exidx")?;
    let entry = |number: u64| index.address.wrapping_add(8 * number);
    let (mut low, mut high) = (0, index.size / 8);
    while low < high {
        let middle = low.midpoint(high);
        if relative(entry(middle), word(entry(middle))?) <= address {
            low = middle + 1
        } else {
            high = middle
        }
    }
    let mut place = entry(low.checked_sub(1)?).wrapping_add(4);
    let mut first = word(place).filter(|&word| word != CANNOT_UNWIND)?;
    if first & COMPACT == 0 {
        place = relative(place, first);
        first = word(place)?;
    }
    let (skipped, more_words) = match first >> 24 {
        0x80 => (1, 0),
        0x81 | 0x82 => (2, first >> 16 & 0xff),
        0x83.. => return None,
        // The address of a personality routine. Those of GCC and Clang are followed by this layout.
        _ => {
            place = place.wrapping_add(4);
            first = word(place)?;
            (1, first >> 24)
        }
    };
    let mut bytes = first.to_be_bytes()[skipped..].to_vec();
    for number in 1..=u64::from(more_words) {
        bytes.extend(word(place.wrapping_add(4 * number))?.to_be_bytes());
    }
    Some(bytes)
}

fn run(instructions: &[u8]) -> Option<Rule> {
    let mut state = State::start();
    let mut bytes = instructions.iter().copied();
    while let Some(byte) = bytes.next() {
        let low = |bits: u8| i64::from(byte & ((1 << bits) - 1));
        let mut pop = |mask: u16| state.transfer(true, mask, 0, 4 * i64::from(mask.count_ones()));
        let skipped = match byte {
            0x00..=0x3f => 4 * low(6) + 4,
            0x40..=0x7f => -4 * low(6) - 4,
            0x80..=0x8f => {
                pop(Some(u16::from_be_bytes([byte, bytes.next()?]) << 4)
                    .filter(|&mask| mask != 0)?);
                continue;
            }
            0x90..=0x9c | 0x9e => {
                state.add(SP, byte & 15, 0);
                continue;
            }
            0xa0..=0xaf => {
                pop(((2 << (byte & 7)) - 1) << 4 | u16::from(byte >> 3 & 1) << LR);
                continue;
            }
            0xb0 => break,
            0xb1 => {
                pop(bytes.next()?.into());
                continue;
            }
            0xb2 => 0x204 + 4 * unsigned_leb128(&mut bytes)?,
            // The rest pop floating-point and coprocessor registers.
            0xb3 => 8 * i64::from(bytes.next()? & 15) + 12,
            0xb8..=0xbf => 8 * low(3) + 12,
            0xc6 | 0xc8 | 0xc9 => 8 * i64::from(bytes.next()? & 15) + 8,
            0xc7 => 4 * i64::from(bytes.next()?.count_ones()),
            0xc0..=0xc5 | 0xd0..=0xd7 => 8 * low(3) + 8,
            _ => return None,
        };
        state.add(SP, SP, skipped);
    }
    // Only the frame that the kernel builds for a signal holds the program counter itself.
    let returns_from_signal = matches!(state.get(PC), Value::Stored(..));
    let rule = state.rule_after_return(if returns_from_signal { PC } else { LR })?;
    Some(Rule { returns_from_signal, is_inferred: false, ..rule })
}

fn unsigned_leb128(bytes: &mut impl Iterator<Item = u8>) -> Option<i64> {
    let mut value = 0;
    for shift in (0..32).step_by(7) {
        let byte = bytes.next()?;
        value |= i64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn locals_vector_registers_and_a_push_add_up() {
        // vsp += 12; pop {d8}; pop {r4, r5, lr}
        let rule = run(&[0x02, 0xc9, 0x80, 0xa9]).unwrap();
        assert_eq!(
            (rule.cfa, rule.return_address),
            (Value::Register(SP, 32), Value::Stored(SP, 28))
        );
    }

    #[test]
    fn a_frame_pointer_replaces_the_stack_pointer() {
        // vsp = r7; vsp += 1032; pop {r7, lr}
        let rule = run(&[0x97, 0xb2, 0x81, 0x01, 0x84, 0x08]).unwrap();
        assert_eq!(
            (rule.cfa, rule.return_address),
            (Value::Register(7, 1040), Value::Stored(7, 1036))
        );
    }

    #[test]
    fn refusal_to_unwind_gives_no_rule() {
        assert_eq!(run(&[0x80, 0x00]), None);
    }
}
