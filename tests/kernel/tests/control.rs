//! list, reset, start, set and the other control commands, against the kernel's own files.
// programs: none
#![cfg(target_arch = "x86_64")]

use kernel_tests::Guest;

const NONE: [String; 0] = [];

#[test]
#[ignore = "needs the guest"]
fn list_prints_the_kernels_names() {
    let guest = Guest::enter();
    let list = |flags: &str| guest.sh(&format!("tcmd list {flags}")).succeeds().stdout;
    assert_eq!(list("-t"), guest.read_tracefs("available_tracers"));
    assert_eq!(list("-t '^wakeup$'"), "wakeup\n");
    assert_eq!(list("-e"), guest.read_tracefs("available_events"));
    assert_eq!(list("-e 'SCHED:sched_sw'").lines().filter(|l| l.ends_with("switch")).count(), 1);
    guest.write_tracefs("kprobe_events", "p:mine/read vfs_read");
    assert_eq!(list("-d -e ^mine:"), "mine:read\np:mine/read vfs_read\n");
    guest.sh("tcmd list -f '('").exits(2).says("not a regular expression");
}

#[test]
#[ignore = "needs the guest"]
fn a_refused_start_changes_nothing_and_says_why() {
    let guest = Guest::enter();
    guest
        .sh("tcmd start -e sched_process_exec -f 'pid > 1' && echo precious > $T/trace_marker")
        .succeeds();
    let before = guest.tracefs_state();
    for (flags, reason) in [
        ("-e sched_swich", "nearest: sched:sched_switch"),
        ("-p irqoff", "nearest: irqsoff"),
        ("-p mmiotrace", "CONFIG_MMIOTRACE=y"),
        ("-e sched_switch -O stacktrac", "nearest: stacktrace"),
        ("-e sched_switch -C monotonic", "mono_raw"),
        ("-e sched_switch -f 'nosuch == 1'", "Field not found"),
        ("-e sched_wakeup -R traceon -B new -e sched_switch -R nonsense", "refused `nonsense`"),
        ("-p function -l vfs_read -l vfs_raed", "nearest: vfs_read"),
        ("-p function --func-stack", "lock up"),
        ("-e sched_switch ./missing", "missing"),
    ] {
        guest.sh(&format!("tcmd start {flags}")).exits(1).says(reason);
    }
    assert_eq!(guest.tracefs_state().changes_since(&before), NONE);
    guest.sh("tcmd show").succeeds().prints("precious");
}

#[test]
#[ignore = "needs the guest"]
fn no_permission_and_no_mount_each_get_their_remedy() {
    let guest = Guest::enter();
    let as_nobody =
        "cp $(command -v tcmd) /tmp/tcmd; setpriv --reuid 65534 --regid 65534 --clear-groups";
    guest.sh(&format!("{as_nobody} /tmp/tcmd start -e sched")).exits(1).says("needs root");
    guest.sh(&format!("{as_nobody} /tmp/tcmd doctor")).succeeds().prints("needs root");
    guest
        .sh("unshare -m sh -c 'umount -R /sys/kernel/debug; umount $T; tcmd list -t'")
        .exits(1)
        .says("mount -t tracefs");
}

#[test]
#[ignore = "needs the guest"]
fn reset_undoes_start_and_says_what_it_removed() {
    let guest = Guest::enter();
    let before = guest.tracefs_state();
    guest
        .sh("tcmd start -p function -l 'vfs_re*' -l vfs_write:traceon:2 -n vfs_readv -g vfs_read \
             --max-graph-depth 2 --func-stack -T -O sym-addr -C mono -M 1 -P 1 -c \
             -e sched_switch -f 'prev_pid == 1' -R 'hist:keys=next_pid' \
             -v -e sched_waking -R enable_event:sched:sched_wakeup:3 -B side -e irq")
        .succeeds();
    let mut reset = guest.sh("tcmd reset -t -a -d").succeeds();
    for removed in
        ["the function tracer", "sched:sched_switch", "hist:keys", "mono", "instance side"]
    {
        reset = reset.says(removed);
    }
    assert_eq!(guest.tracefs_state().changes_since(&before), NONE);
    guest.sh("tcmd reset").succeeds().says("nothing was set up");
    guest.sh("tcmd reset -a -t -d").exits(2).says("top buffer cannot be deleted");
}

