//! `tcmd perf` and `tcmd flame` on both kernels. `host_perf` reads what these tests keep.
// programs: perf

mod profiling;

use std::time::Duration;

use kernel_tests::{Finished, Guest, wait_for_cpu_time};
use profiling::count;

#[cfg(target_arch = "arm")]
const MAZES: &[&str] = &["maze-debug", "maze-tables", "maze-frames", "maze-thumb", "maze-arm"];
#[cfg(not(target_arch = "arm"))]
const MAZES: &[&str] = &["maze-debug", "maze-tables", "maze-frames"];

/// Records `command` for ever more `$MS` of CPU time, until each of `tasks` has `least` samples in
/// functions whose names start with `prefix`. A busy host gives the guest fewer timer interrupts.
fn record_enough(
    guest: &Guest,
    command: &str,
    tasks: &[&str],
    prefix: &str,
    least: usize,
) -> Finished {
    let mut milliseconds = 900;
    loop {
        let record =
            format!("export MS={milliseconds}; tcmd perf record -F 997 -g -m 4096 {command}");
        let recorded = guest.sh(&record).succeeds();
        let samples = guest.sh("tcmd perf script -G --no-inline -F comm,ip,sym").succeeds().stdout;
        let samples_of = |task: &str| {
            let lines = samples.lines().map(|line| Vec::from_iter(line.split_whitespace()));
            lines.filter(|it| it[0] == task && it[it.len() - 1].starts_with(prefix)).count()
        };
        if tasks.iter().all(|task| samples_of(task) >= least) {
            return recorded;
        }
        milliseconds *= 2;
        assert!(milliseconds < 60_000, "too few samples in {prefix}:\n{samples}");
    }
}

#[test]
#[ignore = "needs the guest"]
fn three_to_one_shows_under_the_right_callers() {
    let guest = Guest::enter();
    let recorded =
        record_enough(&guest, "-e cycles -- $PROGRAMS/split $MS", &["split"], "work", 600);
    guest.keep("perf.data");
    recorded.says("CPU clock").says(" 0 lost");
    let folded = guest.sh("tcmd flame --folded --samples --no-inline").succeeds().stdout;
    assert!(
        count(&folded, &["main", "heavy", "work"]) > 2 * count(&folded, &["main", "light", "work"]),
        "{folded}"
    );
    let report = guest.sh("tcmd perf report --stdio --no-children --no-inline").succeeds().stdout;
    let first_row = report.lines().find(|line| !line.starts_with('#')).unwrap();
    assert!(first_row.ends_with("[.] work") && report.contains("%--heavy\n"), "{report}");
}

#[test]
#[ignore = "needs the guest"]
fn every_kind_of_frame_is_recorded() {
    let guest = Guest::enter();
    let runs: Vec<_> = MAZES.iter().map(|maze| format!("$PROGRAMS/{maze} $MS")).collect();
    let script = format!("{}; $PROGRAMS/names", runs.join("; "));
    record_enough(&guest, &format!("bash -c '{script}'"), MAZES, "maze_", 250);
    guest.sh("mv perf.data maze.data").succeeds();
    guest.keep("maze.data");
}

#[test]
#[ignore = "needs the guest"]
fn a_tracepoint_gives_one_sample_a_hit() {
    let guest = Guest::enter();
    let reads = "dd if=/dev/zero of=/dev/null bs=4321 count=500";
    let record = format!(
        "tcmd perf record -m 1024 --call-graph dwarf,1024 -e syscalls:sys_enter_read,sched:sched_process_exec -o reads.data {reads}"
    );
    guest.sh(&format!("{record} && cat /proc/kallsyms >kallsyms")).succeeds();
    guest.keep("reads.data");
    guest.keep("kallsyms");
    let script = guest.sh("tcmd perf script -i reads.data -G").succeeds().prints("/dd pid=");
    assert_eq!(script.stdout.lines().filter(|line| line.ends_with("10e1")).count(), 500);
}

#[test]
#[ignore = "needs the guest"]
fn flame_records_the_whole_system_and_draws_it() {
    let guest = Guest::enter();
    let busy = guest.spawn("exec $PROGRAMS/split 600000");
    wait_for_cpu_time(busy.pid(), Duration::from_millis(200));
    guest
        .sh("tcmd flame -F 99 --duration 1 --no-inline && cat flame.svg")
        .succeeds()
        .prints(">heavy<");
    assert_eq!(guest.sh("ls -A").stdout, "flame.svg\n");
}
