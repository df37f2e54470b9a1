//! Runs other programs.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::paths;

pub trait Run {
    /// Runs it, and fails if it does.
    fn run(&mut self) -> Result<()>;
    /// Like `run`, giving its stdout.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot start {}", words(self)))?;
        ensure!(status.success(), "{} failed: {status}", words(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot start {}", words(self)))?;
        ensure!(output.status.success(), "{} failed: {}", words(self), output.status);
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

fn words(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    format!("`{}`", words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" "))
}

/// Cargo, in the checkout.
pub fn cargo(subcommand: &str) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.arg(subcommand).current_dir(paths::checkout());
    // `cargo run` describes xtask in these, and build scripts that watch them would run again.
    for (name, _) in std::env::vars_os() {
        let prefixes = ["CARGO_PKG_", "CARGO_MANIFEST_"];
        if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}

/// A program that cannot reach the host's kernel, as cargo starts every test.
pub fn confined(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(paths::checkout().join(".cargo/confine"));
    command.arg(program);
    command
}

/// `PATH`, with `first` ahead and the administrator's folders, where mkfs lives, behind.
pub fn search_path(first: impl IntoIterator<Item = PathBuf>) -> OsString {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let last = [paths::tools().join("bin"), "/usr/sbin".into(), "/sbin".into()];
    let folders = first.into_iter().chain(std::env::split_paths(&inherited)).chain(last);
    std::env::join_paths(folders).unwrap_or(inherited)
}

/// `word` as one word of a shell script.
pub fn quoted(word: impl AsRef<OsStr>) -> String {
    format!("'{}'", word.as_ref().to_string_lossy().replace('\'', r"'\''"))
}
