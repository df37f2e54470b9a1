//! Samples the running system into one ring buffer for each CPU.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use linux_perf_event_reader::{AttrFlags, SampleFormat as Part};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::existing::Existing;
use super::open::{Adjustment, Spot, open_all};
use super::scope::{Hotplug, Scope, online_cpus, possible_cpus};
use super::setup::{SamplerOptions, plan};
use super::spec::EventSpec;
use super::sys::{Descriptor, Ring};
use crate::attr::{Attr, read_format};
use crate::cursor::{Cursor, NATIVE_BIG_ENDIAN, Put};
use crate::error::{Error, Result};
use crate::host;
use crate::metadata::{Event, Metadata};
use crate::raw_sample::RawSample;
use crate::record::{Layouts, Record, kind, put_record};

/// What any user may lock for each CPU.
const SMALL_RING: usize = 512 << 10;
const LARGE_RING: usize = 8 << 20;
const ALL_RINGS: usize = 128 << 20;

/// Open events and their buffers.
pub struct Sampler {
    rings: Vec<Ring>,
    ring_size: usize,
    descriptors: Vec<Descriptor>,
    /// Indexes of the descriptors whose tasks are alive.
    watched: Vec<usize>,
    scope: Scope,
    hotplug: Hotplug,
    metadata: Metadata,
    layouts: Layouts,
    adjustments: Vec<Adjustment>,
    /// Made-up records for the next round.
    pending: Vec<u8>,
    scratch: Vec<u8>,
    lost: u64,
}

impl Sampler {
    /// Opens the events, stopped.
    pub fn open(events: Vec<EventSpec>, scope: Scope, options: &SamplerOptions) -> Result<Self> {
        let mut adjustments = Vec::new();
        let mut metadata = host::describe();
        metadata.cpus = Some((possible_cpus(), online_cpus().len() as u32));
        let (hotplug, mut opened) = (Hotplug::new(&scope), Vec::new());
        for (mut event, spots) in plan(events, &scope, options, &mut adjustments)? {
            let descriptors = open_all(&mut event, &spots, &mut adjustments)?;
            let ids = descriptors
                .iter()
                .map(|(_, descriptor)| Ok(descriptor.read()?[1]))
                .collect::<io::Result<_>>()?;
            // Neither bit changes how a record is laid out, and older perfs refuse a file with them.
            event.attr.flags -= AttrFlags::BUILD_ID;
            event.attr.read_format &= !read_format::LOST;
            metadata.events.push(Event { name: event.name, attr: event.attr, ids });
            opened.extend(descriptors);
        }
        let (rings, ring_size) = map_rings(&opened, options.ring_size, &metadata)?;
        let mut pending = Vec::new();
        let first = metadata.events[0].attr;
        let samples_kernel = metadata
            .events
            .iter()
            .any(|event| !event.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL));
        if samples_kernel
            && !options.no_kernel_maps
            && !Existing::new(&mut pending, &first).kernel(&mut metadata)
        {
            adjustments.push(Adjustment::HiddenKernel);
        }
        Ok(Self {
            rings,
            ring_size,
            watched: (0..opened.len()).collect(),
            descriptors: opened.into_iter().map(|(_, descriptor)| descriptor).collect(),
            scope,
            hotplug,
            layouts: Layouts::new(&metadata),
            metadata,
            adjustments,
            pending,
            scratch: Vec::new(),
            lost: 0,
        })
    }

    /// The machine, and the events as they were opened.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// How what is sampled differs from what was asked for.
    pub fn adjustments(&self) -> &[Adjustment] {
        &self.adjustments
    }

    /// How many records the kernel has had to drop.
    pub fn lost(&self) -> u64 {
        self.lost
    }

    /// The CPUs that came online after the events were opened, and are not sampled.
    pub fn missed_cpus(&self) -> &[u32] {
        self.hotplug.missed()
    }

    /// The pages in each CPU's buffer.
    pub fn ring_pages(&self) -> usize {
        self.ring_size / host::page_size()
    }

    /// Starts sampling. A [`Scope::Command`] starts at its `exec` instead.
    pub fn start(&mut self) -> Result<()> {
        let mut existing = Existing::new(&mut self.pending, &self.metadata.events[0].attr);
        if matches!(self.scope, Scope::Command(_)) {
            existing.tasks(&self.scope);
            return Ok(());
        }
        // The last event reports what changes while /proc is read. That can take long enough to
        // fill the buffers, so the others wait.
        let trackers = self.metadata.events.last().map_or(0, |event| event.ids.len());
        let (sampled, trackers) = self.descriptors.split_at(self.descriptors.len() - trackers);
        trackers.iter().try_for_each(|event| event.set_enabled(true))?;
        existing.tasks(&self.scope);
        Ok(sampled.iter().try_for_each(|event| event.set_enabled(true))?)
    }

    /// Waits until a buffer is half full, a signal comes or `timeout` passes. False once all the
    /// watched tasks have ended.
    pub fn wait(&mut self, timeout: Duration) -> Result<bool> {
        let mut fds: Vec<_> = self
            .watched
            .iter()
            .map(|&index| PollFd::new(self.descriptors[index].as_fd(), PollFlags::POLLIN))
            .collect();
        match poll(&mut fds, PollTimeout::try_from(timeout).unwrap_or(PollTimeout::MAX)) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(Error::Io(error.into())),
        }
        let mut ended = fds
            .iter()
            .map(|fd| fd.revents().is_some_and(|events| events.contains(PollFlags::POLLHUP)));
        self.watched.retain(|_| ended.next() != Some(true));
        Ok(!self.watched.is_empty())
    }

    /// Empties every buffer once, and appends the records to `out`, for a [`Writer`](crate::Writer)
    /// or [`Profile::feed`](crate::Profile::feed).
    pub fn read_round(&mut self, out: &mut Vec<u8>) {
        let start = out.len();
        out.append(&mut self.pending);
        for index in 0..self.rings.len() {
            self.scratch.clear();
            self.rings[index].drain(&mut self.scratch);
            self.lost += self.copy_scratch(out);
        }
        // perf takes a loss of 0 for a lost chunk, and tcmd for a CPU that is not sampled.
        for &cpu in self.hotplug.poll() {
            Existing::new(out, &self.metadata.events[0].attr).put(kind::LOST, 0, |out| {
                [cpu.into(), 0].into_iter().for_each(|word| out.put_u64(word))
            });
        }
        if out.len() > start {
            put_record(out, kind::FINISHED_ROUND, 0, |_| {});
        }
    }

    /// Stops sampling, and appends the last records to `out`.
    pub fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.descriptors.iter().try_for_each(|event| event.set_enabled(false))?;
        self.read_round(out);
        // The kernel owns up to a loss only in front of the next record, and there is none.
        let lost =
            self.descriptors.iter().map(|event| Ok(event.read()?[2])).sum::<io::Result<u64>>()?;
        if lost > self.lost {
            let first = &self.metadata.events[0];
            Existing::new(out, &first.attr).put(kind::LOST, 0, |out| {
                [first.ids[0], lost - self.lost].into_iter().for_each(|word| out.put_u64(word))
            });
            self.lost = lost;
        }
        Ok(())
    }

    /// Gives the losses that the records report.
    fn copy_scratch(&self, out: &mut Vec<u8>) -> u64 {
        let mut lost = 0;
        let mut records = Cursor::new(&self.scratch, NATIVE_BIG_ENDIAN);
        while let Some(record) = Record::parse(&mut records) {
            if record.kind == kind::LOST {
                lost += record.body.at(8).and_then(|mut count| count.u64()).unwrap_or(0);
            }
            put_record(out, record.kind, record.misc, |out| {
                if self.put_without_unused_stack(&record, out).is_none() {
                    out.extend_from_slice(record.body.rest());
                }
            });
        }
        lost
    }

    /// The kernel pads a short stack to the full size, with whatever was in the buffer.
    fn put_without_unused_stack(&self, record: &Record<'_>, out: &mut Vec<u8>) -> Option<()> {
        let attr = &self.metadata.events[self.layouts.event_of(record)?].attr;
        if record.kind != kind::SAMPLE || !attr.samples(Part::STACK_USER) {
            return None;
        }
        let RawSample { stack, stack_field, .. } = RawSample::parse(record.body, attr)?;
        let (body, size) = (record.body.rest(), stack.len().next_multiple_of(8));
        out.extend_from_slice(&body[..stack_field.start]);
        out.put_u64(size as u64);
        if size != 0 {
            out.extend_from_slice(stack);
            out.resize(out.len() + size - stack.len(), 0);
            out.put_u64(stack.len() as u64);
        }
        out.extend_from_slice(&body[stack_field.end..]);
        Some(())
    }
}

