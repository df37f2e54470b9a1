//! Turns the kernel's timestamps into the ones to show, by the file's time options.

use std::sync::Arc;

use crate::FileOption;
use crate::format::ByteOrder;
use crate::option::id;
use crate::wire::Parser;

/// The clock that a `trace_clock` file marks as chosen: `local` in `[local] global`.
pub(crate) fn chosen_clock(text: &str) -> Option<&str> {
    Some(text.split_once('[')?.1.split_once(']')?.0)
}

/// Whether a kernel clock counts nanoseconds, rather than cycles, jiffies or events.
pub(crate) fn counts_nanoseconds(clock: &str) -> bool {
    let known = ["", "local", "global", "perf", "mono", "mono_raw", "boot", "tai", "tsc2nsec"];
    known.contains(&clock)
}

/// A file's time options. They apply in the order of the fields.
#[derive(Debug, Clone, Default)]
pub(crate) struct TimeOptions {
    guest: Vec<Arc<GuestClock>>,
    pub scale: Option<Scale>,
    pub offset: i64,
}

/// Cycles to nanoseconds.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Scale {
    Shifted { multiplier: u32, shift: u32 },
    Hertz(u64),
}

/// Measurements of one guest CPU's clock against the host's, in time order.
#[derive(Debug)]
struct GuestClock {
    interpolate: bool,
    samples: Vec<Sample>,
}

#[derive(Debug, Clone, Copy)]
struct Sample {
    time: i64,
    offset: i64,
    scaling: u64,
    fraction_bits: u32,
}

/// The time options of one CPU.
#[derive(Debug, Clone, Default)]
pub(crate) struct Clock {
    guest: Option<Arc<GuestClock>>,
    scale: Option<Scale>,
    offset: i64,
}

impl TimeOptions {
    /// Gives what it could read, and whether that was all.
    pub fn parse(options: &[FileOption], order: ByteOrder) -> (Self, bool) {
        let mut time = Self::default();
        let mut whole = true;
        for option in options {
            whole &= time.add(option, order).is_some();
        }
        (time, whole)
    }

    fn add(&mut self, option: &FileOption, order: ByteOrder) -> Option<()> {
        match option {
            FileOption::Date(text) => {
                self.offset = self.offset.wrapping_add(c_number(text)?.wrapping_mul(1000));
            }
            FileOption::Offset(text) => self.offset = self.offset.wrapping_add(c_number(text)?),
            FileOption::Other { id: id::TIME_SHIFT, data } => {
                self.guest = parse_guest_clocks(Parser::new(data, order))?;
            }
            FileOption::Other { id: id::TSC_TO_NANOSECONDS, data } => {
                let mut data = Parser::new(data, order);
                let (multiplier, shift) = (data.u32()?, data.u32().filter(|&shift| shift < 64)?);
                self.scale = (multiplier != 0).then_some(Scale::Shifted { multiplier, shift });
            }
            _ => {}
        }
        Some(())
    }

    pub fn of_cpu(&self, cpu: u32) -> Clock {
        let guest = self.guest.get(cpu as usize).filter(|clock| !clock.samples.is_empty());
        Clock { guest: guest.cloned(), scale: self.scale, offset: self.offset }
    }
}

/// A number as `strtoll` reads it with base 0.
fn c_number(text: &str) -> Option<i64> {
    let text = text.trim();
    let digits = text.trim_start_matches(['-', '+']);
    let magnitude = match digits.strip_prefix("0x").or_else(|| digits.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    let magnitude = magnitude.ok()? as i64;
    Some(if text.starts_with('-') { magnitude.wrapping_neg() } else { magnitude })
}

fn parse_guest_clocks(mut data: Parser<'_>) -> Option<Vec<Arc<GuestClock>>> {
    let _peer = data.u64()?;
    let interpolate = data.u32()? & 1 != 0;
    let mut cpus: Vec<Vec<Sample>> = Vec::new();
    for _ in 0..data.u32()? {
        let count = data.u32()?;
        let mut column = || (0..count).map(|_| data.u64()).collect::<Option<Vec<u64>>>();
        let (times, offsets, scalings) = (column()?, column()?, column()?);
        let samples =
            times.into_iter().zip(offsets).zip(scalings).map(|((time, offset), scaling)| Sample {
                time: time as i64,
                offset: offset as i64,
                scaling,
                fraction_bits: 0,
            });
        cpus.push(samples.collect());
    }
    // Later writers append one more column.
    for sample in cpus.iter_mut().flatten() {
        sample.fraction_bits = data.u64().map_or(0, |bits| bits.min(63) as u32);
    }
    let clocks = cpus.into_iter().map(|mut samples| {
        samples.sort_by_key(|sample| sample.time);
        samples.dedup_by_key(|sample| sample.time);
        Arc::new(GuestClock { interpolate, samples })
    });
    Some(clocks.collect())
}

impl GuestClock {
    fn to_host(&self, time: u64) -> u64 {
        if let [only] = self.samples[..] {
            return time.wrapping_add_signed(only.offset);
        }
        let later = self.samples.partition_point(|sample| sample.time <= time as i64);
        let later = later.clamp(1, self.samples.len() - 1);
        let (from, to) = (self.samples[later - 1], self.samples[later]);
        let mut offset = i128::from(from.offset);
        if self.interpolate {
            let span = i128::from(to.time) - i128::from(from.time);
            let drift = (i128::from(time) - i128::from(from.time))
                .wrapping_mul(i128::from(to.offset) - offset);
            offset = offset.wrapping_add(drift.wrapping_add(span / 2) / span);
        }
        let scaled = (u128::from(time) * u128::from(from.scaling)) >> from.fraction_bits;
        (scaled as u64).wrapping_add_signed(offset as i64)
    }
}

impl Clock {
    #[inline(always)]
    pub fn correct(&self, raw: u64) -> u64 {
        let time = if self.converts() { self.convert(raw) } else { raw };
        // Wrapping below zero would break the order of events.
        time.saturating_add_signed(self.offset)
    }

    /// Whether it changes any time.
    pub fn corrects(&self) -> bool {
        self.converts() || self.offset != 0
    }

    #[inline(always)]
    fn converts(&self) -> bool {
        self.guest.is_some() || self.scale.is_some()
    }

    #[inline(never)]
    fn convert(&self, raw: u64) -> u64 {
        let time = self.guest.as_ref().map_or(raw, |guest| guest.to_host(raw));
        match self.scale {
            None => time,
            Some(Scale::Shifted { multiplier, shift }) => {
                ((u128::from(time) * u128::from(multiplier)) >> shift) as u64
            }
            Some(Scale::Hertz(hertz)) => {
                (u128::from(time) * 1_000_000_000 / u128::from(hertz.max(1))) as u64
            }
        }
    }
}
