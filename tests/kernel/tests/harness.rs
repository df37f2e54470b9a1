//! The harness's own promises, on which the other suites' comparisons rest.
// programs: confine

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

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn a_confined_root_cannot_write_to_the_kernels_control_files() {
    let guest = Guest::enter();
    let before = guest.tracefs_state();
    let attempts = [
        "tcmd start -e sched_switch",
        "sh -c 'echo 1 > $T/tracing_on'",
        "sh -c 'echo 1 > /sys/kernel/debug/tracing/tracing_on'",
        "sh -c 'echo 0 > /proc/sys/kernel/stack_tracer_enabled'",
        "sh -c 'echo 0 > /sys/block/vda/queue/nomerges'",
    ];
    guest.sh("$PROGRAMS/confine tcmd --version").succeeds();
    for attempt in attempts {
        assert_ne!(guest.sh(&format!("$PROGRAMS/confine {attempt}")).status, 0, "{attempt}");
    }
    assert_eq!(guest.tracefs_state().changes_since(&before), [""; 0]);
    for attempt in attempts {
        Guest::enter().sh(attempt).succeeds();
    }
}
