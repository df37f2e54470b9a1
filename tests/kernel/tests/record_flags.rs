//! Each flag of `tcmd record` has its effect.
// programs: record
#![cfg(target_arch = "x86_64")]

mod recording;

use kernel_tests::Signal::SIGINT;
use recording::{GETPPID, Rig, assert_run, lines_with, number_before, numbers};

/// Records, and returns the report.
fn recorded(rig: &Rig, arguments: &str) -> String {
    rig.sh(&format!("exec tcmd record {arguments}")).succeeds();
    rig.report("")
}

#[test]
#[ignore = "needs the guest"]
fn events_are_chosen_by_glob_exclusion_and_filter() {
    let rig = Rig::new();
    let flags = "-i -e nonesuch -e sys_enter_write -f 'count == 7' -e 'sys_*_getppid' -v -e sys_exit_getppid";
    let report = recorded(&rig, &format!("{flags} sh -c './load markers 30; ./load syscalls 5'"));
    assert_eq!(lines_with(&report, "sys_enter_write"), 10, "mark=0; to mark=9; have 7 bytes");
    assert!(lines_with(&report, GETPPID) >= 5);
    assert_eq!(lines_with(&report, "sys_exit"), 0);
}

#[test]
#[ignore = "needs the guest"]
fn tasks_and_cpus_are_chosen() {
    let rig = Rig::new();
    assert_eq!(lines_with(&recorded(&rig, &format!("-e {GETPPID} -F ./load tasks 3")), GETPPID), 0);
    let with_children = recorded(&rig, &format!("-e {GETPPID} -F -c ./load tasks 3"));
    assert_eq!(lines_with(&with_children, GETPPID), 3);

    let chosen = rig.spawn("mkfifo go; read < go; exec ./load syscalls 4");
    rig.wait_for_file("go");
    let until_its_end = format!("until grep -q zombie /proc/{}/status; do :; done", chosen.pid());
    let others = format!("sh -c './load syscalls 50; echo > go; {until_its_end}'");
    let report = recorded(&rig, &format!("-e {GETPPID} -P {} {others}", chosen.pid()));
    assert_eq!(lines_with(&report, GETPPID), 4);

    let on_both = "sh -c 'taskset 1 ./load syscalls 9; taskset 2 ./load syscalls 6'";
    assert_eq!(lines_with(&recorded(&rig, &format!("-e {GETPPID} -M 2 {on_both}")), " load-"), 6);
}

#[test]
#[ignore = "needs the guest"]
fn the_recorder_is_in_the_trace_only_on_request() {
    let rig = Rig::new();
    let flags = "-e sys_enter_ppoll -e sched_switch -s 20000";
    let report = recorded(&rig, &format!("{flags} sleep 0.3"));
    assert_eq!(lines_with(&report, "sys_enter_ppoll"), 0);
    assert!(report.lines().any(|line| line.trim_start().starts_with("tcmd-cpu0")), "{report}");
    let report = recorded(&rig, &format!("{flags} --no-filter sleep 0.3"));
    assert!(lines_with(&report, "sys_enter_ppoll") > 0);
}

#[test]
#[ignore = "needs the guest"]
fn graphs_are_cut_to_a_function_and_a_depth() {
    let rig = Rig::new();
    let flags = "-p function_graph -F -g ksys_write --max-graph-depth 2 -O nofuncgraph-irqs";
    let report = recorded(&rig, &format!("{flags} ./load markers 5"));
    assert_eq!(lines_with(&report, "ksys_write() {"), 5);
    assert_eq!(lines_with(&report, "vfs_write()"), 5, "{report}");
}

#[test]
#[ignore = "needs the guest"]
fn stacks_follow_functions_and_triggers() {
    let rig = Rig::new();
    let flags = format!("-p function -l vfs_write --func-stack -F -e {GETPPID} -R stacktrace:2");
    let report = recorded(&rig, &format!("{flags} -c sh -c './load markers 3; ./load syscalls 9'"));
    assert_eq!(lines_with(&report, "=> ksys_write"), 3, "{report}");
    assert_eq!(lines_with(&report, "<stack trace"), 5, "{report}");
}

#[test]
#[ignore = "needs the guest"]
fn a_module_that_is_unloaded_keeps_its_names() {
    let rig = Rig::new();
    rig.sh("insmod $MODULES/trace-events-sample.ko").succeeds();
    let wait =
        r#"until grep -Eq "^(entries|read events): [1-9]" $T/per_cpu/*/stats; do sleep 0.1; done"#;
    let command = format!("sh -c '{wait}; rmmod trace_events_sample'");
    let report = recorded(&rig, &format!("-p function --module trace_events_sample {command}"));
    assert!(lines_with(&report, "function:") > 0);
    assert_eq!(lines_with(&report, " 0xffff"), 0, "{report}");
}

#[test]
#[ignore = "needs the guest"]
fn instances_have_their_own_events_and_sub_buffers() {
    let rig = Rig::new();
    let flags = format!("-e sys_enter_reboot -B big --subbuf-size 16 -e {GETPPID}");
    let report =
        recorded(&rig, &format!("{flags} sh -c './load markers 900; ./load syscalls 3000'"));
    assert_run(&numbers(&report, "mark"), 0, 900);
    let in_big = |line: &&str| line.trim_start().starts_with("big:") && line.contains(" load-");
    assert_eq!(report.lines().filter(in_big).count(), 3000);
}

