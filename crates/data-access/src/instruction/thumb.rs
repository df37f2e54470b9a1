//! Decodes Thumb and Thumb-2.

use super::arm::{Decoding, Indexing, LR, Operand, Operation, PC, SP, register};
use super::{Flow, Instruction, Register, SCRATCH, Step, Sum, ZERO, bit, bits, signed};

/// `if_then` counts the instructions that an `it` has yet to make conditional.
pub(super) fn decode(bytes: &[u8], address: u64, if_then: &mut u32) -> Option<Instruction> {
    let half = |at: usize| Some(u32::from(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?)));
    let first = half(0)?;
    let length = if first >= 0xe800 { 4 } else { 2 };
    let mut it = Decoding { out: Instruction::new(address, length), pc: address.wrapping_add(4) };
    it.out.conditional = *if_then > 0;
    *if_then = if_then.saturating_sub(1);
    match first {
        0xe800.. => wide(&mut it, first << 16 | half(2)?),
        0xbf01..=0xbfff if first & 15 != 0 => *if_then = 4 - first.trailing_zeros(),
        _ => narrow(&mut it, first),
    }
    Some(it.out)
}

fn narrow(it: &mut Decoding, word: u32) {
    let low = |at| bits(word, at, 3) as Register;
    let (byte, five) = (i64::from(word & 0xff), bits(word, 6, 5));
    let (high, other) = (low(0) | (bits(word, 7, 1) << 3) as Register, register(word, 3));
    let (whole, constant) = (|register| Operand::Scaled(register, 1), Operand::Constant);
    let add_unless = |number| if bit(word, number) { Operation::Subtract } else { Operation::Add };
    let is_load = bit(word, 11);
    match word >> 8 {
        _ if word == 0xbf00 || word == 0x46c0 => it.out.branch("nop", Flow::Padding),
        0x00..=0x17 => {
            it.compute(Operation::Move, low(0), ZERO, Operand::shifted(low(3), word >> 11, five));
        }
        0x18..=0x1b => it.compute(add_unless(9), low(0), low(3), whole(low(6))),
        0x1c..=0x1f => it.compute(add_unless(9), low(0), low(3), constant(low(6).into())),
        0x20..=0x27 => it.compute(Operation::Move, low(8), ZERO, constant(byte)),
        0x28..=0x2f => it.out.steps.push(Step::Compare(byte)),
        0x30..=0x3f => it.compute(add_unless(11), low(8), low(8), constant(byte)),
        0x40..=0x43 => match bits(word, 6, 4) {
            8 | 10 | 11 => {}
            13 => it.multiply(low(0), [low(0), low(3)], ZERO, 1),
            _ => it.out.clobber([low(0)]),
        },
        0x44 => it.compute(Operation::Add, high, high, whole(other)),
        0x46 => it.compute(Operation::Move, high, ZERO, whole(other)),
        0x47 if bit(word, 7) => it.out.branch("blx", Flow::Call(None)),
        0x47 => it.jump_through(other),
        0x48..=0x4f => {
            it.transfer(true, (&[low(8)], 4), (PC, constant(4 * byte)), Indexing::OFFSET)
        }
        0x50..=0x5f => {
            let kind = bits(word, 9, 3);
            let each = [4, 2, 1, 1, 4, 2, 1, 2][kind as usize];
            it.transfer(kind > 2, (&[low(0)], each), (low(3), whole(low(6))), Indexing::OFFSET);
        }
        0x60..=0x8f => {
            let each = [4, 1, 2][(word >> 12) as usize - 6];
            let place = (low(3), constant((five * each).into()));
            it.transfer(is_load, (&[low(0)], each.into()), place, Indexing::OFFSET);
        }
        0x90..=0x9f => {
            it.transfer(is_load, (&[low(8)], 4), (SP, constant(4 * byte)), Indexing::OFFSET);
        }
        0xa0..=0xa7 => it.compute(Operation::Add, low(8), PC, constant(4 * byte)),
        0xa8..=0xaf => it.compute(Operation::Add, low(8), SP, constant(4 * byte)),
        0xb0 => it.compute(add_unless(7), SP, SP, constant(4 * (byte & 0x7f))),
        0xb1 | 0xb3 | 0xb9 | 0xbb => {
            let distance = bits(word, 9, 1) << 6 | bits(word, 3, 5) << 1;
            it.out.branch("cbz", Flow::Jump(it.pc.wrapping_add(distance.into())));
            it.out.conditional = true;
        }
        0xb2 | 0xba => it.out.clobber([low(0)]),
        0xb4 | 0xb5 => it.multiple(0x092d_0000 | bits(word, 8, 1) << LR | word & 0xff),
        0xbc | 0xbd => it.multiple(0x08bd_0000 | bits(word, 8, 1) << PC | word & 0xff),
        0xc0..=0xcf => {
            it.multiple(
                0x08a0_0000 | bits(word, 11, 1) << 20 | bits(word, 8, 3) << 16 | word & 0xff,
            );
        }
        0xd0..=0xdd => {
            it.out.branch("b", Flow::Jump(it.pc.wrapping_add_signed(2 * signed(word, 8))));
            it.out.conditional = true;
        }
        0xde => it.out.branch("udf", Flow::End),
        0xdf => it.out.clobber([0]),
        0xe0..=0xe7 => {
            it.out.branch("b", Flow::Jump(it.pc.wrapping_add_signed(2 * signed(word, 11))));
        }
        _ => {}
    }
}

