//! `tcmd perf trace`: system calls and tracepoints as they happen.

mod arguments;
mod calls;

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::Result;
use trace_perf::{Profile, ProfileOptions, Sample, SamplerOptions};

use super::input::running_kallsyms;
use super::payload::Payloads;
use super::session::{Session, parse_ring_size};
use super::target::{Events, TargetArgs};
use crate::console::{self, printable};
use crate::exit::{Outcome, UsageError};
use crate::output_file::OutputFile;
use crate::units::parse_limit;
use crate::workload::Ending;
use calls::{Call, Calls, ENTER, EXIT};

/// Print system calls with their results, and tracepoints, as they happen
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  tcmd perf trace -e openat,read ls\n  tcmd perf trace -e 'net:*' ping -c 1 127.0.0.1\n  tcmd perf trace --failure -p 1234"
)]
pub struct Args {
    /// System calls (globs too; a leading ! for all but these), and tracepoints as SYSTEM:NAME
    /// [default: all system calls]
    #[arg(short, long, visible_alias = "expr", value_name = "NAME,...")]
    event: Vec<String>,
    /// Only system calls that fail
    #[arg(long)]
    failure: bool,
    /// Only system calls that take longer than this, such as 1ms
    #[arg(long, value_name = "TIME", value_parser = parse_limit)]
    longer_than: Option<u64>,
    /// Only a table of the system calls, at the end
    #[arg(short, long)]
    summary: bool,
    /// The events, and then that table
    #[arg(short = 'S', long, conflicts_with = "summary")]
    with_summary: bool,
    /// Print the kernel's clock, not the time since the first event
    #[arg(short = 'T', long)]
    time: bool,
    /// Each CPU's buffer, in pages or with a unit (K, M)
    #[arg(short, long, value_name = "PAGES", value_parser = parse_ring_size)]
    mmap_pages: Option<usize>,
    /// Write to this file, apart from the command's output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let (events, calls) = choose(&args.event)?;
    let mut output = args.output.as_deref().map(OutputFile::create_derived).transpose()?;
    let mut options = SamplerOptions::default();
    (options.sample_word_size, options.no_kernel_maps) = (true, true);
    options.ring_size = args.mmap_pages;
    let mut session = Session::open(&args.target, events, &options)?;
    let payloads = Payloads::new(&session.metadata, Some(running_kallsyms()));
    let out: Box<dyn Write> = match &mut output {
        Some(output) => Box::new(BufWriter::new(output.file())),
        None => Box::new(console::stdout()),
    };
    let ending = Tracer { args, payloads, calls, first_ns: None, out }.follow(&mut session)?;
    session.close();
    output.map(OutputFile::commit).transpose()?;
    Ok(ending.into())
}

/// Sorts the arguments of `-e` into tracepoints and system calls.
fn choose(lists: &[String]) -> Result<(Events, Calls)> {
    let words = lists.iter().flat_map(|list| list.split(','));
    let (tracepoints, names): (Vec<_>, Vec<_>) = words.partition(|word| word.contains(':'));
    let calls = Calls::new(&names)?;
    let mut events = Events::default();
    if lists.is_empty() || !names.is_empty() {
        events.add(&format!("{ENTER},{EXIT}"))?;
        calls.kernel_filter().iter().try_for_each(|filter| events.restrict(filter))?;
        // Under a name of their own, so that `-e raw_syscalls:*` can still show them plainly.
        events.specs.iter_mut().for_each(|spec| spec.name.insert(0, '@'));
    }
    tracepoints.iter().try_for_each(|pattern| events.add(pattern))?;
    if let Some(other) = events.specs.iter().find(|spec| !spec.is_tracepoint()) {
        return Err(UsageError::new(format!(
            "{} is no tracepoint\n  sample it with `tcmd perf record`",
            other.name
        ))
        .into());
    }
    // Each line that is printed would cause the next.
    events.restrict(&format!("common_pid != {}", std::process::id()))?;
    Ok((events, calls))
}

struct Tracer<'a> {
    args: &'a Args,
    payloads: Payloads,
    calls: Calls,
    first_ns: Option<u64>,
    out: Box<dyn Write + 'a>,
}

impl Tracer<'_> {
    fn follow(mut self, session: &mut Session) -> Result<Ending> {
        let mut options = ProfileOptions::default();
        (options.stacks, options.inlined, options.lines) = (false, false, false);
        let mut profile = Profile::live(session.metadata.clone(), options);
        session.start()?;
        loop {
            let (mut round, lost_before) = (Vec::new(), session.lost());
            let ending = session.next_round(&mut round)?;
            profile.feed(round);
            if ending.is_some() {
                profile.finish_feeding();
            }
            while let Some(sample) = profile.next_sample() {
                self.show(&sample)?;
            }
            if session.lost() > lost_before {
                writeln!(self.out, "LOST {} events", session.lost() - lost_before)?;
            }
            if let Some(ending) = ending {
                return self.finish().map(|()| ending);
            }
            self.out.flush()?;
        }
    }

    fn finish(mut self) -> Result<()> {
        self.calls.take_unfinished().iter().try_for_each(|call| self.show_call(call))?;
        if self.args.summary || self.args.with_summary {
            self.calls.write_summary(&mut self.out)?;
        }
        Ok(self.out.flush()?)
    }

    fn show(&mut self, sample: &Sample<'_>) -> Result<()> {
        let time = sample.time_ns.unwrap_or(0);
        self.first_ns.get_or_insert(time);
        if sample.event.name.starts_with('@') {
            let call = self
                .payloads
                .format_of(sample)
                .and_then(|format| self.calls.observe(sample, format));
            return call.map_or(Ok(()), |call| self.show_call(&call));
        }
        if !self.args.summary {
            let (time, fields) = (self.milliseconds(time), self.payloads.text(sample));
            writeln!(
                self.out,
                "{time:10.3} {:14} {}/{} {}({fields})",
                "",
                printable(sample.comm),
                sample.tid,
                sample.event.name
            )?;
        }
        Ok(())
    }

    fn show_call(&mut self, call: &Call) -> Result<()> {
        let is_too_short = self
            .args
            .longer_than
            .is_some_and(|least| call.duration_ns.is_none_or(|time| time <= least));
        if self.args.summary || is_too_short || (self.args.failure && call.error().is_none()) {
            return Ok(());
        }
        let duration =
            call.duration_ns.map(|time| format!("{:.3} ms", time as f64 / 1e6)).unwrap_or_default();
        let (time, text) = (self.milliseconds(call.time_ns), self.calls.describe(call));
        Ok(writeln!(
            self.out,
            "{time:10.3} ({duration:>11}): {}/{} {text}",
            printable(&call.comm),
            call.tid
        )?)
    }

    fn milliseconds(&self, time_ns: u64) -> f64 {
        time_ns.saturating_sub(self.first_ns.filter(|_| !self.args.time).unwrap_or(0)) as f64 / 1e6
    }
}
