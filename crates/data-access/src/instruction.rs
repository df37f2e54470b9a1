//! What an instruction does to addresses, in the same terms for every processor.
//!
//! A decoder must name every general register that an instruction writes. What it cannot express,
//! it clobbers.

mod arm;
mod arm64;
#[cfg(test)]
mod tests;
mod thumb;
mod x86_64;

use std::borrow::Cow;
use std::ops::Range;

use debug_info::{Binary, ElfFile, Machine};
use rustc_hash::FxHashSet;

/// DWARF's number of a general register, or one of the two below.
pub(crate) type Register = u8;
/// Holds a value between the steps of one instruction.
pub(crate) const SCRATCH: Register = 32;
/// Reads as 0, and ignores writes.
pub(crate) const ZERO: Register = 33;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arch {
    X86_64,
    Arm,
    Arm64,
}

/// `origin + base + index * factor + constant`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sum {
    pub origin: Origin,
    pub base: Register,
    pub index: Register,
    pub factor: i64,
    pub constant: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Zero,
    /// Where the file was loaded. The constant is an address in the file.
    Image,
    /// The kernel's data for this CPU.
    PerCpu,
    /// The thread pointer.
    Thread,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    Set(Register, Sum),
    /// Keeps only the low half, which is a number and no address.
    Narrow(Register),
    Multiply(Register, [Register; 2]),
    /// The result of an `and` with this constant.
    Mask(Register, i64),
    /// Replaces the 16 bits at a shift.
    Insert(Register, u32, u16),
    Choose(Register, [Register; 2]),
    Clobber(Register),
    /// Loads the whole register from this many bytes into the instruction's memory.
    Load(Register, i64),
    Store(Register, i64),
    /// A comparison with a constant, which may be the bound of a jump table.
    Compare(i64),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Memory {
    /// In terms of the registers before the instruction.
    pub address: Sum,
    /// 0 if it is not known.
    pub size: u64,
    pub writes: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Flow {
    #[default]
    Next,
    /// Does nothing, and may only be there to align the next instruction.
    Padding,
    Call(Option<u64>),
    Jump(u64),
    IndirectJump,
    /// A return or a trap.
    End,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Instruction {
    pub address: u64,
    pub length: u8,
    pub mnemonic: Cow<'static, str>,
    pub memory: Option<Memory>,
    pub steps: Vec<Step>,
    pub flow: Flow,
    /// Whether it may be skipped, or its jump not be taken.
    pub conditional: bool,
    /// A push, a pop, or x86's call or return.
    pub moves_stack: bool,
    /// x86's `rep`: a trap can come between two of its rounds.
    pub repeats: bool,
}

impl Arch {
    pub fn of(elf: &ElfFile) -> Option<Self> {
        match (elf.machine(), elf.is_64(), elf.is_little_endian()) {
            (Machine::X86_64, true, true) => Some(Self::X86_64),
            (Machine::Arm, false, true) => Some(Self::Arm),
            (Machine::Arm64, true, true) => Some(Self::Arm64),
            _ => None,
        }
    }

    pub fn word_size(self) -> u64 {
        if self == Self::Arm { 4 } else { 8 }
    }

    pub fn registers(self) -> Range<Register> {
        0..if self == Self::Arm64 { 32 } else { 16 }
    }

    pub fn stack_pointer(self) -> Register {
        match self {
            Self::X86_64 => 7,
            Self::Arm => 13,
            Self::Arm64 => 31,
        }
    }

    pub fn is_frame_pointer(self, register: Register) -> bool {
        matches!((self, register), (Self::X86_64, 6) | (Self::Arm, 7 | 11) | (Self::Arm64, 29))
    }

    pub fn is_link_register(self, register: Register) -> bool {
        matches!((self, register), (Self::Arm, 14) | (Self::Arm64, 30))
    }

    pub fn survives_calls(self, register: Register) -> bool {
        match self {
            Self::X86_64 => matches!(register, 3 | 6 | 7 | 12..=15),
            Self::Arm => matches!(register, 4..=11 | 13),
            Self::Arm64 => matches!(register, 19..=29 | 31),
        }
    }
}

impl Sum {
    /// An address that cannot be worked out.
    const UNKNOWN: Self = Self::of(SCRATCH, 0);

    pub const fn of(base: Register, constant: i64) -> Self {
        Self { origin: Origin::Zero, base, index: ZERO, factor: 1, constant }
    }

    const fn constant(constant: i64) -> Self {
        Self::of(ZERO, constant)
    }

    const fn image(address: u64) -> Self {
        Self { origin: Origin::Image, ..Self::constant(address.cast_signed()) }
    }

    const fn indexed(self, index: Register, factor: i64) -> Self {
        Self { index, factor, ..self }
    }

    const fn plus(self, constant: i64) -> Self {
        Self { constant: self.constant.wrapping_add(constant), ..self }
    }

    /// The address in the file, if no register has a part in it.
    pub fn fixed_address(&self) -> Option<u64> {
        (self.origin == Origin::Image && self.base == ZERO && self.index == ZERO)
            .then_some(self.constant.cast_unsigned())
    }
}

impl Step {
    pub fn written(&self) -> Option<Register> {
        match *self {
            Self::Set(to, _)
            | Self::Narrow(to)
            | Self::Multiply(to, _)
            | Self::Mask(to, ..)
            | Self::Insert(to, ..)
            | Self::Choose(to, _)
            | Self::Clobber(to)
            | Self::Load(to, _) => Some(to),
            Self::Store(..) | Self::Compare(_) => None,
        }
    }
}

impl Instruction {
    fn new(address: u64, length: u8) -> Self {
        Self { address, length, mnemonic: "other".into(), ..Self::default() }
    }

    pub fn end(&self) -> u64 {
        self.address.saturating_add(self.length.into())
    }

    pub fn falls_through(&self) -> bool {
        self.conditional || matches!(self.flow, Flow::Next | Flow::Padding | Flow::Call(_))
    }

    fn set(&mut self, to: Register, sum: Sum) {
        self.steps.push(Step::Set(to, sum));
    }

    fn clobber(&mut self, registers: impl IntoIterator<Item = Register>) {
        self.steps.extend(registers.into_iter().map(Step::Clobber));
    }

    fn access(&mut self, mnemonic: &'static str, address: Sum, size: u64, writes: bool) {
        self.mnemonic = mnemonic.into();
        self.memory = Some(Memory { address, size, writes });
    }

    fn branch(&mut self, mnemonic: &'static str, flow: Flow) {
        (self.mnemonic, self.flow) = (mnemonic.into(), flow);
    }
}

/// The instructions in `ranges`, by address; `None` unless all of them can be decoded.
pub(crate) fn decode(
    binary: &Binary,
    arch: Arch,
    ranges: &[Range<u64>],
) -> Option<Vec<Instruction>> {
    let (elf, symbols) = (binary.elf(), binary.symbols());
    let mut instructions = Vec::new();
    let mut constants = FxHashSet::default();
    let mut address = 0;
    for range in ranges {
        address = address.max(range.start);
        let is_thumb = arch == Arch::Arm && symbols.is_thumb(address)?;
        let mut if_then = 0;
        while address < range.end {
            if arch != Arch::X86_64
                && (constants.contains(&(address & !3)) || symbols.is_data_in_code(address))
            {
                address = address.checked_add(if is_thumb { 2 } else { 4 })?;
                continue;
            }
            let bytes = elf.bytes_at(address)?;
            let word = || bytes.first_chunk().copied().map(u32::from_le_bytes);
            let instruction = match arch {
                Arch::X86_64 => x86_64::decode(bytes, address)?,
                Arch::Arm64 => arm64::decode(word()?, address),
                Arch::Arm if is_thumb => thumb::decode(bytes, address, &mut if_then)?,
                Arch::Arm => arm::decode(word()?, address),
            };
            if let Some(Memory { address, size, .. }) = instruction.memory
                && let Some(start) = address.fixed_address()
            {
                constants.extend((start..start.saturating_add(size)).step_by(4));
            }
            address = instruction.end();
            instructions.push(instruction);
        }
    }
    Some(instructions)
}

/// The `count` bits of `word` from bit `low` up.
fn bits(word: u32, low: u32, count: u32) -> u32 {
    word >> low & ((1 << count) - 1)
}

fn bit(word: u32, number: u32) -> bool {
    word >> number & 1 == 1
}

/// Sign-extends the low `count` bits.
fn signed(value: u32, count: u32) -> i64 {
    i64::from((value << (32 - count)).cast_signed() >> (32 - count))
}
