//! What a recording says about itself.

use debug_info::BuildId;
use linux_perf_event_reader::constants::{PERF_TYPE_SOFTWARE, PERF_TYPE_TRACEPOINT};
use linux_perf_event_reader::{AttrFlags, SampleFormat};

use crate::attr::{Attr, access};
use crate::file::header::Details;
use crate::{event_names, host};

/// The name under which perf.data knows the kernel.
pub(crate) const KERNEL: &str = "[kernel.kallsyms]";

/// The recorded machine and events.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Metadata {
    /// The events, which samples name by index.
    pub events: Vec<Event>,
    /// As `uname -m` prints it.
    pub arch: Option<String>,
    /// The machine's name.
    pub hostname: Option<String>,
    /// As `uname -r` prints it.
    pub os_release: Option<String>,
    /// The version of the tool that recorded.
    pub recorder_version: Option<String>,
    /// The command that recorded.
    pub command_line: Vec<String>,
    /// How many CPUs the machine could have, and how many were online.
    pub cpus: Option<(u32, u32)>,
    /// The formats of the recorded tracepoints.
    pub tracepoints: Option<Tracepoints>,
    /// Whether the machine was big-endian.
    pub big_endian: bool,
    #[doc(hidden)]
    pub details: Details,
    pub(crate) build_ids: Vec<FileBuildId>,
    /// The ELF image that the kernel maps into every process.
    pub(crate) vdso: Option<Vec<u8>>,
    pub(crate) files: crate::FileNotes,
    /// How many branch records the processor keeps.
    pub(crate) max_branches: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct FileBuildId {
    pub path: String,
    pub id: BuildId,
    pub kernel: bool,
}

/// One recorded event.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// Such as `cycles:u` or `sched:sched_switch`.
    pub name: String,
    pub(crate) attr: Attr,
    /// The numbers by which records name the event: one for each CPU and thread.
    pub(crate) ids: Vec<u64>,
}

/// The tracefs texts that explain the payloads of tracepoint samples.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tracepoints {
    /// `events/header_page`, which tells the size of the kernel's `long`.
    pub header_page: Vec<u8>,
    /// `events/header_event`.
    pub header_event: Vec<u8>,
    /// Each event's system and `format` file.
    pub formats: Vec<(String, Vec<u8>)>,
    /// `printk_formats`.
    pub printk_formats: Vec<u8>,
}

impl Metadata {
    pub(crate) fn build_id(&self, path: &str) -> Option<&BuildId> {
        self.build_ids.iter().find(|entry| entry.path == path).map(|entry| &entry.id)
    }

    /// Names the tracepoints that have only their number, from their formats.
    pub(crate) fn name_tracepoints(&mut self) {
        for event in &mut self.events {
            if event.is_tracepoint()
                && event.name == event_names::describe(&event.attr)
                && let Some((system, format)) =
                    self.tracepoints.as_ref().and_then(|known| known.format_of(event))
                && let Some(name) = header_line(format, "name:")
            {
                event.name = format!("{system}:{name}");
            }
        }
    }

    /// The build id of the recorded kernel.
    #[doc(hidden)]
    pub fn kernel_build_id(&self) -> Option<&BuildId> {
        // perf files it under the path of vmlinux when it has found one.
        let is_image = |entry: &&FileBuildId| {
            entry.kernel && !entry.path.starts_with('[') && !entry.path.contains(".ko")
        };
        self.build_id(KERNEL)
            .or_else(|| self.build_ids.iter().find(is_image).map(|entry| &entry.id))
    }

    /// Whether the running kernel is the recorded build, so that its symbols apply.
    pub fn is_of_running_kernel(&self) -> bool {
        match (self.kernel_build_id(), host::kernel_build_id()) {
            (Some(recorded), Some(running)) => recorded.matches(&running),
            _ => {
                let here = host::describe();
                self.os_release.is_some()
                    && self.os_release == here.os_release
                    && self.hostname == here.hostname
            }
        }
    }
}

impl Tracepoints {
    /// The system and the `format` file of a tracepoint.
    #[doc(hidden)]
    pub fn format_of(&self, event: &Event) -> Option<&(String, Vec<u8>)> {
        let id = event.is_tracepoint().then(|| event.attr.config.to_string())?;
        self.formats.iter().find(|(_, format)| header_line(format, "ID:") == Some(&id))
    }
}

fn header_line<'a>(format: &'a [u8], key: &str) -> Option<&'a str> {
    let mut lines = format.split(|&byte| byte == b'\n').take(2);
    lines.find_map(|line| Some(str::from_utf8(line).ok()?.strip_prefix(key)?.trim()))
}

impl Event {
    pub(crate) fn unnamed(attr: Attr, ids: Vec<u64>) -> Self {
        Self { name: event_names::describe(&attr), attr, ids }
    }

    /// Whether samples carry a tracepoint's payload.
    pub fn is_tracepoint(&self) -> bool {
        self.attr.kind == PERF_TYPE_TRACEPOINT
    }

    /// Whether periods are nanoseconds: `cpu-clock` and `task-clock`.
    pub fn is_clock(&self) -> bool {
        self.attr.kind == PERF_TYPE_SOFTWARE && self.attr.config <= 1
    }

    /// Whether samples carry call stacks.
    pub fn has_stacks(&self) -> bool {
        self.attr.samples(SampleFormat::CALLCHAIN | SampleFormat::STACK_USER)
            || self.attr.has_branch_call_stack()
    }

    /// Whether each sample states its own period.
    pub fn has_periods(&self) -> bool {
        self.attr.samples(SampleFormat::PERIOD) || self.attr.samples_counts()
    }

    /// Whether each occurrence of the event gave a sample.
    #[doc(hidden)]
    pub fn samples_every_hit(&self) -> bool {
        !self.attr.flags.contains(AttrFlags::FREQ) && self.attr.rate == 1
    }

    /// Whether the event fires on reads or writes of an address. On x86 a sample then has the
    /// address of the instruction after the one that made the access.
    pub fn is_watchpoint(&self) -> bool {
        self.attr.is_breakpoint() && self.attr.breakpoint_type & access::EXECUTE == 0
    }

    /// Whether the processor was asked for the very instruction that caused each sample.
    pub fn is_precise(&self) -> bool {
        self.attr.flags.intersects(AttrFlags::PRECISE_IP_BITMASK)
    }

    /// Whether samples say which data was touched.
    pub fn has_data_addresses(&self) -> bool {
        self.attr.samples(SampleFormat::ADDR)
    }

    /// How the event was opened, by the kernel's names for the settings.
    #[doc(hidden)]
    pub fn settings(&self) -> Vec<(String, String)> {
        self.attr.settings()
    }

    /// Whether the event never fires, and is there to report tasks and mappings.
    #[doc(hidden)]
    pub fn is_dummy(&self) -> bool {
        self.attr.is_dummy()
    }

    /// Whether the event reports when its tasks leave a CPU and come back.
    #[doc(hidden)]
    pub fn reports_switches(&self) -> bool {
        self.attr.flags.contains(AttrFlags::CONTEXT_SWITCH)
    }

    /// Whether samples say when they hit.
    pub fn has_times(&self) -> bool {
        self.attr.samples(SampleFormat::TIME)
    }

    /// Whether samples say on which CPU they hit.
    pub fn has_cpus(&self) -> bool {
        self.attr.samples(SampleFormat::CPU)
    }
}
