//! What recording costs: tcmd and trace-cmd in one boot, taking turns.

use std::fmt::Write;

use anyhow::{Context, Result};

use super::Bench;
use super::measure::median;
use crate::arch::Arch;
use crate::stage;

const TOOLS: [&str; 3] = ["trace-cmd record", "tcmd record", "tcmd record --compress-later"];

/// Each case's title, flags and workload.
const CASES: [(&str, &str, &str); 3] = [
    ("start and stop", "-e sched_switch", "true"),
    ("two million system calls", "-e sys_enter_getppid", "load syscalls 2000000"),
    ("function tracer", "-p function", "dd if=/dev/zero of=/dev/null bs=64 count=20000"),
];

/// The columns that `measure` prints, after the case and the tool.
const COLUMNS: [&str; 6] = ["wall s", "own CPU s", "peak MiB", "lost", "written MiB", "file MiB"];

/// `written` counts the pages that were dirtied. A file that is deleted soon may never reach this
/// guest's disk, but a board with little memory has to write it.
const MEASURE: &str = r#"
cp programs/load programs/cost /tmp; PATH=/tmp:$PATH; cd /mnt
written() { awk '/^nr_dirtied/ { print $2 * 4 }' /proc/vmstat; }
measure() {
    name=$1 tool=$2 flags=$3 workload=$4
    rm -f trace.dat*; sync; before=$(written)
    cost /tmp/all $tool $flags cost /tmp/workload $workload >/tmp/said 2>&1 || { cat /tmp/said; exit 1; }
    sync; after=$(written)
    lost=$(trace-cmd report --stat 2>/dev/null | awk '/^(overrun|dropped events):/ { n += $NF } END { print n + 0 }')
    echo "figures $name $(cat /tmp/all /tmp/workload | xargs) $lost $((after - before)) $(stat -c %s trace.dat)"
    tcmd reset 2>/dev/null
}
trace-cmd record -e sched_switch true >/dev/null 2>&1
"#;

pub fn run(bench: &Bench) -> Result<()> {
    let mut script = MEASURE.to_owned();
    for (case, (_, flags, workload)) in CASES.iter().enumerate() {
        for _ in 0..bench.runs {
            for (tool, command) in TOOLS.iter().enumerate() {
                writeln!(script, "measure {case}/{tool} '{command}' '{flags}' '{workload}'")?;
            }
        }
    }
    let mut guest = stage::guest_with_programs(Arch::X86_64, "release", Some(&["record"]))?;
    guest.timeout *= bench.runs as u32;
    let output = guest.read(&script)?;
    for (case, (title, flags, workload)) in CASES.iter().enumerate() {
        println!("\n{title}: record {flags} {workload}");
        println!("{:30}{}", "", COLUMNS.map(|name| format!("{name:>13}")).concat());
        let rows =
            (0..TOOLS.len()).map(|tool| medians(&output, &format!("figures {case}/{tool} ")));
        let rows = rows.collect::<Result<Vec<_>>>()?;
        for (tool, row) in TOOLS.iter().zip(&rows) {
            print_row(tool, *row);
        }
        print_row("tcmd / trace-cmd", std::array::from_fn(|i| rows[1][i] / rows[0][i]));
    }
    Ok(())
}

fn medians(output: &str, prefix: &str) -> Result<[f64; 6]> {
    let lines = output.lines().filter_map(|line| line.strip_prefix(prefix));
    let runs = lines.map(|line| figures(line).with_context(|| format!("bad figures: {line}")));
    let runs = runs.collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|column| median(runs.iter().map(|run| run[column]))))
}

fn figures(line: &str) -> Option<[f64; 6]> {
    let numbers: Option<Vec<f64>> = line.split(' ').map(|word| word.parse().ok()).collect();
    let [wall, cpu, peak_kib, _, workload_cpu, _, lost, written_kib, size] = numbers?[..] else {
        return None;
    };
    let mib = 1024.0 * 1024.0;
    Some([wall, cpu - workload_cpu, peak_kib / 1024.0, lost, written_kib / 1024.0, size / mib])
}

fn print_row(title: &str, row: [f64; 6]) {
    let cell = |value: f64| {
        if value.is_finite() { format!("{value:13.2}") } else { format!("{:>13}", "-") }
    };
    println!("{title:30}{}", row.map(cell).concat());
}
