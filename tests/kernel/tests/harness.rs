//! The harness's own promises, on which the other suites' comparisons rest.

use kernel_tests::Guest;

#[test]
#[ignore = "needs the guest"]
fn a_changed_setting_is_seen_and_then_reset() {
    let guest = Guest::enter();
    let before = guest.tracefs_state();
    guest.write_tracefs("set_event", "sched:sched_switch");
    guest.write_tracefs("events/sched/sched_switch/filter", "prev_pid == 1");
    guest.write_tracefs("trace_clock", "global");
    guest.write_tracefs("options/sym-offset", "1");
    assert_eq!(guest.tracefs_state().changes_since(&before).len(), 4);
    guest.sh("mkdir $T/instances/left; echo 64 >$T/buffer_size_kb").succeeds();
    guest.sh("echo p:left_behind vfs_read >>$T/kprobe_events").succeeds();

    assert_eq!(Guest::enter().tracefs_state().changes_since(&before), [""; 0]);
}
