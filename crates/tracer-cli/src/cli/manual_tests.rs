//! Holds the manual to the argument definitions: its examples, and those of `--help`, must parse.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{CommandFactory, Parser};
use test_corpus::repository;

use super::{Cli, with_one_command};

fn pages() -> Vec<(PathBuf, String)> {
    let docs = repository().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let paths = docs.chain([repository().join("README.md")]);
    let pages = paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// The commands of a line of shell, each as its words.
fn commands(line: &str) -> Vec<Vec<String>> {
    let (mut commands, mut word, mut quote) = (vec![Vec::new()], None::<String>, None);
    for c in line.chars().chain([' ']) {
        match (quote, c) {
            (None, '\'' | '"') => (quote, word) = (Some(c), Some(word.unwrap_or_default())),
            (Some(open), _) if c == open => quote = None,
            (None, '#') if word.is_none() => break,
            (None, ' ' | '|' | '&' | ';' | '>' | '<') => {
                commands.last_mut().unwrap().extend(word.take());
                commands.extend((c != ' ').then(Vec::new));
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    commands
}

fn is_parsed_otherwise_alone(words: &[String]) -> bool {
    let words = Vec::from_iter(words.iter().map(OsString::from));
    let parse = |cli: clap::Command| cli.try_get_matches_from(&words).ok()?.remove_subcommand();
    with_one_command(&words).is_some_and(|alone| parse(alone) != parse(Cli::command()))
}

/// Gives how many tcmd commands `lines` hold, and a complaint for each that does not parse.
fn check<'a>(lines: impl Iterator<Item = &'a str>, complaints: &mut Vec<String>) -> usize {
    let mut count = 0;
    for line in lines {
        for words in commands(line.trim_start().trim_start_matches(['$', '#'])) {
            let words = words.strip_prefix(&["sudo".to_owned()]).unwrap_or(&words);
            if words.first().is_some_and(|program| program == "tcmd") {
                count += 1;
                let error = Cli::try_parse_from(words).err().filter(clap::Error::use_stderr);
                complaints.extend(error.map(|error| format!("{line}\n{error}")));
                if is_parsed_otherwise_alone(words) {
                    complaints.push(format!("{line}\nmeans something else to `with_one_command`"));
                }
            }
        }
    }
    count
}

#[test]
fn the_manuals_examples_parse() {
    let (mut count, mut complaints) = (0, Vec::new());
    for (_, text) in pages() {
        for block in text.replace("\\\n", " ").split("```").skip(1).step_by(2) {
            let is_script = block.starts_with("sh\n");
            let is_typed = |line: &&str| is_script != line.starts_with(['$', '#']);
            count += check(block.lines().filter(is_typed), &mut complaints);
        }
    }
    assert!(count > 50 && complaints.is_empty(), "{count} examples\n{}", complaints.join("\n"));
}

#[test]
fn every_commands_help_has_an_example_that_parses() {
    let (mut pending, mut complaints) = (vec![Cli::command()], Vec::new());
    while let Some(command) = pending.pop() {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples = help.lines().skip_while(|line| !line.starts_with("Example"));
        if check(examples.map(|line| line.trim_start_matches("Example:")), &mut complaints) == 0 {
            complaints.push(format!("`{}` has no example", command.get_name()));
        }
        pending.extend(command.get_subcommands().cloned());
    }
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

#[test]
fn the_manuals_links_lead_somewhere() {
    let mut broken = Vec::new();
    for (path, text) in pages() {
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        let local = targets.filter(|target| !target.contains("://"));
        let missing = local.filter(|target| !path.with_file_name("").join(target).exists());
        broken.extend(missing.map(|target| format!("{}: {target}", path.display())));
    }
    assert_eq!(broken, [""; 0]);
}
