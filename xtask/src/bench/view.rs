//! How fast the timeline of the events trace opens and pans in Chromium.

use std::process::Command;

use anyhow::Result;

use super::Bench;
use crate::process::Run;
use crate::{install, paths};

pub fn run(bench: &Bench) -> Result<()> {
    install::packages(&["chromium"])?;
    install::node_modules()?;
    let trace = super::report::trace(bench, "events", 1)?;
    let folder = tempfile::tempdir()?;
    let page = folder.path().join("events.html");
    Command::new(&bench.tcmd).args(["view", "-i"]).arg(trace).arg("-o").arg(&page).run()?;
    Command::new("node").arg(paths::checkout().join("tests/browser/measure.js")).arg(page).run()
}
