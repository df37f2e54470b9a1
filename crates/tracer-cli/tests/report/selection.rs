//! The flags that choose events.

use serde_json::Value;

use crate::run::report;
use crate::traces::{SECOND, TEXT, kernel, note_type, recorded, saved, stack_type};

fn selected(flags: &[&str]) -> Vec<Value> {
    report(recorded(), &[&["--format", "json"], flags].concat()).exits(0).json()
}

#[test]
fn each_flag_keeps_exactly_the_events_that_it_describes() {
    let all = selected(&[]);
    let time = |event: &Value| event["ts"].as_u64().unwrap();
    let check = |flags: &[&str], keeps: &dyn Fn(&Value) -> bool| {
        let expected: Vec<_> = all.iter().filter(|event| keeps(event)).cloned().collect();
        assert!((1..all.len()).contains(&expected.len()), "{flags:?} is no test");
        assert!(selected(flags) == expected, "{flags:?}");
    };
    check(&["--pid", "83,17"], &|event| event["pid"] == 83 || event["pid"] == 17);
    check(&["--comm", "hog"], &|event| event["comm"] == "hog");
    check(&["--cpu", "1-3"], &|event| event["cpu"] == 1);
    check(&["--since", "19", "--until", "19500ms"], &|event| {
        (19 * SECOND..=19 * SECOND + SECOND / 2).contains(&time(event))
    });
    check(&["--until", "+200ms"], &|event| time(event) <= time(&all[0]) + SECOND / 5);
    check(&["--grep", "==> hog:83"], &|event| event["fields"]["next_pid"] == 83);
    check(&["-F", "main_L35", "-F", "sched_waking", "--cpu", "0"], &|event| {
        event["cpu"] == 0 && (event["event"] == "main_L35" || event["event"] == "sched_waking")
    });
}

#[test]
fn a_time_copied_from_a_line_selects_that_line() {
    // The first event is at 18.018166590 and the second at 18.021586442.
    for time in ["18.018167", "18.021586"] {
        let found = report(recorded(), &["--since", time, "--until", time]).exits(0);
        assert!(found.lines().len() == 1 && found.stdout.contains(time), "{}", found.stdout);
    }
}

#[test]
fn a_stack_goes_with_the_event_before_it_on_its_cpu() {
    let mut trace = kernel();
    let (note, stack) = (note_type(&mut trace), stack_type(&mut trace));
    let other = trace.event_type("test", "other", &[], r#""other""#);
    trace.event(0, 1000, 7, note, &["wanted".into()]).event(1, 2000, 7, other, &[]);
    trace.event(0, 3000, 7, stack, &[1.into(), TEXT.into()]);
    trace.event(1, 4000, 7, stack, &[1.into(), (TEXT + 0x100).into()]);
    trace.event(0, 5000, 7, other, &[]).event(
        0,
        6000,
        7,
        stack,
        &[1.into(), (TEXT + 0x200).into()],
    );
    let trace = saved(&mut trace);
    for flags in [&["-F", "note"][..], &["-v", "-F", "other"], &["--grep", "wanted"]] {
        let expected = ["wanted", "<stack trace >", "=> outer (c0100000)"];
        assert_eq!(report(&trace, flags).bodies(), expected, "{flags:?}");
    }
    assert_eq!(report(&trace, &["-F", "note", "-v", "-F", "kernel_stack"]).bodies(), ["wanted"]);
    assert_eq!(report(&trace, &["-F", "kernel_stack"]).lines().len(), 6);
    assert_eq!(report(&trace, &["--grep", "middle"]).bodies()[1], "=> middle (c0100100)");
}

#[test]
fn a_selection_that_cannot_be_meant_is_named() {
    report(recorded(), &["-F", "sched_swotch"]).exits(2).says("sched_swotch");
    report(recorded(), &["-F", "sched_switch: prev_pid =="]).exits(2).says("bad filter");
    report(recorded(), &["-F", "sched_switch: prv_pid == 1"]).exits(0).says("prv_pid");
    report(recorded(), &["--grep", "("]).exits(2).says("--grep");
    report(recorded(), &["--cpu", "2"]).exits(2).says("CPUs 0 to 1");
    report(recorded(), &["--cpu", "1-0"]).exits(2).says("0,2-4");
    report(recorded(), &["--since", "20", "--until", "19"]).exits(2).says("before --since");
    report(recorded(), &["-F", "sched", "-v"]).exits(0).says("-v has no effect");
    assert!(report(recorded(), &["-T", "-F", "main_L.*"]).stdout.contains(":main_L35"));
}
