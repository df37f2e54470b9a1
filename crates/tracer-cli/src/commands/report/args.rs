//! The flags of `tcmd report`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use kernel_tables::pattern::Pattern;
use trace_format::format::SymbolTable;
use trace_input::Input;
use trace_print::line::{Options, StyleOptions};

use super::facts::Facts;
use crate::commands::hooks::ScriptArgs;
use crate::commands::profile::shape::ShapeArgs;
use crate::console::LineFormat;
use crate::exit::UsageError;
use crate::input::{InputArgs, SelectArgs};

/// Print a recorded trace
#[derive(Debug, clap::Args)]
#[command(
    args_override_self = true,
    after_help = "Examples:
  tcmd report
  tcmd report -i board.dat -F 'sched_switch: next_prio < 100' --since 18.2 --until 18.3
  tcmd report --summary
  tcmd report --format json | jq -r .comm"
)]
pub struct Args {
    #[command(flatten)]
    pub input: InputArgs,

    /// The same as -i
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,

    /// How to print the events
    #[arg(long, value_enum, default_value_t)]
    pub format: LineFormat,

    /// Count the events by type, task and CPU
    #[arg(long, conflicts_with_all = ["profile", "wakeups"])]
    pub summary: bool,

    /// Show where each task spent its time
    #[arg(long, conflicts_with = "wakeups")]
    pub profile: bool,

    #[command(flatten)]
    pub shape: ShapeArgs,

    /// Print only the saved tables of hist triggers
    #[arg(long, conflicts_with_all = ["summary", "profile", "wakeups"])]
    pub hist: bool,

    /// Show how long each woken task waited for a CPU
    #[arg(short = 'w')]
    pub wakeups: bool,

    /// For a latency trace: vmlinux, a module or a folder of them, to give files and lines
    #[arg(short = 'k', long = "vmlinux", value_name = "FILE")]
    pub debug_files: Vec<PathBuf>,

    /// For a latency trace: print the events that were recorded with it, and not the section
    #[arg(long)]
    pub events_only: bool,

    /// Do not warn of lost events at the end
    #[arg(short = 'q')]
    pub quiet: bool,

    /// Take the kernel's symbols from this copy of /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    kallsyms: Option<PathBuf>,

    #[command(flatten)]
    pub select: SelectArgs,

    /// Print nanoseconds
    #[arg(short = 't', help_heading = "Time")]
    nanoseconds: bool,

    /// Print the time since the line before
    #[arg(long, help_heading = "Time")]
    ts_diff: bool,

    /// Warn where a CPU's time goes backwards
    #[arg(long, help_heading = "Time")]
    pub ts_check: bool,

    /// Print the interrupt, rescheduling and preemption flags
    #[arg(short = 'l', help_heading = "Layout")]
    latency_flags: bool,

    /// Print every event by its own print format, without the shorter styles
    #[arg(short = 'N', help_heading = "Layout")]
    plain: bool,

    /// Like -N, for the events or systems that match
    #[arg(short = 'n', value_name = "REGEX", value_parser = Pattern::whole_regex, help_heading = "Layout")]
    plain_events: Vec<Pattern>,

    /// Print each event's bare fields, or a latency trace's text as the kernel gave it
    #[arg(short = 'R', help_heading = "Layout")]
    raw: bool,

    /// Like -R, for the events or systems that match
    #[arg(short = 'r', value_name = "REGEX", value_parser = Pattern::whole_regex, help_heading = "Layout")]
    raw_events: Vec<Pattern>,

    /// Set a style's option: parent, indent, offset, args, tailprint, depth, retval-skip,
    /// retval-dec or retval-hex
    #[arg(short = 'O', value_name = "OPTION[=0|1]", help_heading = "Layout")]
    style_options: Vec<String>,

    #[command(flatten)]
    pub script: ScriptArgs,

    #[command(flatten)]
    pub facts: Facts,

    #[command(flatten)]
    pub absent: Absent,
}

