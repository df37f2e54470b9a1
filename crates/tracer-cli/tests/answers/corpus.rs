//! Recorded traces whose truth was worked out from trace-cmd's and babeltrace2's text.

use serde_json::{Value, json};
use test_corpus::{corpus, fixture, has_program};

use crate::{json, pick, tcmd, text};

fn micros(nanos: &Value) -> u64 {
    (nanos.as_u64().unwrap() + 500) / 1000
}

#[test]
fn the_hog_is_blamed_for_exactly_the_gaps_in_which_it_ran() {
    let file = fixture("x86_64-crc-with-hog.dat");
    let answer = json("why main_L35", &file);
    assert_eq!(pick(&answer, "hits gaps long_gaps"), json!([125, 124, 14]));
    assert_eq!(
        pick(&answer["causes"][0], "kind comm pid gaps"),
        json!(["preempted", "hog", 83, 14])
    );
    let words = text("why probe_crc_random:main_L35", &file);
    assert!(
        words.contains(
            "In all 14 the task was preempted by\n  hog-83  SCHED_FIFO 50  CPU 0  runs 31."
        ),
        "{words}"
    );
    assert_eq!(json("why main_L35 --long 25ms", &file)["long_gaps"], 14);
}

#[test]
fn a_function_pairs_with_its_return_probe() {
    let file = fixture("x86_64-crc-with-hog.dat");
    let answer = json("time crc32", &file);
    assert_eq!(pick(&answer, "count unfinished"), json!([125, 1]));
    assert_eq!((micros(&answer["median_ns"]), micros(&answer["max_ns"])), (1_866, 42_371));
    assert_eq!(answer["worst"][0]["causes"][0]["comm"], "hog");
    assert_eq!(tcmd("time crc32 --max 42ms", &file).status, Some(1));
    assert_eq!(tcmd("time crc32 --max 43ms", &file).status, Some(0));
}

#[test]
fn a_trace_that_lacks_the_events_gets_the_line_that_records_them() {
    let file = fixture("x86_64-crc-with-hog.dat");
    for (words, advice) in [
        ("latency irqsoff", "tcmd record -e preemptirq:irq_disable -e preemptirq:irq_enable"),
        ("why main_L53", "did you mean main_L35"),
        ("time crc32 -P 99999", "leave -P out"),
        ("slowest", "tcmd record -p function_graph"),
        ("time parse", "tcmd record --probe parse --probe parse%return"),
        ("why irq_handler_entry", "tcmd record -e irq_handler_entry -e sched_switch"),
    ] {
        let run = tcmd(words, &file);
        assert!(run.status == Some(1) && run.stderr.contains(advice), "{words}: {}", run.stderr);
    }
}

#[test]
fn every_section_with_interrupts_off_is_ranked() {
    let Some(file) = corpus("recorded/x86_64-irq-sections.dat") else { return };
    let answer = json("latency --top 3", &file);
    assert_eq!(pick(&answer, "kind count left_out"), json!(["irqsoff", 34_219, 0]));
    let worst = answer["worst"].as_array().unwrap();
    assert_eq!(
        worst.iter().map(|section| micros(&section["duration_ns"])).collect::<Vec<_>>(),
        [50_743, 35_077, 20_112]
    );
    assert_eq!(pick(&worst[0], "comm pid at"), json!(["irq_test", 137, "0xffffffffa000421c"]));
}

fn own_time(tree: &Value) -> u64 {
    tree["self_ns"].as_u64().unwrap()
        + tree["children"].as_array().unwrap().iter().map(own_time).sum::<u64>()
}

#[test]
fn only_execve_is_slower_than_fsync() {
    let Some(file) = corpus("recorded/x86_64-graph-dd.dat") else { return };
    let answer = json("slowest --show 4", &file);
    for call in &answer["calls"].as_array().unwrap()[..3] {
        assert!(
            call["function"].as_str().unwrap().contains("execve") || call["within"] == 1,
            "{call}"
        );
    }
    for call in [&answer["calls"][3], &answer["shown"]] {
        assert_eq!(pick(call, "function total_ns"), json!(["do_fsync", 96_338_870]));
    }
    assert_eq!(own_time(&answer["shown"]), 96_338_870);
    assert_eq!(json("time do_fsync", &file)["count"], 1);
}

#[test]
fn an_lttng_folder_is_timed() {
    let Some(folder) = corpus("recorded/lttng-ust-crc").filter(|_| has_program("babeltrace2"))
    else {
        return;
    };
    for words in
        ["time compute_crc", "time --from compute_crc_entry --to crc_random:compute_crc_exit"]
    {
        let answer = json(words, &folder);
        assert_eq!(answer["count"], 201);
        assert_eq!((micros(&answer["median_ns"]), micros(&answer["max_ns"])), (1_736, 10_289));
    }
}

#[test]
fn hist_counts_each_call_once_under_its_callers() {
    let Some(file) = corpus("recorded/x86_64-function-stack.dat") else { return };
    let answer = json("hist -P", &file);
    assert_eq!(pick(&answer["entries"][0], "name count"), json!(["schedule", 36]));
    assert_eq!(answer["count"], 53);
    let callers = answer["entries"][0]["callers"].as_array().unwrap();
    assert_eq!(callers.iter().map(|caller| caller["count"].as_u64().unwrap()).sum::<u64>(), 36);
}

#[test]
fn hist_counts_events_by_task() {
    let words = text("hist", &fixture("x86_64-crc-with-hog.dat"));
    let first: Vec<_> = words.lines().next().unwrap().split_whitespace().collect();
    assert_eq!(first, ["%15.72", "(0)", "<idle>", "sched_switch", "#174"]);
}
