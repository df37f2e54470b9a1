//! `tcmd flame`: a flame graph of a perf.data, of a trace.dat, or of a recording made for it.

mod samples;
mod trace;

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;
use trace_export::flame::{Caption, FoldedStacks, Unit};
use trace_input::perf::{SampleFilter, is_perf_data};

use super::perf::input::{DEFAULT_FILE, SymbolArgs};
use super::perf::session::{self, SamplingArgs, USUAL_CALL_GRAPH};
use super::perf::target::TargetArgs;
use crate::console;
use crate::exit::Outcome;
use crate::input::DEFAULT_TRACE;
use crate::output_file::{OutputFile, folder_of};

const DEFAULT_PICTURE: &str = "flame.svg";

/// Draw a flame graph
///
/// With -i it draws a perf.data, or a trace.dat with function_graph or stack traces; -e, -p, -t and
/// -C then choose among its samples. With a command, a target or a rate it records first; -e
/// alone does not.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  tcmd flame -i perf.data -o flame.svg
  tcmd flame -F 99 --duration 10
  tcmd flame -i trace.dat --folded")]
pub struct Args {
    /// The file to draw [default: perf.data, or else trace.dat]
    #[arg(short, long, value_name = "FILE",
          conflicts_with_all = ["freq", "count", "stacks", "call_graph", "mmap_pages", "all_cpus", "duration", "command"])]
    input: Option<PathBuf>,
    /// The file to write; - is stdout [default: flame.svg; stdout with --folded]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write `a;b;c COUNT` lines, root first, instead of a picture
    #[arg(long)]
    folded: bool,
    /// Count each sample as 1, whatever its period
    #[arg(long)]
    samples: bool,
    /// The picture's title
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// Only tasks with these names
    #[arg(long, visible_alias = "comm", value_name = "NAME,...", value_delimiter = ',')]
    comms: Vec<String>,
    #[command(flatten)]
    symbols: SymbolArgs,
    #[command(flatten)]
    sampling: SamplingArgs,
    #[command(flatten)]
    target: TargetArgs,
}

/// Stacks, and how reading them went.
struct Folded {
    stacks: FoldedStacks,
    /// What was measured.
    subject: String,
    unit: Unit,
    outcome: Outcome,
}

pub fn run(args: Args) -> Result<Outcome> {
    args.symbols.paths().check()?;
    let path = args.output.as_deref().unwrap_or(Path::new(if args.folded {
        "-"
    } else {
        DEFAULT_PICTURE
    }));
    let output = (path != "-").then(|| OutputFile::create_derived(path)).transpose()?;
    let folded = if args.records() { record_and_fold(&args, path)? } else { fold_file(&args)? };
    match output {
        Some(mut output) => {
            write(&folded, &args, BufWriter::new(output.file()))
                .with_context(|| format!("cannot write {}", path.display()))?;
            output.commit()?;
            note!("wrote {}", path.display());
        }
        None => write(&folded, &args, console::stdout())?,
    }
    Ok(folded.outcome)
}

impl Args {
    fn records(&self) -> bool {
        let (sampling, target) = (&self.sampling, &self.target);
        let has_rate = sampling.freq.or(sampling.count).is_some() || sampling.mmap_pages.is_some();
        let has_method = sampling.stacks || sampling.call_graph.is_some();
        let has_tasks =
            !(target.command.is_empty() && target.pid.is_empty() && target.tid.is_empty());
        let has_span = target.all_cpus || target.cpu.is_some() || target.duration.is_some();
        self.input.is_none() && (has_rate || has_method || has_tasks || has_span)
    }
}

fn fold_file(args: &Args) -> Result<Folded> {
    let usual = if !Path::new(DEFAULT_FILE).exists() && Path::new(DEFAULT_TRACE).exists() {
        DEFAULT_TRACE
    } else {
        DEFAULT_FILE
    };
    let path = args.input.as_deref().unwrap_or(Path::new(usual));
    let TargetArgs { pid, tid, cpu, .. } = &args.target;
    let filter = SampleFilter {
        pids: pid.clone(),
        tids: tid.clone(),
        cpus: cpu.clone().map(|list| list.0),
        comms: args.comms.clone(),
        ..SampleFilter::default()
    };
    if is_trace(path) {
        trace::fold(path, args, &filter)
    } else {
        samples::fold(path, args, &args.sampling.event, &filter)
    }
}

/// A pipe cannot be looked at twice, and is taken for a perf.data.
fn is_trace(path: &Path) -> bool {
    path.is_file() && !is_perf_data(path)
}

/// Goes through a file, since looking names up meanwhile would show in the profile.
fn record_and_fold(args: &Args, output: &Path) -> Result<Folded> {
    let mut options = args.sampling.options();
    options.call_graph.get_or_insert(USUAL_CALL_GRAPH);
    let beside = NamedTempFile::with_prefix_in(".tcmd-", folder_of(output))
        .ok()
        .filter(|_| !output.starts_with("/dev"));
    let recording = beside
        .map_or_else(NamedTempFile::new, Ok)
        .context("cannot make a temporary file for the samples\n  set TMPDIR")?;
    let mut session = session::open(&args.target, args.sampling.events()?, &options)?;
    let recorded = session::record(
        &mut session,
        recording.as_file().try_clone()?,
        true,
        args.target.command.is_empty(),
    )?;
    let outcome = recorded.ending.map(Outcome::from).unwrap_or_else(|error| {
        warn!("the recording stopped early: {}", crate::exit::describe(&error.into()));
        Outcome::Failed
    });
    let filter = SampleFilter { comms: args.comms.clone(), ..SampleFilter::default() };
    Ok(Folded { outcome, ..samples::fold(recording.path(), args, &[], &filter)? })
}

fn write(folded: &Folded, args: &Args, mut out: impl Write) -> std::io::Result<()> {
    if args.folded {
        folded.stacks.write_folded(&mut out)?;
    } else {
        folded.stacks.write_svg(
            &Caption { title: args.title.as_ref().unwrap_or(&folded.subject), unit: folded.unit },
            &mut out,
        )?;
    }
    out.flush()
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, FromArgMatches};

    use super::*;

    fn records(flags: &str) -> bool {
        let parser = Args::augment_args(clap::Command::new("flame").no_binary_name(true));
        Args::from_arg_matches(&parser.get_matches_from(flags.split(' '))).unwrap().records()
    }

    #[test]
    fn choosing_an_event_starts_no_recording() {
        assert!(!records("-e cycles"));
        assert!(records("-e cycles -a") && records("-F 99"));
    }
}
