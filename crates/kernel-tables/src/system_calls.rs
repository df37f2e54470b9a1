//! The names of system calls, which each machine numbers in its own way, and of their errors.

use crate::Machine;

/// The call with that number. RISC-V's is that of a 64-bit task.
pub fn name(machine: Machine, number: u64) -> Option<&'static str> {
    let number = usize::try_from(number).ok()?;
    match machine {
        Machine::X86_64 => syscalls::x86_64::Sysno::new(number).map(|call| call.name()),
        Machine::X86 => syscalls::x86::Sysno::new(number).map(|call| call.name()),
        Machine::Arm => syscalls::arm::Sysno::new(number).map(|call| call.name()),
        Machine::Arm64 => syscalls::aarch64::Sysno::new(number).map(|call| call.name()),
        Machine::RISC_V => syscalls::riscv64::Sysno::new(number).map(|call| call.name()),
        Machine::Other(_) => None,
    }
}

/// The call with that number on the machine that this program was built for, whichever that is.
pub fn native_name(number: u64) -> Option<&'static str> {
    syscalls::Sysno::new(usize::try_from(number).ok()?).map(|call| call.name())
}

/// The name and meaning of an error number, including those that only tracers see.
pub fn error(number: i32) -> Option<(&'static str, &'static str)> {
    syscalls::Errno::new(number).name_and_description()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_machine_has_its_own_numbers() {
        // From the kernel's syscall_64.tbl, syscall_32.tbl, arm's syscall.tbl and asm-generic/unistd.h.
        for (machine, number) in [
            (Machine::X86_64, 230),
            (Machine::X86, 267),
            (Machine::Arm, 265),
            (Machine::Arm64, 115),
            (Machine::RISC_V, 115),
        ] {
            assert_eq!(name(machine, number), Some("clock_nanosleep"), "{machine:?}");
        }
    }
}
