//! `tcmd hist`: the most common events and functions, each with the calls that led to it.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};
use trace_analysis::Decoder;
use trace_analysis::callers::CallerCounts;
use trace_analysis::scheduler::Scheduler;
use trace_analysis::tree::{Node, Tree};
use trace_format::{Metadata, Record};

use crate::answers::names::TaskNames;
use crate::answers::places::function_at;
use crate::console::Format;
use crate::console::{self, printable};
use crate::exit::Outcome;
use crate::input::DEFAULT_TRACE;
use crate::input::{Input, InputArgs, SelectArgs};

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
    let input = Input::open(&InputArgs::single(&path), &SelectArgs::default())?;
    let metadata = input.files()[0].trace.metadata();
    let decoder = Decoder::new(metadata);
    let mut counts = CallerCounts::new(metadata.symbols(), !args.all_tasks);
    let mut scheduler = Scheduler::default();
    input.for_each(|record| {
        let seen = decoder.decode(&record);
        scheduler.observe(&seen, |_| {});
        counts.observe(&seen, if let Record::Event(event) = &record { event.id() } else { 0 });
        Ok(())
    })?;

    let (tree, names) = (counts.finish(), TaskNames::new(Some(metadata), &scheduler));
    let view = View { tree: &tree, metadata, names: (!args.all_tasks).then_some(&names) };
    let mut out = console::stdout();
    match args.format {
        Format::Text => view.write(&mut out)?,
        Format::Json => writeln!(out, "{}", view.to_json())?,
    }
    out.flush()?;
    if view.total() == 0 {
        warn!("{} has no events to count", path.display());
    }
    Ok(input.finish())
}

struct View<'a> {
    tree: &'a Tree,
    metadata: &'a Metadata,
    /// `None` when all tasks count together.
    names: Option<&'a TaskNames<'a>>,
}

impl View<'_> {
    fn total(&self) -> u64 {
        self.tree.roots().iter().map(|task| task.weight).sum()
    }

    /// Each task's events and functions, the most common first.
    fn entries(&self) -> Vec<(i32, &Node)> {
        let of_task = |task: &Node| {
            let pid = task.key as i32;
            self.tree.children(task).into_iter().map(move |node| (pid, node))
        };
        let mut entries: Vec<_> = self.tree.roots().into_iter().flat_map(of_task).collect();
        entries.sort_by_key(|(_, node)| Reverse(node.weight));
        entries
    }

    fn name(&self, node: &Node) -> String {
        match u16::try_from(node.key).ok().and_then(|id| self.metadata.formats().by_id(id)) {
            Some(format) => format.name().to_owned(),
            None => function_at(self.metadata.symbols(), node.key),
        }
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let total = self.total();
        for (pid, node) in self.entries() {
            let task = self
                .names
                .map_or("<all pids>".to_owned(), |names| format!("({pid}) {}", names.comm(pid)));
            let name = self.name(node);
            let (task, name) = (printable(&task), printable(&name));
            writeln!(
                out,
                "  %{:.2}  {task} {name:>30} #{}",
                share(node.weight, total),
                node.weight
            )?;
            writeln!(out, "         |\n         --- *{name}*")?;
            self.write_callers(node, "            ", out)?;
            writeln!(out)?;
        }
        Ok(())
    }

    /// A function's only caller follows it directly; several become branches.
    fn write_callers(&self, node: &Node, indent: &str, out: &mut impl Write) -> io::Result<()> {
        let callers = self.tree.children(node);
        if let [only] = callers[..]
            && only.weight == node.weight
        {
            writeln!(out, "{indent}{}", printable(&self.name(only)))?;
            return self.write_callers(only, indent, out);
        }
        for (index, caller) in callers.iter().enumerate() {
            let (part, name) = (share(caller.weight, node.weight), self.name(caller));
            writeln!(
                out,
                "{indent}|\n{indent}|--%{part:.2}-- {}  # {}",
                printable(&name),
                caller.weight
            )?;
            let rail = if index + 1 < callers.len() { '|' } else { ' ' };
            self.write_callers(caller, &format!("{indent}{rail}          "), out)?;
        }
        Ok(())
    }

    fn to_json(&self) -> Value {
        let entry = |(pid, node)| {
            let mut object = self.node_to_json(node);
            object["pid"] = self.names.map(|_| pid).into();
            object["comm"] = self.names.map(|names| names.comm(pid)).into();
            object
        };
        json!({"count": self.total(), "entries": self.entries().into_iter().map(entry).collect::<Value>()})
    }

    fn node_to_json(&self, node: &Node) -> Value {
        let callers: Value =
            self.tree.children(node).into_iter().map(|caller| self.node_to_json(caller)).collect();
        json!({"name": self.name(node), "count": node.weight, "callers": callers})
    }
}

fn share(part: u64, whole: u64) -> f64 {
    part as f64 * 100.0 / whole as f64
}
