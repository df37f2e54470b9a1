//! A file's options: small facts about the recording.

use crate::format::ByteOrder;
use crate::wire::{Composer, number_from, text_of};

/// The ids of options, and of the sections that they point to.
pub(crate) mod id {
    pub const DONE: u16 = 0;
    pub const DATE: u16 = 1;
    pub const CPU_STAT: u16 = 2;
    pub const BUFFER: u16 = 3;
    pub const TRACE_CLOCK: u16 = 4;
    pub const UNAME: u16 = 5;
    pub const OFFSET: u16 = 7;
    pub const CPU_COUNT: u16 = 8;
    pub const VERSION: u16 = 9;
    pub const TRACE_ID: u16 = 11;
    pub const TIME_SHIFT: u16 = 12;
    pub const TSC_TO_NANOSECONDS: u16 = 14;
    pub const STRINGS: u16 = 15;
    pub const BUFFER_TEXT: u16 = 22;
    pub const BTF: u16 = 23;
    pub const OPTIONS: u16 = DONE;
    /// "tc". No option points to it, so other readers pass it by.
    pub const EXTRAS: u16 = 0x7463;
}

/// A fact about the recording, as trace-cmd stores it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileOption {
    /// Microseconds that turn a timestamp into the time of day, as a C number such as `0x5f2a`.
    Date(String),
    /// One CPU's `stats` file after a `CPU: N` line, or the heading of an instance's.
    CpuStat(String),
    /// The `trace_clock` file.
    TraceClock(String),
    /// The system's name, host, release and machine.
    Uname(String),
    /// Nanoseconds to add to each timestamp, as a C number.
    Offset(String),
    /// The version of the program that recorded.
    Version(String),
    /// The number that tells this recording from those of its guests and host.
    TraceId(u64),
    /// Any other option.
    Other {
        /// Its id, as in trace-cmd.dat.v7(5).
        id: u16,
        /// Its bytes, in the file's byte order.
        data: Vec<u8>,
    },
}

impl FileOption {
    pub(crate) fn decode(id: u16, data: &[u8], order: ByteOrder) -> Self {
        match id {
            id::DATE => Self::Date(text_of(data)),
            id::CPU_STAT => Self::CpuStat(text_of(data)),
            id::TRACE_CLOCK => Self::TraceClock(text_of(data)),
            id::UNAME => Self::Uname(text_of(data)),
            id::OFFSET => Self::Offset(text_of(data)),
            id::VERSION => Self::Version(text_of(data)),
            id::TRACE_ID if data.len() == 8 => Self::TraceId(number_from(data, order)),
            _ => Self::Other { id, data: data.to_vec() },
        }
    }

    pub(crate) fn encode(&self, order: ByteOrder) -> (u16, Vec<u8>) {
        let mut data = Composer::new(order);
        let (id, _) = match self {
            Self::Date(text) => (id::DATE, data.string(text)),
            Self::CpuStat(text) => (id::CPU_STAT, data.string(text)),
            Self::TraceClock(text) => (id::TRACE_CLOCK, data.string(text)),
            Self::Uname(text) => (id::UNAME, data.string(text)),
            Self::Offset(text) => (id::OFFSET, data.string(text)),
            Self::Version(text) => (id::VERSION, data.string(text)),
            Self::TraceId(number) => (id::TRACE_ID, data.u64(*number)),
            Self::Other { id, data: bytes } => (*id, data.raw(bytes)),
        };
        (id, data.bytes)
    }
}
