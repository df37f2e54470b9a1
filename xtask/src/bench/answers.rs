//! The speed and memory of the analyses, beside `tcmd report` of the same trace.

use std::ffi::OsStr;

use anyhow::Result;

use super::Bench;
use super::measure::{Cost, cost};
use super::report::trace;

/// Each benchmark trace with the questions that it can answer.
const QUESTIONS: [(&str, &[&str]); 2] =
    [("events", &["latency wakeup", "time read", "why sys_enter_write"]), ("graph", &["slowest"])];

pub fn run(bench: &Bench) -> Result<()> {
    println!("\nanalyses; the ratio is the wall time of `tcmd report` over the command's\n");
    println!("| Trace | Command | `report` | Command's time | Ratio | Peak |");
    println!("|---|---|--:|--:|--:|--:|");
    let scales: &[u32] = if bench.long { &[1, 10] } else { &[1] };
    for (name, commands) in QUESTIONS {
        for &scale in scales {
            let file = trace(bench, name, scale)?;
            let measure = |command: &str| -> Result<Cost> {
                let words = command.split(' ').chain(["-i"]).map(OsStr::new);
                cost(bench.runs, &bench.tcmd, &words.chain([file.as_os_str()]).collect::<Vec<_>>())
            };
            let report = measure("report")?.wall_seconds;
            for command in commands {
                let Cost { wall_seconds, peak_mib, .. } = measure(command)?;
                let ratio = report / wall_seconds;
                println!(
                    "| {name} x{scale} | `{command}` | {report:.3} s | {wall_seconds:.3} s | {ratio:.1}x | {peak_mib:.0} MiB |"
                );
            }
        }
    }
    Ok(())
}
