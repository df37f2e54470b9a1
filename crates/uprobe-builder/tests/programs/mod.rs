//! Builds small programs with the system's compilers, and resolves probes in them.

#![allow(dead_code, reason = "each test file uses a part")]

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use debug_info::{Binary, DebugSearch};
use tempfile::TempDir;
use uprobe_builder::{Event, Options, Result, Target};

pub struct Folder(TempDir);

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        for (name, text) in files {
            fs::write(folder.path(name), text).unwrap();
        }
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs a script in the folder, and returns what it printed.
    pub fn sh(&self, script: &str) -> String {
        let output =
            Command::new("sh").args(["-ec", script]).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn target(&self, name: &str) -> Target {
        let binary = Binary::open(self.path(name), &DebugSearch::default()).unwrap();
        Target::program(binary, format!("/bin/{name}").as_ref())
    }

    pub fn resolve(&self, name: &str, spec: &str) -> Result<Vec<Event>> {
        Ok(self.target(name).resolve(&[spec.parse()?], &Options::default())?.events)
    }

    pub fn definitions(&self, name: &str, spec: &str) -> Vec<String> {
        self.resolve(name, spec).unwrap().iter().flat_map(Event::definitions).collect()
    }

    /// The fetch arguments of a probe's only site.
    pub fn arguments(&self, name: &str, spec: &str) -> String {
        let events = self.resolve(name, spec).unwrap();
        assert_eq!((events.len(), events[0].sites.len()), (1, 1), "{events:?}");
        events[0].sites[0].arguments.join(" ")
    }

    pub fn refusal(&self, name: &str, spec: &str) -> String {
        self.resolve(name, spec).unwrap_err().to_string()
    }

    /// Where objdump says that a function starts in the file.
    pub fn file_offset(&self, name: &str, symbol: &str) -> String {
        let listing = self.sh(&format!("objdump -F --disassemble={symbol} {name}"));
        let after = listing.split_once(&format!("<{symbol}> (File Offset: ")).unwrap().1;
        after.split(')').next().unwrap().to_owned()
    }
}
