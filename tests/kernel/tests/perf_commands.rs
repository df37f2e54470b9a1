//! The targets, refusals and live commands of `tcmd perf`, which do not differ by architecture.
// programs: perf
#![cfg(target_arch = "x86_64")]

use std::time::Duration;

use kernel_tests::{Guest, Running, Signal, wait_for_cpu_time};

/// Leaves the kernel out, which spares each recording the reading of kallsyms.
const RECORD: &str = "tcmd perf record -e cpu-clock:u";
const READS: &str = "dd if=/dev/zero of=/dev/null bs=4321 count=500 status=none";

/// CPU time that holds some hundred samples.
const A_WHILE: Duration = Duration::from_millis(300);

/// Starts a recording without a command, and waits until it samples.
fn sampling(guest: &Guest, flags: &str) -> Running {
    let mut recorder = guest.spawn(&format!("exec {RECORD} -F 499 {flags}"));
    recorder.wait_for("Ctrl-C");
    recorder
}

#[test]
#[ignore = "needs the guest"]
fn a_running_process_is_followed_to_its_end() {
    let guest = Guest::enter();
    let split = guest.spawn("exec $PROGRAMS/split 600000");
    wait_for_cpu_time(split.pid(), A_WHILE);
    let recorder = sampling(&guest, &format!("-p {}", split.pid()));
    wait_for_cpu_time(split.pid(), A_WHILE);
    drop(split);
    recorder.wait().succeeds();
    guest.sh("tcmd perf script -F comm,ip,sym").succeeds().prints("split").prints(" work\n");
    guest.sh(&format!("{RECORD} -p 999999")).exits(1).says("no process 999999");
}

#[test]
#[ignore = "needs the guest"]
fn one_cpu_is_sampled_with_names_from_the_other() {
    let guest = Guest::enter();
    let recorder = sampling(&guest, "-C 1");
    let split = guest.spawn("exec taskset -c 0 $PROGRAMS/split 600000");
    wait_for_cpu_time(split.pid(), A_WHILE);
    guest.sh(&format!("taskset -pc 1 {}", split.pid())).succeeds();
    wait_for_cpu_time(split.pid(), A_WHILE);
    drop(split);
    recorder.signal(Signal::SIGINT);
    recorder.wait().succeeds();
    let samples = guest.sh("tcmd perf script -F cpu,ip,sym").succeeds().prints(" work\n").stdout;
    assert!(samples.lines().all(|line| line.starts_with("[001]")), "{samples}");
    guest.sh(&format!("{RECORD} -C 9 true")).exits(1).says("CPU 9 is not online");
}

#[test]
#[ignore = "needs the guest"]
fn refusals_leave_the_old_file_and_the_status_is_the_commands() {
    let guest = Guest::enter();
    guest
        .sh("echo old >perf.data; tcmd perf record no-such-command")
        .exits(1)
        .says("no-such-command");
    guest.sh("tcmd perf record -e instructions true").exits(1).says("cannot count or sample");
    guest
        .sh("tcmd perf record -e sched:sched_switch --filter 'nope == 1' true")
        .exits(1)
        .says("filter");
    guest.sh("tcmd perf record -o /no/folder touch ran").exits(1);
    assert_eq!(guest.sh("ls -A; cat perf.data").stdout, "perf.data\nold\n");
    guest.sh(&format!("{RECORD} bash -c 'exit 7'")).exits(7);
}

#[test]
#[ignore = "needs the guest"]
fn an_ordinary_user_is_told_of_perf_event_paranoid() {
    let guest = Guest::enter();
    let user = "echo 2 >/proc/sys/kernel/perf_event_paranoid; setpriv --reuid 1000 --regid 1000 --clear-groups";
    guest
        .sh(&format!("{user} tcmd perf record -a -o /tmp/user.data true"))
        .exits(1)
        .says("perf_event_paranoid is 2");
    guest
        .sh(&format!("{user} tcmd perf record -g -o /tmp/user.data true"))
        .succeeds()
        .says("only user code");
}

#[test]
#[ignore = "needs the guest"]
fn a_full_disk_leaves_a_valid_file() {
    let guest = Guest::enter();
    guest.sh("mkdir small && mount -t tmpfs -o size=1m none small").succeeds();
    let recorded =
        guest.sh(&format!("{RECORD} -F 999 -g -o small/perf.data $PROGRAMS/split 20000"));
    let read =
        guest.sh("tcmd perf script -G -i small/perf.data; status=$?; umount small; exit $status");
    recorded
        .exits(1)
        .says("disk is full")
        .says(&format!(" {} samples", read.succeeds().stdout.lines().count()));
}

