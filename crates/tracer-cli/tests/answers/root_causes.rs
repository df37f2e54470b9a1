//! Recordings with a planted cause.

use serde_json::json;
use test_corpus::{corpus, fixture};

use crate::scene::{HOG, LOOP, OTHER, Scene};
use crate::{json, pick, tcmd, text};

#[test]
fn a_timer_that_fired_late_fails_the_limit_and_names_who_held_its_cpu() {
    let Some(file) = corpus("late/cyclictest-break.dat") else { return };
    for words in ["latency --max 20ms", "latency wakeup --max 20ms", "latency --max p100=20ms"] {
        assert_eq!(tcmd(words, &file).status, Some(1), "{words}");
    }
    assert_eq!(tcmd("latency --max p99=20ms,100ms", &file).status, Some(0));
    let answer = json("latency", &file);
    let worst = &answer["worst"][0];
    assert_eq!((&answer["kind"], &worst["pid"]), (&json!("timer"), &json!(359)));
    // cyclictest measured 90.62 ms by its own clock.
    assert!(worst["duration_ns"].as_u64().unwrap().abs_diff(90_620_000) < 200_000, "{worst}");
    assert_eq!(pick(&answer["root_cause"], "kind comm pid"), json!(["irqs_off", "irq_test", 360]));
}

#[test]
fn the_task_that_blocked_timerlat_is_the_cause_and_no_victim() {
    let Some(file) = corpus("late/timerlat.dat") else { return };
    let shown = &json("latency timerlat --show 1", &file)["shown"];
    let root = pick(&shown["root_cause"], "kind comm pid cpu");
    assert_eq!(root, json!(["preempt_off", "preempt_test", 429, 1]));
    assert_eq!((&shown["timerlat"]["blocking_pid"], &shown["delayed"]), (&json!(429), &json!([])));
}

#[test]
fn the_noise_of_an_osnoise_sample_lies_before_it() {
    let Some(file) = corpus("late/osnoise.dat") else { return };
    let worst = &json("latency osnoise --cpu 0", &file)["worst"][0];
    assert_eq!(pick(&worst["root_cause"], "comm pid"), json!(["mystery_program", 437]));
    assert!(worst["ts"].as_u64().unwrap().abs_diff(103_559_000_000) < 2_000_000, "{worst}");
}

#[test]
fn the_parts_of_a_shown_gap_sum_to_its_length() {
    let file = fixture("x86_64-crc-with-hog.dat");
    let shown = &json("why main_L35 --show 2", &file)["shown"];
    let parts =
        shown["parts"].as_array().unwrap().iter().map(|it| it["total_ns"].as_u64().unwrap());
    assert_eq!(Some(parts.sum()), shown["duration_ns"].as_u64());
    assert_eq!(pick(&shown["root_cause"], "kind comm pid"), json!(["preempted", "hog", 83]));
    assert!(!text("why main_L35 --show 2", &file).contains("running its own code"));
    assert_eq!(tcmd("why main_L35 --show 15", &file).status, Some(1));
}

#[test]
fn a_percentile_is_checked_where_there_is_a_distribution() {
    // 14 of the 124 gaps exceed 25 ms.
    let file = fixture("x86_64-crc-with-hog.dat");
    for (limit, status) in [("p88=25ms", 0), ("p89=25ms", 1), ("p0=1ms", 2), ("q5=1ms", 2)] {
        assert_eq!(
            tcmd(&format!("why main_L35 --max {limit}"), &file).status,
            Some(status),
            "{limit}"
        );
    }
    assert_eq!(tcmd("slowest --max p99=1ms", &file).status, Some(2));
}

#[test]
fn the_stages_of_a_timerlat_sample_are_those_that_rtla_printed() {
    // The end of the trace that `rtla timerlat top -a 40000` saved, and the figures that it printed.
    let answer = json("latency timerlat --show 1", &fixture("rtla-timerlat_trace.txt"));
    assert_eq!(pick(&answer["root_cause"], "kind comm"), json!(["preempt_off", "preempt_test"]));
    let split = &answer["shown"]["timerlat"];
    let figures = [
        (&split["irq_delay_ns"], 130_140),
        (&split["irq_latency_ns"], 172_050),
        (&split["irq_duration_ns"], 190_540),
        (&split["blocking_ns"], 50_543_570),
        (&split["interference"][0]["total_ns"], 1_424_280),
        (&split["interference"][1]["total_ns"], 59_470),
    ];
    for (index, (found, printed_ns)) in figures.into_iter().enumerate() {
        // rtla takes the delay from a second buffer, whose copy of the sample has a time of its own.
        let limit_ns = if index == 0 { 5000 } else { 10 };
        assert!(found.as_u64().unwrap().abs_diff(printed_ns) < limit_ns, "{printed_ns}: {split}");
    }
    assert_eq!(
        (&split["blocking_pid"], &split["stack"][0]),
        (&json!(369), &json!("trace_clock_local"))
    );
}

#[test]
fn a_task_that_never_gets_its_cpu_fails_the_limit() {
    let mut scene = Scene::new();
    scene.switch(0, 0, 0, 0, LOOP).switch(0, 10, LOOP, 1, OTHER).wake(0, 20, OTHER, HOG, 0);
    scene.switch(0, 30, OTHER, 0, HOG).wake(0, 40, HOG, LOOP, 0).probe(0, 500_000, HOG, "f");
    let run = tcmd("latency wakeup --max 20ms", scene.file().path());
    assert!(run.status == Some(1) && run.stderr.contains("loop-10 was woken"), "{}", run.stderr);
}

#[test]
fn a_loop_that_stops_for_good_is_not_called_steady() {
    const EXITED: i32 = 0x10;
    let answer = |last_state| {
        let mut scene = Scene::new();
        scene.switch(0, 0, 0, 0, LOOP);
        (1..=10).for_each(|round| _ = scene.probe(0, round * 1000, LOOP, "f"));
        scene.switch(0, 10_100, LOOP, last_state, HOG).probe(0, 510_000, HOG, "f__return");
        let file = scene.file();
        (json("why f", file.path())["open_gap"].take(), text("why f", file.path()))
    };
    let (open, printed) = answer(0);
    assert_eq!(pick(&open, "pid duration_ns"), json!([LOOP, 500_000_000]));
    assert_eq!(pick(&open["root_cause"], "kind comm"), json!(["preempted", "hog"]));
    assert!(printed.contains("has no hit in the last") && !printed.contains("The rate is steady"));
    assert!(answer(EXITED).0.is_null());
}

#[test]
fn an_inversion_is_followed_with_the_places_that_its_recording_kept() {
    // `tcmd why one_round -- ./planted inversion`
    let root = &json("why one_round", &fixture("x86_64-inversion.dat"))["root_cause"];
    assert_eq!(pick(root, "kind comm count"), json!(["priority_inversion", "medium", 2]));
    assert_eq!(pick(&root["chain"][0], "comm call at"), json!(["loop", "futex", "one_round"]));
    assert_eq!(root["chain"][1]["comm"], "low");
}
