//! `tcmd hist`: the most common events and functions, each with the calls that led to it.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use trace_analysis::callers::CallerCounts;
use trace_analysis::questions::CallerCounter;
use trace_analysis::{Analysed, analyse};
use trace_input::Input;
use trace_print::answers::hist::View;
use trace_print::json;

use crate::console::{self, Format};
use crate::exit::Outcome;
use crate::input::{self, DEFAULT_TRACE};

/// Show the most common events and functions, with their callers
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  tcmd record -p function -l schedule --func-stack sleep 1
  tcmd hist -P")]
pub struct Args {
    /// The trace to read [default: trace.dat]
    #[arg(short, long, value_name = "FILE", conflicts_with = "file")]
    input: Option<PathBuf>,
    /// The same as -i
    file: Option<PathBuf>,
    /// Count all tasks together
    #[arg(short = 'P')]
    all_tasks: bool,
    /// Print text, or one JSON object
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: Args) -> Result<Outcome> {
    let path = args.input.or(args.file).unwrap_or_else(|| DEFAULT_TRACE.into());
    let input = Input::open([&path])?;
    let metadata = input.files()[0].trace.metadata();
    let start = || CallerCounter(CallerCounts::new(metadata.symbols(), !args.all_tasks));
    let Analysed { observer: CallerCounter(counts), threads, .. } = analyse(&input, start);
    let view =
        View { tree: &counts.finish(), metadata, names: (!args.all_tasks).then_some(&threads) };
    let mut out = console::stdout();
    match args.format {
        Format::Text => view.write(&mut out)?,
        Format::Json => json::write(&view.to_json(), &mut out)?,
    }
    out.flush()?;
    if view.total() == 0 {
        warn!("{} has no events to count", path.display());
    }
    Ok(input::finish(&input))
}
