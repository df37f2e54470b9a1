//! Lost events, damaged files, and output that goes away.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;
use trace_format::{Compression, Encoding, FileOption, FileVersion, Lost};

use crate::run::{Report, report, tcmd};
use crate::traces::{SECOND, file_of, kernel, note_type, recorded, saved};

#[test]
fn lost_events_are_marked_in_place_and_warned_of_with_status_0() {
    let mut trace = kernel();
    let note = note_type(&mut trace);
    trace.event(1, SECOND, 7, note, &["a".into()]);
    trace.lost(1, Lost::Counted(42)).event(1, 2 * SECOND, 7, note, &["b".into()]);
    trace.lost(0, Lost::Unknown).event(0, 3 * SECOND, 7, note, &["c".into()]);
    let trace = saved(&mut trace);

    let text = report(&trace, &[]).exits(0).says("more than 42 events were lost");
    let expected = ["a", "CPU:1 [42 EVENTS DROPPED]", "b", "CPU:0 [EVENTS DROPPED]", "c"];
    assert_eq!(text.says("an unknown number on CPU 0, 42 on CPU 1").bodies(), expected);
    let marks = report(&trace, &["--format", "json", "--pid", "1"]).exits(0).json();
    assert_eq!(marks.iter().map(|mark| &mark["event"]).collect::<Vec<_>>(), ["lost", "lost"]);
    assert_eq!(
        [&marks[0]["fields"], &marks[1]["fields"]],
        [&json!({"count": 42}), &json!({"count": null})]
    );
    assert_eq!(report(&trace, &["-q"]).exits(0).stderr, "");
}

#[test]
fn events_that_a_full_buffer_turned_away_are_warned_of() {
    let mut trace = kernel();
    let note = note_type(&mut trace);
    let statistics = "CPU: 1\nentries: 0\noverrun: 0\ncommit overrun: 0\ndropped events: 77\n";
    trace.description.options.push(FileOption::CpuStat(statistics.into()));
    let trace = saved(trace.event(1, SECOND, 7, note, &["a".into()]));
    report(&trace, &[]).exits(0).says("77 on CPU 1");
}

#[test]
fn an_event_without_a_format_is_marked_and_the_rest_is_read() {
    let mut trace = kernel();
    let note = note_type(&mut trace);
    trace.raw_event(0, SECOND, &[0xe7, 3, 0, 0, 7, 0, 0, 0]);
    let trace = saved(trace.event(0, 2 * SECOND, 7, note, &["after".into()]));
    let text = report(&trace, &[]).exits(3).says("id 999");
    assert_eq!(text.bodies(), ["[UNKNOWN EVENT] id=999 data=e703000007000000", "after"]);
    assert_eq!(report(&trace, &["--format", "json"]).json()[0]["fields"]["id"], 999);
}

/// A trace of `count` events whose texts are their numbers.
fn numbered(count: u64, encoding: Encoding) -> Vec<u8> {
    let mut trace = kernel();
    let note = note_type(&mut trace);
    for number in 0..count {
        trace.event(number as u32 % 3, number * 1000, 7, note, &[number.to_string()[..].into()]);
    }
    trace.bytes(encoding)
}

#[test]
fn lines_stay_in_order_across_batches() {
    let text = report(file_of(&numbered(30_000, Encoding::default())), &[]).exits(0);
    assert!(text.bodies().iter().map(|body| body.parse::<u64>().unwrap()).eq(0..30_000));
}

#[test]
fn a_cut_that_loses_events_never_exits_0() {
    let plain = Encoding { version: FileVersion::V6, compression: Compression::None };
    for encoding in [Encoding::default(), plain] {
        let bytes = numbered(2000, encoding);
        let mut partial = 0;
        for length in (0..bytes.len()).step_by(bytes.len() / 25) {
            let cut = report(file_of(&bytes[..length]), &[]);
            let expected = match cut.lines().len() {
                0 => 1,
                2000 => continue,
                _ => 3,
            };
            partial += usize::from(expected == 3);
            assert!(!cut.exits(expected).stderr.is_empty());
        }
        assert!(partial > 5, "only {partial} cuts gave any event");
    }
}

#[test]
fn what_is_no_trace_is_refused_with_its_name() {
    report("/nonexistent/trace.dat", &[]).exits(1).says("/nonexistent/trace.dat").says("-i");
    report(file_of(b"PERFILE2\x68\0\0\0\0\0\0\0"), &[]).exits(1).says("header is cut");
    report(file_of(b""), &[]).exits(1).says("empty");
}

#[test]
fn a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
    let trace = file_of(&numbered(30_000, Encoding::default()));
    let mut child =
        tcmd().arg(&trace).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    assert_eq!(BufReader::new(child.stdout.take().unwrap()).lines().take(3).count(), 3);
    let ended = child.wait_with_output().unwrap();
    assert!(ended.status.success() && ended.stderr.is_empty(), "{ended:?}");

    let full = std::fs::File::create("/dev/full").unwrap();
    Report::of(tcmd().arg(recorded()).stdout(full)).exits(1).says("No space left");
}
