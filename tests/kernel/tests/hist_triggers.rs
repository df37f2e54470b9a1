//! Hist triggers' tables in a file, `sqlhist` and `profile`, against a counted workload.
// programs: none

use kernel_tests::Guest;
use serde_json::{Value, json};

/// Seven writes of a size that nothing else has.
const WRITES: &str = "dd if=/dev/zero of=/dev/null bs=1234 count=7 2>/dev/null";

fn tables(guest: &Guest) -> Value {
    guest.sh("tcmd report --hist --format json").succeeds().json()["tables"].take()
}

#[test]
#[ignore = "needs the guest"]
fn a_recording_keeps_the_table_of_its_trigger() {
    let guest = Guest::enter();
    let before = guest.tracefs_state();
    let trigger = "-e sys_enter_write -R 'hist:keys=fd:vals=count if count == 1234'";
    guest.sh(&format!("tcmd record {trigger} {WRITES}")).succeeds();
    let entry = json!({"keys": {"fd": "1"}, "values": {"hitcount": 7, "count": 7 * 1234}});
    assert_eq!(tables(&guest)[0]["entries"], json!([entry]));
    guest.sh("tcmd report").succeeds().prints("# event histogram of syscalls:sys_enter_write");
    assert_eq!(guest.tracefs_state().changes_since(&before), [""; 0]);
}

#[test]
#[ignore = "needs the guest"]
fn extract_keeps_the_table_of_sqlhist_as_the_kernel_prints_it() {
    let guest = Guest::enter();
    let statement = "SELECT CAST(count AS log2) FROM sys_enter_write WHERE count == 1234";
    let script = format!(
        "set -e; tcmd sqlhist -e -B sizes '{statement}' >&2; {WRITES}
        cat $T/instances/sizes/events/syscalls/sys_enter_write/hist
        tcmd extract -B sizes; tcmd reset -B sizes -d >&2"
    );
    let kernel = guest.sh(&script).succeeds().prints("2^11 } hitcount:          7").stdout;
    let ours = guest.sh("tcmd report --hist").succeeds().prints("sys_enter_write in sizes").stdout;
    assert!(ours.lines().skip(2).eq(kernel.lines().skip(1)), "{ours}{kernel}");
}

#[test]
#[ignore = "needs the guest"]
fn a_join_raises_an_event_for_each_pair_and_a_refused_one_leaves_nothing() {
    let guest = Guest::enter();
    let before = guest.tracefs_state();
    let join = "FROM sys_enter_write a JOIN sys_exit_write b ON a.common_pid = b.common_pid \
                WHERE a.count == 1234";
    // Only the kernel objects to the two units, and only at the last step.
    let mixed = format!("tcmd sqlhist -e 'SELECT b.TIMESTAMP - a.TIMESTAMP_USECS AS t {join}'");
    guest.sh(&mixed).exits(1).says("units");
    assert_eq!(guest.tracefs_state().changes_since(&before), [""; 0]);

    let select = "SELECT a.count AS asked, b.ret, TIMESTAMP_DELTA AS ns";
    guest.sh(&format!("tcmd sqlhist -e -n written '{select} {join}'")).succeeds();
    guest.sh(&format!("tcmd record -e written {WRITES}")).succeeds();
    guest.sh("tcmd reset").succeeds();
    let events = guest.sh("tcmd report --format json").succeeds().json_lines();
    assert_eq!(events.len(), 7);
    for fields in events.iter().map(|event| &event["fields"]) {
        assert!(fields["asked"] == 1234 && fields["ret"] == 1234 && fields["ns"] != 0, "{fields}");
    }
    assert_eq!(guest.read_tracefs("synthetic_events"), "");
}

#[test]
#[ignore = "needs the guest"]
fn a_profile_counts_the_calls_live_and_from_a_file() {
    let guest = Guest::enter();
    let flags = "-G --by-comm -H sys_enter_write,count/sys_exit_write,ret";
    let live = format!("tcmd profile --format json {flags} -F {WRITES}");
    let stored =
        format!("tcmd record --profile {flags} -F {WRITES} && tcmd report --profile --format json");
    for script in [live, stored] {
        let run = guest.sh(&script).succeeds();
        let answer = run.json();
        let task = answer["tasks"].as_array().unwrap().iter().find(|task| task["comm"] == "dd");
        let events = task.unwrap_or_else(|| panic!("{run:?}"))["events"].as_array().unwrap();
        let pair = events.iter().find(|event| event["event"] == "sys_enter_write:1234");
        assert_eq!(pair.map(|pair| &pair["count"]), Some(&json!(7)), "{run:?}");
        assert!(events.iter().all(|event| !event["event"].as_str().unwrap().contains("_entry:")));
    }
}
