//! Decides what each event's samples hold, and where the event is opened.

use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use linux_perf_event_reader::constants::PERF_TYPE_SOFTWARE;
use linux_perf_event_reader::{AttrFlags, SampleFormat as Part};

use super::group;
use super::open::{Adjustment, Spot};
use super::scope::{Scope, online_cpus};
use super::spec::EventSpec;
use crate::attr::{DUMMY, read_format};
use crate::error::Result;
use crate::host;
use crate::unwind::Arch;

const DEFAULT_FREQUENCY: u64 = 4000;

/// How often an event is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rate {
    /// This many times a second.
    Frequency(u64),
    /// Once in this many events.
    Period(u64),
}

/// How call stacks are recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CallGraph {
    /// The kernel follows frame pointers: cheap, but wrong in code that keeps none.
    FramePointer,
    /// This many bytes of the user stack are copied, to be unwound later. A multiple of 8, under 64 KiB.
    Dwarf(u32),
}

impl CallGraph {
    /// What `-g` stands for.
    #[doc(hidden)]
    pub const USUAL: Self = Self::Dwarf(8192);
}

/// Reads `fp`, `dwarf` or `dwarf,BYTES`.
impl FromStr for CallGraph {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        const LARGEST_COPY: u32 = 65528;
        match text.split_once(',') {
            None if text == "fp" => Ok(Self::FramePointer),
            None if text == "dwarf" => Ok(Self::USUAL),
            Some(("dwarf", size)) => match size.parse::<u32>() {
                Ok(size @ 1..=LARGEST_COPY) => Ok(Self::Dwarf(size.next_multiple_of(8))),
                _ => Err(format!("the stack's copy takes 8 to {LARGEST_COPY} bytes")),
            },
            _ => Err("the methods are fp and dwarf[,BYTES]; lbr is not supported".to_owned()),
        }
    }
}

/// What each sample holds, and how much room there is for them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SamplerOptions {
    /// By default 4,000 Hz, and every hit of a tracepoint.
    pub rate: Option<Rate>,
    /// By default no stacks.
    pub call_graph: Option<CallGraph>,
    /// Leaves out threads and children that start later.
    pub no_inherit: bool,
    /// Notes the CPU even where the scope is tasks.
    pub sample_cpu: bool,
    /// Notes whether the task runs 32-bit code.
    pub sample_word_size: bool,
    /// Leaves out where the kernel and its modules lie, which is slow to find out.
    pub no_kernel_maps: bool,
    /// The bytes in each CPU's buffer, rounded up to a power of two. By default it suits the rate.
    pub ring_size: Option<usize>,
    /// Notes the address of the data that was touched.
    pub data_addresses: bool,
    /// Notes each time that a task leaves a CPU or comes back.
    pub switch_events: bool,
    /// The `clockid_t` of the samples' times. By default the kernel's scheduler clock.
    pub clock: Option<i32>,
    /// When to sample, counted from the start and in order. By default all the time.
    pub windows: Vec<Range<Duration>>,
    /// Keeps only the latest samples that fit the buffers, and reads them at the end.
    pub overwrite: bool,
}

