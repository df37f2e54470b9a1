//! The everyday recordings. `host_record` shows the files that they keep to trace-cmd.
// programs: record
#![cfg_attr(not(target_arch = "x86_64"), allow(unused_imports, reason = "fewer tests run there"))]

mod recording;

use recording::{GETPPID, IRQ_DELAY, Rig, WORST_IRQ_DELAY, lines_with, number_before};

#[test]
#[ignore = "needs the guest"]
fn an_injected_irqsoff_delay_is_on_the_first_screen() {
    let rig = Rig::new();
    let recorder = rig.start("-p irqsoff");
    rig.sh(WORST_IRQ_DELAY).succeeds();
    recorder.signal_group(kernel_tests::Signal::SIGINT);
    recorder.wait().succeeds().says("the worst section took").says("can miss a longer section");
    let report = rig.report("");
    let screen = report.lines().take(24).collect::<Vec<_>>().join("\n");
    let json = rig.sh("tcmd report --format json").succeeds().json();
    let latency_us = json["latency_us"].as_u64().unwrap();
    assert!(latency_us >= 500_000, "{json}");
    assert!(screen.contains("preemptirqtest"), "{screen}");
    let (unit, rounding) = if latency_us < 1_000_000 { (1000, 50) } else { (1_000_000, 500) };
    let shown = [latency_us, latency_us + rounding].map(|us| format!(" {}.", us / unit));
    assert!(shown.iter().any(|number| screen.contains(number)), "{screen}");
    rig.sh("mv trace.dat irqsoff.dat").succeeds();
    rig.keep("irqsoff.dat");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn events_are_recorded_beside_a_latency_tracer() {
    let rig = Rig::new();
    let command = format!("sh -c './load syscalls 5; {WORST_IRQ_DELAY}'");
    let flags = format!("-p irqsoff -d -e sched_switch -e {GETPPID}");
    let recorded = rig.sh(&format!("tcmd record {flags} {command}")).succeeds();
    assert!(number_before(&recorded, &format!("syscalls:{GETPPID}")) >= 5);
    let report = rig.report("");
    assert!(report.contains("preemptirqtest") && report.contains("sched_switch"), "{report}");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn every_other_latency_tracer_finds_its_section() {
    let rig = Rig::new();
    let delay = IRQ_DELAY.replace("=irq", "=preempt");
    let deadline = "chrt -d --sched-runtime 5000000 --sched-deadline 20000000 0 sleep 0.1";
    for (tracer, command, least_us) in [
        ("preemptoff", delay.as_str(), 50_000),
        ("preemptirqsoff", delay.as_str(), 50_000),
        ("wakeup", "nice -n -5 sleep 0.1", 1),
        ("wakeup_rt", "chrt -f 50 sleep 0.1", 1),
        ("wakeup_dl", deadline, 1),
    ] {
        rig.sh(&format!("tcmd record -p {tracer} -d sh -c '{command}'")).succeeds();
        let json = rig.sh("tcmd report --format json").succeeds().json();
        assert_eq!(json["tracer"], tracer);
        assert!(json["latency_us"].as_u64() >= Some(least_us), "{json}");
    }
}

#[test]
#[ignore = "needs the guest"]
fn the_function_tracer_keeps_to_its_filter() {
    let rig = Rig::new();
    rig.sh("tcmd record -p function -l 'vfs_*' -n vfs_read -o function.dat ./load markers 10")
        .succeeds();
    let report = rig.report("-i function.dat");
    let calls: Vec<_> = report.lines().filter(|line| line.contains("function:")).collect();
    assert!(calls.iter().all(|line| line.contains(" vfs_")), "{report}");
    assert!(!calls.iter().any(|line| line.ends_with(" vfs_read")), "{report}");
    assert_eq!(
        calls.iter().filter(|l| l.contains("load-") && l.ends_with(" vfs_write")).count(),
        10
    );
    rig.keep("function.dat");
}

#[test]
#[ignore = "needs the guest"]
fn the_graph_tracer_sees_each_write_of_dd() {
    let rig = Rig::new();
    let dd = "dd if=/dev/zero of=out bs=512 count=10";
    let flags = "-p function_graph -b 50000 --fail-on-loss -o graph.dat";
    rig.sh(&format!("tcmd record {flags} {dd}")).succeeds();
    rig.keep("graph.dat");
}

#[test]
#[ignore = "needs the guest"]
fn interrupts_enter_and_exit() {
    let rig = Rig::new();
    let flags = "-e irq:irq_handler_exit -e irq:irq_handler_entry -o irq.dat";
    let disk_work = "dd if=/dev/zero of=out bs=4096 count=1 conv=fsync";
    let recorded = rig.sh(&format!("tcmd record {flags} {disk_work}")).succeeds();
    let report = rig.report("-i irq.dat");
    for event in ["irq_handler_entry", "irq_handler_exit"] {
        let hits = number_before(&recorded, &format!("irq:{event}"));
        assert!(hits > 0);
        assert_eq!(lines_with(&report, event) as u64, hits);
    }
    rig.keep("irq.dat");
}

#[test]
#[ignore = "needs the guest"]
fn a_million_system_calls_are_a_million_events() {
    let rig = Rig::new();
    let flags = format!("-e {GETPPID} -b 30000 --fail-on-loss -o million.dat");
    let recorded = rig.sh(&format!("tcmd record {flags} ./load syscalls 1000000")).succeeds();
    assert_eq!(number_before(&recorded, "syscalls:"), 1_000_000);
    rig.keep("million.dat");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn a_task_whose_only_event_is_its_exit_has_its_own_name() {
    let rig = Rig::new();
    rig.sh("tcmd record -e sched_switch -f 'prev_comm == \"load\"' ./load tasks 0").succeeds();
    assert!(rig.sh("trace-cmd report").succeeds().stdout.contains(" load-"));
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn a_thread_is_recorded_with_its_process() {
    let rig = Rig::new();
    let record = || {
        let recorder = rig.start("-e sched_switch");
        std::thread::sleep(std::time::Duration::from_millis(10));
        recorder.signal_group(kernel_tests::Signal::SIGINT);
        recorder.wait().succeeds();
        std::fs::read_link("/proc/thread-self").unwrap()
    };
    let own = std::thread::scope(|scope| scope.spawn(record).join().unwrap());
    let (process, thread) = own.to_str().unwrap().split_once("/task/").unwrap();
    let trace = trace_format::Trace::open(rig.path("trace.dat")).unwrap();
    let listed = &trace.metadata().extras().notes["tgids"];
    assert!(listed.lines().any(|line| line == format!("{thread} {process}")), "{listed}");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn an_event_without_hits_is_a_warning() {
    let rig = Rig::new();
    rig.sh("tcmd record -e sys_enter_reboot true").succeeds().says("sys_enter_reboot had no hits");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn mistakes_get_a_clear_error_and_change_nothing() {
    let rig = Rig::new();
    rig.sh("tcmd record -e sched_swich true").exits(1).says("sched_switch");
    rig.sh("tcmd record -p irqoff true").exits(1).says("irqsoff");
    rig.sh("tcmd record -p mmiotrace true").exits(1).says("CONFIG_MMIOTRACE");
    rig.sh("tcmd record true").exits(2).says("nothing to trace");
    rig.sh("tcmd record -e sched --proc-map true").exits(2).says("--proc-map");
    assert_eq!(rig.files(), [""; 0]);
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn without_root_or_tracefs_the_error_says_so() {
    let rig = Rig::new();
    rig.sh("setpriv --reuid 65534 tcmd record -e sched_switch true").exits(1).says("root");
    let unmounted = "umount -l /sys/kernel/tracing /sys/kernel/debug; tcmd record -e sched true";
    rig.sh(&format!("unshare -m sh -c '{unmounted}'")).exits(1).says("mount -t tracefs");
    assert_eq!(rig.files(), [""; 0]);
}
