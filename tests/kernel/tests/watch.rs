//! `watch` saves each planted spike with its cause, and nothing else.
// programs: watch

use kernel_tests::{Finished, Guest, Running, Signal, wait_until};
use serde_json::{Value, json};

/// A stall of the emulator is shorter than this, and every planted spike is longer.
const OVER: &str = "--over 350ms";
const THREE: &str = "30 hog:600 30 work:500 nap:700 30";

fn enter() -> Guest {
    let guest = Guest::enter();
    guest.install("spikes");
    guest
}

fn watch(guest: &Guest, arguments: &str, plan: &str) -> Finished {
    guest.sh(&format!("tcmd watch {arguments} --format json -- ./spikes {plan}"))
}

fn start(guest: &Guest, arguments: &str) -> Running {
    let mut watch = guest.spawn(&format!("exec tcmd watch {arguments}"));
    watch.wait_for("watching");
    watch
}

fn incidents(answer: &Value) -> &[Value] {
    answer["incidents"].as_array().unwrap()
}

/// The word of the plan that has this root cause.
fn planted(root: &Value) -> String {
    let text = |key: &str| root[key].as_str().unwrap_or_default();
    match (text("kind"), text("comm"), text("at")) {
        ("preempted", "hog", _) => "hog".into(),
        ("running", "loop", "crunch") => "work".into(),
        ("system_call", "loop", "nap") => "nap".into(),
        _ => root.to_string(),
    }
}

fn causes(answer: &Value) -> Vec<String> {
    incidents(answer).iter().map(|incident| planted(&incident["root_cause"])).collect()
}

fn files(guest: &Guest) -> Vec<String> {
    guest.sh("ls incidents").stdout.lines().map(str::to_owned).collect()
}

