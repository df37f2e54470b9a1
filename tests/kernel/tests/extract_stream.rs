//! `tcmd extract`, `tcmd stream`, and the tracers that measure noise and disks.
// programs: record
#![cfg_attr(not(target_arch = "x86_64"), allow(unused_imports, reason = "fewer tests run there"))]

mod recording;

use kernel_tests::Signal::SIGINT;
use recording::{GETPPID, Rig, WORST_IRQ_DELAY, assert_run, lines_with, numbers};

#[test]
#[ignore = "needs the guest"]
fn extract_makes_sure_of_the_output_before_it_empties_the_buffer() {
    let rig = Rig::new();
    let event = format!("$T/events/syscalls/{GETPPID}/enable");
    // This makes a fresh kernel give the buffer its size.
    rig.write_tracefs("current_tracer", "nop");
    rig.sh(&format!("./load markers 3000; echo 1 > {event}; ./load syscalls 7; echo 0 > {event}"))
        .succeeds();
    rig.sh("tcmd extract -o /proc/x.dat").exits(1);
    rig.sh("tcmd extract").succeeds();
    let report = rig.report("");
    assert_run(&numbers(&report, "mark"), 0, 3000);
    assert_eq!(lines_with(&report, GETPPID), 7, "the format of an event that is off again");
    assert_eq!(numbers(&rig.read_tracefs("trace"), "mark").len(), 0);
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn extract_takes_only_the_buffers_that_it_is_told_to() {
    let mut rig = Rig::new();
    let fill = "for name in a b; do mkdir -p $T/instances/$name; \
                MARKER=$T/instances/$name/trace_marker ./load markers 20 0 in_$name; done";
    rig.sh(&format!("{fill}; ./load markers 20")).succeeds();
    rig.accept_state();
    let counts = |flags: &str| {
        rig.sh(&format!("tcmd extract {flags}")).succeeds();
        let report = rig.report("");
        ["mark", "in_a", "in_b"].map(|tag| numbers(&report, tag).len())
    };
    assert_eq!(counts("-B a"), [0, 20, 0]);
    assert_eq!(counts("-a -t"), [20, 0, 20]);
    rig.sh("tcmd extract -B nonesuch").exits(1).says("nonesuch");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn extract_reads_a_snapshot_and_leaves_the_live_buffer() {
    let rig = Rig::new();
    rig.sh("echo 0 > $T/snapshot; tcmd extract -s").exits(1).says("no snapshot");
    rig.sh("./load markers 600; echo 1 > $T/snapshot; ./load markers 5 0 live").succeeds();
    rig.sh("tcmd extract -s && echo 0 > $T/snapshot").succeeds();
    rig.assert_markers("trace.dat", 600);
    assert_run(&numbers(&rig.read_tracefs("trace"), "live"), 0, 5);
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn extract_and_recover_save_a_latency_tracers_section() {
    let rig = Rig::new();
    let start = "echo 0 > $T/options/function-trace; echo irqsoff > $T/current_tracer";
    let end = "echo nop > $T/current_tracer; echo 1 > $T/options/function-trace";
    rig.sh(&format!("{start}; {WORST_IRQ_DELAY}; tcmd extract -p irqsoff && {end}")).succeeds();
    assert!(rig.report("").contains("irq_test"));

    let recorder = rig.start("-p irqsoff -d -o killed.dat");
    rig.sh(&format!("{WORST_IRQ_DELAY}; kill -9 {}", recorder.pid())).succeeds();
    recorder.wait();
    rig.sh("tcmd recover").succeeds();
    assert!(rig.report("-i killed.dat").contains("irq_test"));
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn stream_shows_a_lone_marker_without_waiting_for_another() {
    let rig = Rig::new();
    let mut stream =
        rig.spawn(&format!("exec tcmd stream -e {GETPPID} sh -c 'echo ready; sleep 600'"));
    stream.wait_for("ready");
    for n in 0..5 {
        rig.write_tracefs("trace_marker", &format!("mark={n};"));
        stream.wait_for(&format!("mark={n};"));
    }
    stream.signal(SIGINT);
    stream.wait().succeeds();
}

#[test]
#[ignore = "needs the guest"]
fn stream_merges_cpus_in_order_with_task_names() {
    let rig = Rig::new();
    let both =
        "taskset 1 ./load markers 1500 0 a & taskset 2 ./load markers 1500 0 b; wait; exit 5";
    let streamed =
        rig.sh(&format!("tcmd stream --format json -e sys_enter_reboot sh -c '{both}'")).exits(5);
    assert_run(&numbers(&streamed.stdout, "a"), 0, 1500);
    assert_run(&numbers(&streamed.stdout, "b"), 0, 1500);
    let events = streamed.json_lines();
    assert!(events.is_sorted_by_key(|event| event["ts"].as_u64().unwrap()));
    assert!(events.iter().all(|event| event["comm"] == "load"));
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn stream_ends_quietly_with_its_reader() {
    let rig = Rig::new();
    let stream = "tcmd stream -p nop sh -c './load markers 1; sleep 600'";
    let piped = rig.sh(&format!("set -o pipefail; {stream} | head -n 1")).succeeds();
    assert_eq!(piped.prints("mark=0;").stderr, "");
    rig.sh("tcmd stream -p irqsoff").exits(2).says("tcmd record -p irqsoff");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn the_noise_tracers_record_their_samples() {
    let rig = Rig::new();
    let short_periods = "echo 50000 > $T/osnoise/runtime_us; echo 100000 > $T/osnoise/period_us; \
                         echo 20000 > $T/hwlat_detector/width; echo 100000 > $T/hwlat_detector/window";
    rig.sh(short_periods).succeeds();
    let until_a_sample = r#"sh -c 'until grep -qE "^(entries|read events): [1-9]" $T/per_cpu/*/stats
        do sleep 0.1; done'"#;
    for (tracer, word) in [("hwlat", "inner"), ("osnoise", "noise"), ("timerlat", "latency")] {
        let recorded = rig.sh(&format!("tcmd record -p {tracer} {until_a_sample}")).succeeds();
        let samples = recording::number_before(&recorded, &format!("{tracer} tracer"));
        let report = rig.report("");
        assert!(samples > 0);
        assert_eq!(lines_with(&report, &format!(" {tracer}:")) as u64, samples, "{report}");
        assert!(report.contains(word), "{report}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn the_blk_tracer_records_a_read_of_a_known_sector() {
    let rig = Rig::new();
    let switch = "/sys/block/vda/trace/enable";
    let read = "dd if=/dev/vda of=/dev/null iflag=direct bs=4096 skip=1543 count=1";
    rig.sh(&format!("echo 1 > {switch}; tcmd record -p blk {read} && echo 0 > {switch}"))
        .succeeds();
    let report = rig.report("");
    assert!(report.contains("12344 + 8"), "{report}");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn an_extract_tells_of_its_own_losses_only() {
    let rig = Rig::new();
    let marks = "MARKER=$T/instances/small/trace_marker taskset 1 ./load markers";
    rig.sh("mkdir $T/instances/small; echo 8 > $T/instances/small/buffer_size_kb").succeeds();
    let first = rig.sh(&format!("{marks} 2000; tcmd extract -B small")).succeeds();
    let kept = rig.markers("trace.dat").len() as u64;
    assert_eq!(kept + recording::number_before(&first, "lost"), 2000);
    rig.sh(&format!("{marks} 3; tcmd extract -B small")).succeeds().says("3 events, 0 lost");
    assert_eq!(rig.sh("tcmd report && rmdir $T/instances/small").succeeds().stderr, "");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the guest"]
fn a_signal_ends_a_stream_that_nobody_reads() {
    let rig = Rig::new();
    let stream = "exec tcmd stream -p nop sh -c './load markers 5000; touch up; sleep 600'";
    let stream = rig.spawn(&format!("mkfifo stalled; {stream} 1<>stalled"));
    rig.wait_for_file("up");
    stream.signal(SIGINT);
    stream.wait().exits(1).says("nothing reads");
}