#[test]
#[ignore = "needs the guest"]
fn every_lost_sample_is_counted() {
    let guest = Guest::enter();
    let flags = "-e syscalls:sys_enter_read:u --filter 'count == 4321' -m 1 --fail-on-loss";
    let command = format!("bash -c 'kill -STOP $PPID; {READS}; kill -CONT $PPID'");
    guest.sh(&format!("tcmd perf record {flags} {command}")).exits(1).says("samples were lost");
    let report = guest.sh("tcmd perf report --format json").succeeds().json();
    let (kept, lost) =
        (report["events"][0]["samples"].as_u64().unwrap(), report["lost"].as_u64().unwrap());
    // The few records about the tasks themselves are lost too.
    assert!(lost > 300 && (500..520).contains(&(kept + lost)), "{kept} kept, {lost} lost");
}

#[test]
#[ignore = "needs the guest"]
fn a_probe_event_goes_through_a_pipe() {
    let guest = Guest::enter();
    guest.write_tracefs("kprobe_events", "p:probe/zeroes read_zero size=%dx:u64");
    let script = guest.sh(&format!(
        "tcmd perf record -e probe:zeroes -o - {READS} | tee piped.data | tcmd perf script -i -"
    ));
    assert_eq!(
        script
            .succeeds()
            .stdout
            .lines()
            .filter(|line| line.contains(" probe:zeroes: (") && line.ends_with("size=4321"))
            .count(),
        500
    );
    guest.keep("piped.data");
}

#[test]
#[ignore = "needs the guest"]
fn frame_pointers_are_followed_and_their_absence_is_noticed() {
    let guest = Guest::enter();
    guest.sh(&format!("{RECORD} -F 499 --call-graph fp bash -c '$PROGRAMS/maze-frames 600; $PROGRAMS/split 600'")).succeeds();
    let folded = guest.sh("tcmd flame --folded --no-inline").succeeds();
    folded.prints("maze_run;maze_alloca;maze_outer").says("without a frame pointer");
}

#[test]
#[ignore = "needs the guest"]
fn a_stack_deeper_than_its_copy_is_labelled() {
    let guest = Guest::enter();
    guest
        .sh(&format!("{RECORD} -F 499 --call-graph dwarf,1024 $PROGRAMS/maze-tables 600 30"))
        .succeeds();
    guest
        .sh("tcmd flame --folded --no-inline")
        .succeeds()
        .prints(";[truncated];maze_recurse;")
        .says("stacks were cut short")
        .says("deeper than the 1024 bytes that were copied");
}

#[test]
#[ignore = "needs the guest"]
fn stat_counts_exactly() {
    let guest = Guest::enter();
    let flags = "-r 2 -e syscalls:sys_enter_read,cycles --filter 'count == 4321' --format json";
    let counts =
        guest.sh(&format!("tcmd perf stat {flags} bash -c '{READS}; {READS}'")).succeeds().json();
    assert_eq!(counts["counters"][0]["count"], 1000);
    assert!(counts["counters"][1]["count"].is_null());
    let text =
        guest.sh("tcmd perf stat $PROGRAMS/split 300").succeeds().prints("<not supported>").stdout;
    let clock = text.lines().find(|line| line.contains("task-clock")).unwrap();
    let milliseconds: f64 = clock.split_whitespace().next().unwrap().parse().unwrap();
    assert!(milliseconds >= 290.0, "{text}");
}

#[test]
#[ignore = "needs the guest"]
fn list_gives_the_kernels_events() {
    let guest = Guest::enter();
    let listed = guest.sh("tcmd perf list 'syscalls:*'").succeeds().stdout;
    let offered = guest.read_tracefs("available_events");
    assert_eq!(
        listed.lines().count(),
        offered.lines().filter(|event| event.starts_with("syscalls:")).count()
    );
    assert!(
        !guest
            .sh("tcmd perf list hw sw")
            .succeeds()
            .prints("cpu-clock")
            .stdout
            .contains("Hardware")
    );
}

#[test]
#[ignore = "needs the guest"]
fn trace_pairs_calls_with_their_results() {
    let guest = Guest::enter();
    let calls = guest
        .sh(&format!("tcmd perf trace -S -e openat,read bash -c '{READS}; cat /absent'"))
        .exits(1);
    let calls = calls
        .prints("openat(dfd: CWD, filename: \"/absent\"")
        .prints("flags: RDONLY, mode: 00) = -1 ENOENT (No such file or directory)");
    assert_eq!(
        calls.stdout.lines().filter(|line| line.ends_with("count: 4321) = 4321")).count(),
        500
    );
    guest
        .sh("tcmd perf trace -e 'net:*' ping -c 1 127.0.0.1")
        .succeeds()
        .prints("net:net_dev_queue(dev=lo");
}

