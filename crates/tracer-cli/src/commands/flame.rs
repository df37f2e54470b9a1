//! `tcmd flame`: a flame graph of profiles, of traces, or of a recording made for it.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;
use trace_export::flame::Caption;
use trace_export::flame::inputs::{self, Findings, Folded, Request};
use trace_input::request::{Moment, Select};

use super::perf::input::{DEFAULT_FILE, SymbolArgs};
use super::perf::session::{self, SamplingArgs, USUAL_CALL_GRAPH};
use super::perf::target::TargetArgs;
use crate::console;
use crate::exit::{Outcome, UsageError};
use crate::input::{DEFAULT_TRACE, parse_moment, partial_if};
use crate::output_file::{OutputFile, check_is_no_input, folder_of};

const DEFAULT_PICTURE: &str = "flame.svg";

/// Draw a flame graph
///
/// With -i it draws a perf.data, the text of `perf script`, folded stacks, or a trace with
/// function_graph or stack traces; -e, -p, -t and -C then choose among the samples. With a command,
/// a target or a rate it records first; -e alone does not.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  tcmd flame -i perf.data -o flame.svg
  tcmd flame -F 99 --duration 10
  tcmd flame -i trace.dat --folded")]
// A file's samples can be chosen by task and CPU at once.
#[command(mut_arg("pid", |flag| flag.conflicts_with(clap::builder::Resettable::Reset)), mut_arg("tid", |flag| flag.conflicts_with(clap::builder::Resettable::Reset)))]
pub struct Args {
    /// The file to draw, or - for stdin; several add up [default: perf.data, or else trace.dat]
    #[arg(short, long, value_name = "FILE",
          conflicts_with_all = ["freq", "count", "stacks", "call_graph", "mmap_pages", "all_cpus", "duration", "command"])]
    input: Vec<PathBuf>,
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
    /// Start at this time, such as 18.5; +200ms counts from the first sample or event
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    since: Option<Moment>,
    /// End at this time, given like --since
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    until: Option<Moment>,
    #[command(flatten)]
    symbols: SymbolArgs,
    #[command(flatten)]
    sampling: SamplingArgs,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: Args) -> Result<Outcome> {
    args.symbols.paths().check()?;
    let path = args.output.as_deref().unwrap_or(Path::new(if args.folded {
        "-"
    } else {
        DEFAULT_PICTURE
    }));
    check_is_no_input(path, &args.input)?;
    let output = (path != "-").then(|| OutputFile::create_derived(path)).transpose()?;
    let (folded, outcome) =
        if args.records() { record_and_fold(&args, path)? } else { fold_files(&args)? };
    match output {
        Some(mut output) => {
            write(&folded, &args, BufWriter::new(output.file()))
                .with_context(|| format!("cannot write {}", path.display()))?;
            output.commit()?;
            note!("wrote {}", path.display());
        }
        None => write(&folded, &args, console::stdout())?,
    }
    Ok(outcome)
}

impl Args {
    /// With the flags that apply to a file and to a new recording alike.
    fn request(&self, paths: Vec<PathBuf>) -> Request {
        let Self { since, until, .. } = *self;
        let select = Select { comms: self.comms.clone(), since, until, ..Select::default() };
        Request {
            paths,
            select,
            symbols: self.symbols.paths(),
            counts_samples: self.samples,
            ..Request::default()
        }
    }

    fn records(&self) -> bool {
        let (sampling, target) = (&self.sampling, &self.target);
        let has_rate = sampling.freq.or(sampling.count).is_some() || sampling.mmap_pages.is_some();
        let has_method = sampling.stacks || sampling.call_graph.is_some();
        let has_tasks =
            !(target.command.is_empty() && target.pid.is_empty() && target.tid.is_empty());
        let has_span = target.all_cpus || target.cpu.is_some() || target.duration.is_some();
        self.input.is_empty() && (has_rate || has_method || has_tasks || has_span)
    }
}

fn fold_files(args: &Args) -> Result<(Folded, Outcome)> {
    let has_only_trace = !Path::new(DEFAULT_FILE).exists() && Path::new(DEFAULT_TRACE).exists();
    let usual = if has_only_trace { DEFAULT_TRACE } else { DEFAULT_FILE };
    ensure!(
        !args.input.is_empty() || Path::new(usual).exists(),
        "there is no {usual}\n  record one with `tcmd perf record`, or name a file with -i"
    );
    let paths = if args.input.is_empty() { vec![usual.into()] } else { args.input.clone() };
    let mut request = args.request(paths);
    let TargetArgs { pid, tid, cpu, .. } = &args.target;
    request.select.pids = pid.iter().map(|pid| pid.cast_signed()).collect();
    request.select.cpus = cpu.clone().map(|list| list.0).unwrap_or_default();
    request.select.cpus.sort_unstable();
    fold(&Request { tids: tid.clone(), events: args.sampling.event.clone(), ..request })
}

fn fold(request: &Request) -> Result<(Folded, Outcome)> {
    let mut findings = Findings::default();
    let folded = inputs::fold(request, &mut findings);
    console::warn_of(findings.warnings);
    let outcome = partial_if(findings.damage);
    match folded {
        Err(
            error @ (inputs::Error::Unsuited(_)
            | inputs::Error::Input(trace_input::Error::Selection(_))),
        ) => Err(UsageError::new(error.to_string()).into()),
        folded => Ok((folded?, outcome)),
    }
}

/// Goes through a file, since looking names up meanwhile would show in the profile.
fn record_and_fold(args: &Args, output: &Path) -> Result<(Folded, Outcome)> {
    let TargetArgs { all_cpus, cpu, pid, tid, .. } = &args.target;
    let targets = [*all_cpus || cpu.is_some(), !pid.is_empty(), !tid.is_empty()];
    if targets.into_iter().filter(|&is_given| is_given).count() > 1 {
        let refusal = "a recording watches CPUs (-a, -C), processes (-p) or threads (-t)\n  give one of them, or a file with -i";
        return Err(UsageError::new(refusal).into());
    }
    let mut options = args.sampling.options();
    options.call_graph.get_or_insert(USUAL_CALL_GRAPH);
    // From here on a signal only stops the sampling, so the file is always removed.
    crate::workload::catch_stop_signals()?;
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
    Ok((fold(&args.request(vec![recording.path().to_owned()]))?.0, outcome))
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
