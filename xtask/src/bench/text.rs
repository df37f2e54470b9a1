//! The speed and memory of reading text: the reports of the benchmark traces, read back.

use std::fs::File;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{Bench, measure, report};

pub fn run(bench: &Bench) -> Result<()> {
    println!("\nreading text, by `report -l` and then `report --cpus`; MB/s is for CPU time\n");
    println!("| Trace | Text | Wall | CPU | MB/s | Peak |");
    println!("|---|--:|--:|--:|--:|--:|");
    for (name, ..) in report::TRACES {
        let text = tempfile::NamedTempFile::new_in(&bench.cache)?;
        let mut report = Command::new(&bench.tcmd);
        report.args(["report", "-q", "-l", "-i"]).arg(report::trace(bench, name, 1)?);
        ensure!(report.stdout(File::create(&text)?).status()?.success(), "{report:?} failed");
        let megabytes = text.as_file().metadata()?.len() as f64 / 1e6;
        let path = text.path().to_string_lossy();
        let cost = measure::cost(bench.runs, &bench.tcmd, &["report", "--cpus", "-i", &path])?;
        println!(
            "| {name} | {megabytes:.0} MB | {:.2} s | {:.2} s | {:.0} | {:.0} MiB |",
            cost.wall_seconds,
            cost.cpu_seconds,
            megabytes / cost.cpu_seconds,
            cost.peak_mib,
        );
    }
    Ok(())
}
