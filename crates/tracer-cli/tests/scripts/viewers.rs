//! The pprof export, read back by pprof. The Firefox Profiler reads its own in `tests/browser`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use regex::Regex;
use test_corpus::{fixture, has_program};

use crate::run::{PERF, perf_core, reading, recording, stderr, stdout, tcmd, text, theirs};

fn export(name: &str, flags: &[&str]) -> Option<tempfile::TempDir> {
    let folder = tempfile::tempdir().ok().filter(|_| has_program("go"))?;
    let command = tcmd(&["export", "--format", "pprof", "-o", "out"]);
    stdout(reading(command, name, flags).current_dir(&folder));
    Some(folder)
}

fn pprof(folder: &Path, flags: &[&str]) -> String {
    let mut pprof = Command::new("go");
    pprof.args(["tool", "pprof", "-symbolize=none"]).args(flags).arg(folder.join("out"));
    stdout(pprof.current_dir(fixture("scripts")))
}

/// The `a;b;c` and the value of each of `pprof -traces`.
fn folded(traces: &str) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for trace in traces.split("-----------+").skip(1) {
        let mut lines = trace.lines().skip(1).skip_while(|line| line.contains(":  "));
        let Some((value, leaf)) = lines.next().and_then(|line| line.trim().split_once("   "))
        else {
            continue;
        };
        let mut names = Vec::from_iter([leaf].into_iter().chain(lines.map(str::trim)));
        names.reverse();
        let value: u64 = value.trim_end_matches("ns").parse().unwrap();
        *sums.entry(names.join(";")).or_default() += value;
    }
    sums
}

#[test]
fn pprof_finds_the_stacks_that_perf_collapses() {
    let Some((package, folder)) = perf_core().zip(export("fp", &["--no-inline"])) else { return };
    let script = package.join("scripts/python/stackcollapse.py");
    let expected = theirs(PERF, "fp", &["-s", text(&script), "--", "--no-comm"]).unwrap();
    let expected = expected.lines().map(|line| line.rsplit_once(' ').unwrap());
    let expected = expected.map(|(stack, count)| (stack.to_owned(), count.parse().unwrap()));
    let found = folded(
        &pprof(folder.path(), &["-traces", "-sample_index=samples"])
            .replace("<unknown>", "[unknown]"),
    );
    assert_eq!(found, BTreeMap::from_iter(expected));
}

#[test]
fn each_event_has_its_column_and_each_task_its_tags() {
    let Some(folder) = export("two-events", &[]) else { return };
    let Some(samples) = theirs(PERF, "two-events", &["-F", "comm,period,event"]) else { return };
    let period = Regex::new(r"(\d+) +\S+: *$").unwrap();
    for (event, unit) in [("cpu-clock/freq=199/", "ns"), ("page-faults/period=1/", "minimum")] {
        let lines =
            samples.lines().filter(|line| line.contains(event) && line.contains("the child"));
        let periods = lines.map(|line| period.captures(line).unwrap()[1].parse::<u64>().unwrap());
        let flags = ["-traces", "-sample_index", event, "-unit", unit, "-tagfocus=comm=child"];
        let found = folded(&pprof(folder.path(), &flags));
        assert_eq!(found.values().sum::<u64>(), periods.sum::<u64>(), "{event}");
        assert!(!found.is_empty());
    }
}

#[test]
fn pprof_shows_inlined_functions_and_the_lines_of_calls() {
    let Some(folder) = export("dwarf", &[]) else { return };
    let stacks =
        Vec::from_iter(folded(&pprof(folder.path(), &["-traces", "-sample_index=0"])).into_keys());
    let through = |caller| format!("_start;start;errands;{caller};work;mix (inline)");
    assert_eq!(stacks, [through("heavy"), through("light")]);
    let listing = pprof(folder.path(), &["-list", "^(heavy|work)$"]);
    let hot = Regex::new(r"(?m)ms +\d+:\s+(.*)$").unwrap();
    let hot = Vec::from_iter(hot.captures_iter(&listing).map(|found| found[1].to_owned()));
    assert_eq!(hot, ["work(300000);", "mix(rounds);"]);
}

#[test]
fn folded_stacks_keep_their_weights() {
    let Some(folder) = tempfile::tempdir().ok().filter(|_| has_program("go")) else { return };
    std::fs::write(folder.path().join("stacks"), "main;a b 3\nmain 2\nmain;a b 4\n").unwrap();
    let mut export = tcmd(&["export", "--format", "pprof", "-i", "stacks", "-o", "out"]);
    stdout(export.current_dir(&folder));
    let expected = [("main".to_owned(), 2), ("main;a b".to_owned(), 7)];
    assert_eq!(folded(&pprof(folder.path(), &["-traces"])), expected.into());
}

#[test]
fn what_gives_no_stacks_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let (profile, counts) = (recording("fp"), recording("stat"));
    let cases: [(&[&str], i32, &str); 3] = [
        (&["-i", text(&profile), "--pid", "1"], 1, "is selected"),
        (&["-i", text(&counts)], 1, "no samples"),
        (&["-i", text(&profile), "--grep", "x"], 2, "only --cpu"),
    ];
    for (flags, status, reason) in cases {
        let mut export = tcmd(&["export", "--format", "firefox", "-o", "out"]);
        let output = export.args(flags).current_dir(&folder).output().unwrap();
        assert!(
            output.status.code() == Some(status) && stderr(&output).contains(reason),
            "{output:?}"
        );
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
