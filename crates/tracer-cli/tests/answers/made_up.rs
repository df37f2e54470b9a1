//! Traces written event by event, so that every expected figure can be read off the test.

use serde_json::{Value, json};

use crate::scene::{HOG, LOOP, OTHER, Scene};
use crate::{json, pick, text};

const RUNNABLE: i32 = 0x100;
const SLEEPING: i32 = 1;

fn each(list: &Value, keys: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| pick(item, keys)).collect()
}

#[test]
fn recursion_nests_and_a_call_may_end_on_another_cpu() {
    let mut scene = Scene::new();
    scene
        .probe(0, 5, LOOP, "f__return")
        .probe(0, 10, LOOP, "f")
        .probe(0, 20, LOOP, "f")
        .probe(1, 25, OTHER, "f");
    scene.probe(0, 30, LOOP, "f__return").probe(1, 410, LOOP, "f__return");
    let answer = json("time f", scene.file().path());
    assert_eq!(
        pick(&answer, "count unfinished unstarted min_ns max_ns"),
        json!([2, 1, 1, 10_000, 400_000])
    );
}

#[test]
fn a_handler_that_is_being_timed_is_running_and_not_interrupted() {
    let mut scene = Scene::new();
    scene.switch(0, 1, 0, RUNNABLE, LOOP).event(
        0,
        10,
        LOOP,
        "irq_handler_entry",
        &[5.into(), "eth0".into()],
    );
    scene.event(0, 40, LOOP, "irq_handler_exit", &[5.into()]);
    assert_eq!(json("time irq_handler", scene.file().path())["on_cpu"]["max_ns"], 30_000);
}

#[test]
fn a_field_pairs_events_across_threads() {
    let mut scene = Scene::new();
    scene.event(0, 10, LOOP, "f", &[1.into()]).event(0, 20, LOOP, "f", &[2.into()]);
    scene.event(1, 50, OTHER, "f__return", &[1.into()]).event(
        1,
        90,
        OTHER,
        "f__return",
        &[2.into()],
    );
    let answer = json("time --from f --to f__return --by id=tag", scene.file().path());
    assert_eq!(each(&answer["worst"], "key duration_ns"), json!([[2, 70_000], [1, 40_000]]));
}

#[test]
fn a_pair_is_left_out_when_another_cpu_reports_its_loss_only_later() {
    let mut scene = Scene::new();
    // The thread may have gone to CPU 1, returned there and been called again.
    scene.probe(1, 5, OTHER, "f").probe(0, 10, LOOP, "f").probe(0, 500, LOOP, "f__return");
    scene.lost(1).probe(1, 600, OTHER, "f__return");
    scene.probe(0, 700, LOOP, "f").probe(0, 707, LOOP, "f__return");
    let answer = json("time f", scene.file().path());
    assert_eq!(pick(&answer, "count left_out max_ns"), json!([1, 2, 7_000]));
}

#[test]
fn another_cpus_loss_spares_a_thread_that_never_left_its_own() {
    let mut scene = Scene::new();
    scene.switch(0, 1, 0, RUNNABLE, LOOP).probe(1, 5, OTHER, "f").probe(0, 10, LOOP, "f").probe(
        0,
        500,
        LOOP,
        "f__return",
    );
    scene.lost(1).probe(1, 600, OTHER, "f");
    assert_eq!(pick(&json("time f", scene.file().path()), "count max_ns"), json!([1, 490_000]));
}

/// Ten rounds of 100 us, and then the start of one more, at 1000 us.
fn steady_rounds() -> Scene {
    let mut scene = Scene::new();
    scene.switch(0, 0, 0, RUNNABLE, LOOP).switch(1, 0, 0, RUNNABLE, OTHER);
    (0..=10).for_each(|round| _ = scene.probe(0, round * 100, LOOP, "f"));
    scene
}

