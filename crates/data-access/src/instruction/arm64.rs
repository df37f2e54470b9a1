//! Decodes arm64.

use super::{Flow, Instruction, Origin, Register, SCRATCH, Step, Sum, ZERO, bit, bits, signed};

const SP: Register = 31;

pub(super) fn decode(word: u32, address: u64) -> Instruction {
    let mut out = Instruction::new(address, 4);
    match bits(word, 25, 4) {
        0b1000 | 0b1001 => with_constant(&mut out, word),
        0b1010 | 0b1011 => control(&mut out, word),
        0b0100 | 0b0110 | 0b1100 | 0b1110 => transfer(&mut out, word),
        0b0101 | 0b1101 => with_registers(&mut out, word),
        0b0111 | 0b1111 if leaves_vector_unit(word) => out.clobber([or_zero(word, 0)]),
        0b0111 | 0b1111 => {}
        0 if word >> 16 == 0 => out.branch("udf", Flow::End),
        // SVE and SME.
        _ if bit(word, 31) => out.access("other", Sum::UNKNOWN, 0, true),
        _ => out.clobber([or_sp(word, 0)]),
    }
    out
}

/// A register field in which 31 is the stack pointer.
fn or_sp(word: u32, low: u32) -> Register {
    bits(word, low, 5) as Register
}

fn or_zero(word: u32, low: u32) -> Register {
    Some(or_sp(word, low)).filter(|&register| register != SP).unwrap_or(ZERO)
}

fn finish(out: &mut Instruction, word: u32, step: Step) {
    out.steps.push(step);
    out.steps.extend(step.written().filter(|_| !bit(word, 31)).map(Step::Narrow));
}

fn with_constant(out: &mut Instruction, word: u32) {
    let (to, operation) = (or_zero(word, 0), bits(word, 29, 2));
    let step = match bits(word, 23, 3) {
        0 | 1 => {
            let distance = signed(bits(word, 5, 19) << 2 | operation, 21);
            let page = Sum::image(out.address & !0xfff).plus(distance << 12);
            let near = Sum::image(out.address).plus(distance);
            return out.set(to, if bit(word, 31) { page } else { near });
        }
        2 => {
            let amount = i64::from(bits(word, 10, 12)) << (12 * bits(word, 22, 1));
            let sum = Sum::of(or_sp(word, 5), if bit(word, 30) { -amount } else { amount });
            match (bit(word, 29), to) {
                (true, ZERO) => Step::Compare(amount),
                _ => Step::Set(or_sp(word, 0), sum),
            }
        }
        4 => match (operation, or_zero(word, 5)) {
            (0, _) => Step::Mask(or_sp(word, 0), bit_pattern(word)),
            (1, ZERO) => Step::Set(or_sp(word, 0), Sum::constant(bit_pattern(word))),
            (3, _) => Step::Mask(to, bit_pattern(word)),
            _ => Step::Clobber(or_sp(word, 0)),
        },
        5 => {
            let (shift, half) = (16 * bits(word, 21, 2), bits(word, 5, 16));
            match operation {
                0 => Step::Set(to, Sum::constant(!(i64::from(half) << shift))),
                2 => Step::Set(to, Sum::constant(i64::from(half) << shift)),
                _ => Step::Insert(to, shift, half as u16),
            }
        }
        6 if operation != 1 => {
            let (rotation, top) = (bits(word, 16, 6), bits(word, 10, 6));
            let shift = (32_u32 << bits(word, 31, 1)).wrapping_sub(rotation);
            let scaled = |factor| Sum::constant(0).indexed(or_zero(word, 5), factor);
            match (rotation, top) {
                (0, 31) => return out.steps.extend([Step::Set(to, scaled(1)), Step::Narrow(to)]),
                _ if top < rotation && (1..32).contains(&shift) => {
                    Step::Set(to, scaled(1 << shift))
                }
                _ => Step::Clobber(to),
            }
        }
        3 => Step::Clobber(or_sp(word, 0)),
        _ => Step::Clobber(to),
    };
    finish(out, word, step);
}

/// The constant of a logical instruction: a rotated run of ones, repeated.
fn bit_pattern(word: u32) -> i64 {
    let Some(order) = (bits(word, 22, 1) << 6 | !bits(word, 10, 6) & 63).checked_ilog2() else {
        return -1;
    };
    let width = 1 << order;
    let run = u64::MAX >> (63 - (bits(word, 10, 6) & (width - 1)));
    let repeated = (0..64).step_by(width as usize).fold(0, |all, shift| all | run << shift);
    repeated.rotate_right(bits(word, 16, 6)).cast_signed()
}

