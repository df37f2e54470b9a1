//! Several inputs, the flags that select from them, and the names of tasks, in every command.

use std::path::Path;

use serde_json::json;
use test_corpus::{corpus, fixture};

use crate::scene::{HOG, LOOP, OTHER, Scene};
use crate::{json, pick, tcmd, text};

const SLEEPING: i32 = 1;

/// `HOG` is woken on CPU 0 and waits 200 us for CPU 1; `LOOP` waits 50 us for CPU 0.
fn two_waits() -> Scene {
    let mut scene = Scene::new();
    scene.switch(0, 10, LOOP, SLEEPING, OTHER).switch(1, 20, HOG, SLEEPING, 0);
    scene.wake(0, 100, OTHER, HOG, 1).switch(1, 300, 0, 0, HOG);
    scene.wake(1, 400, HOG, LOOP, 0).switch(0, 450, OTHER, SLEEPING, LOOP);
    scene
}

#[test]
fn a_selection_narrows_the_question_and_not_the_evidence() {
    let file = two_waits().file();
    let cases = [
        ("", 2, 200_000),
        (" --cpu 1", 1, 200_000),
        (" --cpu 0", 1, 50_000),
        (" --comm hog", 1, 200_000),
        (" --pid 10", 1, 50_000),
        (" --pid 10,20", 2, 200_000),
        (" --since 350us", 1, 50_000),
        (" --until 350us", 1, 200_000),
    ];
    for (flags, count, max_ns) in cases {
        let answer = json(&format!("latency wakeup{flags}"), file.path());
        assert_eq!(pick(&answer, "count max_ns"), json!([count, max_ns]), "{flags}");
    }
    assert_eq!(pick(&json("report -w --cpu 1", file.path()), "count max_ns"), json!([1, 200_000]));
}

#[test]
fn hits_on_other_cpus_neither_count_nor_lengthen_a_gap() {
    let mut scene = Scene::new();
    for round in 0..8 {
        let (cpu, time) = (round as u32 % 2, 100 + round * 100);
        scene.probe(cpu, time, LOOP, "f").probe(cpu, time + 10 + u64::from(cpu), LOOP, "f__return");
    }
    let file = scene.file();
    assert_eq!(
        pick(&json("time f --cpu 1", file.path()), "count min_ns unstarted"),
        json!([4, 11_000, 0])
    );
    assert_eq!(pick(&json("why f --cpu 0", file.path()), "gaps max_ns"), json!([4, 100_000]));
    assert_eq!(json("hist --cpu 0", file.path())["count"], 8);
}

#[test]
fn a_name_that_no_task_has_is_an_error() {
    let run = tcmd("latency wakeup --comm nobody", two_waits().file().path());
    assert_eq!(run.status, Some(1));
    assert!(run.stderr.contains("no task called nobody"), "{}", run.stderr);
}

#[test]
fn inputs_are_merged_by_time() {
    let (mut entries, mut exits) = (Scene::new(), Scene::new());
    entries.probe(0, 10, LOOP, "f").probe(0, 100, LOOP, "f");
    exits.probe(0, 30, LOOP, "f__return").probe(0, 170, LOOP, "f__return");
    let (entries, exits) = (entries.file(), exits.file());
    let first = format!("-i {}", entries.path().display());
    assert_eq!(
        pick(&json(&format!("time f {first}"), exits.path()), "count total_ns"),
        json!([2, 90_000])
    );
    assert_eq!(json(&format!("hist {first}"), exits.path())["count"], 4);
}

#[test]
fn no_pair_spans_the_time_between_two_recordings() {
    let (mut early, mut late) = (Scene::new(), Scene::new());
    early.probe(0, 10, LOOP, "f").probe(0, 20, LOOP, "f__return").probe(0, 30, LOOP, "f");
    late.probe(0, 9000, LOOP, "f__return").probe(0, 9010, LOOP, "f").probe(
        0,
        9020,
        LOOP,
        "f__return",
    );
    let (early, late) = (early.file(), late.file());
    let answer = json(&format!("time f -i {}", early.path().display()), late.path());
    assert_eq!(pick(&answer, "count max_ns"), json!([2, 10_000]));
}

