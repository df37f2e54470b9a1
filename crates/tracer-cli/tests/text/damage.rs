//! What a text lacks or cannot hold is said, never guessed.

use serde_json::json;
use trace_format::Content;
use trace_input::import::from_content;

use crate::run::{events, fixture, lines_of, on_file, on_text};

const WAKING: &str = "sched_waking: comm=a pid=8 prio=120 target_cpu=000";

#[test]
fn a_line_that_cannot_be_read_is_counted_and_quoted() {
    let cut = "sched_switch: prev_comm=sh prev_pid=7 prev_p";
    let text = lines_of(&[WAKING]) + "garbage\n" + &lines_of(&[cut, WAKING]);
    let run = on_text("report --format json", text).exits(3);
    assert_eq!(run.json_lines().len(), 2);
    run.warns("2 lines cannot be read; the first is line 2: \"garbage\"");
}

#[test]
fn a_markers_second_line_is_its_own_only_if_the_header_shows_that() {
    let text = lines_of(&["tracing_mark_write: two\nlines", WAKING]);
    on_text("report", &text).exits(3).warns("line 2");
    let counted = format!("# entries-in-buffer/entries-written: 2/2   #P:1\n{text}");
    assert_eq!(events(counted)[0]["fields"]["buf"], "two\nlines\n");
}

#[test]
fn lost_lines_and_overflows_are_losses() {
    let (line, other_cpu) = (lines_of(&[WAKING]), lines_of(&[WAKING]).replace("[000]", "[001]"));
    let header = "# entries-in-buffer/entries-written: 2/44   #P:2\n";
    for (text, expected) in [
        (format!("{line}CPU:0 [LOST 42 EVENTS]\n{line}"), json!([[0, 42]])),
        (format!("{line}CPU:0 [LOST EVENTS]\n{line}"), json!([[0, null]])),
        (format!("CPU:1 [7 EVENTS DROPPED]\n{other_cpu}"), json!([[1, 7]])),
        (format!("{header}{line}{line}"), json!([[0, 42]])),
        (
            format!("{line}##### CPU 1 buffer started ####\n{other_cpu}"),
            json!([[0, null], [1, null]]),
        ),
        (format!("# tracer: nop\n{line}# tracer: nop\n{line}"), json!([[0, null]])),
    ] {
        let losses = events(&text).into_iter().filter(|event| event["event"] == "lost");
        let found: Vec<_> =
            losses.map(|loss| json!([loss["cpu"], loss["fields"]["count"]])).collect();
        assert_eq!(json!(found), expected, "{text}");
    }
}

#[test]
fn a_wakeup_across_a_loss_is_no_answer() {
    let text = fixture("events.txt")
        .replace("target_cpu=000\n", "target_cpu=000\nCPU:0 [LOST 9 EVENTS]\n");
    assert!(!on_text("latency wakeup", text).stdout.contains("200"));
}

#[test]
fn a_text_or_a_dump_that_is_cut_short_says_so() {
    let dump = fixture("oops.txt");
    on_text("report", &dump[..dump.rfind('[').unwrap()])
        .exits(3)
        .warns("newest events are missing");
    let dropped =
        dump.replace("[   51.100003]", "** 12 printk messages dropped **\n[   51.100003]");
    on_text("report", dropped).exits(3).warns("dropped messages");
    let text =
        format!("# entries-in-buffer/entries-written: 9/9\n{}", lines_of(&[WAKING, "tick: n=123"]));
    let run = on_text("report", &text[..text.len() - 2]).exits(3).warns("cut short in line 3");
    assert!(!run.stdout.contains("n=12"));
}

#[test]
fn times_that_go_back_and_huge_events_are_damage() {
    let line = lines_of(&[WAKING]);
    on_text("report", line.replace("1.000000", "1.500000") + &line)
        .exits(3)
        .warns("time goes back");
    let marker = format!("tracing_mark_write: {}", "x".repeat(100_000));
    on_text("report", lines_of(&[&marker, WAKING])).exits(3).warns("64 KiB").prints("sched_waking");
}

#[test]
fn an_endless_line_and_other_text_are_refused() {
    on_text("report", "x".repeat(3 << 20)).exits(1).warns("line 1 is longer than 1 MiB");
    on_file("report", "/dev/zero").exits(1).warns("binary data");
    on_text("report", "Dear all,\nint main() {\n  work();\n}\n")
        .exits(1)
        .warns("no line of a trace");
    on_text("report", "# tracer: nop\nsh;7;0;tick\n").exits(1).warns("line 2 cannot be read");
    assert!(events("# tracer: nop\n#\nroot@board:~# ").is_empty());
}

#[test]
fn whatever_is_imported_from_a_mangled_text_has_a_format() {
    let mut seed = 0x2545_f491_4f6c_dd1du64;
    let mut random = |limit: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize % limit
    };
    for entry in test_corpus::fixture("text").read_dir().unwrap() {
        let original = std::fs::read(entry.unwrap().path()).unwrap();
        for _ in 0..100 {
            let mut text = original[..original.len().min(4096)].to_vec();
            for _ in 0..8 {
                let (at, from) = (random(text.len()), random(text.len()));
                let piece = [&b"9999999999"[..], b"\n", &text[from..(from + 5).min(text.len())]]
                    [random(3)]
                .to_vec();
                text.splice(at..(at + random(4)).min(text.len()), piece);
            }
            text.truncate(text.len() - random(40));
            let Ok(trace) = from_content(Content::from_bytes(text).unwrap()) else { continue };
            let mut records = trace.records();
            while let Some(event) = records.next_event() {
                assert!(event.format().is_some());
            }
        }
    }
}