/// Room for a quarter of a second of samples.
fn suitable_ring_size(attr: &Attr) -> usize {
    let sample_size = 512 + u64::from(attr.user_stack_size);
    let size = if attr.flags.contains(AttrFlags::FREQ) {
        attr.rate.saturating_mul(sample_size) / 4
    } else {
        LARGE_RING as u64 / 2
    };
    size.min(LARGE_RING as u64) as usize
}

/// Gives each CPU one buffer for all its events. Unless a size is asked for, it shrinks until the
/// limit on locked memory is met.
fn map_rings(
    opened: &[(Spot, Descriptor)],
    asked: Option<usize>,
    metadata: &Metadata,
) -> Result<(Vec<Ring>, usize)> {
    let mut by_cpu = BTreeMap::<_, Vec<_>>::new();
    opened
        .iter()
        .for_each(|((_, cpu), descriptor)| by_cpu.entry(cpu).or_default().push(descriptor));
    let suitable =
        metadata.events.iter().map(|event| suitable_ring_size(&event.attr)).max().unwrap_or(0);
    let wanted = asked.unwrap_or(suitable.min(ALL_RINGS / by_cpu.len()).max(SMALL_RING));
    let mut size = wanted.clamp(host::page_size(), 1 << 30).next_power_of_two();
    let rings = loop {
        match by_cpu.values().map(|events| Ring::map(events[0], size)).collect() {
            Ok(rings) => break rings,
            Err(_) if asked.is_none() && size > SMALL_RING / 4 => size /= 2,
            Err(cause) => {
                let remedy = format!(
                    "{} KiB for each CPU cannot be locked: use a smaller -m, or raise kernel.perf_event_mlock_kb",
                    size >> 10
                );
                return Err(Error::Refused {
                    event: metadata.events[0].name.clone(),
                    cause,
                    remedy,
                });
            }
        }
    };
    for events in by_cpu.values() {
        events[1..].iter().try_for_each(|event| event.share_ring_of(events[0]))?;
    }
    Ok((rings, size))
}
