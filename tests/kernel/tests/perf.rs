//! `tcmd perf` and `tcmd flame` on both kernels. `host_perf` reads what these tests keep.

mod profiling;

use kernel_tests::Guest;
use profiling::count;

#[cfg(target_arch = "arm")]
const MAZES: &[&str] = &["maze-debug", "maze-tables", "maze-frames", "maze-thumb", "maze-arm"];
#[cfg(not(target_arch = "arm"))]
const MAZES: &[&str] = &["maze-debug", "maze-tables", "maze-frames"];

#[test]
#[ignore = "needs the guest"]
fn three_to_one_shows_under_the_right_callers() {
    let guest = Guest::enter();
    let recorded =
        guest.sh("tcmd perf record -F 499 -g -e cycles -- $PROGRAMS/split 1200").succeeds();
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
    let runs: Vec<_> = MAZES.iter().map(|maze| format!("$PROGRAMS/{maze} 600")).collect();
    let script = format!("{}; $PROGRAMS/names", runs.join("; "));
    guest.sh(&format!("tcmd perf record -F 1000 -g -o maze.data bash -c '{script}'")).succeeds();
    guest.keep("maze.data");
}

#[test]
#[ignore = "needs the guest"]
fn a_tracepoint_gives_one_sample_a_hit() {
    let guest = Guest::enter();
    let reads = "dd if=/dev/zero of=/dev/null bs=4321 count=500";
    let record = format!(
        "tcmd perf record --call-graph dwarf,1024 -e syscalls:sys_enter_read,sched:sched_process_exec -o reads.data {reads}"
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
    let _busy = guest.spawn("exec $PROGRAMS/split 60000");
    guest
        .sh("tcmd flame -F 99 --duration 1 --no-inline && cat flame.svg")
        .succeeds()
        .prints(">heavy<");
    assert_eq!(guest.sh("ls -A").stdout, "flame.svg\n");
}
