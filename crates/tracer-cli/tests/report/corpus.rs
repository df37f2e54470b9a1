//! Real traces give trace-cmd's events, and its text wherever the kernel's own text agrees with it.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::run::{has_peer, peer, report};
use crate::traces::recorded;

/// The events whose text may differ from trace-cmd's, each with what trace-cmd prints where the
/// kernel's text has something else. Only what follows such a mark may differ.
const WRONG_IN_TRACE_CMD: &[(&str, &str)] = &[
    // The kernel has I, R+, X and Z for its W, R, Z and X.
    ("sched_switch", "] "),
    // The kernel names the function without an offset, and adds the mode.
    ("hrtimer_start", "function="),
    // The kernel has no offset; trace-cmd's is -1 for Thumb code.
    ("hrtimer_expire_entry", "/0x"),
    // The kernel names the mode, the flags, the I/O class and the reason.
    ("hrtimer_init", "mode="),
    ("timer_start", "flags="),
    ("block_", " + "),
    ("tlb_flush", "reason="),
    // The kernel prints a CPU mask in hex, and not as a list.
    ("foo_rel_loc", "deadbeef, "),
    // These need kernel memory, and trace-cmd invents a number.
    ("mm_page_", "page="),
    ("writeback_single_inode", "age="),
];

/// What trace-cmd prints anywhere in a text that is wrong as a whole.
const WRONG_MARKS: &[&str] = &[
    "[FAILED TO PARSE]",
    // An assembler's label; the kernel prints the address.
    ".LC",
];

/// A line's columns up to the event's name.
static START: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^.*?-\d+ +\[\d+\] +\d+\.\d+: (\w+): +").unwrap());

fn is_accepted(ours: &str, theirs: &str) -> bool {
    let Some(start) = START.captures(theirs) else { return false };
    let same_up_to = |mark: &str| {
        let position = theirs[start[0].len()..].find(mark);
        position.is_some_and(|at| ours.starts_with(&theirs[..start[0].len() + at + mark.len()]))
    };
    let is_wrong_whole = WRONG_MARKS.iter().any(|mark| theirs.contains(mark));
    (is_wrong_whole && ours.starts_with(start[0].trim_end()))
        || WRONG_IN_TRACE_CMD
            .iter()
            .any(|(name, mark)| start[1].starts_with(name) && same_up_to(mark))
}

fn name_and_address(line: &str) -> Option<(&str, &str)> {
    line.split_once(' ').map(|(address, name)| (name, address))
}

fn assert_agrees_with_peer(trace: &Path) {
    let name = trace.display();
    // trace-cmd takes the two names of __do_softirq for two functions, and so loses its indent.
    let indent = if trace.ends_with("i686-4.13-function.dat") { "indent=0" } else { "indent=1" };
    let theirs = peer(trace, &["-O", indent]);
    if theirs.stdout.contains("latency trace v") {
        let ours = report(trace, &["-R"]).exits(0);
        return assert!(ours.stdout + "\n" == theirs.stdout.split_once('\n').unwrap().1, "{name}");
    }
    let ours = report(trace, &["-O", "retval-skip", "-O", indent]).exits(0);
    assert!(!ours.stdout.contains("UNKNOWN EVENT"), "{name}");
    if theirs.status != 0 {
        // trace-cmd cannot open this one. The count is its publisher's.
        assert!(name.to_string().ends_with("tgid-option8.dat"), "{name}");
        return assert_eq!(ours.stdout.lines().filter(|line| START.is_match(line)).count(), 53_507);
    }
    let symbols = LazyCell::new(|| peer(trace, &["-f"]).stdout);
    let addresses =
        LazyCell::new(|| symbols.lines().filter_map(name_and_address).collect::<HashMap<_, _>>());
    // Of two names for one address the kernel prints the first, and trace-cmd either.
    let are_aliases = |ours: &str, theirs: &str| {
        let [ours, theirs] = [ours, theirs].map(|line| {
            let (start, name) = line.rsplit_once(' ')?;
            Some((start.to_owned(), *addresses.get(name)?))
        });
        ours.is_some() && ours == theirs
    };
    let mut their_lines = theirs.stdout.lines();
    for ours in ours.stdout.lines() {
        let theirs = their_lines.next().unwrap_or_default();
        let agrees = ours == theirs || is_accepted(ours, theirs) || are_aliases(ours, theirs);
        assert!(agrees, "{name}\n{ours}\n{theirs}");
    }
    assert_eq!(their_lines.next(), None, "{name}");
}

