//! The README's commands give true values on the kernels that Debian ships.
// programs: answers crc perf watch
// kernels: 5.10-rt 6.1-rt newest arm64

mod profiling;

use kernel_tests::Guest;
use serde_json::json;

const MS: u64 = 1_000_000;

#[test]
#[ignore = "needs the guest"]
fn a_probed_variable_is_what_the_program_printed() {
    let guest = Guest::enter();
    let before = guest.tracefs_state();
    guest.install("crc_random");
    guest.install("crc_random.c");
    guest.sh("tcmd probe --source=./ -x ./crc_random -L main").succeeds().prints("printf(\"crc=");
    guest.sh("tcmd probe -x ./crc_random main:35 crc").succeeds();
    let run = guest.sh("tcmd record -e probe_crc_random:main_L35 ./crc_random 20").succeeds();
    let report = guest.sh("tcmd report").succeeds().stdout;
    let hits = report.lines().filter(|line| line.contains("crc_random-"));
    let recorded =
        Vec::from_iter(hits.flat_map(|line| line.split(' ').find(|it| it.starts_with("crc="))));
    assert_eq!((recorded.len(), &recorded), (20, &Vec::from_iter(run.stdout.lines())));
    guest.sh("tcmd probe -d 'probe_crc_random:*'").succeeds();
    assert_eq!(guest.tracefs_state().changes_since(&before), [""; 0]);
}

#[test]
#[ignore = "needs the guest"]
fn time_counts_every_call_and_why_names_the_sleep() {
    let guest = Guest::enter();
    let time = "tcmd time one_round --format json -- $PROGRAMS/late_loop sleep";
    let answer = guest.sh(time).succeeds().json();
    assert_eq!((&answer["count"], &answer["unfinished"]), (&json!(24), &json!(0)));
    assert!(answer["min_ns"].as_u64() >= Some(20 * MS), "{answer}");
    assert!(answer["max_ns"].as_u64() >= Some(170 * MS), "{answer}");

    let answer = guest.sh("tcmd why one_round --format json").succeeds().json();
    let causes = answer["causes"].as_array().unwrap().iter();
    // There is a row for each waker, and a real-time kernel's softirq has no name once preempted.
    let sleeps = causes.filter(|it| it["call"].as_str().is_some_and(|call| call.contains("poll")));
    assert_eq!(sleeps.map(|cause| cause["gaps"].as_u64().unwrap()).sum::<u64>(), 3, "{answer}");
}

#[test]
#[ignore = "needs the guest"]
fn watch_saves_each_spike_with_its_cause() {
    let guest = Guest::enter();
    let before = guest.tracefs_state();
    let watch = "tcmd watch time step --over 350ms --format json";
    let run = guest.sh(&format!("{watch} -- $PROGRAMS/spikes 30 hog:600 30 nap:500 30"));
    let answer = run.exits(1).json();
    let roots = answer["incidents"].as_array().unwrap().iter().map(|it| &it["root_cause"]);
    let roots = Vec::from_iter(roots.map(|root| json!([root["kind"], root["comm"]])));
    assert_eq!(roots, [json!(["preempted", "hog"]), json!(["system_call", "loop"])], "{answer}");
    assert_eq!(guest.tracefs_state().changes_since(&before), [""; 0]);
}

#[test]
#[ignore = "needs the guest"]
fn flame_shows_the_work_under_its_true_callers() {
    let guest = Guest::enter();
    let flame = "tcmd flame -F 499 --folded --samples --no-inline -- $PROGRAMS/split 700";
    let folded = guest.sh(flame).succeeds().stdout;
    let [heavy, light] =
        ["heavy", "light"].map(|caller| profiling::count(&folded, &["main", caller, "work"]));
    assert!(heavy > light && light > 0, "{folded}");
    assert_eq!(heavy + light, profiling::count(&folded, &["work"]), "{folded}");
}

#[test]
#[ignore = "needs the guest"]
fn a_system_call_is_recorded_as_an_event_a_probe_and_a_graph() {
    const READS: &str = "dd if=/dev/zero of=/dev/null bs=4321 count=7";
    let guest = Guest::enter();
    let lines_with = |flags: &str, text: &str| {
        guest.sh(&format!("tcmd record {flags} -F {READS}")).succeeds();
        guest.sh("tcmd report").succeeds().stdout.matches(text).count()
    };
    assert_eq!(lines_with("-e sys_enter_read -f 'count == 4321'", "sys_enter_read:"), 7);
    assert_eq!(lines_with("--kprobe 'vfs_read size=$arg3:u32'", "size=4321"), 7);
    assert_eq!(lines_with("-p function_graph -g read_zero", " read_zero("), 7);
}
