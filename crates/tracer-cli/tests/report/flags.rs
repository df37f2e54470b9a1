//! Each of trace-cmd's flags gives trace-cmd's text, or is refused by name.

use std::process::Command;

use trace_format::{Encoding, FileOption};

use crate::run::{
    Report, assert_like_peer, assert_same_lines, has_peer, peer, report, tcmd, without_states,
};
use crate::traces::{SECOND, TEXT, file_of, kernel, note_type, recorded, saved, stack_type};

#[test]
fn layout_and_selection_flags_match_trace_cmd() {
    if !has_peer() {
        return;
    }
    let flags: &[&[&str]] = &[
        &["-l"],
        &["-l", "-R"],
        &["-t", "--ts-diff"],
        &["--ts-diff"],
        &["--align-ts"],
        &["--raw-ts"],
        &["--ts2secs", "2000000000"],
        &["-N"],
        &["-r", "SCHED_SW.*", "-n", "sched"],
        &["--cpu", "1", "-I"],
        &["-S"],
        &["-F", "sched_switch: prev_pid == 83 || next_prio < 100"],
        &["-F", "sched", "-v", "-F", "sched_waking"],
        &["-v", "-F", r#".*: COMM == "hog""#],
    ];
    flags.iter().for_each(|flags| assert_like_peer(recorded(), flags));
}

#[test]
fn facts_about_the_file_match_trace_cmd() {
    if !has_peer() {
        return;
    }
    for flag in
        ["--uname", "--version", "--cpus", "--first-event", "--last-event", "-e", "-p", "-E"]
    {
        assert_like_peer(recorded(), &[flag]);
    }
    // trace-cmd gives the places of a compressed file's data in its own temporary copy.
    let counters = |report: Report| report.stdout.split("CPU0 data").next().unwrap().to_owned();
    assert_eq!(counters(report(recorded(), &["--stat"])), counters(peer(recorded(), &["--stat"])));
    for flag in ["-f", "-P"] {
        let sorted = |report: Report| {
            report.stdout.lines().map(str::to_owned).collect::<std::collections::BTreeSet<_>>()
        };
        assert!(sorted(report(recorded(), &[flag])) == sorted(peer(recorded(), &[flag])), "{flag}");
    }
}

#[test]
fn wakeup_latencies_match_trace_cmd() {
    if let Some(trace) = test_corpus::corpus("recorded/x86_64-all-events.dat")
        && has_peer()
    {
        assert_like_peer(&trace, &["-w", "-F", "sched"]);
        assert!(report(&trace, &["-w"]).stdout.contains("Average wakeup latency"));
    }
}

#[test]
fn several_files_and_instances_merge_as_in_trace_cmd() {
    let mut trace = kernel();
    let note = note_type(&mut trace);
    for (instance, time) in [("", 18_021), ("a-long-instance", 18_022), ("", 18_500)] {
        trace.instance(instance).event(0, time * 1_000_000, 7, note, &[instance.into()]);
    }
    let built = saved(&mut trace);
    if has_peer() {
        assert_like_peer(&built, &[]);
        let [ours, theirs] = [env!("CARGO_BIN_EXE_tcmd"), "trace-cmd"].map(|program| {
            let mut command = Command::new(program);
            command.args(["report", "-i"]).arg(recorded()).arg("-i").arg(&built);
            without_states(&Report::of(&mut command).exits(0).stdout)
        });
        assert_same_lines(&ours, &theirs, "two files");
    }
}

#[test]
fn a_time_flag_applies_to_the_file_before_it() {
    let file = |text: &str| {
        let mut trace = kernel();
        let note = note_type(&mut trace);
        saved(trace.event(0, 4 * SECOND, 7, note, &[text.into()]))
    };
    let (first, second) = (file("first"), file("second"));
    let times = |middle: &[&str], end: &[&str]| {
        let mut command = tcmd();
        command.args(["--format", "json", "-i"]).arg(&first).args(middle);
        let events = Report::of(command.arg("-i").arg(&second).args(end)).exits(0).json();
        let time =
            |event: &serde_json::Value| format!("{} {}", event["fields"]["text"], event["ts"]);
        events.iter().map(time).collect::<Vec<_>>().join(", ")
    };
    assert_eq!(times(&["--ts-offset", "5"], &[]), r#""second" 4000000000, "first" 4000000005"#);
    assert_eq!(times(&[], &["--ts-offset", "-5"]), r#""second" 3999999995, "first" 4000000000"#);
    assert_eq!(
        times(&[], &["--ts2secs", "2000000000"]),
        r#""second" 2000000000, "first" 4000000000"#
    );
    assert_eq!(times(&["--ts-offset", "5"], &["--align-ts"]), r#""second" 0, "first" 5"#);
}

#[test]
fn the_recorded_date_applies_unless_nodate_is_given() {
    let mut trace = kernel();
    let note = note_type(&mut trace);
    trace.description.options.push(FileOption::Date(format!("{:#x}", 1_700_000_000_000_000u64)));
    let trace = saved(trace.event(0, 2 * SECOND, 7, note, &["x".into()]));
    assert!(report(&trace, &[]).stdout.contains("] 1700000002.000000: "));
    assert!(report(&trace, &["--nodate"]).stdout.contains("]     2.000000: "));
}

#[test]
fn a_counter_clock_is_printed_and_selected_in_ticks() {
    let mut trace = kernel();
    let note = note_type(&mut trace);
    trace.buffer().clock = "counter".into();
    for tick in 1..=5 {
        trace.event(0, tick, 7, note, &["x".into()]);
    }
    let trace = saved(&mut trace);
    let selected = report(&trace, &["--since", "2", "--until", "2"]).exits(0);
    assert_eq!(
        selected.lines(),
        ["             app-7     [000]           2: note:                 x"]
    );
    report(&trace, &["--since", "2ms"]).exits(2).says("--ts2secs");
}

#[test]
fn check_events_names_the_formats_that_cannot_be_evaluated() {
    let mut trace = kernel();
    note_type(&mut trace);
    report(saved(&mut trace), &["--check-events"]).exits(0).says("1 of 1");
    trace.event_type("test", "odd", &["int a"], r#""%s", mystery(REC->a)"#);
    let trace = saved(&mut trace);
    assert!(report(&trace, &["--check-events"]).exits(1).stdout.starts_with("test:odd: "));
    let formats = report(&trace, &["--event", "test:^o"]).exits(0).stdout;
    assert!(formats.contains("name: odd") && !formats.contains("name: note"), "{formats}");
}

#[test]
fn what_tcmd_lacks_is_refused_by_name() {
    for flag in ["-L", "--debug", "--boundary", "--verbose", "-V"] {
        report(recorded(), &[flag]).exits(2).says(flag).says("trace-cmd.md");
    }
    report(recorded(), &["-O", "colour"]).exits(2).says("tailprint");
}

#[test]
fn a_flag_that_changes_nothing_is_named() {
    report(recorded(), &["--ts-diff", "--format", "json"]).exits(0).says("--ts-diff");
    report(recorded(), &["-r", "nosuch"]).exits(0).says("nosuch");
}

#[test]
fn time_that_goes_backwards_is_warned_of_on_request() {
    let mut trace = kernel();
    let note = note_type(&mut trace);
    trace.event(0, 5000, 7, note, &["x".into()]);
    let trace =
        saved(trace.lost(0, trace_format::Lost::Counted(1)).event(0, 3000, 7, note, &["y".into()]));
    report(&trace, &["--ts-check"]).exits(0).says("CPU 0 went back by 2000");
}

#[test]
fn kallsyms_replaces_the_files_symbols() {
    let mut trace = kernel();
    let stack = stack_type(&mut trace);
    let trace = saved(trace.event(0, SECOND, 7, stack, &[1.into(), TEXT.into()]));
    let symbols = file_of(format!("{TEXT:x} T renamed\n").as_bytes());
    let text = report(&trace, &["--kallsyms", symbols.to_str().unwrap()]).exits(0);
    assert_eq!(text.bodies()[1], "=> renamed (c0100000)");
}

#[test]
fn stdin_and_a_gzipped_file_read_like_the_file() {
    let mut trace = kernel();
    let note = note_type(&mut trace);
    let bytes = trace.event(0, SECOND, 7, note, &["x".into()]).bytes(Encoding::default());
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut zipped, &bytes).unwrap();
    let zipped = file_of(&zipped.finish().unwrap());
    assert_eq!(Report::of(tcmd().arg(&zipped)).exits(0).bodies(), ["x"]);
    let stdin = std::fs::File::open(&zipped).unwrap();
    assert_eq!(Report::of(tcmd().args(["-i", "-"]).stdin(stdin)).exits(0).bodies(), ["x"]);
}