#[test]
fn a_long_gap_is_split_among_its_causes() {
    let mut scene = steady_rounds();
    scene.event(0, 1010, LOOP, "irq_handler_entry", &[5.into(), "eth0".into()]);
    scene.event(0, 1040, LOOP, "irq_handler_exit", &[5.into()]);
    scene.switch(0, 1050, LOOP, RUNNABLE, HOG).switch(0, 1550, HOG, SLEEPING, LOOP);
    scene.event(0, 1555, LOOP, "sys_enter_futex", &[]).switch(0, 1560, LOOP, SLEEPING, 0);
    scene
        .wake(1, 1860, OTHER, LOOP, 0)
        .switch(0, 1865, 0, RUNNABLE, LOOP)
        .probe(0, 1900, LOOP, "f");
    let file = scene.file();
    let answer = json("why f", file.path());
    assert_eq!(pick(&answer, "gaps long_gaps"), json!([11, 1]));
    let expected = json!([
        ["preempted", HOG, null, 500_000],
        ["waiting", OTHER, "futex", 300_000],
        ["running", null, null, 65_000],
        ["interrupts", null, null, 30_000],
        ["runnable", null, null, 5_000],
    ]);
    assert_eq!(each(&answer["causes"], "kind pid call total_ns"), expected);
    assert!(text("why f", file.path()).contains("waiting in futex, woken by other\\x1b[2J-30"));
}

#[test]
fn the_cpu_that_a_task_woke_on_is_blamed_and_not_the_one_it_slept_on() {
    let mut scene = steady_rounds();
    scene.switch(0, 1010, LOOP, SLEEPING, HOG).wake(1, 1020, OTHER, LOOP, 0);
    scene.switch(1, 1900, OTHER, RUNNABLE, LOOP).probe(1, 1910, LOOP, "f");
    let file = scene.file();
    let answer = json("why f", file.path());
    assert_eq!(pick(&answer["culprit"], "kind pid total_ns"), json!(["preempted", OTHER, 880_000]));
    assert!(!text("why f", file.path()).contains("hog"));
    let wakeups = json("latency --show 1", file.path());
    assert_eq!(pick(&wakeups["worst"][0], "duration_ns pid cpu"), json!([880_000, LOOP, 1]));
    assert_eq!(wakeups["shown"]["inside"][0]["total_ns"], 880_000);
}

#[test]
fn a_steady_rate_has_no_cause() {
    let file = steady_rounds().file();
    assert_eq!(pick(&json("why f", file.path()), "gaps long_gaps causes"), json!([10, 0, []]));
    assert!(text("why f", file.path()).contains("The rate is steady"));
}

#[test]
fn idle_time_and_lost_events_are_in_no_section() {
    let mut scene = Scene::new();
    scene.toggle(10, 0, "irq_disable", "outer").event(0, 12, 0, "cpu_idle", &[1.into()]);
    scene.event(0, 9000, 0, "cpu_idle", &[u32::MAX.into()]).toggle(9003, 0, "irq_enable", "outer");
    scene.toggle(9100, LOOP, "irq_disable", "inner").lost(0).toggle(
        9900,
        LOOP,
        "irq_enable",
        "inner",
    );
    scene.toggle(10_000, LOOP, "irq_disable", "middle").toggle(
        10_050,
        LOOP,
        "irq_enable",
        "middle",
    );
    let answer = json("latency irqsoff", scene.file().path());
    assert_eq!(pick(&answer, "count left_out"), json!([3, 1]));
    let expected = json!([[50_000, "middle+0x4"], [3_000, "the idle loop"], [2_000, "outer+0x4"]]);
    assert_eq!(each(&answer["worst"], "duration_ns at"), expected);
}

#[test]
fn without_idle_events_a_section_that_ends_in_the_idle_driver_is_left_out() {
    let mut scene = Scene::new();
    scene.toggle(10, 0, "irq_disable", "outer").toggle(
        9000,
        0,
        "irq_enable",
        "cpuidle_enter_state",
    );
    scene.toggle(9010, 0, "irq_disable", "inner").toggle(9020, 0, "irq_enable", "inner");
    assert_eq!(
        pick(&json("latency", scene.file().path()), "count left_out_as_idle max_ns"),
        json!([1, 1, 10_000])
    );
}

