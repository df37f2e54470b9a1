//! Counts what the test harnesses print, and sums a run up.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

/// The outcomes in the output of Rust's or Node's test harness.
#[derive(Debug, Default, PartialEq)]
pub struct Counts {
    pub passed: usize,
    pub failed: Vec<String>,
    skipped: usize,
    /// Whether a harness came to its end.
    has_result: bool,
}

impl Counts {
    pub fn of(log: &str) -> Self {
        let mut counts = Self::default();
        let (mut failed, mut skipped) = (Vec::new(), BTreeSet::new());
        for line in log.lines() {
            if let Some(result) = line.strip_prefix("test result: ") {
                let number = |word| number_before(result, word);
                // A Rust test that skips itself passes.
                skipped.retain(|name| !failed.contains(name));
                counts.passed += number(" passed").saturating_sub(skipped.len());
                counts.skipped += number(" ignored") + std::mem::take(&mut skipped).len();
                failed.resize(number(" failed"), "a test");
                counts.failed.extend(failed.drain(..).map(str::to_owned));
                counts.has_result = true;
            } else if let Some((_, skip)) = line.split_once("SKIPPED ") {
                skipped.extend(skip.split(": ").next());
            } else if line == "failures:" {
                // The last such heading is followed by the names alone.
                failed.clear();
            } else if let Some(name) = line.strip_prefix("    ") {
                failed.push(name);
            } else if let Some(total) = line.strip_prefix("ℹ ") {
                counts.add_node_total(total);
            }
        }
        counts
    }

    fn add_node_total(&mut self, total: &str) {
        let Some((kind, Ok(number))) = total.split_once(' ').map(|(a, b)| (a, b.parse())) else {
            return;
        };
        match kind {
            "tests" => self.has_result = true,
            "pass" => self.passed += number,
            "skipped" | "todo" => self.skipped += number,
            "fail" | "cancelled" => self.failed.extend(vec!["a test".to_owned(); number]),
            _ => {}
        }
    }
}

fn number_before(text: &str, word: &str) -> usize {
    let number = text.split_once(word).and_then(|(before, _)| before.rsplit(' ').next());
    number.and_then(|number| number.parse().ok()).unwrap_or(0)
}

/// Passes a harness's output on, and keeps it.
#[derive(Default)]
pub struct Echo {
    log: Vec<u8>,
    /// When the last line ended, if slow lines are to show their time.
    line_start: Option<Instant>,
}

impl Echo {
    pub fn with_times() -> Self {
        Self { log: Vec::new(), line_start: Some(Instant::now()) }
    }

    pub fn into_text(self) -> String {
        String::from_utf8_lossy(&self.log).into_owned()
    }
}

impl Write for Echo {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.log.extend(bytes);
        let mut out = io::stdout().lock();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let line_end = piece.strip_suffix(b"\n");
            let start = self.line_start.as_mut().filter(|_| line_end.is_some());
            let start = start.map(|start| std::mem::replace(start, Instant::now()));
            out.write_all(line_end.unwrap_or(piece))?;
            if let Some(seconds @ 1..) = start.map(|start| start.elapsed().as_secs()) {
                write!(out, " ({seconds} s)")?;
            }
            out.write_all(if line_end.is_some() { b"\n" } else { b"" })?;
        }
        out.flush().map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The outcome of a whole run. One failure does not stop the rest.
#[derive(Default)]
pub struct Verdict {
    passed: usize,
    skipped: usize,
    failures: Vec<String>,
    retries: Vec<String>,
    step: String,
}

impl Verdict {
    /// Runs one part of the whole. Its error counts as a failure.
    pub fn step(&mut self, title: &str, tests: impl FnOnce(&mut Self) -> Result<()>) {
        eprintln!("== {title}");
        title.clone_into(&mut self.step);
        let start = Instant::now();
        if let Err(error) = tests(self) {
            self.fault(title, &error);
        }
        eprintln!("== {title}: {} s", start.elapsed().as_secs());
    }

    /// Runs a harness on the host, and counts its outcomes.
    pub fn run(&mut self, mut command: Command) -> Result<()> {
        let (mut reader, writer) = io::pipe()?;
        command.stdout(writer.try_clone()?).stderr(writer).env("NO_COLOR", "1");
        let mut child = command.spawn().context("cannot start the tests")?;
        // It holds the pipe's other end.
        drop(command);
        let mut echo = Echo::default();
        io::copy(&mut reader, &mut echo)?;
        let (status, counts) = (child.wait()?, Counts::of(&echo.into_text()));
        let is_explained = !counts.failed.is_empty() || !counts.has_result;
        self.add(&self.step.clone(), counts);
        ensure!(status.success() || is_explained, "ended with {status}");
        Ok(())
    }

    pub fn add(&mut self, place: &str, counts: Counts) {
        self.passed += counts.passed;
        self.skipped += counts.skipped;
        self.failures.extend(counts.failed.iter().map(|test| format!("{place}: {test}")));
        if !counts.has_result {
            self.failures.push(format!("{place}: did not come to its end"));
        }
    }

    /// A failure that is no single test's.
    pub fn fault(&mut self, place: &str, error: &anyhow::Error) {
        eprintln!("error: {error:#}");
        let headline = error.to_string();
        self.failures.push(format!("{place}: {}", headline.lines().next().unwrap_or_default()));
    }

    pub fn note_retry(&mut self, retry: String) {
        eprintln!("== once more: {retry}");
        self.retries.push(retry);
    }

    /// Prints the summary, and gives the exit status.
    pub fn close(mut self, forbids_skips: bool) -> u8 {
        if forbids_skips && self.skipped > 0 {
            self.failures.push("tests were skipped; the lines with SKIPPED say why".to_owned());
        }
        if self.passed + self.skipped + self.failures.len() == 0 {
            self.failures.push("no test ran".to_owned());
        }
        self.retries.iter().for_each(|retry| println!("RETRIED {retry}"));
        self.failures.iter().for_each(|failure| println!("FAILED {failure}"));
        let failed = self.failures.len();
        println!("{} passed, {failed} failed, {} skipped", self.passed, self.skipped);
        u8::from(failed > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: &str = "\
test a ... SKIPPED files::a: TCMD_CORPUS is not set
SKIPPED files::a: perf is not installed
ok
test b ... FAILED
failures:
---- b stdout ----
    indented output
failures:
    b
test result: FAILED. 3 passed; 1 failed; 2 ignored; 0 measured; 7 filtered out
ℹ tests 5
ℹ pass 4
ℹ skipped 1";

    #[test]
    fn a_skip_is_counted_once_and_not_as_a_pass() {
        let wanted = Counts { passed: 6, failed: vec!["b".into()], skipped: 4, has_result: true };
        assert_eq!(Counts::of(LOG), wanted);
    }

    #[test]
    fn a_harness_that_dies_is_a_failure() {
        let mut verdict = Verdict::default();
        verdict.add("suite", Counts::of("running 2 tests\ntest a ... ok\ntest b ... "));
        assert_eq!(verdict.failures, ["suite: did not come to its end"]);
    }
}
