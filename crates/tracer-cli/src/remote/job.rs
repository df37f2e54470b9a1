//! The commands that `--ssh` runs, and where their files go.

use std::path::PathBuf;

use clap::ArgMatches;
use clap::parser::ValueSource;

use crate::exit::UsageError;
use crate::input::DEFAULT_TRACE;

const COMMANDS: [&[&str]; 4] = [&["record"], &["latency"], &["time"], &["perf", "record"]];
/// With these, `record` needs the file on the board.
const SPOOLING_FLAGS: [&str; 4] = ["why", "keep_newest", "compress_later", "temp"];

/// What a command line asks of the board. Both ends work it out from the same words.
pub struct Job {
    pub command: &'static [&'static str],
    /// The file on the PC.
    pub output: PathBuf,
    /// Whether the trace goes to the PC as it is made, rather than afterwards.
    pub streams: bool,
}

impl Job {
    pub fn of(matches: &ArgMatches) -> Result<Self, UsageError> {
        let flags_of = |command: &[&str]| {
            command.iter().try_fold(matches, |found, name| found.subcommand_matches(name))
        };
        let found = COMMANDS.into_iter().find_map(|command| Some((command, flags_of(command)?)));
        let (command, flags) = found.ok_or_else(|| {
            UsageError::new("--ssh runs record, latency, time, watch and perf record\n  run other commands with ssh itself")
        })?;
        let is_given = |name: &str| {
            flags.ids().any(|id| id == name)
                && flags.value_source(name) == Some(ValueSource::CommandLine)
        };
        if is_given("listener") {
            return Err(UsageError::new(
                "--ssh and -N both say where the trace goes\n  leave one out",
            ));
        }
        if is_given("input") {
            return Err(UsageError::new(
                "--ssh records on the board, and -i reads a file\n  leave one out",
            ));
        }
        let is_answer = matches!(command, ["latency" | "time"]);
        if is_answer && !["command", "pid", "duration"].into_iter().any(is_given) {
            return Err(UsageError::new(
                "--ssh records on the board, but not for how long\n  add `-- COMMAND`, -P PID or --duration",
            ));
        }
        let output = flags.get_raw("output").and_then(Iterator::last);
        let output = output.unwrap_or(DEFAULT_TRACE.as_ref()).into();
        Ok(Self {
            command,
            output,
            streams: command == ["record"] && !SPOOLING_FLAGS.into_iter().any(is_given),
        })
    }
}
