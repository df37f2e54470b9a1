//! From a saved text to its lines.

use std::io;

use trace_format::saved_text::{Advance, LONGEST_LINE, Lines};

/// What is left of a line, and whether it is from the kernel's log.
fn stripped(line: &str) -> (Vec<u8>, bool) {
    let mut lines = Lines::new(line.as_bytes());
    lines.advance().unwrap();
    (lines.current().text.to_vec(), lines.current().is_from_kernel_log)
}

fn lines(text: &[u8]) -> Vec<(u64, String)> {
    let (mut lines, mut all) = (Lines::new(text), Vec::new());
    while lines.advance().unwrap() != Advance::End {
        let line = lines.current();
        all.push((line.number, String::from_utf8_lossy(line.text).into_owned()));
    }
    all
}

#[test]
fn every_kind_of_line_end_counts_once() {
    let expected = [(1, "a"), (2, "b"), (3, ""), (4, "c"), (5, "d")].map(|(n, s)| (n, s.into()));
    assert_eq!(lines(b"a\r\nb\r\r\n\r\nc\rd"), expected);
}

#[test]
fn a_line_past_the_limit_is_told_before_its_end_is_read() {
    assert_eq!(Lines::new(io::repeat(b'x')).advance().unwrap(), Advance::TooLong);
    let text = [&vec![b'x'; 3 * LONGEST_LINE][..], b"\nnext\n"].concat();
    assert_eq!(lines(&text), [(1, String::new()), (2, "next".into())]);
}

#[test]
fn the_prefixes_of_loggers_are_dropped() {
    for (prefix, is_from_kernel_log) in [
        ("[   51.100002] ", true),
        ("<0>[ 1051.100002][    C1] ", true),
        ("kern  :emerg : [   51.100002] ", true),
        ("[Fri Dec 25 19:38:48 2026] ", true),
        ("0,339,51100002,-; ", true),
        ("Dec  5 19:38:48 board kernel: ", true),
        ("[   51.100002] board kernel: ", true),
        ("2026-12-25T19:38:48+0100 board kernel: [   51.100002] ", true),
        ("Dec 25 19:38:48.123456 board cat[412]: ", false),
        ("[2026-12-25 19:38:48.250] ", false),
        ("19:38:48.250 -> ", false),
        ("12-25 19:38:48.123  1234  1240 I ftrace  : ", false),
        ("12-25 19:38:48.123     0     0 W         : ", true),
        ("12-25 19:38:48.123 I/ftrace  ( 1234): ", false),
        ("I/ftrace  ( 1234): ", false),
        ("2026-12-25T19:38:48.123456789Z ", false),
        ("2026-12-25T19:38:48.123456789Z stdout F ", false),
        ("board-1  | 2026-12-25T19:38:48.123456789Z ", false),
        ("> > ", false),
        (">> [   51.100002] ", true),
    ] {
        let text = format!("{prefix}  sh-7 [000] 1.000000: f <-g");
        let (rest, from_kernel) = stripped(&text);
        assert_eq!(rest.trim_ascii(), b"sh-7 [000] 1.000000: f <-g", "{prefix}");
        assert_eq!(from_kernel, is_from_kernel_log, "{prefix}");
    }
}

#[test]
fn the_kernels_own_columns_are_no_prefix() {
    for line in [
        "384.905506 |   1)   ping-1556    |  d..2 |   0.9 us |  f();",
        "kworker-123456 |  0.9 us |  f();",
        "<idle>-0 [001] 1.000000: f <-g",
        "<4581>-4581 [001] 1.000000: f <-g",
        "[...]",
        "[a b]-7 [001] 1.000000: f <-g",
        "1) 0.9 us | f();",
        "I/O worker-7 [001] 1.000000: p: (f): x",
    ] {
        assert_eq!(stripped(line).0, line.as_bytes());
    }
}
