//! Runs tcmd on a text.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use serde_json::Value;

pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    fn of(command: &mut Command) -> Self {
        let output = command.output().expect("tcmd");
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
    pub fn warns(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text:?} is not in {:?}", self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "{text:?} is not in:\n{}", self.stdout);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).expect(&self.stdout)
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    }
}

fn tcmd(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tcmd"));
    command.args(words.split(' '));
    command
}

pub fn on_file(words: &str, path: impl AsRef<Path>) -> Run {
    Run::of(tcmd(words).arg("-i").arg(path.as_ref()))
}

/// Gives the text as the standard input.
pub fn on_text(words: &str, text: impl AsRef<[u8]>) -> Run {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(text.as_ref()).and_then(|()| file.rewind()).unwrap();
    Run::of(tcmd(words).args(["-i", "-"]).stdin(file))
}

/// The events of a text that must be read whole.
#[track_caller]
pub fn events(text: impl AsRef<[u8]>) -> Vec<Value> {
    on_text("report --format json", text).exits(0).json_lines()
}

/// A file of `tests/fixtures/text`.
pub fn fixture(name: &str) -> String {
    std::fs::read_to_string(test_corpus::fixture("text").join(name)).expect(name)
}

/// Each text after the same columns.
pub fn lines_of(bodies: &[&str]) -> String {
    bodies.iter().map(|body| format!("  sh-7  [000] d..2.  1.000000: {body}\n")).collect()
}

/// The text as a terminal of this width shows it.
pub fn wrapped(text: &str, width: usize) -> String {
    let pieces = text.lines().flat_map(|line| line.as_bytes().chunks(width));
    pieces.map(|piece| format!("{}\n", str::from_utf8(piece).unwrap())).collect()
}
