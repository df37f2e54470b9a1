//! The flags that say what is sampled, and what a session tells its user.

use std::fs::File;

use anyhow::Result;
use clap::value_parser;
use trace_input::perf::missed_cpus_warning;
use trace_perf::{CallGraph, Rate, SamplerOptions};
use trace_record::perf::{Events, Recorded, Session};

use super::target::TargetArgs;
use crate::workload::control;

pub const USUAL_CALL_GRAPH: CallGraph = CallGraph::USUAL;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Sampling")]
pub struct SamplingArgs {
    /// The events, such as cycles:u, 'sched:*', '{cycles,faults}' or mem:VARIABLE:w [default: cycles, or else cpu-clock]
    #[arg(short, long, value_name = "EVENT,...")]
    pub event: Vec<String>,
    /// Samples a second, or max [default: 4000]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = parse_frequency)]
    pub freq: Option<u64>,
    /// Sample once in this many events
    #[arg(short, long, value_name = "N", conflicts_with = "freq", value_parser = value_parser!(u64).range(1..))]
    pub count: Option<u64>,
    /// Record call stacks, which are right with or without frame pointers
    #[arg(short = 'g')]
    pub stacks: bool,
    /// How: dwarf[,BYTES] copies the stack (as -g, 8192 bytes), fp follows frame pointers (cheap)
    #[arg(long, value_name = "METHOD")]
    pub call_graph: Option<CallGraph>,
    /// Each CPU's buffer, in pages or with a unit (K, M) [default: to suit the rate]
    #[arg(short, long, value_name = "PAGES", value_parser = parse_ring_size)]
    pub mmap_pages: Option<usize>,
}

impl SamplingArgs {
    pub fn events(&self) -> Result<Events> {
        Ok(Events::parse(&self.event, "cycles")?)
    }

    pub fn options(&self) -> SamplerOptions {
        let mut options = SamplerOptions::default();
        options.rate = self.freq.map(Rate::Frequency).or(self.count.map(Rate::Period));
        options.call_graph = self.call_graph.or(self.stacks.then_some(USUAL_CALL_GRAPH));
        options.ring_size = self.mmap_pages;
        options
    }
}

fn parse_frequency(text: &str) -> Result<u64, &'static str> {
    let hertz = if text == "max" { Some(u64::MAX) } else { text.parse().ok() };
    hertz.filter(|&hertz| hertz > 0).ok_or("expected samples a second, such as 99, or max")
}

pub fn parse_ring_size(text: &str) -> Result<usize, &'static str> {
    let page_size = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE)
        .ok()
        .flatten()
        .map_or(4096, |size| size as usize);
    let units = [("K", 1 << 10), ("M", 1 << 20), ("G", 1 << 30), ("B", 1), ("", page_size)];
    let size = units.iter().find_map(|(suffix, unit)| {
        text.strip_suffix(suffix)?.parse::<usize>().ok()?.checked_mul(*unit)
    });
    size.filter(|size| (1..=1 << 30).contains(size))
        .ok_or("expected pages, or a size up to 1G, such as 256 or 8M")
}

/// Checks everything and opens the events. From here on, signals only ask to stop.
pub fn open(target: &TargetArgs, events: Events, options: &SamplerOptions) -> Result<Session> {
    let mut session = Session::open(&target.target(), events, options, &control()?)?;
    crate::console::warn_of(target.target().set_user_id_warning());
    session.sampler().adjustments().iter().for_each(|adjustment| warn!("{adjustment}"));
    session.metadata.command_line =
        std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    Ok(session)
}

/// Ends the command if it still runs, and reports what the kernel dropped.
pub fn close(session: &mut Session) {
    session.end();
    crate::console::warn_of(std::mem::take(&mut session.cache_warnings));
    crate::console::warn_of(missed_cpus_warning(session.sampler().missed_cpus()));
    let (lost, pages) = (session.sampler().lost(), session.sampler().ring_pages());
    if lost > 0 {
        warn!(
            "{lost} samples were lost: they came faster than they were read\n  sample less often, or give each CPU more room: -m {}",
            4 * pages
        );
    }
}

/// Runs the session to its end, into `file`.
pub fn record(
    session: &mut Session,
    file: File,
    is_seekable: bool,
    announce: bool,
) -> Result<Recorded> {
    let recorded = session.record(file, is_seekable, || {
        if announce {
            note!("sampling; Ctrl-C stops");
        }
    });
    close(session);
    Ok(recorded?)
}
