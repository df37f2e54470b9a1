//! The model's tables, beside made-up scenes and the commands' own figures.

use std::fs;
use std::path::Path;

use test_corpus::{fixture, repository};

use crate::scene::{HOG, LOOP, OTHER, Scene};
use crate::sql::{fed, folder_with};
use crate::{awkward_trace, json_lines, tcmd};

/// The rows as CSV, without their header.
fn rows(input: &Path, query: &str, flags: &[&str]) -> Vec<String> {
    let args = [&["sql", "--format", "csv", query, "-i", input.to_str().unwrap()], flags].concat();
    fed(repository(), &args, b"").stdout.lines().skip(1).map(str::to_owned).collect()
}

fn scene() -> Scene {
    let mut scene = Scene::new();
    scene.switch(0, 10, HOG, 1, LOOP).probe(0, 20, LOOP, "f").marker(25, "C|10|queue|7");
    scene.wake(0, 30, LOOP, HOG, 0).switch(0, 40, LOOP, 0, HOG).switch(0, 70, HOG, 2, LOOP);
    scene.probe(0, 80, LOOP, "f__return").wake(0, 90, LOOP, HOG, 0).marker(100, "end");
    scene
}

#[test]
fn the_model_holds_what_the_scene_did() {
    let file = scene().file();
    let rows = |query| rows(file.path(), query, &[]);
    assert_eq!(
        rows("SELECT ts, dur, state, unfinished FROM thread_states WHERE comm = 'hog' ORDER BY ts"),
        [
            "10000,20000,sleeping,0",
            "30000,10000,woken,0",
            "40000,30000,running,0",
            "70000,20000,blocked,0",
            "90000,10000,woken,1"
        ]
    );
    assert_eq!(
        rows("SELECT * FROM wakeups"),
        ["30000,10000,0,20,hog,10,loop,", "90000,,,20,hog,10,loop,"]
    );
    assert_eq!(rows("SELECT * FROM slices"), ["20000,60000,0,10,loop,probe,f,0"]);
    assert_eq!(rows("SELECT * FROM counters"), ["25000,,queue,7"]);
    assert_eq!(
        rows("SELECT * FROM threads"),
        ["10,loop,loop,,10000,100000,7", "20,hog,hog,,10000,90000,2"]
    );
}

/// A real-time kernel lets a task take the CPU from a softirq, which may go on elsewhere.
#[test]
fn a_preempted_softirq_keeps_its_name_and_not_the_time_away() {
    let (mut scene, timer) = (Scene::new(), [1.into()]);
    scene.switch(0, 10, OTHER, 1, LOOP).in_softirq(true);
    scene.event(0, 20, LOOP, "softirq_entry", &timer).switch(0, 30, LOOP, 0, HOG);
    scene.in_softirq(false).switch(1, 70, 0, 0, LOOP).in_softirq(true);
    scene.wake(1, 75, LOOP, OTHER, 0).event(1, 90, LOOP, "softirq_exit", &timer);
    let file = scene.file();
    let rows = |query| rows(file.path(), query, &[]);
    assert_eq!(
        rows("SELECT ts, dur, cpu, name FROM slices ORDER BY ts"),
        ["20000,10000,0,TIMER", "70000,20000,1,TIMER"]
    );
    assert_eq!(rows("SELECT waker_irq FROM wakeups"), ["TIMER"]);
}

#[test]
fn a_chosen_task_keeps_the_evidence_of_the_others() {
    let file = scene().file();
    let query = "SELECT ts, dur, comm FROM thread_states WHERE state = 'preempted' OR pid != 10";
    assert_eq!(rows(file.path(), query, &["--comm", "loop"]), ["40000,30000,loop"]);
    assert_eq!(rows(file.path(), "SELECT ts FROM sched_switch", &["--pid", "10"]), ["40000"]);
    assert_eq!(rows(file.path(), "SELECT ts FROM sched_waking", &["--since", "50us"]), ["90000"]);
}

#[test]
fn each_machine_has_a_model_of_its_own() {
    let (first, mut other) = (scene().file(), Scene::new());
    other.wake_as(35, HOG, "elsewhere").switch(0, 60, LOOP, 0, HOG);
    let other = other.file();
    let query = "SELECT comm, dur FROM wakeups WHERE dur > 0 ORDER BY ts";
    let flags = ["-i", other.path().to_str().unwrap()];
    assert_eq!(rows(first.path(), query, &flags), ["hog,10000", "elsewhere,25000"]);
}

#[test]
fn wakeups_and_slices_agree_with_the_answers() {
    let trace = fixture("x86_64-crc-with-hog.dat");
    for (command, query) in [
        (["latency", "wakeup"], "SELECT sum(dur), max(dur) FROM wakeups"),
        (["time", "crc32"], "SELECT sum(dur), max(dur) FROM slices WHERE name = 'crc32'"),
    ] {
        let flags = ["--format", "json", "-i", trace.to_str().unwrap()];
        let answer = &json_lines(&tcmd(repository(), &[&command[..], &flags].concat()))[0];
        assert_eq!(
            rows(&trace, query, &[]),
            [format!("{},{}", answer["total_ns"], answer["max_ns"])]
        );
    }
}

#[test]
fn losses_hold_the_gaps_and_a_cut() {
    let folder = folder_with(&awkward_trace());
    let path = folder.path().join("trace.dat");
    assert_eq!(
        rows(&path, "SELECT ts, dur, cpu, count, kind FROM losses", &[]),
        ["1000000001,1000000001,0,42,gap", "2000000002,1000000001,0,,gap"]
    );
    let whole = fs::read(fixture("x86_64-crc-with-hog.dat")).unwrap();
    fs::write(&path, &whole[..whole.len() - 5000]).unwrap();
    assert_eq!(rows(&path, "SELECT DISTINCT count, kind FROM losses", &[]), [",damage"]);
    // The cut took all of CPU 1.
    assert_eq!(rows(&path, "SELECT kind FROM losses", &["--cpu", "1"]), ["damage"]);
}

#[test]
fn a_profile_comes_through_a_pipe_in_each_of_its_forms() {
    let profile = fixture("x86_64-vdso-v1.perf.data");
    let printed = |command: &[&str]| {
        tcmd(repository(), &[command, &["-i", profile.to_str().unwrap()]].concat())
    };
    let folded = printed(&["flame", "--folded"]);
    for (input, stack) in [
        (fs::read(&profile).unwrap(), "comm || ';' || stack"),
        (printed(&["perf", "script"]).into_bytes(), "comm || ';' || stack"),
        (folded.clone().into_bytes(), "stack"),
    ] {
        let query = format!(
            "SELECT {stack} || ' ' || period AS line FROM samples JOIN stacks USING (call_path)"
        );
        let ran = fed(repository(), &["sql", &query, "-i", "-"], &input);
        assert_eq!(ran.stdout, format!("line\n{folded}"), "{}", ran.stderr);
    }
}
