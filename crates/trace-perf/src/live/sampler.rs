//! Samples the running system into one ring buffer for each CPU.

use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::time::Duration;

use linux_perf_event_reader::{AttrFlags, SampleFormat as Part};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::time::{ClockId, clock_getres, clock_gettime};

use super::buffers::{Buffers, surviving_records};
use super::existing::Existing;
use super::group::groups_of;
use super::open::{Adjustment, Opened, open_all};
use super::scope::{Hotplug, Scope, online_cpus, possible_cpus};
use super::setup::{SamplerOptions, plan};
use super::spec::EventSpec;
use super::sys::Descriptor;
use super::waits::Waits;
use super::windows::WindowTimer;
use crate::attr::read_format;
use crate::cursor::{Cursor, NATIVE_BIG_ENDIAN, Put};
use crate::error::{Error, Result};
use crate::file::header::ClockReference;
use crate::host;
use crate::metadata::{Event, Metadata};
use crate::raw_sample::RawSample;
use crate::record::{Layouts, Record, kind, put_record};

/// Open events and their buffers.
pub struct Sampler {
    buffers: Buffers,
    descriptors: Vec<Descriptor>,
    /// Indexes of the descriptors whose tasks are alive.
    watched: Vec<usize>,
    /// Indexes of the descriptors that watch whole CPUs beside a scope of tasks.
    beside: Vec<usize>,
    scope: Scope,
    hotplug: Hotplug,
    metadata: Metadata,
    layouts: Layouts,
    adjustments: Vec<Adjustment>,
    /// Made-up records for the next round.
    pending: Vec<u8>,
    scratch: Vec<u8>,
    lost: u64,
    waits: Waits,
    windows: Vec<Range<Duration>>,
    window_timer: Option<WindowTimer>,
}

impl Sampler {
    /// Opens the events, stopped.
    pub fn open(events: Vec<EventSpec>, scope: Scope, options: &SamplerOptions) -> Result<Self> {
        let mut adjustments = Vec::new();
        let mut metadata = host::describe();
        metadata.cpus = Some((possible_cpus(), online_cpus().len() as u32));
        describe_machine(&mut metadata, options.clock)?;
        let (hotplug, mut opened) = (Hotplug::new(&scope), Vec::<Opened>::new());
        let planned = plan(events, &scope, options, &mut adjustments)?;
        metadata.details.groups = groups_of(planned.iter().map(|(event, _)| event));
        for (index, (mut event, spots)) in planned.into_iter().enumerate() {
            let mut groups = metadata.details.groups.iter().map(|group| &group.events);
            let leader = groups.find(|events| events.contains(&index) && events.start < index);
            let leader = leader.map(|events| events.start);
            // What the leader has had to give up changes the layout of its members' counts.
            if let Some(leader) = leader.map(|leader| metadata.events[leader].attr)
                && leader.samples(Part::READ)
            {
                event.attr.read_format = leader.read_format;
            }
            let leader = leader.map(|leader| &opened[leader]);
            let descriptors = open_all(&mut event, &spots, leader, &mut adjustments)?;
            let ids = descriptors
                .iter()
                .map(|(_, descriptor)| descriptor.id())
                .collect::<io::Result<_>>()?;
            // These bits do not change how a record is laid out, and older perfs refuse a file with them.
            event.attr.flags -= AttrFlags::BUILD_ID | AttrFlags::REMOVE_ON_EXEC;
            if !event.attr.samples(Part::READ) {
                event.attr.read_format &= !read_format::LOST;
            }
            metadata.events.push(Event { name: event.name, attr: event.attr, ids });
            opened.push(descriptors);
        }
        let buffers = Buffers::map(&metadata.events, &opened, options.ring_size)?;
        let threads = opened.iter().flatten().map(|((thread, _), _)| *thread).collect::<Vec<_>>();
        let (beside, watched) =
            (0..threads.len()).partition(|&index| threads[index].is_none() && !scope.is_by_cpu());
        let descriptors: Vec<_> =
            opened.into_iter().flatten().map(|(_, descriptor)| descriptor).collect();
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
            buffers,
            watched,
            beside,
            descriptors,
            windows: options.windows.clone(),
            window_timer: None,
            scope,
            hotplug,
            layouts: Layouts::new(&metadata),
            metadata,
            adjustments,
            pending,
            scratch: Vec::new(),
            lost: 0,
            waits: Waits::default(),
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
        self.buffers.size / host::page_size()
    }

