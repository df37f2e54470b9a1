//! `tcmd perf report`: overhead by command, object and function.

pub mod text;
pub mod view;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use trace_perf::Profile;
use trace_perf::report::{CallTree, Column, Row, StackCounts};

use super::Format;
use super::filter::FilterArgs;
use super::input::{self, DEFAULT_FILE, Detail, SymbolArgs};
use crate::console;
use crate::exit::Outcome;
use view::{GraphChoice, View, ViewArgs, share};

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
    call_graph: Option<GraphChoice>,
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
        if args.inverted { GraphChoice::top_down() } else { args.call_graph.unwrap_or_default() };
    let mut view = args.view.view(&[Column::Command, Column::Object, Column::Symbol], graph);
    let detail =
        if view.columns.contains(&Column::SourceLine) { Detail::Lines } else { Detail::Stacks };
    let mut profile = input::open(&args.input, &args.symbols, detail)?;
    args.filter.check(profile.metadata())?;
    view.fit(profile.metadata());
    let mut tally = Tally::default();
    tally.take(&mut profile, &args.filter, args.percentage == "absolute");
    if tally.sampled().next().is_none() {
        warn!(
            "{} holds no samples{}",
            args.input.display(),
            if profile.summary().samples > 0 { " that pass the filters" } else { "" }
        );
    } else if on_screen {
        #[cfg(feature = "tui")]
        super::screen::browse(&profile, &tally, view, &args.symbols)?;
        return Ok(input::conclude(&profile));
    }
    let mut out = console::stdout();
    match args.format {
        Format::Text => text::write_report(&profile, &tally, &view, &mut out)?,
        Format::Json => writeln!(out, "{}", to_json(&profile, &tally, &view))?,
    }
    out.flush()?;
    Ok(input::conclude(&profile))
}

/// The samples of each event.
#[derive(Default)]
pub struct Tally(pub Vec<StackCounts>);

impl Tally {
    /// Adds the samples that `profile` has ready.
    pub fn take(&mut self, profile: &mut Profile, filter: &FilterArgs, counts_hidden: bool) {
        while let Some(sample) = profile.next_sample() {
            if self.0.len() <= sample.event_index {
                self.0.resize_with(sample.event_index + 1, StackCounts::default);
            }
            if filter.accepts(&sample) {
                self.0[sample.event_index].add(&sample);
            } else if counts_hidden {
                self.0[sample.event_index].add_hidden(&sample);
            }
        }
    }

    /// The events that have samples to show, by index.
    pub fn sampled(&self) -> impl Iterator<Item = (usize, &StackCounts)> {
        self.0.iter().enumerate().filter(|(_, counts)| !counts.stacks().is_empty())
    }
}

fn to_json(profile: &Profile, tally: &Tally, view: &View) -> serde_json::Value {
    let events = tally.sampled().map(|(index, counts)| {
        let rows = view.rows(counts).into_iter().map(|row| row_to_json(&row, counts, view));
        json!({
            "event": profile.metadata().events[index].name,
            "samples": counts.total().samples,
            "period": counts.total().period,
            "rows": Vec::from_iter(rows),
        })
    });
    let summary = profile.summary();
    json!({ "lost": summary.lost, "cut_short": summary.cut_short, "events": Vec::from_iter(events) })
}

fn row_to_json(row: &Row, counts: &StackCounts, view: &View) -> serde_json::Value {
    let whole = counts.total().period;
    let mut object = json!({ "samples": row.own.samples, "period": row.own.period, "self_percent": share(row.own.period, whole) });
    if view.children {
        object["children_percent"] = share(row.total.period, whole).into();
    }
    for (column, cell) in view.columns.iter().zip(&row.cells) {
        object[view::key_of(*column)] = cell.as_str().into();
        if *column == Column::Symbol {
            object["symbol"] = cell.split_once(' ').map(|(_mark, name)| name).into();
            object["kernel"] = row.site.kernel.into();
        }
    }
    if let Some(direction) = view.direction() {
        object["call_graph"] = branches_to_json(&CallTree::of(row, counts, direction), whole, view);
    }
    object
}

fn branches_to_json(tree: &CallTree, whole: u64, view: &View) -> serde_json::Value {
    let branches = view.branches(tree, whole).into_iter();
    branches.map(|(branch, percent)| json!({ "name": branch.name, "percent": percent, "call_graph": branches_to_json(branch, whole, view) })).collect()
}
