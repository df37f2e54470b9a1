//! `tcmd stat`: what is set up, in trace-cmd's layout.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write as _;
use std::io::Write;

use anyhow::Result;
use tracefs::{EventName, Instance, Tracefs};

use super::stop::Buffers;
use crate::console;
use crate::exit::Outcome;

const FUNCTION_LISTS: [(&str, &str); 4] = [
    ("set_ftrace_filter", "Function Filter"),
    ("set_ftrace_notrace", "Function No Trace"),
    ("set_graph_function", "Function Graph Filter"),
    ("set_graph_notrace", "Function Graph No Trace"),
];

const PROBE_LISTS: [(&str, &str); 3] = [
    ("kprobe_events", "Kprobe events"),
    ("uprobe_events", "Uprobe events"),
    ("synthetic_events", "Synthetic events"),
];

const PID_LISTS: [(&str, &str); 4] = [
    ("set_event_pid", "Filtered event PIDs:\n"),
    ("set_event_notrace_pid", "Filtered notrace event PIDs:\n"),
    ("set_ftrace_pid", "Filtered function tracer PIDs:\n"),
    ("set_ftrace_notrace_pid", "Filtered function tracer notrace PIDs:\n"),
];

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  tcmd stat -t -B io

Settings that have their default value are left out.")]
pub struct Args {
    /// This instance, and not the top buffer; may be repeated
    #[arg(short = 'B', value_name = "NAME")]
    names: Vec<String>,
    /// The top buffer as well
    #[arg(short = 't')]
    top: bool,
    /// List the trace options too
    #[arg(short = 'o')]
    options: bool,
}

pub fn run(args: Args) -> Result<Outcome> {
    let tracefs = Tracefs::locate()?;
    let chosen = Buffers { names: args.names, all: false, top: args.top }.resolve(&tracefs)?;
    let known = events_in_folder_order(&tracefs)?;
    let out = &mut console::stdout();
    for (index, instance) in chosen.iter().enumerate() {
        let mut status = Status { instance, known: &known, text: String::new() };
        if let Some(name) = instance.name() {
            let rule = if index == 0 { "" } else { "---------------\n" };
            writeln!(status.text, "{rule}Instance: {name}")?;
        }
        status.settings()?;
        status.ending(&tracefs, args.options)?;
        status.text.lines().try_for_each(|line| writeln!(out, "{}", console::printable(line)))?;
    }
    if tracefs.stack_tracer_is_on().is_ok_and(|on| on) {
        writeln!(out, "Kernel stack tracing is enabled\n")?;
    }
    out.flush()?;
    Ok(Outcome::Done)
}

fn events_in_folder_order(tracefs: &Tracefs) -> Result<Vec<EventName>> {
    let mut events = Vec::new();
    for system in tracefs.systems()? {
        events.extend(tracefs.system_events(&system)?);
    }
    Ok(events)
}

/// The text about one buffer, as it is put together.
struct Status<'a> {
    instance: &'a Instance,
    known: &'a [EventName],
    text: String,
}