#[test]
#[ignore = "needs the guest"]
fn reset_keeps_the_dynamic_events_that_it_is_told_to() {
    let guest = Guest::enter();
    guest
        .sh("for line in 'p:g/k vfs_read' 'r:g/kr vfs_read' 'p:g/u /bin/bash:0x1000' \
             's:synthetic/s u64 a' 'e:g/e synthetic.s'; do echo $line >> $T/dynamic_events; done")
        .succeeds();
    let left = |flags: &str| {
        guest.sh(&format!("tcmd reset {flags}")).succeeds();
        let text = guest.read_tracefs("dynamic_events");
        let names = text.lines().filter_map(|line| line.split(['/', ' ', '\t']).nth(1));
        names.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(left("-k all"), "k kr u s e");
    assert_eq!(left("-k kretprobe -k uprobe"), "kr u");
    assert_eq!(left(""), "");
}

#[test]
#[ignore = "needs the guest"]
fn stop_restart_clear_and_snapshot_act_on_the_named_buffer() {
    let guest = Guest::enter();
    guest
        .sh("set -e; mark() { echo $1 > $T/trace_marker || :; echo $1 > $T/instances/a/trace_marker || :; }
             tcmd start -p nop -B a -p nop; mark one
             tcmd clear -B a; mark two
             tcmd stop -a; mark three
             tcmd restart -B a; tcmd snapshot -s; mark $'four\\e[2J'")
        .succeeds();
    let marks = |command: &str| {
        let text = guest.sh(&format!("tcmd {command}")).succeeds().stdout;
        let marks = text.lines().filter_map(|line| line.split("tracing_mark_write: ").nth(1));
        marks.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(marks("snapshot"), "one two three");
    assert_eq!(marks("show -s"), "one two three");
    assert_eq!(marks("show -B a"), r"two four\x1b[2J");
    let mut pipe = guest.spawn("exec tcmd show -p");
    pipe.wait_for("four");
    drop(pipe);
    assert_eq!(marks("snapshot -r && tcmd snapshot"), "");
    guest.sh("tcmd snapshot -f && tcmd snapshot").succeeds().prints("Snapshot is freed");
    guest.sh("tcmd stop -B b").exits(1).says("no instance matches `b`");
}

#[test]
#[ignore = "needs the guest"]
fn start_runs_its_command_and_traces_only_that() {
    let guest = Guest::enter();
    let run =
        guest.sh("tcmd start -e sched_process_exec -F sh -c 'echo $$; /bin/true; exit 7'").exits(7);
    assert_eq!(guest.read_tracefs("set_event_pid"), run.stdout);
    let trace = guest.read_tracefs("trace");
    assert_eq!(trace.matches("sched_process_exec: ").count(), 1, "{trace}");

    let script =
        "tcmd set --fork sh -c 'until [ -e go ]; do sleep .1; done; echo done > end' && : > go";
    let _keeps_the_group_alive = guest.spawn(script);
    kernel_tests::wait_until("the forked command ends", || guest.path("end").exists());
}

#[test]
#[ignore = "needs the guest"]
fn a_regular_expression_selects_the_functions_that_grep_does() {
    let guest = Guest::enter();
    guest
        .sh("tcmd set -l '^vfs_[a-r].*' && grep '^vfs_[a-r]' $T/available_filter_functions | sort > want
             sort $T/set_ftrace_filter | cmp - want && [ $(wc -l < want) -gt 16 ]")
        .succeeds();
}

#[test]
#[ignore = "needs the guest"]
fn stack_finds_a_deep_stack_and_forgets_it() {
    let guest = Guest::enter();
    let shown = guest.sh("tcmd stack --start && ls > /dev/null && tcmd stack --stop && tcmd stack");
    let deepest = guest.read_tracefs("stack_max_size");
    assert_ne!(deepest, "0\n");
    shown.succeeds().prints("(stack tracer not running)").prints("Depth").prints("  0) ");
    guest.sh("tcmd stack --reset && cat $T/stack_max_size").succeeds().prints("0\n");
}

#[test]
#[ignore = "needs the guest"]
fn doctor_names_the_setting_that_hides_symbols() {
    let guest = Guest::enter();
    let report = guest
        .sh("K=/proc/sys/kernel/kptr_restrict; old=$(cat $K); echo 2 > $K
             tcmd doctor --format json; echo $old > $K")
        .json();
    let check = |name: &str| {
        report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap()
    };
    for present in [
        "tracefs",
        "irqsoff tracer",
        "uprobe events",
        "eprobe events",
        "fprobe events",
        "perf events",
    ] {
        assert_eq!(check(present)["ok"], true, "{present}");
    }
    assert!(check("kernel symbols")["remedy"].as_str().unwrap().contains("kptr_restrict=1"));
}

#[test]
#[ignore = "needs the guest"]
fn check_events_reads_every_format() {
    let guest = Guest::enter();
    let count = guest.sh("ls $T/events/*/*/format | wc -l").stdout;
    let checked =
        guest.sh("tcmd check-events -N").says(&format!("of {} event formats", count.trim()));
    assert_eq!(checked.status, i32::from(!checked.stdout.is_empty()));
    assert!(!checked.stdout.contains("sched:"), "{}", checked.stdout);
}

#[test]
#[ignore = "needs the guest"]
fn reset_removes_sorted_histograms_and_the_snapshots_events() {
    let guest = Guest::enter();
    let before = guest.tracefs_state();
    let start = "tcmd start -e sched_process_exec -e kmalloc -R hist:keys=bytes_req.log2:sort=bytes_req \
                 -e kfree -R hist:keys=common_pid.execname:sort=common_pid.descending";
    guest.sh(&format!("{start} && /bin/true && tcmd snapshot -s")).succeeds();
    guest
        .sh("tcmd reset -B missing -t && grep -vc '^#' $T/snapshot")
        .prints("0\n")
        .says("snapshot");
    guest.sh("tcmd snapshot -f").succeeds();
    assert_eq!(guest.tracefs_state().changes_since(&before), NONE);
}

#[test]
#[ignore = "needs the guest"]
fn a_reset_that_cannot_stop_the_tracer_turns_it_off_and_leaves_its_filter() {
    let guest = Guest::enter();
    guest.sh("tcmd start -p function -l vfs_rmdir -e sched_process_exec").succeeds();
    guest.sh("tcmd reset <$T/trace_pipe").exits(1);
    assert_eq!(
        ["set_event", "tracing_on", "set_ftrace_filter"].map(|file| guest.read_tracefs(file)),
        ["", "0\n", "vfs_rmdir\n"]
    );
}

#[test]
#[ignore = "needs the guest"]
fn set_replaces_the_pids() {
    let guest = Guest::enter();
    guest.sh("tcmd set -P 1 && tcmd set -q -q -P 2 && tcmd set -e sched_switch").succeeds();
    assert_eq!(guest.read_tracefs("set_event_pid"), "2\n");
}
