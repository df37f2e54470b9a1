//! The speed of `tcmd export` beside `trace-cmd report`, on the events trace.

use std::ffi::OsStr;

use anyhow::Result;

use super::Bench;
use super::measure::{cost, median};

pub fn run(bench: &Bench) -> Result<()> {
    let trace = super::report::trace(bench, "events", 1)?;
    let peer = cost(bench.runs, "trace-cmd", &[OsStr::new("report"), trace.as_os_str()])?;
    println!("\nexport of the events trace, beside trace-cmd report's {:.2} s", peer.wall_seconds);
    println!("{:<10}{:>8}{:>9}{:>10}", "format", "wall s", "faster", "peak MiB");
    for format in ["perfetto", "ctf", "sqlite", "parquet"] {
        let once = |_| {
            let folder = tempfile::tempdir()?;
            let output = folder.path().join("out");
            let flags = ["export", "--format", format, "-i"].map(OsStr::new);
            cost(
                1,
                &bench.tcmd,
                &[&flags[..], &[trace.as_os_str(), "-o".as_ref(), output.as_os_str()]].concat(),
            )
        };
        let costs = (0..bench.runs).map(once).collect::<Result<Vec<_>>>()?;
        let wall = median(costs.iter().map(|cost| cost.wall_seconds));
        let peak = median(costs.iter().map(|cost| cost.peak_mib));
        println!("{format:<10}{wall:>8.2}{:>8.1}x{peak:>10.0}", peer.wall_seconds / wall);
    }
    Ok(())
}
