//! `latency`, `time`, `why` and `slowest` record by themselves, and name the cause that was injected.

use kernel_tests::Guest;
use serde_json::Value;

const MS: u64 = 1_000_000;
/// What `late_loop` injects.
const DELAY_NS: u64 = 150 * MS;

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

#[test]
#[ignore = "needs the guest"]
fn three_delays_of_an_unloaded_module_are_ranked_and_named() {
    let guest = Guest::enter();
    let before = guest.tracefs_state();
    let command = format!("tcmd latency irqsoff --format json -- {}", delays("irq", "200 400 300"));
    let answer = guest.sh(&command).succeeds().json();
    for (rank, injected) in [400 * MS, 300 * MS, 200 * MS].into_iter().enumerate() {
        let section = &answer["worst"][rank];
        assert!(
            (injected..injected + 90 * MS).contains(&number(&section["duration_ns"])),
            "{section}"
        );
        assert_eq!(section["comm"], "irq_test");
        assert!(text(&section["at"]).starts_with("execute_preemptirqtest+0x"), "{section}");
        assert!(text(&section["at"]).ends_with("[preemptirq_delay_test]"), "{section}");
    }
    assert_eq!(guest.tracefs_state().changes_since(&before), [""; 0]);
    guest.sh("tcmd latency --max 200us").exits(1).says("exceeds --max");
    if cfg!(target_arch = "x86_64") {
        guest.sh("tcmd latency --show 1 -k $MODULES").succeeds().prints("preemptirq_delay_test.c:");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn preemption_off_is_ranked_without_idle_time() {
    let guest = Guest::enter();
    // The idle task has preemption off for far longer than the delay.
    let command =
        format!("tcmd latency preemptoff -b 16384 --format json -- {}", delays("preempt", "200"));
    let answer = guest.sh(&command).succeeds().json();
    let worst = &answer["worst"][0];
    assert_eq!(worst["comm"], "preempt_test");
    assert!((200 * MS..290 * MS).contains(&number(&worst["duration_ns"])), "{worst}");
    let idle = guest.sh("tcmd latency preemptoff --duration 700ms --format json").succeeds().json();
    assert!(number(&idle["max_ns"]) < 100 * MS, "{}", idle["worst"][0]);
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
    assert!(number(&answer["on_cpu"]["median_ns"]) < 10 * MS, "{}", answer["on_cpu"]);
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
         read -rt 0.5 <> <(:); sleep 0.1; sleep 0.1; sleep 0.1) &
        tcmd time hrtimer_nanosleep -P $! --format json; status=$?; kill $other; exit $status";
    let answer = guest.sh(sleeps).succeeds().json();
    assert_eq!(answer["count"], 3);
    assert!((100 * MS..300 * MS).contains(&number(&answer["median_ns"])), "{answer}");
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
        number(&call["total_ns"]) >= 300 * MS && number(&call["asleep_ns"]) > 250 * MS,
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
