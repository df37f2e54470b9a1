//! `tcmd split`.

mod lane;
mod part;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::value_parser;
use trace_format::{Selection, Trace};

use self::lane::{Lane, Limit, Window};
use self::part::Parts;
use super::convert::open_trace_dat;
use crate::exit::{Outcome, UsageError};
use crate::input::DEFAULT_TRACE;
use crate::input::report_damage;
use crate::units::parse_nanos;

/// Cut a trace by time, events or CPU
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  tcmd split 1523.25 1523.75        # half a second, to trace.dat.1
  tcmd split -r -e 10000 -o part    # part.0001, part.0002, ...
  tcmd split -C 1                   # only CPU 1")]
pub struct Args {
    /// The trace to read; - is the standard input
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_TRACE)]
    input: PathBuf,

    /// Write FILE.1, or with -r FILE.0001 and so on [default: the input's name]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    limit: LimitArgs,

    /// Go on with a new file each time the limit is reached
    #[arg(short, long)]
    repeat: bool,

    /// Apply the limit to each CPU by itself
    #[arg(short = 'c', long)]
    per_cpu: bool,

    /// Keep only this CPU
    #[arg(short = 'C', long, value_name = "CPU")]
    cpu: Option<u32>,

    /// Keep only this instance; may be repeated
    #[arg(short = 'B', long, value_name = "NAME")]
    instance: Vec<String>,

    /// Keep only the top buffer, or keep it as well as those of -B
    #[arg(short, long)]
    top: bool,

    /// The earliest time to keep, as `tcmd report -t` prints it
    start: Option<String>,

    /// The latest time to keep
    end: Option<String>,
}

#[derive(Debug, clap::Args)]
#[group(multiple = false)]
struct LimitArgs {
    /// End a file after this many seconds, or after a duration such as 200ms
    #[arg(short, long, value_name = "N", value_parser = parse_seconds)]
    seconds: Option<u64>,

    /// End a file after this many milliseconds
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    milliseconds: Option<u64>,

    /// End a file after this many microseconds
    #[arg(short = 'u', long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    microseconds: Option<u64>,

    /// End a file after this many events
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    events: Option<u64>,

    /// End a file after this many pages of each CPU
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pages: Option<u64>,
}

pub fn run(args: Args) -> Result<Outcome> {
    let trace = open_trace_dat(&args.input)?;
    let mut lanes = args.lanes(&trace)?;
    let mut parts = Parts::new(&trace)?;
    for number in 1.. {
        let path = args.part_path(number);
        let cannot = || format!("cannot write {}", path.display());
        let mut part = parts.start(&path)?;
        for lane in &mut lanes {
            lane.fill(&mut part).with_context(cannot)?;
        }
        match part.finish().with_context(cannot)? {
            0 if !trace.has_latency_text() => warn!("{} has no events", path.display()),
            events => note!("{}: {events} events", path.display()),
        }
        lanes.retain(Lane::has_more);
        if !args.repeat || lanes.is_empty() {
            let next = args.part_path(number + 1);
            if args.repeat && next.exists() {
                warn!("{} and any after it are left from an earlier split", next.display());
            }
            break;
        }
    }
    Ok(report_damage(&args.input, &trace))
}

fn parse_seconds(text: &str) -> Result<u64, String> {
    Some(parse_nanos(text)?).filter(|&nanos| nanos > 0).ok_or_else(|| "it must be above 0".into())
}

impl LimitArgs {
    fn limit(&self) -> Limit {
        let in_nanos = |count: Option<u64>, unit| count.map(|count| count.saturating_mul(unit));
        let nanos = in_nanos(self.milliseconds, 1_000_000).or(in_nanos(self.microseconds, 1000));
        let time = self.seconds.or(nanos).map(Limit::Time);
        let count = self.events.map(Limit::Events).or(self.pages.map(Limit::Pages));
        time.or(count).unwrap_or(Limit::None)
    }
}

impl Args {
    fn part_path(&self, number: u64) -> PathBuf {
        let input =
            if self.input == Path::new("-") { Path::new(DEFAULT_TRACE) } else { &self.input };
        let mut name = self.output.as_deref().unwrap_or(input).as_os_str().to_owned();
        name.push(if self.repeat { format!(".{number:04}") } else { format!(".{number}") });
        name.into()
    }

    /// One lane for the whole trace, or one for each CPU of each buffer.
    fn lanes(&self, trace: &Trace) -> Result<Vec<Lane>> {
        let (limit, window, buffers) =
            (self.limit.limit(), self.window(trace)?, self.buffers(trace)?);
        let cpu_count = trace.metadata().cpu_count();
        if let Some(cpu) = self.cpu.filter(|&cpu| cpu >= cpu_count) {
            let last = cpu_count.saturating_sub(1);
            bail!(UsageError::new(format!(
                "the trace has no CPU {cpu}\n  its CPUs are 0 to {last}"
            )));
        }
        let cpus = self.cpu.map_or(0..cpu_count, |cpu| cpu..cpu + 1);
        if !self.per_cpu && !matches!(limit, Limit::Pages(_)) {
            let selection = Selection::default().buffers(buffers).cpus(cpus);
            return Ok(vec![Lane::new(trace, selection, window, limit)]);
        }
        let mut lanes = Vec::new();
        for buffer in buffers {
            for data in trace.buffers()[buffer].cpus.iter().filter(|data| cpus.contains(&data.cpu))
            {
                let selection = Selection::default().buffers([buffer]).cpus([data.cpu]);
                lanes.push(Lane::new(trace, selection.without_threads(), window, limit));
            }
        }
        Ok(lanes)
    }

    fn buffers(&self, trace: &Trace) -> Result<Vec<usize>> {
        let names: Vec<&str> = trace.buffers().iter().map(|buffer| buffer.name.as_str()).collect();
        if let Some(unknown) = self.instance.iter().find(|name| !names.contains(&name.as_str())) {
            let known: Vec<_> = names.into_iter().filter(|name| !name.is_empty()).collect();
            let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
            bail!(UsageError::new(format!(
                "the trace has no instance {unknown:?}\n  it has: {known}"
            )));
        }
        let keeps_all = !self.top && self.instance.is_empty();
        let is_kept = |name: &str| {
            keeps_all
                || (self.top && name.is_empty())
                || self.instance.iter().any(|kept| kept == name)
        };
        Ok((0..names.len()).filter(|&index| is_kept(names[index])).collect())
    }

    fn window(&self, trace: &Trace) -> Result<Window> {
        let counts_ticks = trace.buffers().first().is_some_and(|top| !top.counts_nanoseconds());
        let parse = |text: &Option<String>| -> Result<Option<u64>, UsageError> {
            let Some(text) = text else { return Ok(None) };
            let ticks = text.parse().ok().filter(|_| counts_ticks);
            let time = ticks.or_else(|| parse_nanos(text).ok()).ok_or_else(|| {
                UsageError::new(format!(
                    "{text:?} is not a time\n  give seconds, such as 1523.25; name the trace with -i"
                ))
            })?;
            // As in trace-cmd, 0 stands for no bound.
            Ok(Some(time).filter(|&time| time > 0))
        };
        let window = Window { start: parse(&self.start)?, end: parse(&self.end)? };
        if window.start.zip(window.end).is_some_and(|(start, end)| end < start) {
            return Err(UsageError::new("the end is before the start").into());
        }
        Ok(window)
    }
}
