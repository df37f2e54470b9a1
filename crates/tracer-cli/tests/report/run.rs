//! Runs `tcmd report` and `trace-cmd report`.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

pub struct Report {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Report {
    pub fn of(command: &mut Command) -> Self {
        Self::from(command.output().expect("a program"))
    }

    fn from(output: std::process::Output) -> Self {
        Self {
            status: output.status.code().expect("an exit, not a signal"),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text:?} is not in {:?}", self.stderr);
        self
    }

    /// The lines after `cpus=N`.
    pub fn lines(&self) -> Vec<&str> {
        self.stdout.lines().skip(1).collect()
    }

    /// Each line's text after the event's name, or all of a line that has no name.
    pub fn bodies(&self) -> Vec<&str> {
        fn body(line: &str) -> &str {
            let named = line.split_once("] ").and_then(|(_, rest)| rest.split_once(": "));
            named.map_or(line, |(_, rest)| &rest[22.max(rest.find(':').unwrap() + 2)..])
        }
        self.lines().into_iter().map(body).collect()
    }

    pub fn json(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    }
}

pub fn tcmd() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tcmd"));
    command.arg("report");
    command
}

pub fn report(trace: impl AsRef<Path>, flags: &[&str]) -> Report {
    Report::of(tcmd().arg("-i").arg(trace.as_ref()).args(flags))
}

/// trace-cmd 3.1.6 ignores a filter that follows `-i`, so the file comes last.
pub fn peer(trace: impl AsRef<Path>, flags: &[&str]) -> Report {
    Report::from(test_corpus::steady_output(
        Command::new("trace-cmd").arg("report").args(flags).arg(trace.as_ref()),
    ))
}

/// Whether the trace-cmd whose layout tcmd follows is installed. If not, the test is skipped.
pub fn has_peer() -> bool {
    if !test_corpus::has_program("trace-cmd") {
        return false;
    }
    let usage = Report::of(Command::new("trace-cmd").arg("--version"));
    let is_model = usage.stdout.contains("version 3.1.");
    if !is_model {
        test_corpus::skip("trace-cmd is not version 3.1");
    }
    is_model
}

/// Fails at the first line that differs.
#[track_caller]
pub fn assert_same_lines(ours: &str, theirs: &str, what: &str) {
    for (index, (ours, theirs)) in ours.lines().zip(theirs.lines()).enumerate() {
        assert_eq!(ours, theirs, "{what}, line {}", index + 1);
    }
    assert_eq!(ours.lines().count(), theirs.lines().count(), "{what}");
}

#[track_caller]
pub fn assert_like_peer(trace: impl AsRef<Path>, flags: &[&str]) {
    let (ours, theirs) = (report(&trace, flags).exits(0), peer(&trace, flags).exits(0));
    let [ours, theirs] = [ours, theirs].map(|it| without_letters(&without_states(&it.stdout)));
    assert_same_lines(&ours, &theirs, &format!("{flags:?}"));
}

/// trace-cmd knows only some of the letters of `-l`. Other tests compare tcmd's with the kernel's.
fn without_letters(text: &str) -> String {
    static LETTERS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^(.{8}-\d+ +\d+)[A-Za-z.]{3}").unwrap());
    LETTERS.replace_all(text, "$1???").into_owned()
}

/// trace-cmd names the states in `sched_switch` by a table from 2010. Other tests compare tcmd's
/// letters with the kernel's.
pub fn without_states(text: &str) -> String {
    static STATE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\] [A-Za-z|+]+ ==> ").unwrap());
    STATE.replace_all(text, "] ? ==> ").into_owned()
}