#[test]
fn the_fixture_reads_as_in_trace_cmd() {
    if has_peer() {
        assert_agrees_with_peer(&recorded());
    }
}

#[test]
fn every_trace_reads_as_in_trace_cmd() {
    let Some(traces) = test_corpus::corpus_traces().filter(|_| has_peer()) else { return };
    std::thread::scope(|scope| {
        for half in traces.chunks(traces.len().div_ceil(2)) {
            scope.spawn(|| half.iter().for_each(|trace| assert_agrees_with_peer(trace)));
        }
    });
}

fn kernel_text(name: &str) -> Option<(String, String)> {
    let kernel =
        std::fs::read(test_corpus::corpus(&format!("recorded/{name}.kernel.txt"))?).unwrap();
    let ours = report(test_corpus::corpus(&format!("recorded/{name}.dat"))?, &[]).exits(0);
    Some((ours.stdout, String::from_utf8_lossy(&kernel).into_owned()))
}

/// How often each first group of `pattern` occurs.
fn occurrences<'a>(pattern: &str, text: &'a str) -> HashMap<&'a str, usize> {
    let mut counts = HashMap::new();
    for found in Regex::new(pattern).unwrap().captures_iter(text) {
        *counts.entry(found.get(1).unwrap().as_str()).or_default() += 1;
    }
    assert!(!counts.is_empty(), "nothing matches {pattern}");
    counts
}

#[test]
fn where_trace_cmd_is_wrong_the_text_is_the_kernels() {
    let same = [
        r"hrtimer_start: .*(function=.*)",
        r"hrtimer_init: .*(mode=.*)",
        r" timer_start: .*(flags=.*)",
    ];
    for name in ["x86_64-all-events", "arm-events", "s390x-events"] {
        let Some((ours, kernel)) = kernel_text(name) else { return };
        let states = occurrences(r"sched_switch: .*\] (\S+) ==>", &ours);
        assert_eq!(states, occurrences(r"prev_state=(\S+)", &kernel), "{name}");
        for pattern in same {
            assert_eq!(occurrences(pattern, &ours), occurrences(pattern, &kernel), "{name}");
        }
    }
    let Some((ours, kernel)) = kernel_text("x86_64-all-events") else { return };
    for pattern in
        [r"tlb_flush: .*reason.(.*)", r"block_rq_issue: +(.*)", r" foo_(?:bar|rel_loc): +(.*)"]
    {
        assert_eq!(occurrences(pattern, &ours), occurrences(pattern, &kernel));
    }
}

#[test]
fn return_values_are_the_kernels() {
    let Some((ours, kernel)) = kernel_text("x86_64-funcgraph-retval") else { return };
    let pattern = r" = (\S+) \*/";
    assert_eq!(occurrences(pattern, &ours), occurrences(pattern, &kernel));
    assert_eq!(occurrences(pattern, &ours).values().sum::<usize>(), 4551);
}

#[test]
fn graphed_calls_and_their_durations_are_the_kernels() {
    let Some((ours, kernel)) = kernel_text("x86_64-funcgraph-retval") else { return };
    // The kernel shortens a duration of a millisecond or more.
    for pattern in [r"\| +(\S+)\(\)", r" (\d{1,3}\.\d{3}) us"] {
        assert_eq!(occurrences(pattern, &ours), occurrences(pattern, &kernel), "{pattern}");
    }
}

#[test]
fn stacks_are_the_kernels() {
    let Some((ours, kernel)) = kernel_text("x86_64-function-stack") else { return };
    let frames = |text: &str| -> Vec<String> {
        let lines = text.lines().filter_map(|line| line.trim_start().strip_prefix("=> "));
        lines.map(|frame| frame.split(' ').next().unwrap().to_owned()).collect()
    };
    assert!(frames(&kernel).len() > 53);
    assert_eq!(frames(&ours), frames(&kernel));
}
