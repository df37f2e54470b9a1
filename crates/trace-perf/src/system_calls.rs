//! The names of system calls, which each architecture numbers in its own way.

use kernel_tables::{Machine, system_calls};

use crate::host;

/// The system calls of one kind of task.
#[derive(Clone, Copy, Debug)]
pub struct SystemCalls(Option<Machine>);

impl SystemCalls {
    /// Those of the running kernel's own word size.
    pub fn native() -> Self {
        Self(host::describe().arch.as_deref().and_then(Machine::named))
    }

    /// Those that a 32-bit task makes on the same kernel.
    pub fn of_32_bit_tasks(self) -> Self {
        Self(self.0.map(Machine::narrowed))
    }

    /// The call with that number.
    pub fn name(self, number: i64) -> Option<&'static str> {
        let number = u64::try_from(number).ok()?;
        match self.0 {
            Some(Machine::Other(_)) | None => system_calls::native_name(number),
            Some(machine) => system_calls::name(machine, number),
        }
    }
}

/// The name and meaning of an error number, including those that only tracers see.
pub fn error(number: i32) -> Option<(&'static str, &'static str)> {
    system_calls::error(number)
}
