//! The time and memory that a command takes on the host.

use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

#[derive(Debug, Clone, Copy)]
pub struct Cost {
    pub wall_seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

/// The median cost of `runs` runs of `program`, with its output thrown away.
pub fn cost(runs: usize, program: impl AsRef<OsStr>, args: &[impl AsRef<OsStr>]) -> Result<Cost> {
    let costs = (0..runs).map(|_| cost_once(program.as_ref(), args)).collect::<Result<Vec<_>>>()?;
    Ok(Cost {
        wall_seconds: median(costs.iter().map(|cost| cost.wall_seconds)),
        cpu_seconds: median(costs.iter().map(|cost| cost.cpu_seconds)),
        peak_mib: median(costs.iter().map(|cost| cost.peak_mib)),
    })
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

fn cost_once(program: &OsStr, args: &[impl AsRef<OsStr>]) -> Result<Cost> {
    // getrusage gives only the largest peak of all children so far; GNU time gives this one's.
    let peak = tempfile::NamedTempFile::new()?;
    let mut command = Command::new("/usr/bin/time");
    command.args(["-f", "%M", "-o"]).arg(peak.path()).arg(program).args(args);
    let (cpu_before, start) = (children_cpu_seconds()?, Instant::now());
    let output = command.stdout(Stdio::null()).stderr(Stdio::piped()).output()?;
    let wall_seconds = start.elapsed().as_secs_f64();
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {}\n{said}", output.status);
    let peak_kib: f64 =
        std::fs::read_to_string(peak)?.trim().parse().context("GNU time's output")?;
    let cpu_seconds = children_cpu_seconds()? - cpu_before;
    Ok(Cost { wall_seconds, cpu_seconds, peak_mib: peak_kib / 1024.0 })
}

fn children_cpu_seconds() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}
