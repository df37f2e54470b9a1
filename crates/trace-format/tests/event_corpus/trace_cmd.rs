//! trace-cmd gives the layout, byte for byte, wherever its values are right.

use std::process::Command;

use crate::bodies::{Body, Style, decode, differences, equal_where_available, parse_report};

/// trace-cmd cannot open it.
const UNREADABLE: &str = "tgid-option8";

fn compare(style: Style, flags: &[&str], is_wrong: impl Fn(&Body, &str) -> bool) {
    let Some(traces) =
        test_corpus::corpus_traces().filter(|_| test_corpus::has_program("trace-cmd"))
    else {
        return;
    };
    let mut found = Vec::new();
    for path in traces.iter().filter(|path| !path.to_string_lossy().contains(UNREADABLE)) {
        let ours = decode(path, None, style);
        if ours.is_empty() {
            continue;
        }
        let report = test_corpus::steady_output(
            Command::new("trace-cmd").arg("report").args(flags).arg("-i").arg(path),
        );
        let theirs = parse_report(&String::from_utf8_lossy(&report.stdout));
        found.extend(differences(path, &ours, &theirs, |ours, theirs| {
            let body = theirs.strip_prefix(&ours.event).and_then(|rest| rest.strip_prefix(':'));
            body.map(str::trim)
                .is_some_and(|body| equal_where_available(&ours.text, body) || is_wrong(ours, body))
        }));
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

/// trace-cmd gives up on these formats.
fn is_unparsed(event: &str) -> bool {
    [
        "foo_bar",
        "ma_op",
        "ma_read",
        "ma_write",
        "thermal_power_allocator",
        "thermal_power_actor_cpu_get_dyn_power",
    ]
    .contains(&event)
}

/// trace-cmd names an address in an unloaded module after another module's local label.
fn has_false_caller(theirs: &str) -> bool {
    theirs.trim_start_matches("ip=").starts_with(".LC")
}

#[test]
fn formatted_text_is_trace_cmds_where_that_is_right() {
    compare(Style::Formatted, &["-N"], |ours, theirs| match ours.event.as_str() {
        // The comparison with the kernel's text covers these.
        "timer_start" | "hrtimer_init" | "hrtimer_start" | "foo_rel_loc" => true,
        event if event.starts_with("block_") => theirs.contains(" 0x"),
        event if is_unparsed(event) => !ours.text.contains("<unavailable"),
        _ => has_false_caller(theirs),
    });
}

#[test]
fn raw_text_is_trace_cmds_where_that_hides_nothing() {
    compare(Style::Raw, &["-N", "-R"], |ours, theirs| {
        // It takes some arrays for strings or numbers, and misjudges the length of others.
        let is_array = |word: &&str| word.contains("ARRAY[") || word.ends_with([',', ']', '=']);
        let others_agree = || {
            ours.text
                .split(' ')
                .filter(|word| !is_array(word))
                .all(|word| theirs.split(' ').any(|other| other == word))
        };
        is_unparsed(&ours.event)
            || has_false_caller(theirs)
            || ours.text.contains("ARRAY[") && others_agree()
    });
}
