//! Decodes 32-bit ARM, and holds what Thumb shares with it.

use super::{Flow, Instruction, Origin, Register, SCRATCH, Step, Sum, ZERO, bit, bits, signed};

pub(super) const SP: Register = 13;
pub(super) const LR: Register = 14;
pub(super) const PC: Register = 15;

/// The second operand of a computation, or the offset of an access.
#[derive(Clone, Copy)]
pub(super) enum Operand {
    Constant(i64),
    Scaled(Register, i64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    Add,
    Subtract,
    SubtractFrom,
    Move,
    And,
    Clear,
    Other,
}

/// Whether an access adds its offset, and whether the base register keeps the sum.
#[derive(Clone, Copy)]
pub(super) struct Indexing {
    pub before: bool,
    pub writes_back: bool,
}

/// An instruction that is being decoded, and what the program counter reads as in it.
pub(super) struct Decoding {
    pub out: Instruction,
    pub pc: u64,
}

pub(super) fn register(word: u32, low: u32) -> Register {
    bits(word, low, 4) as Register
}

impl Operand {
    /// `register`, shifted in one of the four ways; only the first keeps a relation to it.
    pub fn shifted(register: Register, kind: u32, amount: u32) -> Self {
        if kind == 0 { Self::Scaled(register, 1 << amount) } else { Self::Scaled(SCRATCH, 1) }
    }

    pub fn signed(self, is_added: bool) -> Self {
        match self {
            _ if is_added => self,
            Self::Constant(value) => Self::Constant(-value),
            Self::Scaled(register, factor) => Self::Scaled(register, -factor),
        }
    }
}

impl Indexing {
    pub const OFFSET: Self = Self { before: true, writes_back: false };
}

impl Decoding {
    pub fn sum(&self, base: Register, operand: Operand) -> Sum {
        match (base, operand) {
            (PC, Operand::Constant(value)) => Sum::image(self.pc & !3).plus(value),
            (PC, Operand::Scaled(index, factor)) => Sum::image(self.pc).indexed(index, factor),
            (_, Operand::Scaled(PC, 1)) => Sum::image(self.pc).indexed(base, 1),
            (_, Operand::Constant(value)) => Sum::of(base, value),
            (_, Operand::Scaled(index, factor)) => Sum::of(base, 0).indexed(index, factor),
        }
    }

    pub fn compute(&mut self, operation: Operation, to: Register, from: Register, with: Operand) {
        let (name, step) = match (operation, with) {
            (Operation::Add, _) => ("add", Step::Set(to, self.sum(from, with))),
            (Operation::Subtract, _) => ("sub", Step::Set(to, self.sum(from, with.signed(false)))),
            (Operation::Move, _) => ("mov", Step::Set(to, self.sum(ZERO, with))),
            (Operation::SubtractFrom, _) => {
                self.out.set(SCRATCH, self.sum(ZERO, with));
                ("rsb", Step::Set(to, Sum::of(SCRATCH, 0).indexed(from, -1)))
            }
            (Operation::And, Operand::Constant(mask)) => ("and", Step::Mask(to, mask)),
            (Operation::Clear, Operand::Constant(mask)) => ("bic", Step::Mask(to, !mask)),
            _ => ("other", Step::Clobber(to)),
        };
        self.out.mnemonic = name.into();
        self.out.steps.push(step);
        if to == PC {
            self.out.flow = Flow::IndirectJump;
        }
    }

    pub fn multiply(&mut self, to: Register, factors: [Register; 2], addend: Register, sign: i64) {
        self.out.mnemonic = "mul".into();
        self.out.steps.push(Step::Multiply(SCRATCH, factors));
        self.out.set(to, Sum::of(addend, 0).indexed(SCRATCH, sign));
    }

    /// Loads or stores `registers`, of which each has `each` bytes.
    pub fn transfer(
        &mut self,
        is_load: bool,
        (registers, each): (&[Register], u64),
        (base, offset): (Register, Operand),
        indexing: Indexing,
    ) {
        let moved = self.sum(base, offset);
        let address = if indexing.before { moved } else { Sum::of(base, 0) };
        let names = match registers.len() {
            1 => ["str", "ldr"],
            _ => ["strd", "ldrd"],
        };
        let size = each * registers.len() as u64;
        self.out.access(names[usize::from(is_load)], address, size, !is_load);
        // A load may overwrite the register that holds the offset.
        self.out.set(SCRATCH, moved);
        self.move_registers(is_load, registers, each);
        if indexing.writes_back {
            self.out.set(base, Sum::of(SCRATCH, 0));
            self.out.moves_stack = base == SP;
        }
        if is_load && registers.contains(&PC) {
            self.out.flow = if base == SP { Flow::End } else { Flow::IndirectJump };
        }
    }

    fn move_registers(&mut self, is_load: bool, registers: &[Register], each: u64) {
        for (&register, at) in registers.iter().zip((0..).step_by(4)) {
            match (is_load, each) {
                (true, 4) => self.out.steps.push(Step::Load(register, at)),
                (true, _) => self.out.clobber([register]),
                (false, 4) => self.out.steps.push(Step::Store(register, at)),
                (false, _) => {}
            }
        }
    }

