//! A recording comes through signals, death, a full disk and other users of the kernel.
// programs: record
#![cfg_attr(not(target_arch = "x86_64"), allow(unused_imports, reason = "fewer tests run there"))]

mod recording;

use std::thread::sleep;
use std::time::Duration;

use kernel_tests::Signal::{SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGSTOP, SIGTERM};
use recording::{GETPPID, Rig, assert_run, lines_with, number_before, numbers};

/// A small file system on `disk`, unmounted on drop.
struct SmallDisk<'a>(&'a Rig);

impl<'a> SmallDisk<'a> {
    fn mount(rig: &'a Rig, size: &str) -> Self {
        rig.sh(&format!("mkdir -p disk && mount -t tmpfs -o size={size} none disk")).succeeds();
        Self(rig)
    }
}

impl Drop for SmallDisk<'_> {
    fn drop(&mut self) {
        self.0.sh("umount disk");
    }
}

#[test]
#[ignore = "needs the guest"]
fn every_stop_signal_leaves_a_whole_file_and_ends_the_command() {
    let rig = Rig::new();
    let command = "sh -c './load markers 500; sleep 600 & echo $! > pid; echo ready; wait'";
    for (signal, to_group) in [(SIGINT, true), (SIGTERM, false), (SIGHUP, true), (SIGHUP, false)] {
        let mut recorder = rig.spawn(&format!("exec tcmd record -e {GETPPID} {command}"));
        recorder.wait_for("ready");
        let sleeper = format!("/proc/{}/cmdline", rig.read("pid").trim());
        for _ in 0..2 {
            if to_group {
                recorder.signal_group(signal)
            } else {
                recorder.signal(signal)
            }
            sleep(Duration::from_millis(30));
        }
        kernel_tests::wait_until("the recorder ends", || recorder.has_ended());
        // A shell's background job ignores SIGINT, and is an orphan once the shell has died of it.
        assert!(signal == SIGINT || std::fs::read(sleeper).unwrap_or_default().is_empty());
        recorder.wait().succeeds();
        rig.assert_markers("trace.dat", 500);
        rig.assert_restored();
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn a_command_that_ignores_signals_is_killed_when_time_is_up() {
    let rig = Rig::new();
    let command = "env --ignore-signal=TERM sleep 601";
    rig.sh(&format!("tcmd record -e {GETPPID} --duration 1 {command}")).succeeds();
    rig.sh("pgrep -xf 'sleep 601'").exits(1);
}

#[test]
#[ignore = "needs the guest"]
fn recover_joins_the_spool_and_the_kernel_after_kill_9() {
    let rig = Rig::new();
    for mode in ["", "--compress-later --temp /tmp"] {
        let recorder = rig.start(&format!("-e {GETPPID} -b 256 {mode}"));
        rig.sh("./load markers 4000").succeeds();
        rig.wait_until_delivered();
        recorder.signal(SIGKILL);
        recorder.wait().exits(137);
        rig.sh("./load markers 100 0 late").succeeds();
        rig.sh("tcmd record -e sched_switch true").exits(1).says("tcmd recover");
        rig.sh("tcmd recover trace.dat").succeeds();
        let report = rig.report("");
        assert_run(&numbers(&report, "mark"), 0, 4000);
        assert_run(&numbers(&report, "late"), 0, 100);
        assert_eq!(lines_with(&report, "tracing_mark_write"), 4100);
        assert_eq!(rig.files(), ["trace.dat"]);
        rig.assert_restored();
        rig.sh("rm trace.dat; tcmd recover trace.dat").exits(1).says("no unfinished recording");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn any_later_run_notices_a_dead_recording() {
    let rig = Rig::new();
    rig.sh(&format!("tcmd record -e {GETPPID} sh -c 'kill -9 $PPID'")).exits(137);
    rig.sh("tcmd list -t").succeeds().says("tcmd recover");
    rig.sh("tcmd recover").succeeds();
    assert_eq!(rig.sh("tcmd list -t").succeeds().stderr, "");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn the_spool_alone_has_all_but_the_last_seconds() {
    let rig = Rig::new();
    let recorder = rig.start(&format!("-e {GETPPID}"));
    rig.sh("./load markers 20").succeeds();
    rig.wait_until_delivered();
    recorder.signal(SIGKILL);
    recorder.wait();
    // What a reboot does to the kernel, and a power cut to the file that was being written.
    rig.sh("echo > $T/trace; tcmd reset").succeeds();
    rig.sh("for f in trace.dat.spool/data/*; do printf torn >> $f; done").succeeds();
    rig.sh("tcmd recover trace.dat").succeeds();
    rig.assert_partial_markers("trace.dat", 20);
}

#[test]
#[ignore = "needs the guest"]
fn a_full_disk_stops_the_recording_and_keeps_both_files() {
    let rig = Rig::new();
    // The buffer holds all the markers, so none is overwritten however slow the reader is.
    let flags = format!("-e {GETPPID} -b 16384 -o disk/t.dat");
    for (size, least) in [("6m", 5000), ("1m", 500)] {
        let _disk = SmallDisk::mount(&rig, size);
        rig.sh(&format!("echo old > disk/t.dat; tcmd record {flags} taskset 1 ./load noise 60000"))
            .exits(1)
            .says("the disk is full");
        assert_eq!(rig.read("disk/t.dat.old"), "old\n");
        let markers = rig.markers("disk/t.dat");
        assert!(markers.len() > least, "{}", markers.len());
        assert_run(&markers, 0, markers.len() as u64);
    }
    let _disk = SmallDisk::mount(&rig, "128k");
    rig.sh(&format!("tcmd record {flags} touch disk/ran")).exits(1).says("no room");
    assert_eq!(rig.sh("ls -A disk").stdout, "");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn a_disk_that_someone_else_fills_still_gets_the_file() {
    let rig = Rig::new();
    let _disk = SmallDisk::mount(&rig, "16m");
    let command = "sh -c './load markers 300; cat /dev/zero > disk/hog; sleep 600'";
    rig.sh(&format!("tcmd record -e {GETPPID} -o disk/t.dat {command}"))
        .exits(1)
        .says("the disk is full");
    rig.assert_markers("disk/t.dat", 300);
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn only_a_recording_that_succeeds_moves_the_old_file() {
    let rig = Rig::new();
    rig.sh("echo old > trace.dat").succeeds();
    rig.sh("tcmd record -e sched_switch no-such-command").exits(1).says("no-such-command");
    rig.sh("tcmd record -e sched_switch -f 'nonesuch == 1' touch ran").exits(1).says("nonesuch");
    rig.sh("tcmd record -e sched_switch -f 'pid == 1' -e sched_wakeup -f 'pid == 1' touch ran")
        .exits(1)
        .says("Field not found");
    rig.sh("tcmd record -e sched_switch -R snapshot touch ran").exits(1).says("extract -s");
    let foreign = r"cp /bin/true /tmp/arm; printf '\50' | dd of=/tmp/arm bs=1 seek=18 conv=notrunc";
    rig.sh(&format!("{foreign}; tcmd record -e sched_switch /tmp/arm"))
        .exits(1)
        .says("another processor");
    rig.sh("tcmd record -e sched_switch -o /proc/x.dat touch ran").exits(1).says("/proc/x.dat");
    rig.sh("tcmd record -e sched_switch --user nonesuch touch ran").exits(1).says("nonesuch");
    assert_eq!(rig.files(), ["trace.dat"]);
    assert_eq!(rig.read("trace.dat"), "old\n");
    rig.sh("tcmd record -e sched_switch sh -c 'exit 7'").exits(7);
    assert_eq!(rig.files(), ["trace.dat", "trace.dat.old"]);
    assert_eq!(rig.read("trace.dat.old"), "old\n");
}

#[test]
#[ignore = "needs the guest"]
fn an_overrun_is_counted_exactly() {
    let rig = Rig::new();
    for overwrite in ["overwrite", "nooverwrite"] {
        let recorder =
            rig.start(&format!("-e sys_enter_reboot -b 16 -O {overwrite} --fail-on-loss"));
        recorder.signal(SIGSTOP);
        rig.sh("taskset 2 ./load markers 2000").succeeds();
        recorder.signal(SIGCONT);
        recorder.signal(SIGINT);
        let recorded = recorder.wait().exits(1).says("-b ");
        let report = rig.sh("tcmd report").succeeds();
        let lost = 2000 - numbers(&report.stdout, "mark").len() as u64;
        assert_eq!(number_before(&recorded, "events were lost"), lost);
        recorded.says(&format!("CPU 1: {lost} lost"));
        report.says(&lost.to_string());
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn someone_elses_tracing_stays_whole() {
    let mut rig = Rig::new();
    rig.write_tracefs("set_event", "sys_enter_reboot");
    rig.sh("./load markers 50 0 theirs").succeeds();
    rig.accept_state();
    let recorded =
        rig.sh(&format!("tcmd record -e {GETPPID} ./load syscalls 77")).succeeds().says("instance");
    assert_eq!(number_before(&recorded, "syscalls:"), 77);
    assert_eq!(lines_with(&rig.report(""), GETPPID), 77);
    assert_run(&numbers(&rig.read_tracefs("trace"), "theirs"), 0, 50);
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn two_recorders_each_get_everything() {
    let rig = Rig::new();
    let first = rig.start(&format!("-e {GETPPID} -o first.dat"));
    rig.sh("tcmd record -e sched_switch -o first.dat true").exits(1).says("another tcmd");
    rig.sh("tcmd extract -o stolen.dat").exits(1);
    let second = rig.start(&format!("-e {GETPPID} -o second.dat"));
    rig.sh("./load syscalls 3000; true").succeeds();
    for (recorder, file) in [(first, "first.dat"), (second, "second.dat")] {
        recorder.signal(SIGTERM);
        recorder.wait().succeeds();
        assert_eq!(lines_with(&rig.report(&format!("-i {file}")), " load-"), 3000);
    }
}

#[test]
#[ignore = "needs the guest"]
fn names_outlive_their_tasks_and_modules() {
    let rig = Rig::new();
    rig.sh(&format!("tcmd record -e {GETPPID} --cmdlines-size 128 ./load tasks 400")).succeeds();
    let report = rig.report("");
    assert!((0..400).all(|n| report.contains(&format!(" task{n}-"))), "{report}");

    let delay = recording::IRQ_DELAY.replace("50000", "1000");
    let flags = "-e irq_disable -f 'comm == \"irq_test\"'";
    rig.sh(&format!("tcmd record {flags} -T sh -c '{delay}; {delay}'")).succeeds();
    assert!(lines_with(&rig.report(""), "preemptirq_delay_run") >= 20);
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn hidden_symbols_cost_one_warning_and_no_events() {
    let rig = Rig::new();
    let setting = "/proc/sys/kernel/kptr_restrict";
    let record = format!("tcmd record -e {GETPPID} ./load markers 10");
    let recorded = rig.sh(&format!("echo 2 > {setting}; {record}; echo 0 > {setting}"));
    assert_eq!(lines_with(&recorded.stderr, "kptr_restrict"), 1, "{}", recorded.stderr);
    rig.assert_markers("trace.dat", 10);
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn a_file_that_cannot_take_its_place_on_a_full_disk_is_kept() {
    let rig = Rig::new();
    let _disk = SmallDisk::mount(&rig, "4m");
    let command = "sh -c 'mkdir disk/t.dat.old; ./load noise 200000'";
    rig.sh(&format!(
        "touch disk/t.dat; tcmd record -e {GETPPID} -b 512 -r 10 -o disk/t.dat {command}"
    ))
    .exits(1)
    .says("the data is kept");
    rig.sh("rmdir disk/t.dat.old; tcmd recover disk/t.dat").succeeds();
    assert!(rig.markers("disk/t.dat").len() > 2000);
}

#[test]
#[ignore = "needs the guest"]
fn a_latency_tracer_beside_events_keeps_the_markers_and_a_short_section() {
    let rig = Rig::new();
    rig.sh("tcmd record -p irqsoff -e sched_switch ./load markers 50")
        .succeeds()
        .says("the worst section");
    assert_run(&numbers(&rig.report("--events-only"), "mark"), 0, 50);
}
