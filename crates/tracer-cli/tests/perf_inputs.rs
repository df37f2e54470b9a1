//! Profiles as the input of every command, and every kind of input in `flame`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;
use test_corpus::{corpus, fixture, has_program};

/// Runs a shell command in a new folder, with `$F` for the file and `tcmd` for the program.
fn sh(script: &str, file: &Path) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let script = format!("tcmd() {{ \"$TCMD\" \"$@\"; }}; {script}");
    let mut command = Command::new("sh");
    command.args(["-c", &script]).env("TCMD", env!("CARGO_BIN_EXE_tcmd")).env("F", file);
    command.current_dir(&folder).output().unwrap()
}

fn text(script: &str, file: &Path) -> String {
    let output = sh(script, file);
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn fails(script: &str, file: &Path, status: i32, message: &str) {
    let output = sh(script, file);
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(status) && said.contains(message), "{script}: {output:?}");
}

fn weight(folded: &str) -> u64 {
    folded.lines().map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

const SCHED: &str = "x86_64-sched.perf.data.gz";

#[test]
fn a_profile_is_read_packed_or_from_a_pipe() {
    for file in ["x86_64-vdso-v1.perf.data", "arm64-stack/perf.data"].map(fixture) {
        for command in ["tcmd perf script", "tcmd flame --folded", "tcmd report"] {
            let plain = text(&format!("{command} -i $F"), &file);
            assert_eq!(text(&format!("gzip <$F >p.gz; {command} -i p.gz"), &file), plain);
            assert_eq!(text(&format!("cat $F | {command} -i -"), &file), plain);
            if has_program("zstd") {
                assert_eq!(text(&format!("zstd <$F | {command} -i -"), &file), plain);
            }
        }
        fails("gzip <$F | head -c -3 | tcmd perf script -i -", &file, 3, "gzip wrapper breaks");
    }
}

#[test]
fn tracepoints_are_the_events_that_perf_prints() {
    if !has_program("perf") {
        return;
    }
    let count = |names: Vec<String>| {
        names.into_iter().fold(BTreeMap::<_, u64>::new(), |mut counts, name| {
            *counts.entry(name).or_default() += 1;
            counts
        })
    };
    let theirs = text("gunzip <$F >perf.data; perf script -f -F event", &fixture(SCHED));
    let theirs = theirs.lines().map(|line| line.split(':').nth(1).unwrap().to_owned());
    let ours = json_lines(&text("tcmd report --format json -i $F", &fixture(SCHED)));
    let ours = ours.iter().map(|event| event["event"].as_str().unwrap().to_owned());
    assert_eq!(count(ours.collect()), count(theirs.collect()));
}

#[test]
fn samples_are_events_with_their_periods_and_stacks() {
    let Some(file) = corpus("public/perf/quipper-callgraph-3.8.perf.data") else { return };
    let events = json_lines(&text("tcmd report --format json -i $F -F cycles", &file));
    let periods = events.iter().filter_map(|event| event["fields"]["period"].as_u64());
    // As in `perf report`.
    assert_eq!((periods.clone().count(), periods.sum::<u64>()), (1768, 291_177_942));
    assert_eq!(
        weight(&text("tcmd convert -i $F -o t.dat && tcmd flame --folded -i t.dat", &file)),
        1768
    );
}

#[test]
fn hist_view_and_every_export_take_a_profile() {
    let folder = fixture("arm64-stack");
    let hist = text("tcmd hist -i $F/perf.data", &folder);
    assert!(
        hist.contains("cpu_clock") && hist.contains("[truncated]") && !hist.contains("user_stack"),
        "{hist}"
    );
    if cfg!(all(feature = "export", feature = "view")) {
        text("tcmd view -i $F/perf.data -o page.html", &folder);
        text("for to in perfetto ctf parquet sqlite; do tcmd export --format $to -i $F/perf.data --symfs $F -o $to || exit; done
              grep -rq leaf ctf && grep -q with_alloca sqlite", &folder);
    }
}

#[test]
fn a_profiles_losses_are_the_traces() {
    let Some(file) = corpus("public/perf/quipper-lost-samples-4.4.perf.data") else { return };
    fails("tcmd report -i $F", &file, 0, "lost");
}

#[test]
fn script_text_folds_as_its_file_does_however_it_was_saved() {
    let Some(file) = corpus("public/perf/quipper-callgraph-3.8.perf.data") else { return };
    let (flame, script) = ("tcmd flame --folded", "tcmd perf script --ns --symfs . -F +pid -i $F");
    for flags in ["", "--cpu 1 --since +500ms", "--comm chrome --until +1s --samples"] {
        let direct = text(&format!("{flame} {flags} --symfs . -i $F"), &file);
        assert_eq!(text(&format!("{script} | {flame} {flags} -i -"), &file), direct);
    }
    let direct = text(&format!("{flame} --symfs . -i $F"), &file);
    let windows = "sed 's/$/\\r/' | iconv -f utf-8 -t utf-16";
    assert_eq!(text(&format!("{script} | {windows} | {flame} -i -"), &file), direct);
    assert_eq!(text(&format!("{flame} --symfs . -i $F | {windows} | {flame} -i -"), &file), direct);
}

#[test]
fn several_inputs_add_up_unless_they_count_different_things() {
    let file = fixture("arm64-stack/perf.data");
    let make =
        "printf 'app;main;work 30\\napp;main;idle 10\\n' >a; printf 'app;main;work 2\\nsh 1' >b";
    let both = text(&format!("{make}; tcmd flame --folded -i a -i b --comm app"), &file);
    assert_eq!(both, "app;main;idle 10\napp;main;work 32\n");
    assert_eq!(weight(&text("tcmd flame --folded -i $F -i $F", &file)), 2);
    fails(&format!("{make}; tcmd flame --folded -i a -i $F"), &file, 2, "do not add up");
    fails(&format!("{make}; tcmd flame --folded -i a --since 1"), &file, 2, "no times");
    fails(
        &format!("{make}; echo what >>a; tcmd flame --folded -i a"),
        &file,
        3,
        "line 3 cannot be read",
    );
    fails("echo 'a;b 1.5' | tcmd flame --folded -i -", &file, 1, "whole number");
    fails("echo 'a;b 10 20' | tcmd flame --folded -i -", &file, 3, "two counts");
    fails(&format!("{make}; tcmd report -i a"), &file, 1, "tcmd flame");
}

#[test]
fn a_traces_tasks_are_named_as_in_its_report() {
    let Some(file) = corpus("public/dat/x86_64-5.15-v7-zstd-stacks.dat") else { return };
    let mut expected = BTreeMap::<_, u64>::new();
    for event in json_lines(&text("tcmd report --format json -i $F", &file)) {
        if event["event"] == "kernel_stack" {
            *expected.entry(event["comm"].as_str().unwrap().replace(' ', "_")).or_default() += 1;
        }
    }
    let mut drawn = BTreeMap::<_, u64>::new();
    for line in text("cat $F | tcmd flame --folded -i -", &file).lines() {
        *drawn.entry(line.split(';').next().unwrap().to_owned()).or_default() += weight(line);
    }
    assert_eq!(drawn, expected);
}

#[test]
fn names_in_script_text_may_hold_spaces_digits_colons_and_parentheses() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let script = "kworker/0:1 2 x  31/32  [003]  5.000000007:  250000 cpu-clock:u: \n\
        \t  1a2b (anonymous namespace)::f(int)+0x1c (/opt/a (b)/c (deleted))\n\
        \t     0 [unknown] (/lib/x.so)\n\n\
        \x20             dd 9 [000] 6.5: 1 cpu-clock:u:  ffffffff81000000 schedule+0x1 ([kernel.kallsyms])\n";
    std::fs::write(&file, script).unwrap();
    let first = "kworker/0:1_2_x;[x.so];(anonymous namespace)::f(int) 250000\n";
    assert_eq!(text("tcmd flame --folded -i $F", file.path()), format!("dd;schedule 1\n{first}"));
    assert_eq!(text("tcmd flame --folded -i $F --pid 31 --cpu 3 --until 5.1", file.path()), first);
    assert_eq!(text("sed 's/^/> /' $F | tcmd flame --folded -i - --pid 31", file.path()), first);
    fails("echo nonsense >>$F; tcmd flame --folded -i $F", file.path(), 3, "line 6 cannot be read");
}

/// The fixture is of `perf sched record`, whose `perf sched timehist` shows these delays.
#[test]
fn the_longest_waits_are_those_of_perf_sched() {
    let answer = text("tcmd latency wakeup -i $F", &fixture(SCHED));
    let longest =
        answer.lines().filter_map(|line| line.split_once(" ms ")?.0.split_whitespace().nth(1));
    let longest: Vec<f64> = longest.filter_map(|length| length.parse().ok()).take(4).collect();
    let is_close = |(ours, theirs): (&f64, f64)| (ours - theirs).abs() < 0.002;
    assert!(
        longest.len() == 4 && longest.iter().zip([3.903, 2.714, 2.573, 1.137]).all(is_close),
        "{answer}"
    );
}

#[test]
fn a_report_names_the_frames_of_a_user_stack() {
    let report = text("tcmd report -i $F", &fixture("arm64-stack/perf.data"));
    assert!(report.contains("=> [stack] (") && report.contains("=> [truncated] ("), "{report}");
}

#[test]
fn the_build_ids_are_those_that_perf_lists() {
    let file = corpus("public/perf/quipper-callgraph-3.8.perf.data");
    let Some(file) = file.filter(|_| has_program("perf")) else { return };
    let [ours, theirs] = ["tcmd perf", "perf"]
        .map(|tool| text(&format!("{tool} buildid-list -f -i $F | sort"), &file));
    assert!(ours.lines().count() > 5 && ours == theirs, "{ours}\n{theirs}");
}

#[test]
fn only_an_archive_of_build_ids_is_unpacked() {
    let unpack = "export PERF_BUILDID_DIR=cache; tcmd perf archive --unpack";
    let file = fixture("arm64-stack/stack.c");
    fails(&format!("{unpack} $F"), &file, 1, "cannot unpack");
    let other = format!("cp $F notes; tar cjf a.tar.bz2 notes; {unpack} a.tar.bz2");
    fails(&other, &file, 1, "belongs to no build id");
}