fn wide(it: &mut Decoding, word: u32) {
    let (from, first, to) = (register(word, 16), register(word, 12), register(word, 8));
    let twelve = bits(word, 26, 1) << 11 | bits(word, 12, 3) << 8 | word & 0xff;
    match word >> 24 {
        0xe8 | 0xe9 if !bit(word, 22) => it.multiple(word),
        0xe8 | 0xe9 => pair_or_exclusive(it, word),
        0xea | 0xeb => {
            let amount = bits(word, 12, 3) << 2 | bits(word, 6, 2);
            compute(it, word, Operand::shifted(register(word, 0), bits(word, 4, 2), amount));
        }
        0xec..=0xee | 0xfc..=0xfe => it.coprocessor(word),
        0xf0..=0xf7 if bit(word, 15) => control(it, word),
        0xf0..=0xf7 if !bit(word, 25) => {
            compute(it, word, Operand::Constant(expand(twelve).cast_signed().into()));
        }
        0xf0..=0xf7 => match (bits(word, 20, 5), u32::from(from) << 12 | twelve) {
            (0, _) => it.compute(Operation::Add, to, from, Operand::Constant(twelve.into())),
            (10, _) => it.compute(Operation::Subtract, to, from, Operand::Constant(twelve.into())),
            (4, half) => it.out.set(to, Sum::constant(half.into())),
            (12, half) => it.out.steps.push(Step::Insert(to, 16, half as u16)),
            _ => it.out.clobber([to]),
        },
        0xf9 if !bit(word, 20) => it.vector_transfer(word),
        0xf8 | 0xf9 => single(it, word),
        0xfb if bits(word, 20, 4) == 0 && bits(word, 5, 3) == 0 => {
            let (addend, sign) = (if first == PC { ZERO } else { first }, [1, -1]);
            it.multiply(to, [from, register(word, 0)], addend, sign[usize::from(bit(word, 4))]);
        }
        0xfb if bit(word, 23) => it.out.clobber([first, to]),
        0xfa | 0xfb => it.out.clobber([to]),
        _ => {}
    }
}

fn compute(it: &mut Decoding, word: u32, with: Operand) {
    let (from, to) = (register(word, 16), register(word, 8));
    let operation = match bits(word, 21, 4) {
        0 => Operation::And,
        1 => Operation::Clear,
        2 if from == PC => Operation::Move,
        8 => Operation::Add,
        13 => Operation::Subtract,
        14 => Operation::SubtractFrom,
        _ => Operation::Other,
    };
    // With the program counter as its result, it is a comparison.
    match (to, operation, with) {
        (PC, Operation::Subtract, Operand::Constant(bound)) => {
            it.out.steps.push(Step::Compare(bound));
        }
        (PC, ..) => {}
        _ => it.compute(operation, to, from, with),
    }
}