#[test]
fn a_missing_input_among_others_fails() {
    for command in ["time crc32", "why main_L35", "latency", "slowest", "hist", "report"] {
        let run = tcmd(&format!("{command} -i /nonexistent"), &fixture("x86_64-crc-with-hog.dat"));
        assert_eq!(run.status, Some(1), "{command}");
        assert!(run.stderr.contains("cannot read /nonexistent"), "{command}: {}", run.stderr);
    }
}

fn waits_agree(file: &Path, count: Option<usize>) {
    let wait = |line: &str| {
        line.rsplit_once(" Latency: ")?
            .1
            .strip_suffix(" usecs")?
            .replace('.', "")
            .parse::<u64>()
            .ok()
    };
    let waits: Vec<_> = text("report -w", file).lines().filter_map(wait).collect();
    assert!(count.map_or(!waits.is_empty(), |count| waits.len() == count), "{} waits", waits.len());
    let expected = json!([waits.len(), waits.iter().sum::<u64>(), waits.iter().max()]);
    assert_eq!(pick(&json("report -w", file), "count total_ns max_ns"), expected);
}

#[test]
fn text_and_json_have_the_same_waits() {
    waits_agree(two_waits().file().path(), Some(2));
    waits_agree(&fixture("x86_64-crc-with-hog.dat"), Some(249));
    if let Some(file) = corpus("recorded/x86_64-all-events.dat") {
        waits_agree(&file, None);
    }
}

#[test]
fn a_task_that_the_file_does_not_name_has_one_name_in_all_commands() {
    let mut scene = Scene::new();
    scene.wake_as(10, 77, "bash");
    let switch = |previous: (&str, i32), next: (&str, i32)| {
        [
            previous.0.into(),
            previous.1.into(),
            120.into(),
            SLEEPING.into(),
            next.0.into(),
            next.1.into(),
            120.into(),
        ]
    };
    scene.event(0, 20, LOOP, "sched_switch", &switch(("loop", LOOP), ("bash", 77)));
    scene.probe(0, 30, 77, "f").probe(0, 40, 77, "f__return");
    scene.event(0, 50, 77, "sched_switch", &switch(("df", 77), ("loop", LOOP)));
    let file = scene.file();
    for command in ["time f", "latency wakeup", "report -w"] {
        assert_eq!(
            pick(&json(command, file.path())["worst"][0], "pid comm"),
            json!([77, "bash"]),
            "{command}"
        );
    }
    assert_eq!(json("hist --comm df", file.path())["entries"][0]["comm"], "bash");
    assert_eq!(text("report --comm bash", file.path()).matches(" bash-77 ").count(), 3);
    assert!(text("time f", file.path()).contains("bash-77 (later df)"));
}

#[test]
fn a_name_drives_no_terminal_and_turns_no_text_around() {
    let name = "a\u{9b}\u{7f}\u{202e}z";
    let mut scene = Scene::new();
    scene.wake_as(10, 77, name);
    scene.event(
        0,
        20,
        0,
        "sched_switch",
        &["swapper".into(), 0.into(), 120.into(), 0.into(), name.into(), 77.into(), 120.into()],
    );
    scene.probe(0, 30, 77, "f").probe(0, 40, 77, "f__return");
    let file = scene.file();
    for command in ["report", "report --summary", "report --profile", "hist", "time f", "latency"] {
        for format in ["text", "json"] {
            let output = text(&format!("{command} --format {format}"), file.path());
            assert!(output.contains("\\u202ez"), "{command} {format}: {output}");
            assert!(!output.contains(['\u{9b}', '\u{7f}', '\u{202e}']), "{command} {format}");
        }
    }
    assert_eq!(json("time f", file.path())["worst"][0]["comm"], name);
}

#[test]
fn a_task_that_is_woken_twice_ran_on_a_cpu_that_the_trace_lacks() {
    let mut scene = Scene::new();
    scene.switch(0, 10, HOG, SLEEPING, LOOP).wake(0, 100, LOOP, HOG, 1);
    scene.wake(0, 9000, LOOP, HOG, 1).switch(0, 9040, LOOP, SLEEPING, HOG);
    let file = scene.file();
    assert_eq!(json("latency wakeup", file.path())["max_ns"], 40_000);
    assert!(
        tcmd("latency wakeup", file.path())
            .stderr
            .contains("sent to CPU 1, of which the trace has no event")
    );
}
