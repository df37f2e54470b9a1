//! The flags of `tcmd perf report` beside perf 6.12, and the refusal of those that tcmd lacks.
//!
//! `writers/perf.data` is of `tests/programs/perf/writers.c`, built with `-O0 -g` and recorded with
//! `-z -d -k mono --call-graph fp -e '{mem:counter:w:u,page-faults:u}' -c 1 /tmp/writers`.

use std::path::Path;
use std::process::{Command, Output};

use regex::Regex;
use test_corpus::{corpus, fixture, has_program};

use super::{stderr, stdout};

const PERF: &str = "perf-6.12";
const TCMD: &str = env!("CARGO_BIN_EXE_tcmd");

fn report(program: &str, input: &Path, flags: &str) -> Output {
    let mut command = Command::new(program);
    command.args((program == TCMD).then_some("perf")).args(["report", "--force", "--stdio"]);
    command.arg("--symfs").arg(fixture("writers")).arg("-i").arg(input);
    command.args(flags.split(' ')).output().unwrap()
}

fn of_writers(flags: &str) -> Output {
    report(TCMD, &fixture("writers/perf.data"), flags)
}

/// The lines that are no comments, without the spaces that align them.
fn rows(output: &Output) -> Vec<String> {
    let text = stdout(output);
    let lines = text.lines().filter(|line| !line.starts_with('#') && !line.trim().is_empty());
    let squeeze = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    lines.map(|line| squeeze(line).replace(" ,", ",").replace(", ", ",")).collect()
}

/// Rows of equal weight may come in any order.
fn assert_as_perf(input: &Path, flags: &str) {
    let [mut ours, mut theirs] = [TCMD, PERF].map(|program| rows(&report(program, input, flags)));
    ours.sort();
    theirs.sort();
    assert!(!theirs.is_empty(), "{flags}");
    assert_eq!(ours, theirs, "{flags}");
}

#[test]
fn each_flag_gives_perfs_rows() {
    if !has_program(PERF) {
        return;
    }
    for flags in [
        "--no-children -g none -s comm,dso,sym --hierarchy -n",
        "--no-children -g none -s sym -t , -n --show-total-period",
        "--no-children -g none -F sample,period,overhead,sym -q",
        "--no-children -g none -s srcfile",
        "--no-children -g none -s symoff",
        "--no-children -g none -s parent -p ^seldom|^often",
        "--no-children -g none -s comm -p ^seldom -x -n",
        "--no-children -g none -s sym -U",
        "--no-children -g none -s sym --time 0%-100% -n",
        "--no-children -g folded,0,callee,count -s sym --max-stack 2",
        "--no-children -g flat,0,callee,period -s sym --max-stack 2",
    ] {
        assert_as_perf(
            &fixture("writers/perf.data"),
            &format!("--no-group -S often,seldom {flags}"),
        );
    }
    for flags in ["--stats", "--group --no-children -g none -s comm -n"] {
        assert_as_perf(&fixture("writers/perf.data"), flags);
    }
}

#[test]
fn other_peoples_files_give_perfs_rows() {
    for (name, flags) in [
        ("quipper-callgraph-3.8", "-g none -F overhead_sys,overhead_us,comm"),
        ("quipper-callgraph-3.8", "-g none -H -s comm,cpu -n"),
        ("quipper-lost-samples-4.4", "--group -n -s dso"),
        ("quipper-lost-samples-4.4", "--stats"),
        ("quipper-piped-6.12", "--stats"),
        ("sleep-zstd", "--stats"),
    ] {
        let path = corpus(&format!("public/perf/{name}.perf.data"));
        path.filter(|_| has_program(PERF)).inspect(|path| assert_as_perf(path, flags));
    }
}

/// perf's report cuts a cell to its heading's width, so its script is the measure.
#[test]
fn the_key_trace_has_the_text_of_perfs_script() {
    let path = corpus("public/perf/kdab-probe.perf.data");
    let Some(path) = path.filter(|_| has_program(PERF)) else { return };
    let script = Command::new(PERF).args(["script", "-f", "-F", "trace", "-i"]).arg(&path).output();
    assert_eq!(rows(&report(TCMD, &path, "-F trace")), rows(&script.unwrap()));
}

#[test]
fn times_and_shares_choose_perfs_samples() {
    let path = fixture("writers/perf.data");
    let header = stdout(&of_writers("--header-only"));
    let time = |which: &str| -> f64 {
        let line = header.lines().find(|line| line.contains(&format!("time of {which} sample")));
        line.unwrap().rsplit(' ').next().unwrap().parse().unwrap()
    };
    let middle = time("first").midpoint(time("last"));
    let spans = [
        format!(",{middle:.6}"),
        format!("{middle:.6},"),
        "50%/2".into(),
        "0%-30%,90%-100%".into(),
    ];
    for span in spans.iter().filter(|_| has_program(PERF)) {
        assert_as_perf(
            &path,
            &format!("--no-group --no-children -g none -s comm -n --time {span}"),
        );
    }
    for wrong in ["5,3", "10%/11", "soon"] {
        assert_eq!(of_writers(&format!("--time {wrong}")).status.code(), Some(2), "{wrong}");
    }
}