fn with_registers(out: &mut Instruction, word: u32) {
    let (to, first, second) = (or_zero(word, 0), or_zero(word, 5), or_zero(word, 16));
    let sign = |number| if bit(word, number) { -1 } else { 1 };
    let step = match bits(word, 21, 8) {
        // orr with the zero register.
        0x50 if bits(word, 29, 2) == 1 && first == ZERO && bits(word, 10, 6) < 32 => {
            Step::Set(to, Sum::constant(0).indexed(second, 1 << bits(word, 10, 6)))
        }
        0x58 if bits(word, 10, 6) < 32 => {
            Step::Set(to, Sum::of(first, 0).indexed(second, sign(30) << bits(word, 10, 6)))
        }
        0x59 => {
            let index = extended(out, word, second);
            let sum = Sum::of(or_sp(word, 5), 0).indexed(index, sign(30) << bits(word, 10, 3));
            Step::Set(if bit(word, 29) { to } else { or_sp(word, 0) }, sum)
        }
        // Conditional comparisons.
        0xd2 => return,
        0xd4 if !bit(word, 30) && bits(word, 10, 2) == 0 => Step::Choose(to, [first, second]),
        // madd, smaddl and umaddl.
        0xd8 | 0xd9 | 0xdd => {
            out.steps.push(Step::Multiply(SCRATCH, [first, second]));
            Step::Set(to, Sum::of(or_zero(word, 10), 0).indexed(SCRATCH, sign(15)))
        }
        _ => Step::Clobber(to),
    };
    finish(out, word, step);
}

/// The register that holds `register` once it is extended as bits 13 and 14 say.
fn extended(out: &mut Instruction, word: u32, register: Register) -> Register {
    match bits(word, 13, 2) {
        3 => return register,
        2 => out.steps.extend([Step::Set(SCRATCH, Sum::of(register, 0)), Step::Narrow(SCRATCH)]),
        _ => out.clobber([SCRATCH]),
    }
    SCRATCH
}

fn leaves_vector_unit(word: u32) -> bool {
    let is_conversion = word & 0x5f00_0000 == 0x1e00_0000
        && (!bit(word, 21) || bits(word, 10, 6) == 0)
        && !matches!(bits(word, 16, 3), 2 | 3 | 7);
    // smov and umov.
    is_conversion || word & 0xbfe0_ec00 == 0x0e00_2c00
}

fn control(out: &mut Instruction, word: u32) {
    let here = out.address;
    let target = |low: u32, count| here.wrapping_add_signed(signed(word >> low, count) * 4);
    let mut branch_if = |mnemonic, target| {
        out.branch(mnemonic, Flow::Jump(target));
        out.conditional = true;
    };
    match word >> 24 {
        0x54 => branch_if("b.cond", target(5, 19)),
        0x34 | 0x35 | 0xb4 | 0xb5 => branch_if("cbz", target(5, 19)),
        0x36 | 0x37 | 0xb6 | 0xb7 => branch_if("tbz", target(5, 14)),
        0x14..=0x17 => out.branch("b", Flow::Jump(target(0, 26))),
        0x94..=0x97 => out.branch("bl", Flow::Call(Some(target(0, 26)))),
        0xd6 | 0xd7 => match bits(word, 21, 3) {
            0 => out.branch("br", Flow::IndirectJump),
            1 => out.branch("blr", Flow::Call(None)),
            _ => out.branch("ret", Flow::End),
        },
        0xd4 if bits(word, 21, 3) == 1 => out.branch("brk", Flow::End),
        0xd4 => out.clobber(0..4),
        _ if word == 0xd503_201f => out.branch("nop", Flow::Padding),
        // mrs of tpidr_el1 and tpidr_el0.
        _ if word & !31 == 0xd538_d080 => {
            out.set(or_zero(word, 0), Sum { origin: Origin::PerCpu, ..Sum::constant(0) });
        }
        _ if word & !31 == 0xd53b_d040 => {
            out.set(or_zero(word, 0), Sum { origin: Origin::Thread, ..Sum::constant(0) });
        }
        _ if bit(word, 21) => out.clobber([or_zero(word, 0)]),
        _ => {}
    }
}

