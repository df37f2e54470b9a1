//! The names of system calls, which each architecture numbers in its own way.

use crate::host;
use crate::unwind::Arch;

/// The system calls of one kind of task.
#[derive(Clone, Copy, Debug)]
pub struct SystemCalls(Option<Arch>);

impl SystemCalls {
    /// Those of the running kernel's own word size.
    pub fn native() -> Self {
        Self(host::arch())
    }

    /// Those that a 32-bit task makes on the same kernel.
    pub fn of_32_bit_tasks(self) -> Self {
        Self(self.0.map(Arch::narrowed))
    }

    /// The call with that number.
    pub fn name(self, number: i64) -> Option<&'static str> {
        let number = usize::try_from(number).ok()?;
        match self.0 {
            Some(Arch::X86_64) => syscalls::x86_64::Sysno::new(number).map(|call| call.name()),
            Some(Arch::X86) => syscalls::x86::Sysno::new(number).map(|call| call.name()),
            Some(Arch::Arm) => syscalls::arm::Sysno::new(number).map(|call| call.name()),
            Some(Arch::Arm64) => syscalls::aarch64::Sysno::new(number).map(|call| call.name()),
            None => syscalls::Sysno::new(number).map(|call| call.name()),
        }
    }
}

/// The name and meaning of an error number, including those that only tracers see.
pub fn error(number: i32) -> Option<(&'static str, &'static str)> {
    syscalls::Errno::new(number).name_and_description()
}
