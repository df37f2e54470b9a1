//! What differs between architectures: word sizes and the numbers of registers.

use debug_info::Machine;

use super::rule::Registers;
use crate::raw_sample::UserRegisters;

/// For each DWARF register, its number in a sample.
const X86_64_REGISTERS: [u8; 17] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8];
const X86_REGISTERS: [u8; 9] = [0, 2, 3, 1, 7, 6, 4, 5, 8];

/// The registers that perf, and tcmd, sample on each kind of kernel.
const X86_64_MASK: u64 = 0xff_0fff;
const X86_MASK: u64 = 0xffff;
const ARM_MASK: u64 = 0xffff;
const ARM64_MASK: u64 = (1 << 33) - 1;

/// The machines whose stacks can be unwound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arch {
    X86_64,
    X86,
    Arm,
    Arm64,
}

impl Arch {
    /// From a machine name as `uname -m` prints it.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::from_machine(Machine::named(name)?)
    }

    fn from_machine(machine: Machine) -> Option<Self> {
        [Self::X86_64, Self::X86, Self::Arm, Self::Arm64]
            .into_iter()
            .find(|arch| arch.machine() == machine)
    }

    /// The architecture of a sampled task. A cut file has lost the machine's name.
    pub(crate) fn of(machine: Option<&str>, registers: &UserRegisters<'_>) -> Option<Self> {
        let kernel = match machine {
            Some(name) => Self::named(name)?,
            None => [Self::X86_64, Self::Arm64, Self::Arm]
                .into_iter()
                .find(|arch| arch.sampled_registers() == registers.mask)?,
        };
        if registers.is_32_bit {
            Self::from_machine(kernel.machine().narrowed())
        } else {
            Some(kernel)
        }
    }

    pub(crate) fn sampled_registers(self) -> u64 {
        match self {
            Self::X86_64 => X86_64_MASK,
            Self::X86 => X86_MASK,
            Self::Arm => ARM_MASK,
            Self::Arm64 => ARM64_MASK,
        }
    }

    pub(super) fn machine(self) -> Machine {
        match self {
            Self::X86_64 => Machine::X86_64,
            Self::X86 => Machine::X86,
            Self::Arm => Machine::Arm,
            Self::Arm64 => Machine::Arm64,
        }
    }

    pub(super) fn word_size(self) -> u8 {
        if matches!(self, Self::X86_64 | Self::Arm64) { 8 } else { 4 }
    }

    pub(super) fn stack_pointer(self) -> u8 {
        match self {
            Self::X86_64 => 7,
            Self::X86 => 4,
            Self::Arm => 13,
            Self::Arm64 => 31,
        }
    }

    pub(super) fn program_counter(self) -> u8 {
        match self {
            Self::X86_64 => 16,
            Self::X86 => 8,
            Self::Arm => 15,
            Self::Arm64 => 32,
        }
    }

    /// The register in which a call leaves its return address.
    pub(super) fn link_register(self) -> Option<u8> {
        match self {
            Self::Arm => Some(14),
            Self::Arm64 => Some(30),
            Self::X86_64 | Self::X86 => None,
        }
    }

    /// The bits of a return address that are an address. arm64 signs pointers in the others, and a
    /// file does not say how many those are: no code needs more than the process's `highest` address.
    pub(super) fn address_mask(self, highest: u64) -> u64 {
        match self {
            Self::X86_64 => u64::MAX,
            Self::Arm64 => u64::MAX >> (highest | 1).leading_zeros(),
            Self::X86 | Self::Arm => u32::MAX.into(),
        }
    }

    /// The sampled registers by their DWARF numbers, and the program counter.
    pub(super) fn registers(self, sampled: &UserRegisters<'_>) -> Option<(Registers, u64)> {
        let mut registers = Registers::default();
        for number in 0..=self.program_counter() {
            let in_sample = match self {
                Self::X86_64 => X86_64_REGISTERS[usize::from(number)],
                Self::X86 => X86_REGISTERS[usize::from(number)],
                Self::Arm | Self::Arm64 => number,
            };
            registers.set(number, sampled.get(in_sample));
        }
        let pc = registers.get(self.program_counter())?;
        Some((registers, pc))
    }
}
