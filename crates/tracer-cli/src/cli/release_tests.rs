//! Every command and flag of a release still parses.

use clap::{Arg, Command, CommandFactory};

use super::Cli;

fn spellings(argument: &Arg) -> Vec<String> {
    if let Some(index) = argument.get_index() {
        return vec![format!("<{index}>")];
    }
    let shorts = argument.get_all_short_aliases().into_iter().flatten().chain(argument.get_short());
    let longs = argument.get_all_aliases().into_iter().flatten().chain(argument.get_long());
    shorts.map(|short| format!("-{short}")).chain(longs.map(|long| format!("--{long}"))).collect()
}

/// The ways to give an argument: bare, with a value, and with each value that it names.
fn forms(argument: &Arg) -> Vec<String> {
    let count = argument.get_num_args().unwrap_or_default();
    let mut forms = Vec::from_iter((count.min_values() == 0).then(String::new));
    if count.takes_values() {
        forms.push(" VALUE".to_owned());
        for value in argument.get_possible_values() {
            forms.extend(value.get_name_and_aliases().map(|name| format!(" {name}")));
        }
    }
    forms
}

fn describe(path: &str, command: &Command, lines: &mut Vec<String>) {
    lines.push(path.to_owned());
    let is_builtin = |argument: &&Arg| argument.get_id() == "help";
    for argument in command.get_arguments().filter(|argument| !is_builtin(argument)) {
        for spelling in spellings(argument) {
            lines.extend(forms(argument).iter().map(|form| format!("{path} {spelling}{form}")));
        }
    }
    for child in command.get_subcommands().filter(|child| child.get_name() != "help") {
        for name in child.get_all_aliases().chain([child.get_name()]) {
            describe(&format!("{path} {name}"), child, lines);
        }
    }
}

#[test]
fn released_commands_and_flags_are_kept() {
    let (mut command, mut lines) = (Cli::command(), Vec::new());
    command.build();
    describe("tcmd", &command, &mut lines);
    test_corpus::assert_kept("commands.txt", lines);
}