    /// `ldm` and `stm`, as ARM encodes them.
    pub fn multiple(&mut self, word: u32) {
        let (base, is_load, goes_up) = (register(word, 16), bit(word, 20), bit(word, 23));
        let registers: Vec<Register> = (0..16).filter(|&number| bit(word, number.into())).collect();
        let size = 4 * registers.len() as i64;
        let start = if goes_up { 0 } else { -size } + if bit(word, 24) == goes_up { 4 } else { 0 };
        let name = if is_load { "ldm" } else { "stm" };
        self.out.access(name, Sum::of(base, start), size.cast_unsigned(), !is_load);
        self.move_registers(is_load, &registers, 4);
        if bit(word, 21) && !(is_load && registers.contains(&base)) {
            self.out.set(base, Sum::of(base, if goes_up { size } else { -size }));
            self.out.moves_stack = base == SP;
        }
        if is_load && registers.contains(&PC) {
            self.out.flow = Flow::End;
        }
    }

    /// Floating-point and system instructions, whose low 28 bits are the same in Thumb.
    pub fn coprocessor(&mut self, word: u32) {
        let (base, first, is_load) = (register(word, 16), register(word, 12), bit(word, 20));
        match bits(word, 21, 7) {
            0x62 if is_load => self.out.clobber([first, base]),
            0x62 => {}
            0x60..=0x6f => {
                let bytes = 4 * i64::from(word & 0xff);
                let offset = Operand::Constant(bytes).signed(bit(word, 23));
                let moved = self.sum(base, offset);
                let is_one = bit(word, 24) && !bit(word, 21);
                let size = if is_one { 4 << bits(word, 8, 1) } else { bytes.cast_unsigned() };
                let address = if bit(word, 24) { moved } else { Sum::of(base, 0) };
                self.out.access(if is_load { "vldr" } else { "vstr" }, address, size, !is_load);
                if bit(word, 21) {
                    self.out.set(base, moved);
                    self.out.moves_stack = base == SP;
                }
            }
            // mrc of TPIDRPRW and TPIDRURO.
            _ if word & 0x0fff_0fff == 0x0e1d_0f90 => {
                self.out.set(first, Sum { origin: Origin::PerCpu, ..Sum::constant(0) });
            }
            _ if word & 0x0fff_0fff == 0x0e1d_0f70 => {
                self.out.set(first, Sum { origin: Origin::Thread, ..Sum::constant(0) });
            }
            0x70..=0x77 if is_load && bit(word, 4) => self.out.clobber([first]),
            _ => {}
        }
    }

    /// `vld1` and its kin, whose low 24 bits are the same in Thumb.
    pub fn vector_transfer(&mut self, word: u32) {
        let (base, is_load) = (register(word, 16), bit(word, 21));
        let count = [4, 4, 4, 4, 3, 3, 3, 1, 2, 2, 2, 0, 0, 0, 0, 0][bits(word, 8, 4) as usize];
        let size = match bits(word, 10, 2) {
            _ if !bit(word, 23) => 8 * count,
            3 => u64::from(bits(word, 8, 2) + 1) << bits(word, 6, 2),
            lane => u64::from(bits(word, 8, 2) + 1) << lane,
        };
        self.out.access(if is_load { "vld1" } else { "vst1" }, Sum::of(base, 0), size, !is_load);
        match register(word, 0) {
            PC => {}
            SP => self.out.set(base, Sum::of(base, size.cast_signed())),
            index => self.out.set(base, Sum::of(base, 0).indexed(index, 1)),
        }
    }