#[test]
#[ignore = "needs the guest"]
fn top_and_annotate_find_the_busy_function() {
    let guest = Guest::enter();
    let table = guest
        .sh("tcmd perf top --stdio -e cpu-clock:u -F 499 -E 1 $PROGRAMS/split 500")
        .succeeds()
        .stdout;
    assert!(table.trim_end().ends_with("[.] work"), "{table}");
    guest.sh(&format!("{RECORD} -F 499 $PROGRAMS/split 600")).succeeds();
    guest
        .sh("tcmd perf annotate work")
        .succeeds()
        .prints("Hot source lines")
        .prints("state ^= state << 13;")
        .prints("xor ");
}

#[test]
#[ignore = "needs the guest"]
fn both_screens_show_the_table_and_obey_keys() {
    let guest = Guest::enter();
    guest.sh(&format!("{RECORD} -F 499 -g $PROGRAMS/split 600")).succeeds();
    let wait = "wait_for() { until tmux capture-pane -p | grep -F -- \"$1\"; do sleep .1; done; }";
    let report = "tmux new -d 'tcmd perf report --no-children --no-inline; tcmd perf top -e cpu-clock:u -F 199 -d .3 $PROGRAMS/split 60000'";
    let keys = "wait_for '[.] work'; tmux send Enter; wait_for '<- heavy'; tmux send q; wait_for 'f freeze'; wait_for '[.] work'; tmux send q";
    guest.sh(&format!("{wait}; {report}; {keys}")).succeeds();
}

#[test]
#[ignore = "needs the guest"]
fn a_signal_leaves_a_whole_file_and_ends_the_command() {
    let guest = Guest::enter();
    let recording = guest.spawn(
        "echo old >perf.data; exec tcmd perf record -e cpu-clock:u -F 499 bash -c 'echo $$; while :; do :; done'",
    );
    kernel_tests::wait_until("the command runs", || !recording.stdout().is_empty());
    wait_for_cpu_time(recording.stdout().trim(), A_WHILE);
    recording.signal(Signal::SIGHUP);
    recording.signal_group(Signal::SIGINT);
    let command = recording.wait().succeeds().stdout;
    assert!(!std::path::Path::new("/proc").join(command.trim()).exists());
    guest
        .sh("tcmd perf report --sort comm; cat perf.data.old")
        .succeeds()
        .prints("bash")
        .prints("\nold\n");
}

/// Counts that would be false without a word.
mod false_counts {
    use super::*;

    #[test]
    #[ignore = "needs the guest"]
    fn a_cpu_that_comes_online_is_named_as_missing() {
        let guest = Guest::enter();
        let set = |state| format!("echo {state} >/sys/devices/system/cpu/cpu1/online");
        let warning = "CPU 1 came online";
        let run = |command: &str| {
            guest.sh(&format!("trap '{1}' EXIT; {0}; {command} sh -c '{1}'", set(0), set(1)))
        };
        run(&format!("{RECORD} -a --fail-on-loss")).exits(1).says(warning).says("more than 0 lost");
        guest.sh("tcmd perf script").succeeds().says(warning);
        run("tcmd perf stat -a -e cs").succeeds().says(warning);
    }

    #[test]
    #[ignore = "needs the guest"]
    fn switches_of_one_task_alone_give_no_false_waits() {
        let guest = Guest::enter();
        let events = "-e sched:sched_switch,sched:sched_wakeup";
        guest
            .sh(&format!("tcmd perf record {events} taskset 1 sh -c 'sleep .01; sleep .01'"))
            .succeeds();
        guest.sh("tcmd report -i perf.data").succeeds().says("context switches are missing");
        guest
            .sh(&format!("tcmd perf record -c 2 {events} sh -c 'sleep .01; sleep .01; sleep .01'"))
            .succeeds();
        guest.sh("tcmd report -i perf.data").succeeds().says("only some hits");
    }

    #[test]
    #[ignore = "needs the guest"]
    fn a_fork_is_one_call_though_two_tasks_return_from_it() {
        let guest = Guest::enter();
        let table = guest
            .sh("tcmd perf trace -s -e 'clone*,*fork' bash -c '(:); (:); (:); :'")
            .succeeds()
            .stdout;
        let calls =
            table.lines().filter_map(|line| line.split_whitespace().nth(1)?.parse::<u64>().ok());
        assert_eq!(calls.sum::<u64>(), 3, "{table}");
    }

    #[test]
    #[ignore = "needs the guest"]
    fn a_set_user_id_command_is_said_to_go_unmeasured() {
        let guest = Guest::enter();
        guest.sh("cp /bin/true suid && chown 5 suid && chmod u+s suid").succeeds();
        guest.sh("tcmd perf stat -e page-faults ./suid").succeeds().says("set-user-ID");
    }
}
