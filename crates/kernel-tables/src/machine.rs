//! The kinds of processor, as ELF files and `uname` name them.

/// The processor that a file was built for, or that a kernel runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Machine {
    /// x86-64.
    X86_64,
    /// 32-bit x86.
    X86,
    /// 32-bit ARM.
    Arm,
    /// arm64.
    Arm64,
    /// Any other, by its `e_machine`.
    Other(u16),
}

#[doc(hidden)]
impl Machine {
    /// RISC-V of either word size.
    pub const RISC_V: Self = Self::Other(243);

    /// From the `e_machine` of an ELF header.
    pub fn from_elf(e_machine: u16) -> Self {
        match e_machine {
            3 => Self::X86,
            40 => Self::Arm,
            62 => Self::X86_64,
            183 => Self::Arm64,
            other => Self::Other(other),
        }
    }

    /// A kernel's machine, from what `uname -m` prints.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "x86_64" => Some(Self::X86_64),
            "i386" | "i486" | "i586" | "i686" | "x86" => Some(Self::X86),
            // The last is what a 64-bit kernel calls itself to a 32-bit system.
            "aarch64" | "aarch64_be" | "arm64" | "armv8l" => Some(Self::Arm64),
            "riscv32" | "riscv64" => Some(Self::RISC_V),
            _ => name.starts_with("arm").then_some(Self::Arm),
        }
    }

    /// The machine that this program was built for, which may be narrower than its kernel's.
    pub fn native() -> Option<Self> {
        Self::named(std::env::consts::ARCH)
    }

    /// The machine of the 32-bit programs that this one runs.
    pub fn narrowed(self) -> Self {
        match self {
            Self::X86_64 => Self::X86,
            Self::Arm64 => Self::Arm,
            other => other,
        }
    }
}
