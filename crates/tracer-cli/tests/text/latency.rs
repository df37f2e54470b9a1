//! A latency tracer's text, as it is quoted and logged.

use crate::run::{fixture, on_text, wrapped};

fn answer(text: &str) -> serde_json::Value {
    on_text("report --format json", text).exits(0).json()
}

#[test]
fn a_text_without_comment_signs_is_read() {
    let run = on_text("report", fixture("latency-no-hashes.txt")).exits(0);
    run.prints("off for 12.00 s on CPU 130").prints("disabled in   drain_all_the_page_lists");
}

#[test]
fn the_time_of_lines_that_were_cut_out_goes_to_no_function() {
    let run = on_text("report", fixture("latency-middle-cut.txt")).exits(0);
    let run = run.prints("the middle is missing").prints("entries that are missing");
    assert!(!run.stdout.contains("the end is missing"), "{}", run.stdout);
}

#[test]
fn split_lines_are_joined() {
    let text = fixture("latency-no-hashes.txt");
    let interrupted =
        text.replace("tracer_preempt_on", "tracer_pre[  812.000123] usb 1-1: reset\nempt_on");
    for copy in [wrapped(&text, 80), interrupted, text.replace(" <-", "\n<-")] {
        assert_eq!(answer(&copy), answer(&text), "{copy}");
    }
}

#[test]
fn names_that_may_be_cut_are_damage() {
    let text = fixture("latency-no-hashes.txt");
    on_text("report", wrapped(&text, 78)).exits(3).warns("cut short");
    let run = on_text("report", &text[..text.find("_device").unwrap()]).exits(3);
    assert!(!run.stdout.contains("flush"), "{}", run.stdout);
    assert_eq!(answer(text.trim_end()), answer(&text));
}

#[test]
fn the_prefixes_of_journalctl_logcat_and_docker_are_dropped() {
    let text = fixture("latency-no-hashes.txt");
    for prefix in [
        "Dec 25 19:38:48 board cat[412]: ",
        "12-25 19:38:48.123  1234  1240 I ftrace  : ",
        "board-1  | ",
    ] {
        let copy: String = text.lines().map(|line| format!("{prefix}{line}\n")).collect();
        assert_eq!(answer(&copy), answer(&text), "{prefix}");
    }
}
