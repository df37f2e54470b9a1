//! The events that begin and end a wait for a lock.

use trace_format::Event;
use trace_format::format::{EventFormat, Field};

use super::kind::Clues;
use super::{LockId, Space};

/// The operations of `futex(2)`.
pub(super) mod operation {
    pub const WAIT: u64 = 0;
    pub const WAKE: u64 = 1;
    pub const REQUEUE: u64 = 3;
    pub const CMP_REQUEUE: u64 = 4;
    pub const WAKE_OP: u64 = 5;
    pub const LOCK_PI: u64 = 6;
    pub const UNLOCK_PI: u64 = 7;
    pub const WAIT_BITSET: u64 = 9;
    pub const WAKE_BITSET: u64 = 10;
    pub const WAIT_REQUEUE_PI: u64 = 11;
    pub const CMP_REQUEUE_PI: u64 = 12;
    pub const LOCK_PI2: u64 = 13;
    pub const MASK: u64 = 0x7f;
    pub const PRIVATE: u64 = 0x80;
}

pub(super) enum Role {
    FutexEntry { address: Field, operation: Field, value: Field },
    FutexExit,
    Begin { address: Field, flags: Field },
    End { address: Field },
    Other,
}

pub(super) enum Step {
    Wait(LockId, Clues),
    /// `None` ends a futex call.
    End(Option<LockId>),
    Wake(LockId),
}

impl Role {
    pub(super) fn of(event: Event<'_>) -> Self {
        event.format().and_then(Self::of_format).unwrap_or(Self::Other)
    }

    fn of_format(format: &EventFormat) -> Option<Self> {
        let field = |name| format.field(name).cloned();
        Some(match (format.system(), format.name()) {
            ("syscalls", "sys_enter_futex" | "sys_enter_futex_time32")
            | ("perf", "futex_waiter") => Self::FutexEntry {
                address: field("uaddr")?,
                operation: field("op")?,
                value: field("val")?,
            },
            ("syscalls", "sys_exit_futex" | "sys_exit_futex_time32") => Self::FutexExit,
            ("lock", "contention_begin") => {
                Self::Begin { address: field("lock_addr")?, flags: field("flags")? }
            }
            ("lock", "contention_end") => Self::End { address: field("lock_addr")? },
            _ => return None,
        })
    }

    pub(super) fn step(&self, data: &[u8], process: impl Fn() -> Option<i32>) -> Option<Step> {
        let in_kernel =
            |address: &Field| Some(LockId { address: address.u64(data)?, space: Space::Kernel });
        Some(match self {
            Self::FutexEntry { address, operation, value } => {
                use self::operation::*;
                let flagged = operation.u64(data)?;
                let owner = process().filter(|_| flagged & PRIVATE != 0);
                let space = owner.map_or(Space::Shared, Space::Process);
                let lock = LockId { address: address.u64(data)?, space };
                match flagged & MASK {
                    operation @ (WAIT | WAIT_BITSET | WAIT_REQUEUE_PI | LOCK_PI | LOCK_PI2) => {
                        let (value, is_private) = (value.u64(data)? as u32, flagged & PRIVATE != 0);
                        Step::Wait(lock, Clues::Futex { operation, value, is_private })
                    }
                    WAKE | WAKE_BITSET | WAKE_OP | REQUEUE | CMP_REQUEUE | CMP_REQUEUE_PI
                    | UNLOCK_PI => Step::Wake(lock),
                    _ => return None,
                }
            }
            Self::FutexExit => Step::End(None),
            Self::Begin { address, flags } => {
                Step::Wait(in_kernel(address)?, Clues::Kernel { flags: flags.u64(data)? })
            }
            Self::End { address } => Step::End(Some(in_kernel(address)?)),
            Self::Other => return None,
        })
    }
}