fn transfer(out: &mut Instruction, word: u32) {
    let (base, first, is_load) = (or_sp(word, 5), or_zero(word, 0), bit(word, 22));
    match bits(word, 24, 6) {
        // Exclusive and ordered accesses, and compare-and-swap.
        0x08 => {
            let (size, is_several) = (1 << (word >> 30), bit(word, 21));
            let name = if is_load { "ldxr" } else { "stxr" };
            let name = if bit(word, 23) { ["stlr", "ldar"][usize::from(is_load)] } else { name };
            if is_several {
                out.access("cas", Sum::of(base, 0), if bit(word, 23) { size } else { 0 }, true);
                out.clobber([or_zero(word, 16), or_zero(word | 1 << 16, 16)]);
                out.clobber([first, or_zero(word, 10)].into_iter().filter(|_| !bit(word, 23)));
            } else {
                out.access(name, Sum::of(base, 0), size, !is_load);
                move_register(out, first, 0, size, is_load);
                out.clobber([or_zero(word, 16)]);
            }
        }
        0x0c | 0x0d => {
            let count =
                [4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2, 0, 0, 0, 0, 0][bits(word, 12, 4) as usize];
            let size = if bit(word, 24) { 0 } else { count * (8 << bits(word, 30, 1)) };
            out.access(if is_load { "ld1" } else { "st1" }, Sum::of(base, 0), size, !is_load);
            match (bit(word, 23), or_zero(word, 16), size) {
                (false, ..) => {}
                (_, ZERO, 0) => out.clobber([base]),
                (_, ZERO, _) => out.set(base, Sum::of(base, size.cast_signed())),
                (_, index, _) => out.set(base, Sum::of(base, 0).indexed(index, 1)),
            }
        }
        0x18 | 0x1c => {
            let address = Sum::image(out.address).plus(signed(word >> 5, 19) * 4);
            let size = if bit(word, 26) { 4 << (word >> 30) } else { 4 << bits(word, 30, 1) };
            out.access("ldr", address, size, false);
            if !bit(word, 26) {
                move_register(out, first, 0, size, true);
            }
        }
        0x28 | 0x29 | 0x2c | 0x2d => pair(out, word),
        0x38 | 0x39 | 0x3c | 0x3d => single(out, word),
        _ => {
            out.access("other", Sum::UNKNOWN, 0, true);
            out.clobber([first, base, or_zero(word, 16)]);
        }
    }
}

fn move_register(out: &mut Instruction, register: Register, at: i64, size: u64, is_load: bool) {
    match (is_load, size) {
        (true, 8) => out.steps.push(Step::Load(register, at)),
        (true, _) => out.clobber([register]),
        (false, 8) => out.steps.push(Step::Store(register, at)),
        (false, _) => {}
    }
}

fn write_back(out: &mut Instruction, base: Register, offset: i64) {
    out.set(base, Sum::of(base, offset));
    out.moves_stack = base == SP;
}

fn pair(out: &mut Instruction, word: u32) {
    let (base, is_load, is_vector) = (or_sp(word, 5), bit(word, 22), bit(word, 26));
    let each = 4_u64 << if is_vector { word >> 30 } else { word >> 31 };
    let offset = signed(word >> 15, 7) * each.cast_signed();
    let address = Sum::of(base, if bits(word, 23, 2) == 1 { 0 } else { offset });
    out.access(if is_load { "ldp" } else { "stp" }, address, 2 * each, !is_load);
    if !is_vector {
        move_register(out, or_zero(word, 0), 0, each, is_load);
        move_register(out, or_zero(word, 10), each.cast_signed(), each, is_load);
    }
    if bit(word, 23) {
        write_back(out, base, offset);
    }
}

fn single(out: &mut Instruction, word: u32) {
    let (base, register, is_vector) = (or_sp(word, 5), or_zero(word, 0), bit(word, 26));
    let size: u64 = if is_vector && bit(word, 23) { 16 } else { 1 << (word >> 30) };
    let is_load = bit(word, 22) || (bit(word, 23) && !is_vector);
    let (offset, mode) = (signed(word >> 12, 9), bits(word, 10, 2));
    let address = match (bit(word, 24), bit(word, 21), mode) {
        (true, ..) => Sum::of(base, i64::from(bits(word, 10, 12)) * size.cast_signed()),
        (_, false, 1) => Sum::of(base, 0),
        (_, false, _) => Sum::of(base, offset),
        (_, true, 2) => Sum::of(base, 0)
            .indexed(or_zero(word, 16), if bit(word, 12) { size.cast_signed() } else { 1 }),
        (_, true, 0) => {
            out.access("atomic", Sum::of(base, 0), size, true);
            return out.clobber([register]);
        }
        // A load through a signed pointer.
        _ => {
            out.access("ldra", Sum::UNKNOWN, 8, false);
            return out.clobber([register, base]);
        }
    };
    if !is_vector && size == 8 && bit(word, 23) {
        return out.access("prfm", address, 0, false);
    }
    out.access(if is_load { "ldr" } else { "str" }, address, size, !is_load);
    if !is_vector {
        move_register(out, register, 0, size, is_load);
    }
    if !bit(word, 24) && !bit(word, 21) && mode & 1 == 1 {
        write_back(out, base, offset);
    }
}
