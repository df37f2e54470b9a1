//! The kernel buffers that go into one file.

use std::time::{SystemTime, UNIX_EPOCH};

use trace_format::FileOption;
use trace_format::write::BufferSpec;
use tracefs::Instance;

use crate::error::Context;
use crate::{Error, Result};

/// A buffer that is read as sub-buffers.
pub struct RingBuffer {
    /// Its name in the file.
    pub name: String,
    pub instance: Instance,
    pub clock: String,
    pub subbuf_size: usize,
    /// The size of each CPU's buffer.
    pub size_kb: u64,
}

/// The buffers of a recording, in the file's order.
pub struct RingBuffers {
    pub binary: Vec<RingBuffer>,
    /// The buffer of a latency tracer, which can be read only as text.
    pub latency: Option<Instance>,
    /// Every CPU that is online or may come online.
    pub cpus: Vec<u32>,
}

impl RingBuffers {
    /// Sorts `buffers`, each with its name in the file, by how they are read.
    pub fn new(buffers: impl IntoIterator<Item = (String, Instance)>) -> Result<Self> {
        let mut rings = Self { binary: Vec::new(), latency: None, cpus: Vec::new() };
        for (name, instance) in buffers {
            if rings.cpus.is_empty() {
                rings.cpus = instance.cpus()?;
            }
            if !tracefs::is_latency_tracer(&instance.tracer()?) {
                rings.binary.push(RingBuffer::new(name, instance)?);
            } else if rings.latency.replace(instance).is_some() {
                return Err(Error::Refused(
                    "a file holds one latency trace, not two\n  give each latency tracer a file"
                        .into(),
                ));
            }
        }
        rings.binary.sort_by_key(|ring| !ring.name.is_empty());
        Ok(rings)
    }

    pub fn specs(&self) -> Vec<BufferSpec> {
        let spec =
            |ring: &RingBuffer| BufferSpec::new(&ring.name, &ring.clock, ring.subbuf_size as u32);
        self.binary.iter().map(spec).collect()
    }

    /// The bytes that all the buffers hold when they are full.
    pub fn capacity(&self) -> u64 {
        self.binary.iter().map(|ring| ring.size_kb * 1024 * self.cpus.len() as u64).sum()
    }

    /// Each binary buffer's index, with each CPU.
    pub fn streams(&self) -> impl Iterator<Item = (usize, u32)> {
        (0..self.binary.len()).flat_map(|buffer| self.cpus.iter().map(move |cpu| (buffer, *cpu)))
    }

    pub fn instances(&self) -> impl Iterator<Item = &Instance> {
        self.binary.iter().map(|ring| &ring.instance).chain(&self.latency)
    }

    pub fn date_option(&self) -> Result<FileOption> {
        Ok(FileOption::Date(format!("{:#x}", self.date_offset_us()?)))
    }

    /// The time of day at which the trace clock read zero.
    pub fn date_offset_us(&self) -> Result<u64> {
        let instance = self.instances().next().context("there is no buffer to record")?;
        let mut samples = Vec::new();
        for _ in 0..8 {
            for cpu in self.cpus.iter().take(4) {
                samples.extend(clock_sample(instance, *cpu)?);
            }
        }
        let (_, offset) = samples.into_iter().min().with_context(|| {
            let clock = instance.clock().unwrap_or_default();
            format!("--date needs a clock that counts time, and {clock} does not\n  use -C mono")
        })?;
        Ok(offset)
    }
}

impl RingBuffer {
    pub fn new(name: String, instance: Instance) -> Result<Self> {
        Ok(Self {
            name,
            clock: instance.clock()?,
            subbuf_size: instance.subbuf_size()?,
            size_kb: instance.buffer_size_kb()?,
            instance,
        })
    }

    /// The trace clock's time.
    pub fn now(&self, cpu: u32) -> Result<u64> {
        let stats = self.instance.stats(cpu)?;
        let now = stats.text.lines().find_map(|line| line.strip_prefix("now ts:"));
        // The text is rounded to a microsecond, and this must not be before the last event.
        let time = |now: &str| {
            parse_seconds(now).map(|time| time + 500).or_else(|| now.trim().parse().ok())
        };
        Ok(now.and_then(time).unwrap_or_default())
    }

    /// More than a CPU's buffer can hold: a drain that gets this far is chasing a live writer.
    pub fn drain_limit(&self) -> u64 {
        (self.size_kb + 1024) * 2048
    }
}

/// How uncertain the reading is, and the time of day less the trace clock; both in microseconds.
fn clock_sample(instance: &Instance, cpu: u32) -> Result<Option<(u64, u64)>> {
    let since_1970 = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let day_time = || since_1970().as_micros() as u64;
    let before = day_time();
    let stats = instance.stats(cpu)?;
    let span = day_time().saturating_sub(before);
    let now = stats.text.lines().find_map(|line| line.strip_prefix("now ts:"));
    let nanos = now.and_then(parse_seconds);
    Ok(nanos.map(|nanos| (span, (before + span / 2).wrapping_sub(nanos / 1000))))
}

/// A time as the kernel prints it, in nanoseconds. A clock that counts no time prints no point.
pub fn parse_seconds(text: &str) -> Option<u64> {
    let (whole, fraction) = text.trim().split_once('.')?;
    format!("{whole}{fraction:0<9.9}").parse().ok()
}
