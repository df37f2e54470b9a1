//! What a plan does when something is left over, taken, or held by a recording.
// programs: none
#![cfg(target_arch = "x86_64")]

use kernel_tests::{Guest, Running, Signal, wait_until};

const NONE: [String; 0] = [];

/// Starts a recording, and waits until its command runs.
fn recording(guest: &Guest, flags: &str) -> Running {
    let mut running =
        guest.spawn(&format!("exec tcmd record {flags} sh -c 'echo running; exec sleep 600'"));
    running.wait_for("running");
    running
}

fn finish(running: Running) {
    running.signal(Signal::SIGINT);
    running.wait().succeeds();
}

#[test]
#[ignore = "needs the guest"]
fn leftovers_are_set_aside_for_a_recording_and_come_back() {
    let guest = Guest::enter();
    guest
        .sh("set -e; cd $T; echo 'vfs_[a-r]*' > set_ftrace_filter; echo 1 > set_event_pid
             echo 0 > tracing_on; echo 'pid == 1' > events/sched/sched_process_exec/filter
             echo 300 > per_cpu/cpu0/buffer_size_kb")
        .succeeds();
    let sizes = || guest.sh("cat $T/per_cpu/cpu0/buffer_size_kb").stdout;
    let (before, sizes_before) = (guest.tracefs_state(), sizes());
    let flags = "-p function -l ksys_write -e sched -e syscalls:sys_enter_write -f 'fd == 1' \
                 -e sched_waking -R enable_event:irq:irq_handler_entry -b 512 -C mono -T";
    guest.sh(&format!("tcmd record {flags} /bin/echo hello")).succeeds();
    assert_eq!(guest.tracefs_state().changes_since(&before), NONE);
    assert_eq!(sizes(), sizes_before);
    guest
        .sh("tcmd report")
        .prints("sched_process_exec")
        .prints("ksys_write")
        .prints("sys_enter_write");
    guest.write_tracefs("buffer_size_kb", "1408");
}

#[test]
#[ignore = "needs the guest"]
fn a_shared_setting_that_is_taken_is_refused_by_name() {
    let guest = Guest::enter();
    guest
        .sh("tcmd start -p function_graph -l vfs_read -g vfs_read -B slow -p wakeup -d")
        .succeeds();
    let before = guest.tracefs_state();
    for (flags, taken) in [
        ("-p function_graph -g vfs_write", "set_graph_function is in use"),
        ("-p function_graph -l vfs_write", "set_graph_function is in use"),
        ("-e sched_switch --max-graph-depth 2", "max_graph_depth is in use"),
        ("-e sched_switch -O funcgraph-proc", "funcgraph-proc is in use"),
        ("-p wakeup_rt", "the wakeup tracer in instance slow"),
        ("-B slow -e sched_switch", "instance slow is in use"),
    ] {
        guest.sh(&format!("tcmd record {flags} true")).exits(1).says(taken);
    }
    assert_eq!(guest.tracefs_state().changes_since(&before), NONE);
    assert!(!guest.path("trace.dat").exists());
}

#[test]
#[ignore = "needs the guest"]
fn control_commands_leave_a_recording_alone() {
    let guest = Guest::enter();
    let top = recording(&guest, "-e sched_process_exec -o top.dat");
    let private = recording(&guest, "-e sched_process_exec -o private.dat");
    guest.write_tracefs("trace_marker", "precious");
    let before = guest.tracefs_state();
    let holder = format!("another tcmd (pid {})", top.pid());
    for command in ["reset", "clear", "start -e irq", "set -b 8", "snapshot -s", "show -p"] {
        guest.sh(&format!("tcmd {command}")).exits(1).says(&holder);
    }
    guest.sh("tcmd stop -a && tcmd reset -a -d").succeeds().says("leaving instance tcmd-");
    guest.sh("tcmd stat").succeeds().prints(&holder);
    assert_eq!(guest.tracefs_state().changes_since(&before), NONE);
    [top, private].into_iter().for_each(finish);
    guest.sh("tcmd report -i top.dat").succeeds().prints("precious");
}

#[test]
#[ignore = "needs the guest"]
fn of_recorders_that_start_at_once_one_gets_the_top_buffer() {
    let guest = Guest::enter();
    let before = guest.tracefs_state();
    let start = |n| {
        let command = format!("sh -c ': > up{n}; exec sleep 600'");
        guest.spawn(&format!("exec tcmd record -e sched_process_exec -o {n}.dat {command}"))
    };
    let recorders = [0, 1, 2].map(start);
    wait_until("all three record", || (0..3).all(|n| guest.path(&format!("up{n}")).exists()));
    let in_private = recorders.iter().filter(|recorder| recorder.stderr().contains("private"));
    assert_eq!(in_private.count(), 2);
    recorders.into_iter().for_each(finish);
    assert_eq!(guest.tracefs_state().changes_since(&before), NONE);
}

#[test]
#[ignore = "needs the guest"]
fn a_reader_of_trace_pipe_takes_nothing_from_a_recording() {
    let guest = Guest::enter();
    let mut reader = guest.spawn("exec cat $T/trace_pipe");
    guest.write_tracefs("trace_marker", "theirs");
    reader.wait_for("theirs");
    guest.sh("tcmd record -e sched_process_exec /bin/true").succeeds().says("reader of trace_pipe");
    guest.sh("tcmd report").succeeds().prints("filename=/bin/true");
    assert!(!reader.stdout().contains("/bin/true"));
}

#[test]
#[ignore = "needs the guest"]
fn reset_undoes_a_dead_recording_from_its_journal() {
    let guest = Guest::enter();
    let before = guest.tracefs_state();
    let killed = recording(&guest, "-e sched_switch -b 64 --cmdlines-size 999 -B side -e irq");
    killed.signal_group(Signal::SIGKILL);
    killed.wait().exits(137);
    guest.sh("tcmd start -e irq").exits(1).says("a dead tcmd").says("tcmd recover");
    guest.sh("tcmd reset").succeeds().says("undid the dead recording");
    assert_eq!(guest.tracefs_state().changes_since(&before), NONE);
    assert_eq!(guest.sh("tcmd list -t").succeeds().stderr, "");
}

#[test]
#[ignore = "needs the guest"]
fn pids_of_a_namespace_are_not_given_to_the_kernel() {
    let guest = Guest::enter();
    let inside = "unshare --pid --fork --mount-proc tcmd record -e syscalls:sys_enter_write";
    guest.sh(&format!("{inside} -F true")).exits(1).says("pid namespace");
    assert_eq!(guest.sh(&format!("{inside} cat $T/set_event_notrace_pid")).succeeds().stdout, "");
}
