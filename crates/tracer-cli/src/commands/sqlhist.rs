//! `tcmd sqlhist`: hist triggers and synthetic events from an SQL statement.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use trace_record::sqlhist::{Statement, Step, Watch, apply, translate};
use tracefs::Tracefs;

use crate::console;
use crate::exit::{Outcome, UsageError};

/// Make a histogram or a synthetic event from an SQL statement
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("watched").args(["max", "change"]), after_help = "Examples:
  tcmd sqlhist 'SELECT CAST(common_pid AS comm), CAST(bytes_req AS _COUNTER_) FROM kmalloc'
  tcmd sqlhist -e -n wakeup 'SELECT w.pid, TIMESTAMP_DELTA AS ns FROM sched_waking w JOIN sched_switch s ON w.pid = s.next_pid'")]
pub struct Args {
    /// The statement, whose words are joined by spaces
    #[arg(value_name = "SQL", required_unless_present = "file", conflicts_with = "file")]
    words: Vec<String>,
    /// Read the statement from this file; - is stdin
    #[arg(short = 'f', value_name = "FILE")]
    file: Option<PathBuf>,
    /// The name of the synthetic event
    #[arg(short = 'n', value_name = "NAME", default_value = "Anonymous", value_parser = parse_name)]
    name: String,
    /// Carry the commands out, as well as printing them
    #[arg(short = 'e')]
    execute: bool,
    /// Look the events up in this folder, which holds a copy of tracefs's `events`
    #[arg(short = 't', value_name = "DIR", conflicts_with = "execute")]
    tracefs_copy: Option<PathBuf>,
    /// Act only when this selected value reaches a new maximum
    #[arg(short = 'm', value_name = "VALUE")]
    max: Option<String>,
    /// Act only when this selected value changes
    #[arg(short = 'c', value_name = "VALUE")]
    change: Option<String>,
    /// With -m or -c: take a snapshot in place of raising the event
    #[arg(short = 's', requires = "watched")]
    snapshot: bool,
    /// With -m or -c: raise the event, and then take a snapshot
    #[arg(short = 'T', requires = "watched")]
    trace_and_snapshot: bool,
    /// With -m or -c: keep these fields of the second event in its table
    #[arg(short = 'S', value_name = "FIELD,...", value_delimiter = ',', requires = "watched")]
    saved: Vec<String>,
    /// Put a histogram into this instance; a synthetic event serves all
    #[arg(short = 'B', value_name = "NAME", value_parser = parse_instance)]
    instance: Option<String>,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let statement = Statement::parse(&args.text()?)?;
    let tracefs = match &args.tracefs_copy {
        Some(folder) if folder.join("events").is_dir() => Tracefs::at(folder, folder),
        Some(folder) => {
            let folder = folder.display();
            return Err(UsageError(format!(
                "{folder} has no folder `events`\n  copy tracefs's into it"
            ))
            .into());
        }
        None => Tracefs::locate()?,
    };
    let steps = translate(&tracefs, &statement, &args.name, args.watch().as_ref())?;
    let instance = args.instance.as_deref().filter(|_| !statement.is_join());
    if instance != args.instance.as_deref() {
        warn!("-B has no effect on a JOIN: any instance can enable the synthetic event");
    }
    // The commands are for the real tracefs, whichever copy gave the formats.
    let root =
        if args.tracefs_copy.is_some() { "/sys/kernel/tracing".as_ref() } else { tracefs.root() };
    let folder = instance.map_or(root.to_owned(), |name| root.join("instances").join(name));
    let (folder, mut out) = (folder.display(), console::stdout());
    if instance.is_some() {
        writeln!(out, "mkdir -p {folder}")?;
    }
    for Step { file, line } in &steps {
        writeln!(out, "echo '{}' >> {folder}/{file}", line.replace('\'', r"'\''"))?;
    }
    out.flush()?;
    if args.execute {
        apply(&tracefs, instance, &steps)?;
    }
    Ok(Outcome::Done)
}

impl Args {
    fn text(&self) -> Result<String> {
        match &self.file {
            None => Ok(self.words.join(" ")),
            Some(path) if path == "-" => {
                io::read_to_string(io::stdin()).context("cannot read the standard input")
            }
            Some(path) => std::fs::read_to_string(path)
                .with_context(|| format!("cannot read {}", path.display())),
        }
    }

    fn watch(&self) -> Option<Watch> {
        Some(Watch {
            value: self.max.clone().or(self.change.clone())?,
            on_change: self.change.is_some(),
            traces: self.trace_and_snapshot || !self.snapshot && self.saved.is_empty(),
            snapshots: self.snapshot || self.trace_and_snapshot,
            saved: self.saved.clone(),
        })
    }
}

fn parse_name(name: &str) -> Result<String, &'static str> {
    let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then(|| name.to_owned()).ok_or("expected letters, digits and _, and no digit first")
}

fn parse_instance(name: &str) -> Result<String, &'static str> {
    let is_name = name.starts_with(|c| c != '.')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    is_name.then(|| name.to_owned()).ok_or("expected letters, digits, _, - and ., and no dot first")
}
