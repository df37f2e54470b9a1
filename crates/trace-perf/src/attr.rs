//! `struct perf_event_attr`: what an event counts, and what its samples hold.

use linux_perf_event_reader::constants::{PERF_TYPE_BREAKPOINT, PERF_TYPE_SOFTWARE};
use linux_perf_event_reader::{AttrFlags, BranchSampleFormat, SampleFormat};

use crate::cursor::{Cursor, NATIVE_BIG_ENDIAN, Put};

/// The size that is written: that of Linux 4.1, so that old perfs read the file.
pub(crate) const ATTR_SIZE: usize = 112;
const SMALLEST_SIZE: u32 = 64;
/// The software event that never fires.
pub(crate) const DUMMY: u64 = 9;

/// Bits of `bp_type`.
pub(crate) mod access {
    pub(crate) const READ: u32 = 1;
    pub(crate) const WRITE: u32 = 2;
    pub(crate) const EXECUTE: u32 = 4;
    pub(crate) const LETTERS: [(char, u32); 3] = [('r', READ), ('w', WRITE), ('x', EXECUTE)];
}

/// Bits of `read_format`.
pub(crate) mod read_format {
    pub(crate) const TIME_ENABLED: u64 = 1;
    pub(crate) const TIME_RUNNING: u64 = 2;
    pub(crate) const ID: u64 = 4;
    pub(crate) const GROUP: u64 = 8;
    pub(crate) const LOST: u64 = 16;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Attr {
    pub kind: u32,
    pub config: u64,
    /// Samples a second with [`AttrFlags::FREQ`], otherwise events a sample.
    pub rate: u64,
    pub sample_type: SampleFormat,
    pub read_format: u64,
    pub flags: AttrFlags,
    pub wakeup: u32,
    /// Which accesses a breakpoint reports. Its address and length are `config1` and `config2`.
    pub breakpoint_type: u32,
    pub config1: u64,
    pub config2: u64,
    pub branch_sample_type: u64,
    pub user_registers: u64,
    pub user_stack_size: u32,
    pub clock: i32,
    /// Which registers a sample holds of the code that it interrupted.
    pub sampled_registers: u64,
    pub max_stack: u16,
}

impl Attr {
    pub(crate) fn new(kind: u32, config: u64) -> Self {
        Self {
            kind,
            config,
            rate: 0,
            sample_type: SampleFormat::empty(),
            read_format: 0,
            flags: AttrFlags::empty(),
            wakeup: 0,
            breakpoint_type: 0,
            config1: 0,
            config2: 0,
            branch_sample_type: 0,
            user_registers: 0,
            user_stack_size: 0,
            clock: 0,
            sampled_registers: 0,
            max_stack: 0,
        }
    }

    pub(crate) fn samples(&self, part: SampleFormat) -> bool {
        self.sample_type.intersects(part)
    }

    /// Whether the event never fires, and is there to report tasks and mappings.
    pub(crate) fn is_dummy(&self) -> bool {
        (self.kind, self.config) == (PERF_TYPE_SOFTWARE, DUMMY)
    }

    pub(crate) fn is_breakpoint(&self) -> bool {
        self.kind == PERF_TYPE_BREAKPOINT
    }

    /// Whether the processor's branch records (LBR) were kept as a call stack.
    pub(crate) fn has_branch_call_stack(&self) -> bool {
        self.samples(SampleFormat::BRANCH_STACK)
            && self.branch_sample_type & BranchSampleFormat::CALL_STACK.bits() != 0
    }

    /// Whether samples hold counter values that say whose they are.
    pub(crate) fn samples_counts(&self) -> bool {
        self.samples(SampleFormat::READ) && self.read_format & read_format::ID != 0
    }

    /// The settings that are not zero, under the names of `struct perf_event_attr`.
    pub(crate) fn settings(&self) -> Vec<(String, String)> {
        let parts = Vec::from_iter(self.sample_type.iter_names().map(|(name, _)| name));
        let precision = self.flags & AttrFlags::PRECISE_IP_BITMASK;
        let flags = (self.flags - precision)
            .iter_names()
            .map(|(name, _)| (name.to_lowercase(), "1".to_owned()));
        let numbers = [
            (
                "precise_ip",
                (precision.bits() >> AttrFlags::PRECISE_IP_BITMASK.bits().trailing_zeros())
                    .to_string(),
            ),
            ("bp_type", self.breakpoint_type.to_string()),
            ("{ bp_addr, config1 }", format!("{:#x}", self.config1)),
            ("{ bp_len, config2 }", format!("{:#x}", self.config2)),
            ("sample_regs_user", format!("{:#x}", self.user_registers)),
            ("sample_stack_user", self.user_stack_size.to_string()),
            ("clockid", self.clock.to_string()),
            ("sample_max_stack", self.max_stack.to_string()),
        ];
        let always = [
            ("type", self.kind.to_string()),
            ("config", format!("{:#x}", self.config)),
            ("{ sample_period, sample_freq }", self.rate.to_string()),
            ("sample_type", parts.join("|")),
        ];
        let owned = |(name, value): (&str, String)| (name.to_owned(), value);
        let numbers = numbers.into_iter().filter(|(_, value)| value != "0" && value != "0x0");
        always.into_iter().map(owned).chain(flags).chain(numbers.map(owned)).collect()
    }

    /// Reads a structure of any version, and leaves the cursor behind it.
    pub(crate) fn parse(cursor: &mut Cursor<'_>) -> Option<Self> {
        let size = match cursor.at(4)?.u32()? {
            0 => SMALLEST_SIZE,
            size => size,
        };
        let whole = cursor.part(size.into()).filter(|_| size >= SMALLEST_SIZE)?;
        let long = |offset| whole.at(offset).and_then(|mut field| field.u64()).unwrap_or(0);
        let int = |offset| whole.at(offset).and_then(|mut field| field.u32()).unwrap_or(0);
        Some(Self {
            kind: int(0),
            config: long(8),
            rate: long(16),
            sample_type: SampleFormat::from_bits_retain(long(24)),
            read_format: long(32),
            flags: AttrFlags::from_bits_retain(bit_field(long(40), whole.is_big_endian())),
            wakeup: int(48),
            breakpoint_type: int(52),
            config1: long(56),
            config2: long(64),
            branch_sample_type: long(72),
            user_registers: long(80),
            user_stack_size: int(88),
            clock: int(92).cast_signed(),
            sampled_registers: long(96),
            max_stack: whole.at(108).and_then(|mut field| field.u16()).unwrap_or(0),
        })
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(ATTR_SIZE);
        out.put_u32(self.kind);
        out.put_u32(ATTR_SIZE as u32);
        for word in [self.config, self.rate, self.sample_type.bits(), self.read_format] {
            out.put_u64(word);
        }
        out.put_u64(bit_field(self.flags.bits(), NATIVE_BIG_ENDIAN));
        out.put_u32(self.wakeup);
        out.put_u32(self.breakpoint_type);
        for word in [self.config1, self.config2, self.branch_sample_type, self.user_registers] {
            out.put_u64(word);
        }
        out.put_u32(self.user_stack_size);
        out.put_u32(self.clock.cast_unsigned());
        out.put_u64(self.sampled_registers);
        out.resize(108, 0);
        out.put_u16(self.max_stack);
        out.resize(ATTR_SIZE, 0);
        out
    }
}

/// Big-endian compilers fill a C bit field from its highest bit.
fn bit_field(word: u64, big_endian: bool) -> u64 {
    if big_endian { word.reverse_bits() } else { word }
}
