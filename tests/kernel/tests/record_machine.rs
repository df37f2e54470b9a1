//! Recording on a machine with absent CPUs, few descriptors and a buffer that outlives a boot.
// programs: record
// guest: cpus=4 append=maxcpus=1 reserve_mem=4M:4096:trace trace_instance=boot@trace
#![cfg(target_arch = "x86_64")]

mod recording;

use recording::{GETPPID, Rig, assert_run, lines_with, numbers};

#[test]
#[ignore = "needs the guest"]
fn a_cpu_that_comes_online_in_mid_run_is_recorded() {
    let rig = Rig::new();
    let online = |cpu| format!("echo 1 > /sys/devices/system/cpu/cpu{cpu}/online");
    rig.sh(&format!("{}; {}", online(2), online(3))).succeeds();
    let command =
        format!("taskset 8 ./load syscalls 700; {}; taskset 2 ./load syscalls 500", online(1));
    rig.sh(&format!("tcmd record -e {GETPPID} sh -c '{command}'")).succeeds();
    assert_eq!(lines_with(&rig.report("--cpu 3"), " load-"), 700);
    assert_eq!(lines_with(&rig.report("--cpu 1"), " load-"), 500);
}

#[test]
#[ignore = "needs the guest"]
fn a_low_descriptor_limit_is_raised_or_named() {
    let rig = Rig::new();
    let record = format!("tcmd record -e {GETPPID} -B a -e {GETPPID} -B b -e {GETPPID}");
    rig.sh(&format!("ulimit -n 30; {record} sh -c 'ulimit -n'")).succeeds().prints("30");
    rig.sh(&format!("ulimit -n 30; setpriv --bounding-set -sys_resource {record} true"))
        .exits(1)
        .says("ulimit -n");
}

#[test]
#[ignore = "needs the guest"]
fn a_persistent_buffer_is_extracted_and_stays() {
    let rig = Rig::new();
    assert!(std::path::Path::new("/sys/kernel/tracing/instances/boot/last_boot_info").exists());
    rig.sh("MARKER=$T/instances/boot/trace_marker taskset 1 ./load markers 900").succeeds();
    rig.sh("tcmd extract -B boot").succeeds();
    assert_run(&numbers(&rig.report(""), "mark"), 0, 900);
}