    pub fn jump_through(&mut self, register: Register) {
        self.out.branch("bx", if register == LR { Flow::End } else { Flow::IndirectJump });
    }
}

pub(super) fn decode(word: u32, address: u64) -> Instruction {
    let mut it = Decoding { out: Instruction::new(address, 4), pc: address.wrapping_add(8) };
    let target = it.pc.wrapping_add_signed(signed(word, 24) * 4);
    let (base, first) = (register(word, 16), register(word, 12));
    let shifted = Operand::shifted(register(word, 0), bits(word, 5, 2), bits(word, 7, 5));
    let offset = if bit(word, 25) { shifted } else { Operand::Constant(bits(word, 0, 12).into()) };
    let place = (base, offset.signed(bit(word, 23)));
    it.out.conditional = word >> 28 < 0xe;
    match (word >> 28 == 0xf, bits(word, 25, 3)) {
        (true, 2) if !bit(word, 24) && !bit(word, 20) => it.vector_transfer(word),
        (true, 2 | 3) if bits(word, 20, 2) == 1 => {
            it.out.access("pld", it.sum(place.0, place.1), 0, false);
        }
        (true, 5) => {
            it.out.branch("blx", Flow::Call(Some(target | u64::from(bits(word, 24, 1) << 1))));
        }
        (true, _) => {}
        (_, 0) if word & 0x90 == 0x90 => multiply_or_transfer(&mut it, word),
        (_, 0 | 1) => compute(&mut it, word, shifted),
        (_, 3) if word & 0x01f0_00f0 == 0x01f0_00f0 => it.out.branch("udf", Flow::End),
        // Signed multiplications and divisions have their result where others have their source.
        (_, 3) if bit(word, 4) => match bits(word, 20, 5) {
            0x14 => it.out.clobber([base, first]),
            0x10..=0x18 => it.out.clobber([base]),
            _ => it.out.clobber([first]),
        },
        (_, 2 | 3) => {
            let each = if bit(word, 22) { 1 } else { 4 };
            it.transfer(bit(word, 20), (&[first], each), place, indexing(word));
        }
        (_, 4) => it.multiple(word),
        (_, 5) if bit(word, 24) => it.out.branch("bl", Flow::Call(Some(target))),
        (_, 5) => it.out.branch("b", Flow::Jump(target)),
        (_, 7) if bit(word, 24) => it.out.clobber([0]),
        _ => it.coprocessor(word),
    }
    it.out
}

fn indexing(word: u32) -> Indexing {
    Indexing { before: bit(word, 24), writes_back: !bit(word, 24) || bit(word, 21) }
}

fn compute(it: &mut Decoding, word: u32, shifted: Operand) {
    let (from, to) = (register(word, 16), register(word, 12));
    let with = match (bit(word, 25), bit(word, 4)) {
        (true, _) => {
            Operand::Constant((word & 0xff).rotate_right(2 * bits(word, 8, 4)).cast_signed().into())
        }
        (_, true) => Operand::Scaled(SCRATCH, 1),
        _ => shifted,
    };
    let half = bits(word, 16, 4) << 12 | bits(word, 0, 12);
    match (bits(word, 20, 8), with) {
        _ if word & 0x0fff_ffff == 0x01a0_0000 || word & 0x0fff_ffff == 0x0320_f000 => {
            it.out.branch("nop", Flow::Padding);
        }
        (0x30, _) => it.out.set(to, Sum::constant(half.into())),
        (0x34, _) => it.out.steps.push(Step::Insert(to, 16, half as u16)),
        (0x35, Operand::Constant(bound)) => it.out.steps.push(Step::Compare(bound)),
        (0x11 | 0x13 | 0x15 | 0x17 | 0x31..=0x37, _) => {}
        (0x12, _) if bits(word, 4, 4) == 1 => it.jump_through(register(word, 0)),
        (0x12, _) if bits(word, 4, 4) == 3 => it.out.branch("blx", Flow::Call(None)),
        // Multiplications of halves.
        (0x10 | 0x12 | 0x14 | 0x16, _) if bit(word, 7) => it.out.clobber([from, to]),
        (0x10 | 0x12 | 0x14 | 0x16, _) => it.out.clobber([to]),
        _ if word & 0x0fff_ffff == 0x01a0_f00e => it.jump_through(LR),
        (code, _) => {
            let operation = match code >> 1 & 15 {
                0 => Operation::And,
                2 => Operation::Subtract,
                3 => Operation::SubtractFrom,
                4 => Operation::Add,
                13 => Operation::Move,
                14 => Operation::Clear,
                _ => Operation::Other,
            };
            it.compute(operation, to, from, with);
        }
    }
}

fn multiply_or_transfer(it: &mut Decoding, word: u32) {
    let (base, first, is_load) = (register(word, 16), register(word, 12), bit(word, 20));
    let factors = [register(word, 0), register(word, 8)];
    let offset = match bit(word, 22) {
        true => Operand::Constant((bits(word, 8, 4) << 4 | word & 15).into()),
        false => Operand::Scaled(register(word, 0), 1),
    };
    let place = (base, offset.signed(bit(word, 23)));
    match (bits(word, 5, 2), bits(word, 21, 4)) {
        (0, 0) => it.multiply(base, factors, ZERO, 1),
        (0, 1) => it.multiply(base, factors, first, 1),
        (0, 3) => it.multiply(base, factors, first, -1),
        (0, 2..8) => it.out.clobber([base, first]),
        (0, kind) => {
            let size = [4, 8, 1, 2][kind as usize & 3];
            it.out.access(
                if is_load { "ldrex" } else { "strex" },
                Sum::of(base, 0),
                size,
                !is_load,
            );
            it.out.steps.push(match (is_load, size) {
                (true, 4) => Step::Load(first, 0),
                _ => Step::Clobber(first),
            });
            it.out.clobber((is_load && size == 8).then_some(first | 1));
        }
        (1, _) => it.transfer(is_load, (&[first], 2), place, indexing(word)),
        (kind, _) if is_load => {
            it.transfer(true, (&[first], u64::from(kind) - 1), place, indexing(word));
        }
        (kind, _) => it.transfer(kind == 2, (&[first, first | 1], 4), place, indexing(word)),
    }
}