/// The value of a modified immediate.
fn expand(twelve: u32) -> u32 {
    match twelve >> 8 {
        pattern @ 0..=3 => {
            (twelve & 0xff) * [1, 0x0001_0001, 0x0100_0100, 0x0101_0101][pattern as usize]
        }
        _ => (0x80 | twelve & 0x7f).rotate_right(twelve >> 7),
    }
}

fn control(it: &mut Decoding, word: u32) {
    let (sign, j1, j2) = (bits(word, 26, 1), bits(word, 13, 1), bits(word, 11, 1));
    let low = bits(word, 0, 11) << 1;
    let high = sign << 24 | (1 ^ j1 ^ sign) << 23 | (1 ^ j2 ^ sign) << 22;
    let far = it.pc.wrapping_add_signed(signed(high | bits(word, 16, 10) << 12 | low, 25));
    match (bit(word, 14), bit(word, 12)) {
        (true, true) => it.out.branch("bl", Flow::Call(Some(far))),
        (true, false) => it.out.branch("blx", Flow::Call(Some(far & !3))),
        (false, true) => it.out.branch("b", Flow::Jump(far)),
        _ if word == 0xf3af_8000 => it.out.branch("nop", Flow::Padding),
        _ if bits(word, 20, 7) == 0x7f => it.out.branch("udf", Flow::End),
        _ if bits(word, 21, 6) == 0x1f => it.out.clobber([register(word, 8)]),
        _ if bits(word, 23, 3) == 7 => {}
        _ => {
            let near = signed(sign << 20 | j2 << 19 | j1 << 18 | bits(word, 16, 6) << 12 | low, 21);
            it.out.branch("b", Flow::Jump(it.pc.wrapping_add_signed(near)));
            it.out.conditional = true;
        }
    }
}

fn pair_or_exclusive(it: &mut Decoding, word: u32) {
    let (base, first, second) = (register(word, 16), register(word, 12), register(word, 8));
    let (is_load, offset) = (bit(word, 20), 4 * i64::from(word & 0xff));
    let name = if is_load { "ldrex" } else { "strex" };
    if bit(word, 24) || bit(word, 21) {
        let place = (base, Operand::Constant(offset).signed(bit(word, 23)));
        let indexing = Indexing { before: bit(word, 24), writes_back: bit(word, 21) };
        it.transfer(is_load, (&[first, second], 4), place, indexing);
    } else if !bit(word, 23) {
        it.out.access(name, Sum::of(base, offset), 4, !is_load);
        it.out.steps.push(if is_load { Step::Load(first, 0) } else { Step::Clobber(second) });
    } else if is_load && bits(word, 5, 3) == 0 {
        let size = 1 << bits(word, 4, 1);
        let entry = it.sum(base, Operand::Scaled(register(word, 0), size));
        it.out.access("tbb", entry, size.cast_unsigned(), false);
        it.out.set(PC, Sum::image(it.pc).indexed(SCRATCH, 2));
        it.out.flow = Flow::IndirectJump;
    } else {
        it.out.access(name, Sum::of(base, 0), 1 << bits(word, 4, 2), !is_load);
        it.out.clobber(if is_load { [first, second] } else { [register(word, 0); 2] });
    }
}

fn single(it: &mut Decoding, word: u32) {
    let (base, first, each) = (register(word, 16), register(word, 12), 1 << bits(word, 21, 2));
    let (offset, indexing) = if base == PC || bit(word, 23) {
        (Operand::Constant(bits(word, 0, 12).into()).signed(bit(word, 23)), Indexing::OFFSET)
    } else if bit(word, 11) {
        let indexing = Indexing { before: bit(word, 10), writes_back: bit(word, 8) };
        (Operand::Constant((word & 0xff).into()).signed(bit(word, 9)), indexing)
    } else {
        (Operand::Scaled(register(word, 0), 1 << bits(word, 4, 2)), Indexing::OFFSET)
    };
    if first == PC && each < 4 {
        it.out.access("pld", it.sum(base, offset), 0, false);
    } else {
        it.transfer(bit(word, 20), (&[first], each), (base, offset), indexing);
    }
}
