//! `latency`, `time`, `why` and `slowest` record by themselves, and name the cause that was injected.
// programs: answers

use kernel_tests::Guest;
use serde_json::Value;

const MS: u64 = 1_000_000;
/// What `late_loop` injects.
const DELAY_NS: u64 = 150 * MS;

/// Lists enough sections that those which the emulator stretched cannot crowd out the injected ones.
const RANKING: &str = "-b 32768 --top 50 --format json";

fn with_late_loop() -> Guest {
    let guest = Guest::enter();
    guest.install("late_loop");
    guest
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("not a number: {value}"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

fn delays(mode: &str, milliseconds: &str) -> String {
    format!(
        "sh -c 'for ms in {milliseconds}; do \
         insmod $MODULES/preemptirq_delay_test.ko test_mode={mode} delay=${{ms}}000; \
         rmmod preemptirq_delay_test; done'"
    )
}

/// The sections that the module's task `comm` was told to make, each with its rank.
fn injected_sections<'a>(answer: &'a Value, comm: &str) -> Vec<(usize, &'a Value)> {
    let worst = answer["worst"].as_array().unwrap();
    assert!(worst.iter().rev().is_sorted_by_key(|it| number(&it["duration_ns"])), "{answer}");
    let is_injected = |(_, section): &(usize, &Value)| {
        section["comm"] == comm && text(&section["at"]).starts_with("execute_preemptirqtest+0x")
    };
    let sections: Vec<_> = (1..).zip(worst).filter(is_injected).collect();
    assert!(!sections.is_empty(), "{answer}");
    sections
}

#[test]
#[ignore = "needs the guest"]
fn three_delays_of_an_unloaded_module_are_ranked_and_named() {
    let guest = Guest::enter();
    let before = guest.tracefs_state();
    let command = format!("tcmd latency irqsoff {RANKING} -- {}", delays("irq", "200 400 300"));
    let answer = guest.sh(&command).succeeds().json();
    let mut sections = injected_sections(&answer, "irq_test");
    let first_rank = sections[0].0;
    sections.sort_by_key(|(_, section)| number(&section["ts"]));
    assert_eq!(sections.len(), 3, "{answer}");
    let mut last_end = 0;
    for ((_, section), injected) in sections.into_iter().zip([200 * MS, 400 * MS, 300 * MS]) {
        let (start, duration) = (number(&section["ts"]), number(&section["duration_ns"]));
        assert!(duration >= injected && start > last_end, "{answer}");
        assert!(text(&section["at"]).ends_with("[preemptirq_delay_test]"), "{section}");
        last_end = start + duration;
    }
    assert_eq!(guest.tracefs_state().changes_since(&before), [""; 0]);
    guest.sh("tcmd latency --max 200us").exits(1).says("exceeds --max");
    if cfg!(target_arch = "x86_64") {
        let show = format!("tcmd latency --top 50 --show {first_rank} -k $MODULES");
        guest.sh(&show).succeeds().prints("preemptirq_delay_test.c:");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn preemption_off_is_ranked_without_idle_time() {
    let guest = Guest::enter();
    // The idle task has preemption off for far longer than the delay.
    let command = format!("tcmd latency preemptoff {RANKING} -- {}", delays("preempt", "200"));
    let answer = guest.sh(&command).succeeds().json();
    let sections = injected_sections(&answer, "preempt_test");
    assert!(number(&sections[0].1["duration_ns"]) >= 200 * MS, "{answer}");

    let idle = guest.sh("tcmd latency preemptoff --duration 700ms --format json").succeeds().json();
    let worst = &idle["worst"][0];
    let inside = number(&worst["ts"]) + 1..number(&worst["ts"]) + number(&worst["duration_ns"]);
    let sleeps = format!("tcmd report --format json --cpu {} -F cpu_idle", worst["cpu"]);
    let sleeps = guest.sh(&sleeps).succeeds().json_lines();
    assert!(!sleeps.is_empty());
    assert_eq!(sleeps.iter().find(|sleep| inside.contains(&number(&sleep["ts"]))), None, "{worst}");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn a_real_time_hog_is_blamed_for_late_rounds_and_wakeups() {
    let guest = with_late_loop();
    guest
        .sh("tcmd record --probe one_round --why ./late_loop hog")
        .succeeds()
        .prints("the task was preempted by\n  hog-")
        .prints("SCHED_FIFO 50  CPU 0");
    let worst = &guest.sh("tcmd latency wakeup --format json").succeeds().json()["worst"][0];
    assert!(number(&worst["duration_ns"]) > DELAY_NS / 2, "{worst}");
    guest.sh("tcmd latency wakeup --show 1").succeeds().prints("task hog-");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn a_sleep_is_named_by_its_call() {
    let guest = with_late_loop();
    let answer =
        guest.sh("tcmd why one_round --format json -- ./late_loop sleep").succeeds().json();
    let cause = &answer["causes"][0];
    assert_eq!(
        (number(&answer["gaps"]), text(&cause["kind"]), number(&cause["gaps"])),
        (23, "waiting", 3)
    );
    assert!(text(&cause["call"]).contains("poll"), "{cause}");
    assert!(number(&cause["total_ns"]) >= 3 * DELAY_NS, "{cause}");
    assert_eq!(guest.read_tracefs("dynamic_events"), "");
}

#[test]
#[ignore = "needs the guest"]
fn a_lock_is_traced_to_its_holder() {
    let guest = with_late_loop();
    let answer =
        guest.sh("tcmd time one_round --format json -- ./late_loop lock").succeeds().json();
    assert_eq!((number(&answer["count"]), number(&answer["unfinished"])), (24, 0));
    assert!(number(&answer["min_ns"]) >= 20 * MS && number(&answer["max_ns"]) > DELAY_NS / 2);
    let on_cpu = number(&answer["on_cpu"]["median_ns"]);
    assert!(on_cpu < number(&answer["median_ns"]) / 2, "most of a round is its sleep: {answer}");
    let why = guest.sh("tcmd why one_round --format json").succeeds().json();
    for cause in [&answer["worst"][0]["causes"][0], &why["culprit"]] {
        assert_eq!((text(&cause["kind"]), text(&cause["comm"])), ("waiting", "holder"));
        assert!(text(&cause["call"]).starts_with("futex"), "{cause}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn a_steady_loop_is_called_steady_though_another_cpu_is_busy() {
    let guest = with_late_loop();
    let answer =
        guest.sh("tcmd why one_round -- ./late_loop none").succeeds().prints("The rate is steady");
    assert!(!answer.stdout.contains("hog"), "{}", answer.stdout);
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn a_kernel_function_is_timed_for_a_running_process_alone() {
    let guest = Guest::enter();
    let sleeps = "while :; do sleep 0.4; done & other=$!
        (until grep -qs hrtimer_nanosleep $T/set_event && grep -q 1 $T/tracing_on; do read -rt 0.1 <> <(:); done
         sleep 0.1; sleep 0.1; sleep 0.1) &
        tcmd time hrtimer_nanosleep -P $! --format json; status=$?; kill $other; exit $status";
    let answer = guest.sh(sleeps).succeeds().json();
    assert_eq!(answer["count"], 3);
    assert!(number(&answer["min_ns"]) >= 100 * MS, "{answer}");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn the_slowest_call_of_sleep_is_its_sleep() {
    let guest = Guest::enter();
    let answer =
        guest.sh("tcmd slowest -g hrtimer_nanosleep --format json -- sleep 0.3").succeeds().json();
    let call = &answer["calls"][0];
    assert_eq!(call["function"], "hrtimer_nanosleep");
    assert!(
        number(&call["total_ns"]) >= 300 * MS
            && number(&call["asleep_ns"]) > number(&call["self_ns"]),
        "{call}"
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn timerlat_samples_are_ranked_as_the_kernel_measured_them() {
    let guest = Guest::enter();
    let answer = guest.sh("tcmd latency timerlat --duration 300ms --format json").succeeds().json();
    let events = guest.sh("tcmd report --format json -F timerlat").succeeds().json_lines();
    let latencies = events.iter().map(|event| number(&event["fields"]["timer_latency"]));
    assert_eq!(
        (number(&answer["count"]), answer["max_ns"].as_u64()),
        (events.len() as u64, latencies.max())
    );
}
