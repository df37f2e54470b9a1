//! Scripts get from tcmd what they get from perf.

use std::process::Command;

use test_corpus::{fixture, has_program};

use crate::run::{
    PERF, assert_same_lines, ours, perf_core, reading, recording, stdout, tcmd, text, theirs,
};

#[test]
fn perfs_packaged_scripts_print_the_same() {
    let Some(package) = perf_core() else { return };
    let cases: [(&str, &str, &[&str]); 10] = [
        ("syscall-counts", "calls", &[]),
        ("syscall-counts-by-pid", "calls", &["the child"]),
        ("failed-syscalls-by-pid", "calls", &[]),
        ("futex-contention", "calls", &[]),
        ("check-perf-trace", "machine", &[]),
        ("task-analyzer", "machine", &["--summary-extended"]),
        ("stackcollapse", "fp", &["--kernel", "--include-tid"]),
        ("flamegraph", "fp", &["--format", "json", "--output", "-"]),
        ("gecko", "fp", &["--save-only", "/dev/stdout"]),
        ("mem-phys-addr", "two-events", &[]),
    ];
    for (name, input, arguments) in cases {
        let script = package.join(format!("scripts/python/{name}.py"));
        let flags = [&["-s", text(&script), "--"], arguments].concat();
        let (found, expected) = (ours(input, &flags), theirs(PERF, input, &flags).unwrap());
        assert_same_lines(&without_exited(&found, &expected), &expected, name);
    }
}

/// perf 6.12 forgets a task's name as it exits, and prints `:TID`. Such lines are taken from perf.
fn without_exited(ours: &str, theirs: &str) -> String {
    let forgotten = regex::Regex::new(r"[ ']:\d+[ ']").unwrap();
    let mut theirs = theirs.lines();
    let line = |ours| theirs.next().filter(|line| forgotten.is_match(line)).unwrap_or(ours);
    ours.lines().map(line).flat_map(|line| [line, "\n"]).collect()
}

/// Runs `every-hook.py`, whose arguments name what it leaves out.
fn assert_same_calls(input: &str, arguments: &[&str]) -> Option<String> {
    let script = fixture("scripts/every-hook.py");
    // perf ends the kernel's mapping at its last symbol, and spells source paths otherwise.
    let flags = [&["-s", text(&script), "dso_map_end", "srcline"], arguments].concat();
    let (found, expected) = (ours(input, &flags), theirs(PERF, input, &flags)?);
    assert_same_lines(&without_exited(&found, &expected), &expected, (input, arguments));
    Some(found)
}

#[test]
fn every_hook_gets_perfs_arguments() {
    assert_same_calls("fp", &[]);
    assert_same_calls("machine", &[]);
    assert_same_calls("stat", &[]);
    assert_same_calls("calls", &["node"]);
    assert_same_calls("two-events", &["addr_symbol", "addr_symoff", "addr_dso_bid"]);
    // With --symfs perf unwinds no further than the first frame.
    assert_same_calls("dwarf", &["callchain", "uregs"]);
}

#[test]
fn a_database_script_gets_the_same_samples_and_call_paths() {
    let Some(rows) = assert_same_calls("fp", &["tables"]) else { return };
    let count = |table| rows.lines().filter(|row| row.starts_with(table)).count();
    assert_eq!(count("sample_table "), ours("fp", &["-G"]).lines().count());
    assert!(count("call_path_table ") > 20 && count("context_switch_table ") > 20);
    assert_same_calls("two-events", &["tables"]);
}

#[test]
fn perfs_sqlite_export_writes_the_same_database() {
    let Some(package) = perf_core().filter(|_| has_program("sqlite3")) else { return };
    let (script, folder) =
        (package.join("scripts/python/export-to-sqlite.py"), tempfile::tempdir());
    let [found, expected] =
        ["tcmd.db", "perf.db"].map(|name| folder.as_ref().unwrap().path().join(name));
    let flags = |database| ["-s", text(&script), database, "all", "calls", "callchains"];
    theirs(PERF, "fp", &flags(text(&expected)));
    // Debian's own Python has the script's Qt.
    stdout(reading(tcmd(&["perf", "script"]), "fp", &flags(text(&found))).env("PATH", "/usr/bin"));
    let [found, expected] =
        [&found, &expected].map(|path| stdout(Command::new("sqlite3").arg(path).arg(".dump")));
    assert!(expected.matches("INSERT INTO call_paths").count() > 20);
    assert_same_lines(&found, &expected, "the dump");
}

#[test]
fn unwound_stacks_have_inlined_functions_and_their_lines() {
    let script = fixture("scripts/every-hook.py");
    let calls = ours("dwarf", &["-s", text(&script)]);
    let first = |key: &str| {
        let values = calls.lines().filter(|line| line.contains(key));
        Vec::from_iter(values.take(4).map(|line| line.split('\'').nth(1).unwrap()))
    };
    assert_eq!(first(".sym.name "), ["mix", "work", "heavy", "errands"]);
    let source = std::fs::read_to_string(fixture("scripts/errands.c")).unwrap();
    let code = |place: &str| {
        let line: usize = place.strip_prefix("errands.c:").unwrap().parse().unwrap();
        source.lines().nth(line - 1).unwrap().trim()
    };
    let callers = Vec::from_iter(first(".sym_srcline ").into_iter().skip(1).map(code));
    assert_eq!(callers, ["mix(rounds);", "work(300000);", "heavy();"]);
}

#[test]
fn a_negative_int_keeps_its_sign() {
    let script = fixture("scripts/every-hook.py");
    assert!(ours("calls", &[]).contains(" node=-1 "));
    assert!(ours("calls", &["-s", text(&script)]).contains("\nkmem__kmalloc.node -1\n"));
}

#[test]
fn filters_choose_the_samples_of_a_script() {
    let script = fixture("scripts/every-hook.py");
    let flags =
        ["--comms", "the child", "--time", "50%/1", "--max-stack", "2", "-s", text(&script)];
    let Some(expected) = theirs(PERF, "fp", &[&flags[..], &["dso_map_end", "srcline"]].concat())
    else {
        return;
    };
    assert!(expected.contains("callchain.1.") && !expected.contains("'errands'\nsample.dso"));
    assert_same_lines(
        &ours("fp", &[&flags[..], &["dso_map_end", "srcline"]].concat()),
        &expected,
        flags,
    );
}

#[test]
fn the_starter_runs_under_both_tools_and_is_never_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let mut generate = tcmd(&["perf", "script", "-g", "python", "-i", text(&recording("machine"))]);
    stdout(generate.current_dir(&folder));
    let script = folder.path().join("perf-script.py");
    let flags = ["-s", text(&script)];
    let found = ours("machine", &flags);
    assert_eq!(found.lines().count(), ours("machine", &[]).lines().count());
    assert!(found.contains("vec='SCHED'") || found.contains("vec='TIMER'"), "{found}");
    if let Some(expected) = theirs(PERF, "machine", &flags) {
        assert_same_lines(&without_exited(&found, &expected), &expected, "the starter");
    }
    std::fs::write(&script, "mine").unwrap();
    assert_eq!(generate.output().unwrap().status.code(), Some(1));
    assert_eq!(std::fs::read_to_string(script).unwrap(), "mine");
}
