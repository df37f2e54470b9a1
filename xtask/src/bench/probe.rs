//! The speed of `tcmd probe -D` beside `perf probe -D`, on the guest's vmlinux.

use anyhow::Result;

use super::Bench;
use super::measure::cost;
use crate::arch::Arch;
use crate::guest::kernel_folder;

/// A function with an argument, a line, a return, a function that is only inlined, and a glob.
const PROBES: &[&str] = &[
    "do_sys_openat2 filename:string",
    "vfs_read:2 count",
    "ksys_read%return $retval",
    "file_ppos file",
    "vfs_read*",
];

pub fn run(bench: &Bench) -> Result<()> {
    let vmlinux = kernel_folder(Arch::X86_64)?.join("vmlinux");
    println!("Resolving a probe in a vmlinux of {} MB", vmlinux.metadata()?.len() / 1_000_000);
    println!("{:<32} {:>8} {:>8} {:>13}", "probe", "tcmd", "perf", "times faster");
    for probe in PROBES {
        let args = ["probe", "-k", &vmlinux.to_string_lossy(), "-D", probe];
        let (ours, theirs) =
            (cost(bench.runs, &bench.tcmd, &args)?, cost(bench.runs, "perf", &args)?);
        let (ours, theirs) = (ours.wall_seconds, theirs.wall_seconds);
        println!("{probe:<32} {ours:>7.3}s {theirs:>7.3}s {:>13.1}", theirs / ours);
    }
    Ok(())
}