/// Each event, fully set up, and where to open it.
pub(super) fn plan(
    mut events: Vec<EventSpec>,
    scope: &Scope,
    options: &SamplerOptions,
    adjustments: &mut Vec<Adjustment>,
) -> Result<Vec<(EventSpec, Vec<Spot>)>> {
    let (threads, cpus, online) = (scope.threads()?, scope.cpus()?, online_cpus());
    let spots = |cpus: &[u32]| {
        cpus.iter()
            .flat_map(|&cpu| threads.iter().map(move |&thread| (thread, Some(cpu))))
            .collect()
    };
    let arch = host::arch();
    events.iter_mut().for_each(|event| configure(event, arch, options, adjustments));
    let is_delayed = !options.windows.is_empty();
    let first_can_track = matches!(scope, Scope::Command(_))
        && !is_delayed
        && !options.overwrite
        && events.first().is_some_and(|event| event.cpus.is_none() && !event.on_all_cpus);
    let place = |event: EventSpec| match event.on_all_cpus {
        true => (event, online.iter().map(|&cpu| (None, Some(cpu))).collect()),
        false => (event, spots(&cpus)),
    };
    let mut planned: Vec<(_, Vec<_>)> = events.into_iter().map(place).collect();
    // Tasks are named, and map their code, before sampling starts and on CPUs that are not sampled.
    if !first_can_track {
        let mut dummy = EventSpec::new("dummy", PERF_TYPE_SOFTWARE, DUMMY);
        dummy.attr.rate = 1;
        dummy.attr.flags |= AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
        planned.push((dummy, spots(&online)));
    }
    let tracker = if first_can_track { 0 } else { planned.len() - 1 };
    planned[tracker].0.attr.flags |= AttrFlags::MMAP
        | AttrFlags::MMAP2
        | AttrFlags::BUILD_ID
        | AttrFlags::COMM
        | AttrFlags::COMM_EXEC
        | AttrFlags::TASK
        | AttrFlags::KSYMBOL;
    // perf looks for unwind tables in the mappings that are not executable.
    let maps_data =
        planned.iter().any(|(event, _)| event.attr.samples(Part::STACK_USER | Part::ADDR));
    planned[tracker].0.attr.flags.set(AttrFlags::MMAP_DATA, maps_data);
    if options.switch_events {
        planned[tracker].0.attr.flags |= AttrFlags::CONTEXT_SWITCH;
    }
    let mut shared = Part::IP | Part::TID | Part::TIME;
    shared.set(Part::IDENTIFIER, planned.len() > 1);
    shared.set(
        Part::CPU,
        scope.is_by_cpu()
            || options.sample_cpu
            || options.switch_events
            || planned.iter().any(|(event, _)| event.is_tracepoint()),
    );
    for (index, (EventSpec { attr, on_all_cpus, .. }, _)) in planned.iter_mut().enumerate() {
        attr.sample_type |= shared;
        attr.read_format = read_format::ID | read_format::LOST;
        attr.flags |= AttrFlags::DISABLED | AttrFlags::SAMPLE_ID_ALL;
        attr.flags
            .set(AttrFlags::INHERIT, !options.no_inherit && !scope.is_by_cpu() && !*on_all_cpus);
        let starts_at_once = index == tracker || !(is_delayed || *on_all_cpus);
        attr.flags
            .set(AttrFlags::ENABLE_ON_EXEC, matches!(scope, Scope::Command(_)) && starts_at_once);
        // The names and mappings that the latest samples need may be as old as the recording.
        attr.flags.set(AttrFlags::WRITE_BACKWARD, options.overwrite && index != tracker);
        attr.flags.set(AttrFlags::USE_CLOCKID, options.clock.is_some());
        attr.clock = options.clock.unwrap_or(0);
    }
    group::sample_through_leaders(planned.iter_mut().map(|(event, _)| event));
    Ok(planned)
}

fn configure(
    event: &mut EventSpec,
    arch: Option<Arch>,
    options: &SamplerOptions,
    adjustments: &mut Vec<Adjustment>,
) {
    let is_tracepoint = event.is_tracepoint();
    let call_graph = event.call_graph.unwrap_or(options.call_graph);
    let usual = if is_tracepoint || event.attr.is_breakpoint() {
        Rate::Period(1)
    } else {
        Rate::Frequency(DEFAULT_FREQUENCY)
    };
    let attr = &mut event.attr;
    match event.rate.or(options.rate).unwrap_or(usual) {
        // Asked for periods as well, the kernel would sample every software event.
        Rate::Period(period) => attr.rate = period,
        Rate::Frequency(wanted) => {
            attr.rate = wanted
                .min(host::setting("perf_event_max_sample_rate").map_or(wanted, i64::unsigned_abs));
            attr.flags |= AttrFlags::FREQ;
            attr.sample_type |= Part::PERIOD;
            if attr.rate < wanted && !adjustments.contains(&Adjustment::Frequency(attr.rate)) {
                adjustments.push(Adjustment::Frequency(attr.rate));
            }
        }
    }
    if is_tracepoint {
        attr.sample_type |= if attr.rate == 1 { Part::RAW | Part::PERIOD } else { Part::RAW };
    }
    if options.data_addresses || attr.is_breakpoint() {
        attr.sample_type |= Part::ADDR;
    }
    let registers = arch.map(Arch::sampled_registers);
    if options.sample_word_size && registers.is_some() {
        attr.sample_type |= Part::REGS_USER;
        attr.user_registers = 1;
    }
    if call_graph.is_some() {
        attr.sample_type |= Part::CALLCHAIN;
        // Stated, so that a reader can tell which chains the limit has cut.
        attr.max_stack = host::setting("perf_event_max_stack")
            .and_then(|depth| depth.try_into().ok())
            .unwrap_or(0);
    }
    let Some(CallGraph::Dwarf(size)) = call_graph else { return };
    if let Some(registers) = registers {
        attr.sample_type |= Part::REGS_USER | Part::STACK_USER;
        attr.flags |= AttrFlags::EXCLUDE_CALLCHAIN_USER;
        (attr.user_registers, attr.user_stack_size) = (registers, size);
    } else if !adjustments.contains(&Adjustment::FramePointers) {
        adjustments.push(Adjustment::FramePointers);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_without_an_unwinder_says_that_it_follows_frame_pointers() {
        let options = SamplerOptions {
            call_graph: Some(CallGraph::Dwarf(8192)),
            rate: Some(Rate::Period(1)),
            ..Default::default()
        };
        for (machine, expected) in
            [("riscv64", vec![Adjustment::FramePointers]), ("armv7l", vec![])]
        {
            let (mut event, mut adjustments) = (EventSpec::new("cpu-clock", 1, 0), Vec::new());
            configure(&mut event, Arch::named(machine), &options, &mut adjustments);
            assert_eq!(adjustments, expected);
        }
    }
}
