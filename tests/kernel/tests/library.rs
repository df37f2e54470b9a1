//! A program records with the libraries alone.
// programs: record
#![cfg(target_arch = "x86_64")]

#[path = "../../../crates/trace-record/examples/probe_report.rs"]
#[allow(dead_code, reason = "its `main` only passes the arguments on")]
mod probe_report;
mod recording;

use recording::{Rig, assert_run, lines_with, numbers};
use trace_format::Record;
use trace_record::{Control, Ending, Request, StopHandle};

#[test]
#[ignore = "needs the guest"]
fn the_example_records_a_probe_and_prints_the_report() {
    let rig = Rig::new();
    let before = std::env::current_dir().unwrap();
    std::env::set_current_dir(rig.path("")).unwrap();
    let mut report = Vec::new();
    let arguments = ["main argc=$arg1:s32", "./load", "syscalls", "7"].map(String::from);
    let ran = probe_report::run(&arguments, &mut report);
    std::env::set_current_dir(before).unwrap();
    ran.unwrap();
    let report = String::from_utf8(report).unwrap();
    assert_eq!(lines_with(&report, "argc=3"), 1, "{report}");
    assert_eq!(report, rig.report(""));
}

#[test]
#[ignore = "needs the guest"]
fn one_process_records_twice_and_watches_each_marker_as_it_comes() {
    let rig = Rig::new();
    for count in [3000, 40] {
        // The command never ends, so only a watcher that sees the last marker live can stop it.
        let load = rig.path("load").display().to_string();
        let script = format!("{load} markers {count}; exec sleep 1000");
        let mut request = Request::default();
        request.plan.top.tracer = Some("nop".into());
        request.command = vec!["sh".into(), "-c".into(), script.into()];
        request.duration = Some(std::time::Duration::from_secs(100));
        let stop = StopHandle::new().unwrap();
        let control = Control::new(stop.clone(), drop);

        let (mut lines, mut seen) = (trace_print::Lines::default(), Vec::new());
        let watch = |record: Record<'_>, _: Option<&[u8]>| {
            seen.extend(numbers(&lines.of(record), "mark"));
            if seen.last() == Some(&(count - 1)) {
                stop.stop();
            }
        };
        let summary =
            trace_record::record_watching(&request, rig.path("trace.dat"), &control, watch)
                .unwrap();
        assert_eq!(
            (summary.ending, summary.events(), summary.lost()),
            (Ending::Interrupted, count, 0)
        );
        assert_run(&seen, 0, count);
        rig.assert_markers("trace.dat", count);
        rig.assert_restored();
    }
}
