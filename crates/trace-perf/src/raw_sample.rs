//! A sample's record, taken apart.

use linux_perf_event_reader::{BranchSampleFormat, SampleFormat as Part};

use crate::attr::{Attr, read_format};
use crate::cursor::Cursor;
use crate::record::words;

/// In a call chain, stands for the user part, and is followed by a cookie.
pub(crate) const CONTEXT_USER_DEFERRED: u64 = (-640i64).cast_unsigned();

/// A sample's fields, up to the user stack: [`undecoded`](crate::undecoded) names those behind.
#[derive(Default)]
pub(crate) struct RawSample<'a> {
    pub ip: u64,
    pub pid: i32,
    pub tid: i32,
    pub time: Option<u64>,
    pub data_address: Option<u64>,
    pub cpu: Option<u32>,
    pub period: Option<u64>,
    pub counts: Option<Counts<'a>>,
    pub callchain: Option<Cursor<'a>>,
    pub raw: &'a [u8],
    /// Each branch's source, target and flags, the latest first.
    pub branches: Option<Cursor<'a>>,
    pub registers: Option<UserRegisters<'a>>,
    /// The part of the stack dump that the kernel could fill.
    pub stack: &'a [u8],
    /// Where in the body the stack dump's size field and its end lie.
    pub stack_field: std::ops::Range<usize>,
    /// The fields behind the stack dump.
    pub rest: Option<Cursor<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct UserRegisters<'a> {
    pub is_32_bit: bool,
    pub mask: u64,
    values: Cursor<'a>,
}

impl UserRegisters<'_> {
    /// The register of that number in the kernel's `perf_regs.h`.
    pub(crate) fn get(&self, number: u8) -> Option<u64> {
        let bit = 1u64 << number;
        if self.mask & bit == 0 {
            return None;
        }
        self.values.at(u64::from((self.mask & (bit - 1)).count_ones()) * 8)?.u64()
    }
}

impl<'a> RawSample<'a> {
    pub(crate) fn parse(whole: Cursor<'a>, attr: &Attr) -> Option<Self> {
        let mut body = whole;
        let mut sample = Self { pid: -1, tid: -1, ..Self::default() };
        sample.read_fixed_part(&mut body, attr)?;
        if attr.samples(Part::READ) {
            sample.counts = Some(Counts::parse(&mut body, attr.read_format)?);
        }
        if attr.samples(Part::CALLCHAIN) {
            let count = body.u64()?;
            sample.callchain = Some(body.words(count)?);
        }
        if attr.samples(Part::RAW) {
            let size = body.u32()?;
            sample.raw = body.bytes(size.into())?;
        }
        if attr.samples(Part::BRANCH_STACK) {
            sample.branches = Some(parse_branches(&mut body, attr.branch_sample_type)?);
        }
        if attr.samples(Part::REGS_USER) {
            let (abi, mask) = (body.u64()?, attr.user_registers);
            if abi != 0 {
                let values = body.words(mask.count_ones().into())?;
                sample.registers = Some(UserRegisters { is_32_bit: abi == 1, mask, values });
            }
        }
        if attr.samples(Part::STACK_USER) {
            let position = |body: &Cursor<'_>| whole.rest().len() - body.rest().len();
            let start = position(&body);
            let size = body.u64()?;
            if size != 0 {
                sample.stack = body.part(size)?.bytes(body.u64()?)?;
            }
            sample.stack_field = start..position(&body);
        }
        sample.rest = Some(body);
        Some(sample)
    }

    /// The number of the later record that holds the user part of the call chain.
    pub(crate) fn deferred_cookie(&self) -> Option<u64> {
        let chain = self.callchain?;
        let mut end = chain.at((chain.rest().len() as u64).checked_sub(16)?)?;
        (end.u64()? == CONTEXT_USER_DEFERRED).then(|| end.u64())?
    }

    fn read_fixed_part(&mut self, body: &mut Cursor<'a>, attr: &Attr) -> Option<()> {
        body.words(words(attr, Part::IDENTIFIER))?;
        if attr.samples(Part::IP) {
            self.ip = body.u64()?;
        }
        if attr.samples(Part::TID) {
            (self.pid, self.tid) = (body.i32()?, body.i32()?);
        }
        if attr.samples(Part::TIME) {
            self.time = Some(body.u64()?);
        }
        if attr.samples(Part::ADDR) {
            self.data_address = Some(body.u64()?);
        }
        body.words(words(attr, Part::ID | Part::STREAM_ID))?;
        if attr.samples(Part::CPU) {
            self.cpu = body.words(1)?.u32();
        }
        if attr.samples(Part::PERIOD) {
            self.period = Some(body.u64()?);
        }
        Some(())
    }
}

/// The values of the event's counter, or of all in its group, when it was sampled.
#[derive(Clone, Copy)]
pub(crate) struct Counts<'a> {
    values: Cursor<'a>,
    words_before_id: u64,
    words_after_id: u64,
}

impl<'a> Counts<'a> {
    fn parse(body: &mut Cursor<'a>, format: u64) -> Option<Self> {
        let present = |bits: u64| u64::from((format & bits).count_ones());
        let times = present(read_format::TIME_ENABLED | read_format::TIME_RUNNING);
        // A group states its times once, ahead of the values. A lone counter's follow its value.
        let (members, words_before_id) = if format & read_format::GROUP == 0 {
            (1, times)
        } else {
            (body.u64()?, body.words(times).map(|_| 0)?)
        };
        let size = 1 + words_before_id + present(read_format::ID | read_format::LOST);
        let values = body.words(members.checked_mul(size)?)?;
        Some(Self { values, words_before_id, words_after_id: present(read_format::LOST) })
    }

    /// Each counter's id and value. The format must include ids.
    pub(crate) fn iter(mut self) -> impl Iterator<Item = (u64, u64)> {
        std::iter::from_fn(move || {
            let value = self.values.u64()?;
            self.values.words(self.words_before_id)?;
            let id = self.values.u64()?;
            self.values.words(self.words_after_id)?;
            Some((id, value))
        })
    }
}

fn parse_branches<'a>(body: &mut Cursor<'a>, format: u64) -> Option<Cursor<'a>> {
    const COUNTERS: u64 = 1 << 19;
    let count = body.u64()?;
    body.words((format & BranchSampleFormat::HW_INDEX.bits() != 0).into())?;
    let branches = body.words(count.checked_mul(3)?)?;
    body.words(if format & COUNTERS == 0 { 0 } else { count })?;
    Some(branches)
}
