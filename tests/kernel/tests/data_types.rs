//! Recordings whose samples name an access, kept for `host_data_types`: a board's tcmd finds no types.
// programs: types

use kernel_tests::Guest;

fn record(flags: &str, name: &str) {
    let guest = Guest::enter();
    guest.sh("cp $PROGRAMS/touches /tmp/touches && cp $PROGRAMS/touches touches.elf").succeeds();
    guest.sh(&format!("tcmd perf record {flags} -o {name} /tmp/touches")).succeeds();
    guest.keep(name);
    guest.keep("touches.elf");
}

#[test]
#[ignore = "needs the guest"]
fn page_faults_are_recorded_with_their_addresses() {
    record("-e page-faults -c 1 -d", "faults.data");
}

/// x86 reports a watchpoint at the instruction after the access.
#[test]
#[ignore = "needs the guest"]
#[cfg(target_arch = "x86_64")]
fn a_watchpoint_on_the_heap_is_recorded() {
    record("-e mem:0x20000004/4:w:u -c 1", "watched.data");
}

#[test]
#[ignore = "needs the guest"]
fn a_busy_kernel_is_recorded() {
    let guest = Guest::enter();
    let work = "sh -c 'for i in $(seq 30); do cat /proc/self/status >/dev/null; done'";
    guest.sh(&format!("tcmd perf record -e cpu-clock:k -F 1999 -o kernel.data {work}")).succeeds();
    guest.keep("kernel.data");
}