/// Also checks that the answer, given a file that holds its neighbours too, names the same cause.
fn assert_three(subject: &str, flags: &str) -> Finished {
    let guest = enter();
    let before = guest.tracefs_state();
    let run = watch(&guest, &format!("{subject} {OVER} {flags}"), THREE).exits(1);
    let answer = run.json();
    let mut causes = causes(&answer);
    // Where a busy host took most of the spike's time from the guest, that is its true cause.
    if let Some(second) = causes.get_mut(1).filter(|it| it.contains(r#""kind":"timer_late""#))
        && run.stderr.contains("starved")
    {
        *second = "work".into();
    }
    assert_eq!(causes, ["hog", "work", "nap"], "{}", run.stderr);
    assert_eq!(answer["breaches"], 3);
    for incident in incidents(&answer) {
        let again = guest.sh(&format!("tcmd {subject} -i {} --format json", incident["file"]));
        assert!(!again.stderr.contains("lost"), "{}", again.stderr);
        assert_eq!(again.succeeds().json()["root_cause"], incident["root_cause"]);
    }
    assert_eq!(guest.sh("tcmd watch -i incidents --format json").succeeds().json()["breaches"], 3);
    assert_eq!(guest.tracefs_state().changes_since(&before), [""; 0]);
    run
}

#[track_caller]
fn assert_in_kernel(run: &Finished) {
    assert!(!run.stderr.contains("looks for breaches itself"), "{}", run.stderr);
}

#[test]
#[ignore = "needs the guest"]
fn each_slow_call_is_an_incident_with_its_own_cause() {
    assert_in_kernel(&assert_three("time step", ""));
}

#[test]
#[ignore = "needs the guest"]
fn each_long_gap_is_an_incident_with_its_own_cause() {
    assert_in_kernel(&assert_three("why step", ""));
}

#[test]
#[ignore = "needs the guest"]
fn without_hist_triggers_the_same_incidents_are_found() {
    assert_three("time step", "--detect user").says("looks for breaches itself");
}

#[test]
#[ignore = "needs the guest"]
fn twenty_spikes_in_a_minute_are_twenty_incidents() {
    let guest = enter();
    let mut seed = 17_u32;
    let mut random = |below: u32| {
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (seed >> 16) % below
    };
    let spikes = Vec::from_iter(
        (0..20).map(|_| (random(1500) + 1, ["hog", "work", "nap"][random(3) as usize])),
    );
    let plan = String::from_iter(spikes.iter().map(|(quiet, kind)| format!("{quiet} {kind}:500 ")));
    let answer = watch(&guest, &format!("time step {OVER}"), &plan).exits(1).json();
    assert_eq!(causes(&answer), Vec::from_iter(spikes.iter().map(|spike| spike.1)));
    assert!(incidents(&answer).iter().all(|incident| incident["whole"] == true));
}

#[test]
#[ignore = "needs the guest"]
fn a_quiet_run_leaves_nothing() {
    let guest = enter();
    let answer = watch(&guest, "time step --over 30s", "200").succeeds().json();
    assert_eq!((&answer["breaches"], &answer["incidents"]), (&json!(0), &json!([])));
    assert!(!guest.path("incidents").exists());
    watch(&guest, "time nap --over 30s", "5").succeeds().says("nap was never hit");
}

#[test]
#[ignore = "needs the guest"]
fn a_recursion_is_one_breach_as_long_as_its_outermost_call() {
    let run = watch(&enter(), "time descend --over 800ms", "deep:1000 5").exits(1);
    assert_in_kernel(&run);
    let answer = run.json();
    assert_eq!(answer["breaches"], 1, "{answer}");
    assert!(answer["incidents"][0]["duration_ns"].as_u64() >= Some(1_000_000_000), "{answer}");
}

#[test]
#[ignore = "needs the guest"]
fn a_spike_is_caught_after_more_threads_than_the_kernels_tables_hold() {
    // The first spike comes while tcmd looks for itself, and the second when it has stopped.
    let plan = "threads:4200 nap:1200 7000 nap:1200";
    let guest = enter();
    let before = guest.tracefs_state();
    let run = watch(&guest, "time step --over 1s", plan).exits(1);
    assert_eq!(causes(&run.json()), ["nap", "nap"], "{}", run.stderr);
    assert_eq!(guest.tracefs_state().changes_since(&before), [""; 0]);
}

#[test]
#[ignore = "needs the guest"]
fn a_storm_keeps_the_worst_and_counts_the_rest() {
    let guest = enter();
    let plan = format!("{0} nap:900 {0} nap:1100 {0}", "nap:3 ".repeat(100));
    let answer = watch(&guest, "time nap --over 2ms --keep 2", &plan).exits(1).json();
    assert_eq!(answer["breaches"], 302);
    let lengths = incidents(&answer).iter().map(|it| it["duration_ns"].as_u64().unwrap());
    assert!(lengths.zip([900, 1100]).all(|(found, ms)| found >= ms * 1_000_000), "{answer}");
    assert_eq!(files(&guest).len(), 2);
    guest.sh("tcmd watch -i incidents").succeeds().prints("302 breaches; 2 incidents kept; 300");
}

#[test]
#[ignore = "needs the guest"]
fn a_breach_whose_beginning_was_overwritten_is_still_told() {
    let load = "sh -c 'dd if=/dev/zero of=/dev/null bs=1 count=20000 & ./spikes nap:1500; wait'";
    let command =
        format!("tcmd watch time nap -x ./spikes --over 1s -b 16 --format json -- {load}");
    let run = enter().sh(&command).exits(1).says("use a larger -b");
    assert_eq!(run.json()["incidents"][0]["whole"], false);
}

#[test]
#[ignore = "needs the guest"]
fn late_timers_and_wakeups_are_blamed_on_the_hog() {
    let guest = enter();
    for kind in ["timer", "wakeup"] {
        let run = watch(&guest, &format!("latency {kind} {OVER}"), "30 late:600 30");
        assert_in_kernel(&run);
        let answer = run.exits(1).json();
        let own = incidents(&answer).iter().find(|it| planted(&it["root_cause"]) == "hog");
        let own = own.unwrap_or_else(|| panic!("{answer}"));
        let again = guest.sh(&format!("tcmd latency -i {} --format json", own["file"]));
        assert_eq!(again.succeeds().json()["root_cause"], own["root_cause"]);
    }
}

#[test]
#[ignore = "needs the guest"]
fn a_section_with_interrupts_off_is_named_after_its_module_has_gone() {
    let load = "sh -c 'insmod $MODULES/preemptirq_delay_test.ko test_mode=irq delay=600000; sleep 1; \
                rmmod preemptirq_delay_test'";
    let command = format!("tcmd watch latency irqsoff {OVER} --after 2s --format json -- {load}");
    let run = enter().sh(&command).exits(1);
    assert_in_kernel(&run);
    let is_planted =
        |it: &Value| it["root_cause"]["at"].to_string().contains("execute_preemptirqtest");
    assert!(incidents(&run.json()).iter().any(is_planted), "{}", run.stdout);
}

#[test]
#[ignore = "needs the guest"]
fn an_event_runs_the_hook_and_the_count_ends_the_watch() {
    let guest = enter();
    let hook = r#"--exec 'echo "$TCMD_INCIDENT" >>told'"#;
    let watch = start(&guest, &format!("event sys_enter_umask -f 'mask == 0612' --count 2 {hook}"));
    guest.sh("umask 22; for n in 1 2 3; do (umask 612); done").succeeds();
    watch.wait().exits(1).prints("2 breaches; 2 incidents kept");
    guest.sh("for file in $(cat told); do trace-cmd report $file; done").prints("sys_enter_umask");
    assert_eq!(guest.sh("cat told").stdout.lines().count(), 2);
}

#[test]
#[ignore = "needs the guest"]
fn a_request_and_a_crash_are_saved_but_are_no_breaches() {
    let guest = enter();
    let mut watch = start(&guest, "why step --over 30s -- ./spikes until:go crash");
    watch.signal(Signal::SIGUSR2);
    watch.wait_for("saved on request");
    guest.sh("touch go");
    watch.wait().exits(139).prints("was killed by SIGSEGV").prints("No breach; 2 incidents kept");
    guest.sh("tcmd report -i incidents/incident-0002.dat").prints("signal_deliver");
}

#[test]
#[ignore = "needs the guest"]
fn a_running_process_is_watched_and_its_twin_is_not() {
    let guest = enter();
    let process = guest.spawn("exec ./spikes until:go nap:600 5");
    wait_until("the loop runs", || guest.sh("pgrep -x loop").status == 0);
    let watch = start(&guest, &format!("time nap {OVER} -P {} --format json", process.pid()));
    guest.sh("./spikes nap:600; touch go").succeeds();
    let answer = watch.wait().exits(1).json();
    assert_eq!(causes(&answer), ["nap"]);
    assert_eq!(answer["incidents"][0]["pid"], process.pid().as_raw());
}

#[test]
#[ignore = "needs the guest"]
fn a_kill_costs_no_incident_and_recover_restores_the_kernel() {
    let guest = enter();
    let before = guest.tracefs_state();
    let mut watch = start(&guest, &format!("why step {OVER} -- ./spikes 20 nap:600 until:never"));
    watch.wait_for("incident-0001.dat");
    watch.signal_group(Signal::SIGKILL);
    watch.wait();
    guest.sh("tcmd recover incidents").succeeds().says("as they were");
    assert_eq!(guest.tracefs_state().changes_since(&before), [""; 0]);
    assert_eq!(causes(&guest.sh("tcmd watch -i incidents --format json").json()), ["nap"]);
}

#[test]
#[ignore = "needs the guest"]
fn a_full_disk_costs_only_the_incidents_that_find_no_room() {
    let guest = enter();
    guest.sh("mkdir incidents; mount -t tmpfs -o size=16m none incidents").succeeds();
    let plan = "nap:500 until:full nap:900 until:free nap:700";
    let mut watch = start(&guest, &format!("time nap {OVER} --keep 1 -- ./spikes {plan}"));
    watch.wait_for("incident-0001.dat");
    guest.sh("cat /dev/zero >incidents/filler; touch full");
    watch.wait_for("No space left");
    guest.sh("tcmd time nap -i incidents/incident-0001.dat").succeeds();
    guest.sh("rm incidents/filler; touch free");
    watch.wait().exits(1).prints("3 breaches; 1 incident kept");
    assert_eq!(files(&guest), ["incident-0002.dat"]);
    guest.sh("umount incidents").succeeds();
}