impl Args {
    /// Names the flags that change nothing in this report.
    pub(super) fn warn_of_idle_flags(&self, input: &Input) {
        for (flag, is_given) in [("-l", self.latency_flags), ("--ts-diff", self.ts_diff)] {
            if is_given && self.format != LineFormat::Text {
                warn!("{flag} adds a column to text lines, and nothing to JSON or CSV");
            }
        }
        let formats =
            || input.files().iter().flat_map(|file| file.trace.metadata().formats().iter());
        for (flag, patterns) in [("-r", &self.raw_events), ("-n", &self.plain_events)] {
            for pattern in patterns {
                let mut names = formats().flat_map(|format| [format.system(), format.name()]);
                if !names.any(|name| pattern.matches(name)) {
                    warn!("{flag}: no event or system matches {pattern}; -E lists them");
                }
            }
        }
    }

    pub(super) fn refuse_what_scripts_ignore(&self) -> Result<(), UsageError> {
        let flags = [
            (self.hist, "--hist"),
            (self.facts.are_asked_for(), "a flag about the file"),
            (!self.debug_files.is_empty(), "-k"),
            (self.nanoseconds, "-t"),
            (self.ts_diff, "--ts-diff"),
            (self.ts_check, "--ts-check"),
            (self.latency_flags, "-l"),
            (self.plain || !self.plain_events.is_empty(), "-N or -n"),
            (self.raw || !self.raw_events.is_empty(), "-R or -r"),
            (!self.style_options.is_empty(), "-O"),
        ];
        match flags.into_iter().find(|(is_given, _)| *is_given) {
            Some((_, flag)) => Err(UsageError(format!(
                "{flag} does nothing for a script\n  leave it out, or put it after -- if it is the script's own"
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn printer_options(&self) -> anyhow::Result<Options> {
        let mut styles = StyleOptions::default();
        self.style_options.iter().try_for_each(|option| styles.set(option)).map_err(UsageError)?;
        let read_symbols = |path: &PathBuf| {
            let text =
                std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            let symbols = SymbolTable::new(text);
            anyhow::ensure!(
                !symbols.is_empty(),
                "{} has no symbols\n  --kallsyms takes a copy of /proc/kallsyms that root made",
                path.display()
            );
            Ok(Arc::new(symbols))
        };
        Ok(Options {
            format: self.format.into(),
            nanoseconds: self.nanoseconds,
            latency_flags: self.latency_flags,
            raw: self.raw,
            plain: self.plain,
            differences: self.ts_diff,
            raw_events: self.raw_events.clone(),
            plain_events: self.plain_events.clone(),
            styles,
            symbols: self.kallsyms.as_ref().map(read_symbols).transpose()?,
            buffers: Vec::new(),
        })
    }
}

// trace-cmd's flags that tcmd lacks. They are parsed, so that the refusal can name them.
#[derive(Debug, clap::Args)]
pub struct Absent {
    #[arg(short = 'L', hide = true)]
    local_plugins: bool,
    #[arg(short = 'V', long, hide = true, num_args = 0..=1, default_missing_value = "")]
    verbose: Option<String>,
    #[arg(long, hide = true)]
    debug: bool,
    #[arg(long, hide = true)]
    boundary: bool,
}

impl Absent {
    pub(super) fn refuse(&self) -> Result<(), UsageError> {
        let flags = [
            (self.local_plugins, "-L", "tcmd loads no plugins; -N turns its styles off"),
            (self.verbose.is_some(), "-V (--verbose)", "--check-events lists the format problems"),
            (self.debug, "--debug", "`tcmd dump` shows the file's structure"),
            (self.boundary, "--boundary", "`tcmd dump` shows the file's structure"),
        ];
        match flags.into_iter().find(|(is_given, ..)| *is_given) {
            Some((_, flag, instead)) => Err(UsageError(format!(
                "tcmd report lacks trace-cmd's {flag}\n  {instead}\n  \
                 docs/trace-cmd.md lists the differences"
            ))),
            None => Ok(()),
        }
    }
}
