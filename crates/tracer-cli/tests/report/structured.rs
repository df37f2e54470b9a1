//! JSON, CSV and the summary.

use serde_json::json;
use trace_format::synthetic::TraceBuilder;

use crate::run::report;
use crate::traces::{SECOND, TEXT, kernel, note_type, recorded, saved, with_names};

#[test]
fn json_keeps_each_fields_type_on_every_target() {
    for (big_endian, long_size) in [(false, 8), (false, 4), (true, 8), (true, 4)] {
        let mut trace = with_names(TraceBuilder::for_target(big_endian, long_size));
        let fields = ["int p", "s8 q", "u64 big", "char name[8]", "u8 ip4[4]", "unsigned long ip"];
        let id = trace.event_type("test", "typed", &fields, r#""%d", REC->p"#);
        let address: &[u8] = &[10, 0, 0, 7];
        let values =
            [(-1).into(), (-2).into(), u64::MAX.into(), "a\"b".into(), address.into(), TEXT.into()];
        let trace = saved(trace.instance("one").event(3, SECOND + 1, 7, id, &values));
        let expected = json!({
            "ts": 1_000_000_001, "cpu": 3, "pid": 7, "comm": "app", "system": "test", "event": "typed",
            "fields": {"p": -1, "q": -2, "big": u64::MAX, "name": "a\"b", "ip4": address, "ip": TEXT},
            "symbols": {"ip": "outer"}, "instance": "one",
        });
        assert_eq!(report(&trace, &["--format", "json"]).exits(0).json(), [expected]);
    }
}

#[test]
fn text_from_a_trace_stays_text() {
    let mut trace = kernel();
    let note = note_type(&mut trace);
    trace.task(8, "=1+1,\"\x1b[2J");
    let trace = saved(trace.event(0, SECOND, 8, note, &["@é\x1b]0;x\x07\r\u{9b}".into()]));

    let text = report(&trace, &[]).exits(0);
    assert!(text.stdout.contains(r#"=1+1,"\x1b[2J-8 "#), "{}", text.stdout);
    assert_eq!(text.bodies(), [r"@é\x1b]0;x\x07\x0d\x9b"]);
    assert_eq!(report(&trace, &["--format", "json"]).json()[0]["comm"], "=1+1,\"\x1b[2J");
    let row = r#"1000000000,0,8,"'=1+1,""\x1b[2J",test,note,"{""text"":""@é\u001b]0;x\u0007\u000d\u009b""}",'@é\x1b]0;x\x07\x0d\x9b,,"#;
    let header = "ts,cpu,pid,comm,system,event,fields,text,instance,file";
    assert_eq!(report(&trace, &["--format", "csv"]).stdout, format!("{header}\n{row}\n"));
    for flags in [&["-R"][..], &["-l"], &["--summary"], &["--summary", "--format", "csv"]] {
        let printed = report(&trace, flags).exits(0).stdout;
        assert!(!printed.contains(|c: char| c.is_control() && c != '\n'), "{printed:?}");
    }
}

#[test]
fn the_summary_counts_by_event_task_and_cpu() {
    let mut trace = kernel();
    let note = note_type(&mut trace);
    let other = trace.event_type("test", "other", &[], r#""""#);
    trace.event(0, SECOND, 0, other, &[]).lost(1, trace_format::Lost::Counted(5));
    for time in 2..5 {
        trace.event(1, time * SECOND, 7, note, &["x".into()]);
    }
    let trace = saved(&mut trace);
    let expected = json!({
        "count": 4, "first_ts": SECOND, "last_ts": 4 * SECOND, "lost": 5, "uncounted_losses": 0,
        "events": [
            {"system": "test", "event": "note", "count": 3},
            {"system": "test", "event": "other", "count": 1},
        ],
        "tasks": [{"pid": 7, "comm": "app", "count": 3}, {"pid": 0, "comm": "<idle>", "count": 1}],
        "cpus": [{"cpu": 0, "count": 1}, {"cpu": 1, "count": 3}],
    });
    assert_eq!(report(&trace, &["--summary", "--format", "json"]).exits(0).json(), [expected]);
    let text = report(&trace, &["--summary"]).exits(0).stdout;
    assert!(text.starts_with("4 events in 3.000 s, from 1.000000 to 4.000000; 5 lost\n"), "{text}");
    assert!(text.contains("\napp-7             3  75.0 %\n"), "{text}");
}

#[test]
fn the_summary_takes_the_selection() {
    let summary = report(recorded(), &["--summary", "--format", "csv", "-F", "main_L35"]).exits(0);
    assert!(summary.lines()[0].ends_with(":main_L35,125"), "{}", summary.stdout);
}
