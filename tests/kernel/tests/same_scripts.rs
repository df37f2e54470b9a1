//! The same scripts under trace-cmd and under tcmd. In each, `$X` is the tool.
// programs: none
#![cfg(target_arch = "x86_64")]

use kernel_tests::{Guest, TracefsState};

const TOOLS: [&str; 2] = ["trace-cmd", "tcmd"];

fn run(guest: &Guest, tool: &str, script: &str) -> String {
    guest.sh(&format!("set -e; X={tool}; {script}")).succeeds().stdout
}

/// Runs the steps under each tool, and compares the kernel's settings after every one.
fn assert_same_states(steps: &[&str]) {
    let [theirs, ours] = TOOLS.map(|tool| {
        let guest = Guest::enter();
        let state_after = |step: &&str| {
            run(&guest, tool, step);
            guest.tracefs_state()
        };
        steps.iter().map(state_after).collect::<Vec<TracefsState>>()
    });
    let differences =
        steps.iter().zip(ours.iter().zip(&theirs)).flat_map(|(step, (ours, theirs))| {
            ours.changes_since(theirs)
                .into_iter()
                .map(move |change| format!("after `{step}`, {change}"))
        });
    assert_eq!(differences.collect::<Vec<_>>(), [""; 0]);
}

#[test]
#[ignore = "needs the guest"]
fn events_and_instances_end_in_the_same_state() {
    assert_same_states(&[
        "$X start -e sched_switch -f 'prev_pid == 1' -R stacktrace:2 -b 2048 -C mono -M 1 \
         -B side -b 512 -e irq -v -e 'softirq*'",
        "$X stop; $X set -e irq -v -e irq_handler_exit; $X stop -B side",
        "$X restart -t -a; $X set -B other -e irq_handler_entry; $X set -v -B side",
        "$X reset -t -b 1024 -a -d",
    ]);
}

#[test]
#[ignore = "needs the guest"]
fn tracers_end_in_the_same_state() {
    assert_same_states(&[
        "$X start -p function_graph -l 'vfs_re*' -n vfs_readv -g vfs_read --max-graph-depth 3 \
         -O funcgraph-proc -P 1 -c",
        "$X start -p wakeup -d -T",
    ]);
}

#[test]
#[ignore = "needs the guest"]
fn list_show_and_stat_print_the_same_lines() {
    let guest = Guest::enter();
    let setup = "echo 'p:g/k vfs_read' >> $T/kprobe_events; echo 's u64 a' >> $T/synthetic_events
        $X start -p function -l 'vfs_rea*' -e sched_switch -f 'prev_pid == 1' -R stacktrace:2 \
        -e timer -e irq_handler_entry -P 1 -M 1 -C mono -B side -e sched_waking; $X stop -t -a";
    run(&guest, "tcmd", setup);
    let mut differences = String::new();
    for command in [
        "list | grep -v -e zstd -e zlib",
        "list -t -o -B -s",
        "list -e '^irq'",
        "list -e 'sched:.*wak' -F --full",
        "list -e sched_switch -l; $X list -e sched_switch -R; $X list -e sched_switch -F",
        r"list -f '^vfs_\(read\|write\)$'",
        "show -f -B side -c 0",
        "show --current_tracer --buffer_size --ftrace_filter --cpumask",
        "stack",
        "stat -t -B side -o",
    ] {
        let [theirs, ours] = TOOLS.map(|tool| run(&guest, tool, &format!("$X {command}")));
        // trace-cmd 3.1.6 takes a stack tracer that is off for one that it cannot read.
        let theirs = theirs.replace("Error reading stack tracer status\n\n", "");
        assert!(!ours.is_empty(), "`{command}` printed nothing");
        if ours != theirs {
            std::fs::write(guest.path("theirs"), theirs).unwrap();
            std::fs::write(guest.path("ours"), ours).unwrap();
            let diff = guest.sh("diff -U1 theirs ours | head -30").stdout;
            differences += &format!("`{command}` differs:\n{diff}");
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
#[ignore = "needs the guest"]
fn the_test_rig_sequence_gives_the_same_events() {
    let script = r#"$X reset
        $X start -e sched_process_exec -f 'filename ~ "*/true"' -b 2048
        for n in 1 2 3; do echo "step $n" > $T/trace_marker; /bin/true; done
        $X stop; /bin/true"#;
    let save = "$X extract -o $X.dat > /dev/null; $X report -i $X.dat";
    // What follows the time, less the pids, which differ from run to run.
    let decoded = |report: &str| -> Vec<String> {
        let bodies = report.lines().filter_map(|line| line.split_once(": "));
        let words =
            |body: &str| body.split_whitespace().take(4).map(String::from).collect::<Vec<_>>();
        let without_pids = |body| words(body).into_iter().filter(|word| !word.contains("pid="));
        bodies.map(|(_, body)| without_pids(body).collect::<Vec<_>>().join(" ")).collect()
    };
    let step = |n| {
        [
            format!("print: tracing_mark_write: step {n}"),
            "sched_process_exec: filename=/bin/true".into(),
        ]
    };
    let expected = [1, 2, 3].map(step).concat();

    let [theirs, ours] = TOOLS.map(|tool| {
        let guest = Guest::enter();
        run(&guest, tool, script);
        let stopped = guest.tracefs_state();
        assert_eq!(decoded(&run(&guest, tool, save)), expected, "{tool}");
        let other = TOOLS.into_iter().find(|&other| other != tool).unwrap();
        assert_eq!(decoded(&run(&guest, other, &format!("$X report -i {tool}.dat"))), expected);
        // Against its manual, trace-cmd's extract disables the events.
        assert!(tool != "tcmd" || guest.tracefs_state() == stopped);
        stopped
    });
    assert_eq!(ours.changes_since(&theirs), [""; 0]);
}