#[test]
fn a_file_that_does_not_state_its_times_is_sliced_without_a_gap() {
    let Some(path) = corpus("public/perf/quipper-callgraph-3.8.perf.data") else { return };
    let samples = |slice: u32| -> u32 {
        rows(&report(TCMD, &path, &format!("-g none -F sample --time 25%/{slice}")))[0]
            .parse()
            .unwrap()
    };
    assert_eq!((1..=4).map(samples).sum::<u32>(), 1768);
}

#[test]
fn the_header_has_perfs_lines() {
    let path = fixture("writers/perf.data");
    if !has_program(PERF) {
        return;
    }
    let [ours, theirs] =
        [TCMD, PERF].map(|program| stdout(&report(program, &path, "--header-only")));
    let differs = Regex::new("^# (captured on|event|reference time)").unwrap();
    let compared = Vec::from_iter(ours.lines().filter(|line| !differs.is_match(line)));
    for line in &compared {
        assert!(theirs.lines().any(|their| their.trim_end() == *line), "{line}\n{theirs}");
    }
    assert!(ours.contains("# group: {mem:counter:w:u,page-faults:u}") && compared.len() > 15);
    assert!(stdout(&of_writers("--header")).starts_with(&ours));
}

#[test]
fn fields_set_the_order_of_the_rows() {
    let names = |fields: &str| {
        rows(&of_writers(&format!("-S often,seldom --time 0%-100% -g none -F {fields}")))
    };
    assert_eq!(names("sample,sym")[..2], ["30 [.] often", "10 [.] seldom"]);
    assert_eq!(names("sym,sample")[..2], ["[.] often 30", "[.] seldom 10"]);
}

#[test]
fn a_watched_write_has_its_own_line_and_type() {
    let source = test_corpus::repository().join("tests/programs/perf/writers.c");
    let source = std::fs::read_to_string(source).unwrap();
    let line = |text: &str| 1 + source.lines().position(|line| line.contains(text)).unwrap();
    assert_eq!(
        rows(&of_writers("-g none -F sample,srcline"))[..2],
        [
            format!("30 writers.c:{}", line("counter = value")),
            format!("10 writers.c:{}", line("counter = -value"))
        ]
    );
    let nested = rows(&of_writers("-g none -H -s type,typeoff,sym"));
    assert!(nested[0].starts_with("100.00% long") && nested[1].contains(" +0"), "{nested:?}");
    assert_eq!(nested[2..4], ["75.00% [.] often", "25.00% [.] seldom"]);
}

#[test]
fn a_key_that_the_file_cannot_serve_says_what_to_record() {
    let output = of_writers("-s trace");
    assert!(output.status.code() == Some(1) && stderr(&output).contains("-e SYSTEM:NAME"));
}

/// The unknown flag at the end ends each of these before anything is recorded or read.
#[test]
fn every_flag_of_perf_is_known_or_refused_with_a_remedy() {
    if !has_program(PERF) {
        return;
    }
    let flag = Regex::new(r"(?m)^ +(?:(-\w),? ?)?(--[\w-]+)?").unwrap();
    let mut unadvised = Vec::new();
    for command in ["record", "report", "stat", "trace", "top", "script", "annotate", "evlist"] {
        let help = Command::new(PERF).args([command, "-h"]).output().unwrap();
        let help = String::from_utf8_lossy(&[help.stdout, help.stderr].concat()).into_owned();
        let flags = flag.captures_iter(&help).flat_map(|found| [found.get(1), found.get(2)]);
        let flags = Vec::from_iter(flags.flatten().map(|flag| flag.as_str()));
        assert!(flags.len() > 8, "{help}");
        for flag in flags {
            let said = stderr(
                &Command::new(TCMD)
                    .args(["perf", command, flag, "--no-such-flag"])
                    .output()
                    .unwrap(),
            );
            if said.contains(&format!("has no flag {flag}\n")) && said.contains("--help` lists") {
                unadvised.push(format!("{command} {flag}"));
            }
        }
    }
    assert!(unadvised.is_empty(), "{unadvised:?}");
}

#[test]
fn every_command_of_perf_is_known_or_refused_with_a_remedy() {
    let run = |words: &[&str]| Command::new(TCMD).arg("perf").args(words).output().unwrap();
    assert!(stdout(&run(&["--version"])).starts_with("perf version 6.12 "));
    assert_eq!(stdout(&run(&["--no-pager", "version"])), stdout(&run(&["--version"])));
    for (words, remedy) in [
        (["sched", "map"], "tcmd view"),
        (["mem", "report"], "--sort daddr"),
        (["--buildid-dir", "version"], "PERF_BUILDID_DIR"),
    ] {
        let output = run(&words);
        assert!(output.status.code() == Some(2) && stderr(&output).contains(remedy), "{output:?}");
    }
    if !has_program(PERF) {
        return;
    }
    let commands = stdout(&Command::new(PERF).arg("--list-cmds").output().unwrap());
    let is_unadvised = |command: &&str| stderr(&run(&[command, "--help"])).contains("unrecognized");
    let unadvised =
        Vec::from_iter(commands.split_whitespace().filter(|it| *it != "help").filter(is_unadvised));
    assert!(unadvised.is_empty(), "{unadvised:?}");
}
