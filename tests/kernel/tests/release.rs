//! The released JSON keys of the commands that need a kernel. `tests/release` has the others.
// programs: none
#![cfg(target_arch = "x86_64")]

use kernel_tests::Guest;

#[test]
#[ignore = "needs the guest"]
fn released_json_keys_are_kept() {
    let guest = Guest::enter();
    for (command, object, keys) in [
        ("doctor --format json", "/checks/0", "name ok detail remedy"),
        ("perf list --format json sw", "/events/0", "name aliases kind"),
        ("perf stat --format json true", "", "subject runs elapsed_ns user_ns system_ns"),
        (
            "perf stat --format json true",
            "/counters/0",
            "event count error_percent running_ns running_percent",
        ),
        (
            "stream --format json -e sched_process_exec /bin/true",
            "",
            "ts cpu pid comm system event fields",
        ),
    ] {
        let printed = guest.sh(&format!("tcmd {command}")).succeeds().json_lines().remove(0);
        for key in keys.split(' ') {
            let path = format!("{object}/{key}");
            assert!(printed.pointer(&path).is_some(), "`{command}` has no {path}: {printed}");
        }
    }
}
