//! Flags whose order matters. clap's derive forgets the order, so these are given as a table.

use std::marker::PhantomData;

use clap::{Arg, ArgAction, ArgMatches};

/// A flag as typed, the name of its value if it takes one, and its help.
pub type Flag = (&'static str, Option<&'static str>, &'static str);

pub trait FlagTable {
    const FLAGS: &[Flag];
    /// The title of their part of `--help`.
    const HEADING: &str;
}

/// The uses of the flags in `T`. Flatten it into a command's arguments.
#[derive(Debug, Clone, Default)]
pub struct Ordered<T> {
    uses: Vec<(usize, Flag, String)>,
    table: PhantomData<T>,
}

impl<T> Ordered<T> {
    /// Each flag with its value, in the order of the command line. A switch's value is empty.
    pub fn uses(&self) -> impl Iterator<Item = (Flag, &str)> {
        self.uses.iter().map(|(_, flag, value)| (*flag, value.as_str()))
    }
}

impl<T: FlagTable> clap::Args for Ordered<T> {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(T::FLAGS.iter().map(|&(flag, value, help)| {
            let arg = Arg::new(flag).help(help).help_heading(T::HEADING).action(ArgAction::Append);
            let arg = match flag.strip_prefix("--") {
                Some(long) => arg.long(long),
                None => arg.short(flag.chars().nth(1)),
            };
            match value {
                Some(name) => arg.value_name(name).allow_negative_numbers(true),
                // Only values have positions, so a switch is given an empty one.
                None => arg.num_args(0).default_missing_value(""),
            }
        }))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl<T: FlagTable> clap::FromArgMatches for Ordered<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut uses = Vec::new();
        for &flag in T::FLAGS {
            let values = matches.get_many::<String>(flag.0).into_iter().flatten();
            let positions = matches.indices_of(flag.0).into_iter().flatten();
            uses.extend(positions.zip(values).map(|(at, value)| (at, flag, value.clone())));
        }
        uses.sort();
        Ok(Self { uses, table: PhantomData })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}
