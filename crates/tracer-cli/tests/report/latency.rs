//! Latency traces, alone and with events.

use crate::run::{Report, report, tcmd};
use crate::traces::{SECOND, file_of, kernel, note_type, recorded, saved};

const TEXT: &str = "\
# tracer: irqsoff
#
# irqsoff latency trace v1.1.5 on 6.12.0
# --------------------------------------------------------------------
# latency: 500 us, #2/2, CPU#0 | (M:preempt VP:0, KP:0, SP:0 HP:0 #P:2)
#    -----------------
#    | task: app-7 (uid:0 nice:0 policy:0 rt_prio:0)
#    -----------------
#  => started at: outer
#  => ended at:   outer
#
     app-7         0d....    0us!: outer
     app-7         0d....  500us : outer
";

#[test]
fn saved_text_gives_the_view_and_raw_gives_the_text() {
    let console = file_of(format!("# cat trace\n{TEXT}").replace('\n', "\r\n").as_bytes());
    assert!(report(&console, &[]).exits(0).stdout.starts_with("irqsoff: "));
    assert_eq!(report(&console, &["--format", "json"]).exits(0).json()[0]["latency_us"], 500);

    let trace = saved(kernel().latency_text(TEXT));
    assert_eq!(report(&trace, &["-R"]).exits(0).stdout, TEXT);
    report(&trace, &["--format", "csv"]).exits(2);
    assert_eq!(report(&trace, &["-R", "--format", "json"]).json()[0]["latency_us"], 500);
    report(&trace, &["--cpus"]).exits(1).says("no events");
    report(&console, &["-p"]).exits(1).says("saved text");
    let full = std::fs::File::create("/dev/full").unwrap();
    Report::of(tcmd().arg(&trace).stdout(full)).exits(1).says("cannot write the report");
    report(&trace, &["--summary"]).exits(1).says("no events");
    Report::of(tcmd().arg(&trace).arg(recorded())).exits(1).says("cannot be merged");
}

#[test]
fn events_are_shown_around_the_section() {
    let mut trace = kernel();
    let note = note_type(&mut trace);
    let start = 50 * SECOND;
    for (key, time) in [("latency_start_ns", start), ("latency_end_ns", start + 500_000)] {
        trace.description.extras.notes.insert(key.into(), time.to_string());
    }
    for second in 0..100 {
        trace.event(1, second * SECOND + 1000, 7, note, &[format!("<{second}>")[..].into()]);
    }
    let trace = saved(trace.latency_text(TEXT));

    let text = report(&trace, &[]).exits(0).stdout;
    let order = ["irqsoff: ", "42 more", "<49>", "section starts", "<50>", "section ends", "<51>"];
    let positions = order.map(|part| text.find(part).unwrap_or_else(|| panic!("{part}: {text}")));
    assert!(positions.is_sorted() && !text.contains("<41>") && !text.contains("<59>"), "{text}");
    assert_eq!(report(&trace, &["--events-only"]).exits(0).lines().len(), 100);
    assert_eq!(report(&trace, &["-R"]).says("--events-only").stdout, TEXT);
}
