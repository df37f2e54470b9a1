//! `why`, `time` and `latency` follow a planted delay to its root.
// programs: causes

use kernel_tests::Guest;
use serde_json::{Value, json};

/// Runs tcmd, and gives the verdict's root cause.
fn root_cause(guest: &Guest, command: &str) -> Value {
    guest.sh(command).succeeds().json()["root_cause"].take()
}

fn why(mode: &str) -> (Guest, Value) {
    let guest = Guest::enter();
    guest.install("planted");
    let root = root_cause(&guest, &format!("tcmd why one_round --format json -- ./planted {mode}"));
    (guest, root)
}

#[track_caller]
fn assert_has(root: &Value, keys: &str, expected: Value) {
    let found: Value = keys.split(' ').map(|key| root[key].clone()).collect();
    assert_eq!(found, expected, "{root}");
}

fn chain(root: &Value) -> Vec<&str> {
    root["chain"].as_array().unwrap().iter().map(|link| link["comm"].as_str().unwrap()).collect()
}

#[test]
#[ignore = "needs the guest"]
fn an_inversion_is_followed_through_the_holder_of_the_lock() {
    let (guest, root) = why("inversion");
    assert_has(&root, "kind comm", json!(["priority_inversion", "medium"]));
    assert_eq!(chain(&root), ["loop", "low", "medium"]);
    guest.sh("tcmd why one_round").succeeds().prints("PTHREAD_PRIO_INHERIT");
}

#[test]
#[ignore = "needs the guest"]
fn a_pipeline_is_followed_through_a_pipe_a_socket_and_a_condition_variable() {
    let (_guest, root) = why("pipeline");
    assert_has(&root, "kind comm cpu", json!(["preempted", "hog", 0]));
    assert_eq!(chain(&root), ["loop", "parser", "server", "worker", "hog"]);
}

#[test]
#[ignore = "needs the guest"]
fn a_file_lock_leads_to_the_sleep_of_its_holder() {
    let (_guest, root) = why("flock");
    assert_has(&root, "kind comm", json!(["system_call", "locker"]));
    assert!(root["call"].as_str().unwrap().contains("nanosleep"), "{root}");
}

#[test]
#[ignore = "needs the guest"]
fn page_faults_are_placed_in_the_program() {
    let (_guest, root) = why("faults");
    assert_has(&root, "kind comm at", json!(["page_faults", "loop", "touch_buffer"]));
}

#[test]
#[ignore = "needs the guest"]
fn a_slow_call_is_named_with_its_caller() {
    let guest = Guest::enter();
    guest.install("planted");
    let root = root_cause(&guest, "tcmd time one_round --format json -- ./planted fsync");
    assert_has(&root, "call at", json!(["fsync", "log_to_disk"]));
}

#[test]
#[ignore = "needs the guest"]
fn a_late_timer_is_blamed_on_the_task_that_had_interrupts_off() {
    let guest = Guest::enter();
    guest.install("planted");
    let load = "./planted beside 'insmod $MODULES/preemptirq_delay_test.ko test_mode=irq \
                delay=900000 cpu_affinity=0 && sleep 2'";
    let root = root_cause(&guest, &format!("tcmd latency timer --format json -- {load}"));
    guest.sh("rmmod preemptirq_delay_test").succeeds();
    assert_has(&root, "kind comm", json!(["irqs_off", "irq_test"]));
    // On 32-bit ARM an interrupt's stack ends before the code that it interrupted.
    if cfg!(target_arch = "x86_64") {
        assert!(root["at"].as_str().unwrap().starts_with("execute_preemptirqtest"), "{root}");
    }
    guest.sh("tcmd latency --max 100ms").exits(1).says("exceeds --max");
}
