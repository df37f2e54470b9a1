//! `tcmd perf report`: overhead by command, object and function.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Result;
use trace_input::perf::Detail;
use trace_perf::report::{Column, EventCounts};
use trace_print::perf::report::{GraphOptions, write_as_json, write_report};

use super::Format;
use super::filter::FilterArgs;
use super::input::{self, DEFAULT_FILE, SymbolArgs};
use super::view::ViewArgs;
use crate::console;
use crate::exit::Outcome;

/// Show where the samples of a perf.data fell
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  tcmd perf report -i perf.data -k vmlinux
  tcmd perf report --symfs /sysroot --kallsyms System.map --stdio
  tcmd perf report --no-children --sort dso,sym -g none")]
pub struct Args {
    /// The file to read; - is stdin
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    input: PathBuf,
    /// Read a file of another owner, as always
    #[arg(short, long, hide = true)]
    force: bool,
    /// Call graphs: none, or any of graph or fractal, a least percentage, and caller or callee
    /// [default: graph,0.5,caller; callee with --no-children]
    #[arg(short = 'g', long, value_name = "OPTION,...", num_args = 0..=1, default_missing_value = "graph")]
    call_graph: Option<GraphOptions>,
    /// Show callers before callees, as -g caller
    #[arg(short = 'G', long, conflicts_with = "call_graph")]
    inverted: bool,
    /// What filtered percentages are shares of: all samples, or those that pass
    #[arg(long, value_name = "BASE", value_parser = ["absolute", "relative"], default_value = "absolute")]
    percentage: String,
    /// Text, or JSON with a table for each event
    #[arg(long, value_enum, default_value_t, conflicts_with = "tui")]
    format: Format,
    #[command(flatten)]
    view: ViewArgs,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    symbols: SymbolArgs,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let on_screen =
        args.format == Format::Text && args.view.wants_screen(io::stdout().is_terminal())?;
    let graph =
        if args.inverted { GraphOptions::top_down() } else { args.call_graph.unwrap_or_default() };
    let mut view = args.view.view(&[Column::Command, Column::Object, Column::Symbol], graph);
    let detail =
        if view.columns.contains(&Column::SourceLine) { Detail::Lines } else { Detail::Stacks };
    let mut profile = input::open(&args.input, &args.symbols, detail)?;
    let filter = args.filter.for_input(&args.input, profile.metadata())?;
    view.fit(profile.metadata());
    let mut events = EventCounts::default();
    events.take(&mut profile, |sample| filter.accepts(sample), args.percentage == "absolute");
    if events.sampled().next().is_none() {
        warn!(
            "{} holds no samples{}",
            args.input.display(),
            if profile.summary().samples > 0 { " that pass the filters" } else { "" }
        );
    } else if on_screen {
        #[cfg(feature = "tui")]
        super::screen::browse(&profile, &events, view, &args.symbols)?;
        return Ok(input::conclude(&profile));
    }
    let mut out = console::stdout();
    match args.format {
        Format::Text => write_report(&profile, &events, &view, &mut out)?,
        Format::Json => write_as_json(&profile, &events, &view, &mut out)?,
    }
    out.flush()?;
    Ok(input::conclude(&profile))
}