#[test]
#[ignore = "needs the guest"]
fn a_flight_recorder_keeps_the_newest() {
    let rig = Rig::new();
    let report =
        recorded(&rig, &format!("-e {GETPPID} -m 128 -b 4096 taskset 1 ./load markers 40000"));
    let kept = numbers(&report, "mark");
    assert!((3000..12_000).contains(&kept.len()), "{} markers of 32 bytes", kept.len());
    assert_run(&kept, kept[0], 40_000);

    rig.sh(&format!("tcmd record -e {GETPPID} -m 8 -s 1000 taskset 1 ./load markers 40 100000"))
        .succeeds();
    rig.assert_markers("trace.dat", 40);
}

#[test]
#[ignore = "needs the guest"]
fn every_way_of_reading_and_writing_keeps_every_event() {
    let rig = Rig::new();
    for flags in [
        "--poll --file-version 6",
        "-s 1000 --compression none --temp /tmp",
        "-o $KEPT/on-9p.dat",
        "--compress-later -o $KEPT/on-9p.dat",
    ] {
        let file = if flags.contains("-o") { "$KEPT/on-9p.dat" } else { "trace.dat" };
        let record = format!("tcmd record -e {GETPPID} -b 512 {flags} ./load syscalls 9000");
        assert_eq!(number_before(&rig.sh(&record).succeeds(), "syscalls:"), 9000, "{flags}");
        let count =
            rig.sh(&format!("trace-cmd report -N -i {file} | grep -c {GETPPID}; rm {file}"));
        assert_eq!(count.stdout.trim(), "9000", "{flags}");
    }
    // Debian's trace-cmd is built without zlib.
    let report = recorded(&rig, &format!("-e {GETPPID} --compression zlib ./load syscalls 9000"));
    assert_eq!(lines_with(&report, GETPPID), 9000);
    let piped =
        format!("tcmd record -q -e {GETPPID} -o /dev/stdout ./load syscalls 9 | cat > p.dat");
    assert_eq!(rig.sh(&piped).succeeds().stderr, "");
    assert_eq!(lines_with(&rig.report("-i p.dat"), GETPPID), 9);
}

#[test]
#[ignore = "needs the guest"]
fn settings_are_in_force_while_the_command_runs() {
    let rig = Rig::new();
    let look =
        "cat $T/trace_clock $T/buffer_size_kb; cut -d\" \" -f2,40,41 /proc/$PPID/task/*/stat";
    rig.sh(&format!("tcmd record -e {GETPPID} -C mono -b 2996 -r 42 sh -c '{look}'"))
        .succeeds()
        .prints("[mono]")
        .prints("\n299")
        .prints("(tcmd-cpu1) 42 1");
    rig.sh(&format!("cd /tmp; tcmd record -e {GETPPID} --user nobody id -un; rm trace.dat"))
        .succeeds()
        .prints("nobody");
}

#[test]
#[ignore = "needs the guest"]
fn contents_and_settings_can_be_kept() {
    let mut rig = Rig::new();
    rig.sh("./load markers 40 0 early").succeeds();
    let report =
        recorded(&rig, &format!("-e {GETPPID} -e sched_process_exit -K -k ./load markers 5"));
    assert_run(&numbers(&report, "early"), 0, 40);
    assert_run(&numbers(&report, "mark"), 0, 5);
    assert!(rig.read_tracefs("set_event").contains(GETPPID));
    assert_eq!(rig.read_tracefs(&format!("events/syscalls/{GETPPID}/filter")), "none\n");
    assert_eq!(rig.read_tracefs("tracing_on").trim(), "0");
    rig.accept_state();
}

#[test]
#[ignore = "needs the guest"]
fn date_gives_the_time_of_day() {
    let rig = Rig::new();
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    let recorder = rig.start(&format!("-e {GETPPID} --date"));
    let before = now();
    let _ = nix::unistd::getppid();
    let after = now();
    recorder.signal(SIGINT);
    recorder.wait().succeeds();
    let time =
        rig.sh("tcmd report --format json").succeeds().json_lines()[0]["ts"].as_u64().unwrap();
    assert!((before - 2_000_000..after + 2_000_000).contains(&time), "{before} {time} {after}");
}

#[test]
#[ignore = "needs the guest"]
fn profile_formats_and_an_offset_reach_the_file() {
    let rig = Rig::new();
    rig.sh("tcmd record --profile -a --ts-offset 5000000000000 sleep 0.1").succeeds();
    rig.sh("tcmd report --profile").succeeds().prints("sleep");
    rig.sh("trace-cmd report -E | grep -c kmalloc").succeeds();
    let first = rig.sh("tcmd report --format json | head -n 1").json();
    assert!(first["ts"].as_u64() > Some(5_000_000_000_000), "{first}");
}

#[test]
#[ignore = "needs the guest"]
fn a_terminal_gets_a_live_line() {
    let rig = Rig::new();
    let record = format!("tcmd record -e {GETPPID} sh -c \"./load syscalls 99; cat go\"");
    let mut terminal = rig.spawn(&format!("mkfifo go; script -qec '{record}' /dev/null"));
    terminal.wait_for("0 lost\x1b[K\r");
    rig.sh(": > go").succeeds();
    terminal.wait().succeeds().prints(" events, ");
}

#[test]
#[ignore = "needs the guest"]
fn memory_stays_within_its_budget_under_a_flood() {
    let rig = Rig::new();
    rig.sh("./cost taken tcmd record -e raw_syscalls -T ./load syscalls 20000").succeeds();
    let peak_kib: u64 = rig.read("taken").split_whitespace().nth(2).unwrap().parse().unwrap();
    // An unoptimised build has several MiB more of code.
    let code_mib = if cfg!(debug_assertions) { 8 } else { 0 };
    assert!(peak_kib < (16 + 2 * 2 + code_mib) * 1024, "{peak_kib} KiB");
}
