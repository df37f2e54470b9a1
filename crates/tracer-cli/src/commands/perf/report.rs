//! `tcmd perf report`: overhead by command, object and function.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Result;
use trace_input::perf::Detail;
use trace_perf::report::{Census, Column, EventCounts};
use trace_print::perf::header;
use trace_print::perf::report::{GraphOptions, write_as_json, write_report};

use super::Format;
use super::filter::FilterArgs;
use super::input::{self, DEFAULT_FILE, SymbolArgs};
use super::view::{ViewArgs, detail_for};
use crate::console;
use crate::exit::Outcome;

/// Show where the samples of a perf.data fell
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  tcmd perf report -i perf.data -k vmlinux
  tcmd perf report --symfs /sysroot --kallsyms System.map --stdio
  tcmd perf report --no-children --sort dso,sym -g none
  tcmd perf report --hierarchy --sort type,typeoff,sym")]
#[command(mut_arg("fields", |flag| flag.short('F')), mut_arg("parent", |flag| flag.short('p')))]
pub struct Args {
    /// The file to read; - is stdin
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    input: PathBuf,
    /// Read a file of another owner, as always
    #[arg(short, long, hide = true)]
    force: bool,
    /// Call graphs: graph, fractal, flat, folded or none; a least percentage; a limit; caller or
    /// callee; percent, period or count [default: graph,0.5,caller; callee with --no-children]
    #[arg(short = 'g', long, value_name = "OPTION,...", num_args = 0..=1, default_missing_value = "graph")]
    call_graph: Option<GraphOptions>,
    /// Show callers before callees, as -g caller
    #[arg(short = 'G', long)]
    inverted: bool,
    /// What filtered percentages are shares of: all samples, or those that pass
    #[arg(long, value_name = "BASE", value_parser = ["absolute", "relative"], default_value = "absolute")]
    percentage: String,
    /// Text, or JSON with a table for each event
    #[arg(long, value_enum, default_value_t, conflicts_with = "tui")]
    format: Format,
    /// Put this between the cells, and do not align them
    #[arg(short = 't', long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new(), conflicts_with_all = ["tui", "format"])]
    field_separator: Option<String>,
    /// Leave out the lines that begin with #
    #[arg(short, long)]
    quiet: bool,
    /// Only samples that hit a function with a name
    #[arg(short = 'U', long)]
    hide_unresolved: bool,
    /// Begin with what the file says of the machine and the recording
    #[arg(long, conflicts_with_all = ["tui", "format"])]
    header: bool,
    /// Print only that
    #[arg(long, conflicts_with_all = ["tui", "format"])]
    header_only: bool,
    /// Print only how many records of each type the file holds, whatever the filters
    #[arg(long, conflicts_with_all = ["tui", "format", "header_only"])]
    stats: bool,
    #[command(flatten)]
    view: ViewArgs,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    symbols: SymbolArgs,
}

/// Answers `--header-only` and `--stats`.
fn describe(args: &Args) -> Result<Outcome> {
    let mut profile = input::open(&args.input, &args.symbols, Detail::Functions)?;
    let mut out = console::stdout();
    if args.header || args.header_only {
        header::write(profile.metadata(), &args.input, &mut out)?;
    }
    if args.stats {
        header::write_census(&Census::of(&mut profile), profile.metadata(), &mut out)?;
    }
    out.flush()?;
    Ok(input::warn_of_damage(&profile))
}

pub fn run(args: &Args) -> Result<Outcome> {
    if args.header_only || args.stats {
        return describe(args);
    }
    let wants_text = args.header || args.field_separator.is_some();
    let on_screen = args.format == Format::Text
        && !wants_text
        && args.view.wants_screen(io::stdout().is_terminal())?;
    let graph = args.call_graph.unwrap_or_default();
    let graph = if args.inverted { graph.top_down() } else { graph };
    let mut view = args.view.view(&[Column::Command, Column::Object, Column::Symbol], graph);
    (view.separator, view.is_quiet) = (args.field_separator.clone(), args.quiet);
    let mut profile = input::open(&args.input, &args.symbols, detail_for(&view))?;
    let filter = args.filter.for_input(&args.input, profile.metadata())?;
    let mut collector =
        args.view.collector(&mut view, filter, profile.metadata(), &args.symbols)?;
    collector.is_relative = args.percentage == "relative";
    collector.hides_unresolved = args.hide_unresolved;
    let mut events = EventCounts::default();
    collector.take(&mut profile, &view, &mut events)?;
    console::warn_of(collector.cautions(profile.metadata()));
    if events.sampled().next().is_none() {
        input::warn_of_no_samples(&args.input, &profile);
    } else if on_screen {
        #[cfg(feature = "tui")]
        super::screen::browse(&profile, &events, view, &args.symbols)?;
        return Ok(input::conclude(&profile));
    }
    let mut out = console::stdout();
    if args.header {
        header::write(profile.metadata(), &args.input, &mut out)?;
    }
    match args.format {
        Format::Text => write_report(&profile, &events, &view, &mut out)?,
        Format::Json => write_as_json(&profile, &events, &view, &mut out)?,
    }
    out.flush()?;
    Ok(input::conclude(&profile))
}
