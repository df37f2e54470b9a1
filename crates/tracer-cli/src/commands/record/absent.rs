//! The flags of `trace-cmd record` that tcmd lacks, so that each is refused by name.

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};

use crate::exit::UsageError;

const GUESTS: &str = "record in the guest with `tcmd --ssh GUEST record`";

/// Each flag, whether it takes a value, and the nearest thing that tcmd has.
const ABSENT: &[(&str, bool, &str)] = &[
    ("-A", true, GUESTS),
    ("-V", true, GUESTS),
    ("--name", true, GUESTS),
    ("--proxy", true, GUESTS),
    ("--tsync-interval", true, GUESTS),
    ("--no-fifos", false, GUESTS),
    ("--tsc2nsec", false, "use -C mono_raw, or convert with `tcmd report --ts2secs`"),
    ("--proc-map", false, "`tcmd perf record` keeps the maps of user stacks"),
    ("--daemonize", false, "run it in the background under nohup"),
];

/// The first absent flag that was given.
pub struct AbsentFlags(Option<&'static (&'static str, bool, &'static str)>);

impl AbsentFlags {
    pub fn refuse(&self) -> Result<(), UsageError> {
        let Some((flag, _, instead)) = self.0 else { return Ok(()) };
        Err(UsageError::new(format!(
            "tcmd has no {flag} flag\n  {instead}\n  \
             docs/trace-cmd.md lists trace-cmd's commands and flags beside tcmd's"
        )))
    }
}

impl clap::Args for AbsentFlags {
    fn augment_args(command: Command) -> Command {
        command.args(ABSENT.iter().map(|(flag, takes_value, _)| {
            let action = if *takes_value { ArgAction::Append } else { ArgAction::Count };
            let arg = Arg::new(flag).hide(true).action(action);
            match flag.strip_prefix("--") {
                Some(long) => arg.long(long),
                None => arg.short(flag.chars().last()),
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for AbsentFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |flag| matches.value_source(flag) == Some(ValueSource::CommandLine);
        Ok(Self(ABSENT.iter().find(|(flag, ..)| given(flag))))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
