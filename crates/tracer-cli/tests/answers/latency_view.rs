//! What `report` shows of a latency tracer's trace.

use serde_json::json;
use tempfile::NamedTempFile;
use test_corpus::{corpus, corpus_files};

use crate::{json, pick, tcmd, text};

fn saved(content: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    file
}

fn spin_trace() -> String {
    let mut trace = "# tracer: irqsoff\n#\n# irqsoff latency trace v1.1.5 on 6.1.0\n\
        # latency: 5000 us, #5003/5003, CPU#1 | (M:preempt VP:0, KP:0, SP:0 HP:0 #P:2)\n\
        #    | task: spin\x1b[2J-12 (uid:0 nice:0 policy:0 rt_prio:0)\n\
        #  => started at: work\n#  => ended at:   work\n#\n\
        spin-12  1d..1    0us : busy_wait <-work\n"
        .to_owned();
    for time in 1..5000 {
        let function = ["read_clock", "is_done"][time % 2];
        trace += &format!("spin-12  1d..1 {time:4}us : {function} <-busy_wait\n");
    }
    trace
        + "spin-12  1d..1 5000us : busy_wait <-work\nspin-12  1d..1 5001us : tracer_hardirqs_on <-work\n\
           spin-12  1d..1 5002us : <stack trace>\n => work\n => kthread\n"
}

#[test]
fn a_serial_log_gives_the_answer_and_a_folded_loop() {
    let log = saved(&format!("\u{feff}/ # cat trace\n{}/ # ", spin_trace()).replace('\n', "\r\n"));
    let view = text("report", log.path());
    assert!(
        view.starts_with(
            "irqsoff: interrupts were off for 5.000 ms on CPU 1\n  task          spin-12\n"
        ),
        "{view}"
    );
    assert!(
        view.contains("  disabled in   busy_wait\n")
            && view.contains("  called from   work < kthread\n"),
        "{view}"
    );
    assert!(view.contains("loop of 2 steps, 2499 rounds") && !view.contains("note"), "{view}");
    assert_eq!(
        pick(&json("report", log.path()), "started_at stack"),
        json!(["work", ["work", "kthread"]])
    );
}

#[test]
fn latency_ranks_the_one_section_that_a_tracer_kept() {
    let file = saved(&spin_trace());
    assert_eq!(
        pick(&json("latency", file.path())["worst"][0], "duration_ns at"),
        json!([5_000_000, "busy_wait"])
    );
    assert_eq!(tcmd("latency irqsoff --max 1ms", file.path()).status, Some(1));
}

#[test]
fn raw_text_is_unchanged_and_a_cut_text_is_partial() {
    let trace = spin_trace();
    assert_eq!(text("report -R", saved(&trace).path()), trace);
    let before_stack = trace.find("spin-12  1d..1 5002us").unwrap();
    assert_eq!(tcmd("report", saved(&trace[..before_stack]).path()).status, Some(3));
    let run = tcmd("report", saved(&trace[..trace.len() / 2]).path());
    assert!(
        run.status == Some(3)
            && run.stderr.contains("cut short")
            && run.stdout.contains("5.000 ms")
    );
}

#[test]
fn recorded_sections_give_their_truths() {
    for (name, truth, words) in [
        (
            "x86_64-irqsoff-unloaded-module",
            json!(["irqsoff", 50_075, 1, "irq_test", 121]),
            "kthread_should_stop, 36109 calls, 99 %",
        ),
        (
            "x86_64-irqsoff-graph",
            json!(["irqsoff", 50_096, 1, "irq_test", 166]),
            "overflowed, so the start is missing",
        ),
        ("x86_64-wakeup_rt", json!(["wakeup_rt", 11_949, 0, "hog", 143]), "hog-143  SCHED_FIFO 50"),
        (
            "arm-irqsoff",
            json!(["irqsoff", 100_109, 1, "irq_test", 353]),
            "disabled in   execute_preemptirqtest",
        ),
    ] {
        let Some(file) = corpus(&format!("recorded/{name}.dat")) else { return };
        assert_eq!(pick(&json("report", &file), "tracer latency_us cpu comm pid"), truth);
        let view = text("report", &file);
        assert!(view.lines().count() < 200 && view.contains(words), "{view}");
    }
}

#[test]
fn texts_of_other_kernels_give_their_header_and_stack() {
    let Some(files) = corpus_files(&["public/text"], ".txt") else { return };
    for file in files {
        let content = std::fs::read_to_string(&file).unwrap_or_default();
        if !["irqsoff", "preemptoff", "wakeup"]
            .iter()
            .any(|name| content.starts_with(&format!("# tracer: {name}")))
        {
            continue;
        }
        let answer = json("report", &file);
        assert!(content.contains(&format!("# latency: {} us,", answer["latency_us"])), "{file:?}");
        let frames: Vec<_> =
            content.lines().filter_map(|line| line.trim_start().strip_prefix("=> ")).collect();
        assert_eq!(answer["stack"], json!(frames), "{file:?}");
    }
}

#[test]
fn a_wakeup_is_not_put_down_to_the_frame_that_took_its_stack() {
    let trace = "\
# tracer: wakeup_rt
#
# wakeup_rt latency trace v1.1.5 on 6.1.0-rt-amd64
# latency: 50 us, #4/4, CPU#0 | (M:preempt_rt VP:0, KP:0, SP:0 HP:0 #P:2)
#    | task: loop-10 (uid:0 nice:0 policy:1 rt_prio:50)
  <idle>-0         0dN.h4..    1us :        0:120:R   + [000]      10: 49:R loop
  <idle>-0         0dN.h4..    2us : <stack trace>
 => __ftrace_trace_stack
 => probe_wakeup
 => ttwu_do_wakeup
 => try_to_wake_up
 => hrtimer_wakeup
 => hrtimer_interrupt
  <idle>-0         0d...3..   49us : __schedule <-schedule_idle
  <idle>-0         0d...3..   50us :        0:120:R ==> [000]      10: 49:R loop
";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, trace).unwrap();
    let shown = crate::tcmd("report", file.path()).stdout;
    assert!(shown.contains("woken from    hrtimer_wakeup < hrtimer_interrupt"), "{shown}");
}
