//! A text as people save it reads like the original.

use std::io::Write;

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};

use crate::run::{events, fixture, on_text, wrapped};

#[test]
fn encodings_line_ends_and_prefixes_change_nothing() {
    for text in ["events.txt", "graph.txt", "oops.txt"].map(fixture) {
        let each_line =
            |prefix: &str| text.lines().map(|line| format!("{prefix}{line}\n")).collect::<String>();
        let mut copies = [
            text.replace('\n', "\r\n"),
            format!("\u{feff}{text}"),
            text.trim_end().to_owned(),
            format!("\x1b[32mroot@board\x1b[0m:~# cat trace\n{text}root@board:~# "),
            each_line("[  812.000123] "),
            each_line("Dec 25 19:38:48 board kernel: "),
            each_line("[2026-12-25 19:38:48.250] "),
            each_line("12-25 19:38:48.123  1234  1240 I ftrace  : "),
            each_line("board-1  | 2026-12-25T19:38:48.123456789Z "),
            each_line("> "),
        ]
        .map(String::into_bytes)
        .to_vec();
        copies.push(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect());
        copies.push(zstd::encode_all(text.as_bytes(), 1).unwrap());
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        gzip.write_all(text.as_bytes()).unwrap();
        copies.push(gzip.finish().unwrap());
        let original = events(&text);
        assert!(original.len() >= 2);
        for copy in copies {
            assert_eq!(events(&copy), original, "{}", String::from_utf8_lossy(&copy));
        }
    }
}

#[test]
fn androids_wrappers_change_nothing() {
    let text = fixture("events.txt");
    let start = "capturing trace... done\nTRACE:\n";
    let mut compressed = ZlibEncoder::new(start.as_bytes().to_vec(), Compression::default());
    compressed.write_all(text.as_bytes()).unwrap();
    let viewer =
        format!("<!DOCTYPE html>\n<script>if (/^# tracer: /) {}</script>\n", "x".repeat(2 << 20));
    let block = "  <script class=\"trace-data\" type=\"application/text\">\n";
    let page = format!(
        "{viewer}{block}PROCESS DUMP\n  </script>\n{block}{text}  </script>\n{block}{{}}</script>\n"
    );
    let old_page = format!(
        "{viewer}<script>\nvar linuxPerfData = \"\\\n{}\\n\";\n</script>\n",
        text.replace('\n', "\\n\\\n")
    );
    for copy in [
        format!("{start}{text}").into_bytes(),
        compressed.finish().unwrap(),
        page.into(),
        old_page.into(),
    ] {
        assert_eq!(events(copy), events(&text));
    }
}

#[test]
fn lines_that_a_terminal_wrapped_are_joined() {
    for text in ["events-tgid.txt", "events-no-flags.txt", "stacks.txt"].map(fixture) {
        for width in [80, 120, 132] {
            assert_eq!(events(wrapped(&text, width)), events(&text), "{width}");
        }
        on_text("report", wrapped(&text, 76)).exits(3);
    }
}

#[test]
fn a_last_line_without_an_end_gets_a_note() {
    on_text("report", fixture("events.txt").trim_end()).exits(0).warns("may be cut short");
}