impl Status<'_> {
    fn settings(&mut self) -> Result<()> {
        self.unless("current_tracer", "nop", "Tracer: ")?;
        let armed = self.instance.enabled_events()?.into_iter().collect();
        self.events(&armed)?;
        self.filters_and_triggers(&armed)?;
        self.lists(&FUNCTION_LISTS)?;
        self.sizes()?;
        let clock = self.instance.clock()?;
        if clock != "local" {
            writeln!(self.text, "\nClock: {clock}")?;
        }
        if self.instance.traced_cpus()?.len() < self.instance.cpus()?.len() {
            self.unless("tracing_cpumask", "", "CPU mask: ")?;
        }
        self.unless("tracing_max_latency", "0", "Max Latency: ")?;
        self.lists(&PROBE_LISTS)?;
        PID_LISTS.iter().try_for_each(|(file, label)| self.unless(file, "no pid", label))
    }

    fn ending(&mut self, tracefs: &Tracefs, with_options: bool) -> Result<()> {
        if with_options {
            let mut options = Vec::new();
            super::list::options(self.instance, "   ", &mut options)?;
            write!(self.text, "\nOptions:\n{}", String::from_utf8_lossy(&options))?;
        }
        if let Some(holder) = tracefs.holder(self.instance) {
            let target = holder.output.as_ref().map(|path| format!(" to {}", path.display()));
            writeln!(self.text, "\nRecorded by {holder}{}", target.unwrap_or_default())?;
        }
        let state = if self.instance.is_on()? { "enabled" } else { "disabled" };
        writeln!(self.text, "\nTracing is {state}\n")?;
        self.unless("error_log", "", "Error log:\n")?;
        if self.instance.name().is_none() {
            let instances = tracefs.instances()?;
            self.section("Instances", " ", instances.iter().filter_map(Instance::name))?;
        }
        Ok(())
    }

    /// Shows the value in `file` after `label`, unless it is empty or `default`.
    fn unless(&mut self, file: &str, default: &str, label: &str) -> Result<()> {
        let text = if self.instance.has(file) { self.instance.read(file)? } else { String::new() };
        let value = text.trim();
        if !value.is_empty() && value != default {
            writeln!(self.text, "\n{label}{value}")?;
        }
        Ok(())
    }

    fn section(
        &mut self,
        title: &str,
        indent: &str,
        lines: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<()> {
        for (index, line) in lines.into_iter().enumerate() {
            if index == 0 {
                writeln!(self.text, "\n{title}:")?;
            }
            writeln!(self.text, "{indent}{}", line.as_ref())?;
        }
        Ok(())
    }

    fn lists(&mut self, lists: &[(&str, &str)]) -> Result<()> {
        let instance = self.instance;
        lists
            .iter()
            .try_for_each(|(file, title)| self.section(title, "   ", instance.entries(file)?))
    }

    fn events(&mut self, armed: &HashSet<EventName>) -> Result<()> {
        writeln!(self.text, "\nEvents:")?;
        let is_on = |file: &str| self.instance.read(file).is_ok_and(|text| text.starts_with('1'));
        if armed.is_empty() || is_on("events/enable") {
            let state = if armed.is_empty() { "disabled" } else { "enabled" };
            return Ok(writeln!(self.text, " All {state}")?);
        }
        let mut whole = BTreeMap::new();
        let (mut systems, mut singles) = (String::new(), String::new());
        let mut last_system = "";
        for event in self.known.iter().filter(|event| armed.contains(event)) {
            let system = event.system.as_str();
            let is_new = !whole.contains_key(system);
            if *whole.entry(system).or_insert_with(|| is_on(&format!("events/{system}/enable"))) {
                systems.extend(is_new.then(|| format!("   {system}\n")));
            } else if is_on(&event.file("enable")) {
                if std::mem::replace(&mut last_system, system) != system {
                    writeln!(singles, "    {system}")?;
                }
                writeln!(singles, "        {}", event.name)?;
            }
        }
        if systems.is_empty() && singles.is_empty() {
            writeln!(self.text, "  (none enabled)")?;
        }
        for (kind, lines) in [("systems", systems), ("events", singles)] {
            if !lines.is_empty() {
                write!(self.text, " Individual {kind}:\n{lines}")?;
            }
        }
        Ok(())
    }

    fn filters_and_triggers(&mut self, armed: &HashSet<EventName>) -> Result<()> {
        let (mut filters, mut triggers) = (Vec::new(), Vec::new());
        for event in self.known {
            // The tracers' own records have no filter file.
            if let Ok(Some(filter)) = self.instance.filter(event) {
                filters.push(format!("{event} \"{filter}\""));
            }
            if armed.contains(event) || event.system == "ftrace" {
                let set = self.instance.triggers(event)?;
                triggers.extend(set.iter().map(|trigger| format!("{event} \"{trigger}\"")));
            }
        }
        self.section("Filters", "  ", filters)?;
        self.section("Triggers", "  ", triggers)
    }

    fn sizes(&mut self) -> Result<()> {
        let size = self.instance.read("buffer_size_kb")?;
        if size.contains("expanded") {
            return Ok(());
        }
        if size.trim() == "X" {
            writeln!(self.text)?;
            for cpu in self.instance.cpus()? {
                let size = self.instance.read(&format!("per_cpu/cpu{cpu}/buffer_size_kb"))?;
                write!(self.text, "CPU {cpu} buffer size (kb): {size}")?;
            }
        } else {
            self.unless("buffer_size_kb", "", "Buffer size in kilobytes (per cpu):\n   ")?;
        }
        self.unless("buffer_total_size_kb", "", "Buffer total size in kilobytes:\n   ")
    }
}