    /// Starts sampling. A [`Scope::Command`] starts at its `exec` instead.
    pub fn start(&mut self) -> Result<()> {
        let starts_by_itself = matches!(self.scope, Scope::Command(_));
        // The last event reports what changes while /proc is read. That can take long enough to
        // fill the buffers, so the others wait.
        if !starts_by_itself {
            let trackers = &self.descriptors[self.sampled().len()..];
            trackers.iter().try_for_each(|event| event.set_enabled(true))?;
        }
        Existing::new(&mut self.pending, &self.metadata.events[0].attr).tasks(&self.scope);
        if !self.windows.is_empty() {
            self.window_timer = Some(WindowTimer::start(&self.windows, self.sampled())?);
        } else if !starts_by_itself {
            self.sampled().iter().try_for_each(|event| event.set_enabled(true))?;
        } else {
            self.beside.iter().try_for_each(|&index| self.descriptors[index].set_enabled(true))?;
        }
        self.waits = Waits::start(&self.metadata, &self.scope);
        Ok(())
    }

    /// The descriptors of all events but the last, which tracks tasks unless the first does.
    fn sampled(&self) -> &[Descriptor] {
        let trackers = self.metadata.events.last().map_or(0, |event| event.ids.len());
        &self.descriptors[..self.descriptors.len() - trackers]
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
        for index in 0..self.buffers.drained.len() {
            self.scratch.clear();
            self.buffers.drained[index].drain(&mut self.scratch);
            self.lost += self.copy_scratch(out);
        }
        self.waits.rewrite(out, start, &self.layouts);
        // perf takes a loss of 0 for a lost chunk, and tcmd for a CPU that is not sampled.
        for &cpu in self.hotplug.poll() {
            Existing::new(out, &self.metadata.events[0].attr).put(kind::LOST, 0, |out| {
                [cpu.into(), 0].into_iter().for_each(|word| out.put_u64(word))
            });
        }
        // The samples that are read at the end may be older than any round.
        if out.len() > start && self.buffers.overwritten.is_empty() {
            put_record(out, kind::FINISHED_ROUND, 0, |_| {});
        }
    }

    /// With [`SamplerOptions::overwrite`], appends the samples that are still in the buffers and
    /// have not been read. Sampling goes on.
    pub fn read_overwritten(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.take_survivors(true, out);
        Ok(())
    }

    fn take_survivors(&mut self, is_sampling: bool, out: &mut Vec<u8>) {
        for index in 0..self.buffers.overwritten.len() {
            self.scratch = surviving_records(&mut self.buffers.overwritten[index], is_sampling);
            self.lost += self.copy_scratch(out);
        }
    }

    /// Stops sampling, and appends the last records to `out`.
    pub fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.window_timer.take().map(WindowTimer::stop).transpose()?;
        self.descriptors.iter().try_for_each(|event| event.set_enabled(false))?;
        self.read_round(out);
        self.take_survivors(false, out);
        self.waits.finish(out);
        // The kernel owns up to a loss only in front of the next record, and there is none.
        let lost = self.descriptors.iter().map(Descriptor::lost).sum::<io::Result<u64>>()?;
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

/// Notes the processor, the memory, and where the samples' clock stands against the time of day.
fn describe_machine(metadata: &mut Metadata, clock: Option<i32>) -> io::Result<()> {
    let fact = |file: &str, key: &str| {
        let text = host::read(file)?;
        let line = text.lines().find(|line| line.starts_with(key))?;
        Some(line.split_once(':')?.1.trim().to_owned())
    };
    let details = &mut metadata.details;
    details.cpu_description = fact("/proc/cpuinfo", "model name");
    details.total_memory_kb =
        fact("/proc/meminfo", "MemTotal").and_then(|size| size.strip_suffix(" kB")?.parse().ok());
    let Some(id) = clock else { return Ok(()) };
    let nanoseconds = |time| Duration::from(time).as_nanos() as u64;
    details.clock_resolution_ns = Some(nanoseconds(clock_getres(ClockId::from_raw(id))?));
    details.clock = Some(ClockReference {
        id,
        time_of_day_ns: nanoseconds(clock_gettime(ClockId::CLOCK_REALTIME)?),
        time_ns: nanoseconds(clock_gettime(ClockId::from_raw(id))?),
    });
    Ok(())
}