#[test]
fn a_task_filter_does_not_turn_a_sleep_into_a_section() {
    let mut scene = Scene::new();
    scene.toggle(10, LOOP, "irq_disable", "schedule").toggle(
        5000,
        LOOP,
        "irq_enable",
        "finish_task_switch",
    );
    scene.toggle(6000, LOOP, "irq_disable", "inner").switch(0, 6001, LOOP, SLEEPING, OTHER);
    scene.switch(0, 8000, OTHER, SLEEPING, LOOP).toggle(8001, LOOP, "irq_enable", "inner");
    scene.toggle(9000, LOOP, "irq_disable", "schedule").switch(0, 9001, LOOP, SLEEPING, OTHER);
    scene.toggle(9004, OTHER, "irq_enable", "finish_task_switch");
    assert_eq!(
        pick(&json("latency", scene.file().path()), "count left_out max_ns"),
        json!([1, 2, 4_000])
    );
}

#[test]
fn a_section_shows_the_task_that_it_delayed() {
    let mut scene = Scene::new();
    scene.toggle(100, LOOP, "irq_disable", "inner").wake(1, 200, OTHER, HOG, 0);
    scene.toggle(900, LOOP, "irq_enable", "inner").switch(0, 910, LOOP, RUNNABLE, HOG);
    let shown = &json("latency --show 1", scene.file().path())["shown"];
    assert_eq!(each(&shown["delayed"], "comm waited_ns"), json!([["hog", 710_000]]));
    assert_eq!(each(&shown["stack"], "function"), json!([["inner"], ["outer"]]));
}

#[test]
fn noise_samples_are_ranked_by_their_longest_stall() {
    for (tracer, lengths) in
        [("hwlat", json!([[40_000], [30_000]])), ("osnoise", json!([[40_000], [7_000]]))]
    {
        let mut scene = Scene::new();
        scene.event(0, 100, LOOP, tracer, &[30.into(), 7.into()]).event(
            0,
            200,
            LOOP,
            tracer,
            &[9.into(), 40.into()],
        );
        let answer = json("latency", scene.file().path());
        assert_eq!(
            (&answer["kind"], each(&answer["worst"], "duration_ns")),
            (&json!(tracer), lengths)
        );
    }
}

#[test]
fn a_chain_of_single_callers_is_one_row_with_its_time_asleep() {
    let mut scene = Scene::new();
    scene
        .graph(1, 100, "entry", "outer", 0)
        .graph(1, 101, "entry", "inner", 1)
        .graph(1, 103, "exit", "inner", 1);
    scene
        .graph(1, 105, "entry", "middle", 1)
        .switch(1, 110, LOOP, SLEEPING, 0)
        .switch(0, 480, 0, RUNNABLE, LOOP);
    scene
        .graph(0, 495, "exit", "middle", 1)
        .graph(0, 500, "exit", "outer", 0)
        .graph(0, 600, "entry", "outer", 0);
    let file = scene.file();
    let answer = json("slowest", file.path());
    let expected = json!([["outer", 400_000, 8_000, 370_000], ["inner", 2_000, 2_000, 0]]);
    assert_eq!(each(&answer["calls"], "function total_ns self_ns asleep_ns"), expected);
    assert_eq!(answer["unfinished"], 1);
    assert!(text("slowest", file.path()).contains("outer > middle"));
}

#[test]
fn the_profile_gives_each_state_its_time() {
    let mut scene = Scene::new();
    scene
        .switch(0, 0, 0, RUNNABLE, LOOP)
        .switch(0, 10, LOOP, SLEEPING, OTHER)
        .wake(0, 110, OTHER, LOOP, 0);
    scene.switch(0, 140, OTHER, RUNNABLE, LOOP);
    let file = scene.file();
    let tasks = json("report --profile", file.path())["tasks"].take();
    let own = tasks.as_array().unwrap().iter().find(|task| task["pid"] == LOOP).unwrap();
    let expected =
        json!([["sched_switch:S", 100_000], ["sched_wakeup", 30_000], ["running", 10_000]]);
    assert_eq!(each(&own["events"], "event total_ns"), expected);
    assert_eq!(pick(&json("report -w", file.path()), "count max_ns"), json!([1, 30_000]));
}
