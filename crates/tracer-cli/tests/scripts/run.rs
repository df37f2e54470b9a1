//! Runs tcmd and perf on the recordings of `errands.c`.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;
use test_corpus::{fixture, has_program};

pub const PERF: &str = "perf-6.12";

pub fn recording(name: &str) -> PathBuf {
    fixture(&format!("scripts/{name}.perf.data"))
}

/// The folder in which perf's package has its scripts and their modules.
pub fn perf_core() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").filter(|_| has_program(PERF))?;
    let program = std::env::split_paths(&path).find_map(|at| at.join(PERF).canonicalize().ok())?;
    Some(program.parent()?.with_file_name("lib/perf-core"))
}

pub fn tcmd(words: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tcmd"));
    command.args(words).env_remove("PERF_EXEC_PATH").env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

pub fn reading(mut command: Command, name: &str, flags: &[&str]) -> Command {
    command.arg("-i").arg(recording(name)).arg("--symfs").arg(fixture("scripts"));
    command.arg("--kallsyms").arg(fixture("scripts/kallsyms")).args(flags);
    command
}

pub fn ours(name: &str, flags: &[&str]) -> String {
    stdout(&mut reading(tcmd(&["perf", "script"]), name, flags))
}

/// What `program script` prints; `None` if perf is not installed.
pub fn theirs(program: &str, name: &str, flags: &[&str]) -> Option<String> {
    let mut perf = Command::new(Some(program).filter(|program| has_program(program))?);
    perf.args(["script", "--force"]).env("PERF_EXEC_PATH", perf_core()?);
    // Its built-in Python would take the modules of any python3 that comes first on the PATH.
    perf.env("PYTHONHOME", "/usr");
    Some(stdout(reading(perf, name, flags).env("PYTHONDONTWRITEBYTECODE", "1")))
}

pub fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", stderr(&output));
    String::from_utf8(output.stdout).unwrap()
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

pub fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// A folder that holds `script.py`.
pub fn with_script(source: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("script.py"), source).unwrap();
    folder
}

#[track_caller]
pub fn assert_same_lines(ours: &str, theirs: &str, what: impl std::fmt::Debug) {
    let difference = ours.lines().zip(theirs.lines()).find(|(ours, theirs)| ours != theirs);
    assert_eq!((difference, ours.lines().count()), (None, theirs.lines().count()), "{what:?}");
    assert!(!ours.is_empty(), "{what:?}");
}
