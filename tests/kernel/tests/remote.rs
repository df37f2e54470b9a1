//! `record -N` and `listen`, with each other and with trace-cmd, over the guest's loopback.
// programs: record

#![cfg(target_arch = "x86_64")]

mod recording;

use kernel_tests::{Running, Signal, wait_until};
use recording::{GETPPID, IRQ_DELAY, Rig};

/// Starts `tcmd listen -d in`, and gives its address.
fn listen(rig: &Rig) -> (Running, String) {
    let mut listener = rig.spawn("exec tcmd listen -p 0 -d in");
    listener.wait_for("loopback only");
    let said = listener.stderr();
    let address = said.split("listening on ").nth(1).unwrap().split(' ').next().unwrap();
    (listener, address.to_owned())
}

fn received(rig: &Rig, suffix: &str) -> Vec<String> {
    let names = rig.path("in").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let paths = names.map(|name| format!("in/{}", name.display()));
    paths.filter(|path| path.ends_with(suffix)).collect()
}

fn only_file(rig: &Rig) -> String {
    wait_until("the file is whole", || {
        !received(rig, ".dat").is_empty() && received(rig, ".spool").is_empty()
    });
    let [file] = received(rig, ".dat").try_into().unwrap();
    file
}

/// Writes 1,000 markers, and waits until they have arrived.
fn deliver_markers(rig: &Rig) {
    rig.sh("./load markers 1000").succeeds();
    rig.wait_until_delivered();
}

#[test]
#[ignore = "needs the guest"]
fn every_marker_goes_from_tcmd_to_tcmd() {
    let rig = Rig::new();
    let (_listener, address) = listen(&rig);
    let recorded = rig
        .sh(&format!("tcmd record -N {address} -t -e sched_switch ./load markers 5000"))
        .succeeds();
    // The file is whole by the time the recorder succeeds.
    let [file] = received(&rig, "").try_into().unwrap();
    recorded.says(&file["in/".len()..]);
    rig.assert_markers(&file, 5000);
    rig.sh(&format!("trace-cmd report -i {file} | grep -c 'load-.*mark='")).prints("5000\n");
    assert_eq!(rig.files(), ["in"]);
}

#[test]
#[ignore = "needs the guest"]
fn every_marker_goes_from_trace_cmd_to_tcmd() {
    for version in [6, 7] {
        let mut rig = Rig::new();
        let (mut listener, address) = listen(&rig);
        let flags = format!("-N {address} -t --file-version {version} -e sched_switch");
        rig.sh(&format!("trace-cmd record {flags} ./load markers 5000")).succeeds();
        listener.wait_for("delivery is unconfirmed");
        rig.assert_markers(&only_file(&rig), 5000);
        // trace-cmd does not put the settings back.
        rig.accept_state();
    }
}

#[test]
#[ignore = "needs the guest"]
fn every_marker_goes_from_tcmd_to_trace_cmd_but_no_latency_tracer_does() {
    let rig = Rig::new();
    // trace-cmd binds every address, and the guest has only loopback.
    let _listener = rig.spawn("mkdir in; exec trace-cmd listen -p 7001 -d in");
    wait_until("trace-cmd listens", || rig.sh("grep -q :1B59 /proc/net/tcp").status == 0);
    rig.sh("tcmd record -N 127.0.0.1:7001 -p irqsoff true")
        .exits(1)
        .says("cannot carry the irqsoff tracer");

    let record =
        "tcmd record -N 127.0.0.1:7001 -e sched_switch sh -c './load markers 5000; sleep 6'";
    rig.sh(record).succeeds().says("delivery is unconfirmed");
    let file = only_file(&rig);
    rig.assert_markers(&file, 5000);
    rig.sh(&format!("trace-cmd report -i {file} | grep -c 'load-.*mark='")).prints("5000\n");
}

#[test]
#[ignore = "needs the guest"]
fn a_latency_tracer_works_remotely() {
    let rig = Rig::new();
    let (_listener, address) = listen(&rig);
    rig.sh(&format!("tcmd record -N {address} -p irqsoff sh -c '{IRQ_DELAY}'")).succeeds();
    let section = rig.sh(&format!("tcmd report -i {} --format json", only_file(&rig))).json();
    assert!(section["latency_us"].as_u64().unwrap() >= 50_000, "{section}");
}

#[test]
#[ignore = "needs the guest"]
fn sixteen_recorders_at_once_each_get_a_whole_file() {
    let rig = Rig::new();
    let (_listener, address) = listen(&rig);
    let flags = format!("-N {address} -b 256 -e {GETPPID} -f 'comm == \"load\"'");
    let mut recorders: Vec<_> =
        (0..16).map(|_| rig.spawn(&format!("exec tcmd record {flags}"))).collect();
    recorders.iter_mut().for_each(|recorder| recorder.wait_for("Ctrl-C"));
    rig.sh("./load syscalls 1000").succeeds();
    recorders.iter().for_each(|recorder| recorder.signal(Signal::SIGINT));
    for recorder in recorders {
        recorder.wait().succeeds();
    }
    let counts = rig.sh(&format!("for f in in/*; do tcmd report -i $f | grep -c {GETPPID}; done"));
    assert_eq!(counts.stdout, "1000\n".repeat(16));
}

#[test]
#[ignore = "needs the guest"]
fn a_killed_listener_fails_the_recorder_and_leaves_what_had_arrived() {
    let rig = Rig::new();
    let (listener, address) = listen(&rig);
    let recorder = rig.start(&format!("-N {address} -e {GETPPID}"));
    deliver_markers(&rig);
    listener.signal(Signal::SIGKILL);
    recorder.wait().exits(1).says("did not reach");
    rig.assert_restored();

    let [spool] = received(&rig, ".spool").try_into().unwrap();
    rig.sh(&format!("cp -r {spool} copy.dat.spool; tcmd recover copy.dat")).succeeds();
    rig.assert_partial_markers("copy.dat", 1000);
    let _restarted = listen(&rig);
    rig.assert_partial_markers(&only_file(&rig), 1000);
}

#[test]
#[ignore = "needs the guest"]
fn a_stopped_listener_fails_the_recorder_and_finishes_its_file() {
    let rig = Rig::new();
    let (listener, address) = listen(&rig);
    let recorder = rig.start(&format!("-N {address} -e {GETPPID}"));
    deliver_markers(&rig);
    listener.signal(Signal::SIGTERM);
    recorder.wait().exits(1).says("the listener was stopped");
    listener.wait().succeeds().says("holds only what had arrived");
    rig.assert_partial_markers(&only_file(&rig), 1000);
}

#[test]
#[ignore = "needs the guest"]
fn a_killed_recorder_leaves_a_readable_trace() {
    let rig = Rig::new();
    let (mut listener, address) = listen(&rig);
    let recorder = rig.start(&format!("-N {address} -e {GETPPID}"));
    deliver_markers(&rig);
    recorder.signal(Signal::SIGKILL);
    listener.wait_for("holds only what had arrived");
    rig.sh("tcmd recover").succeeds();
    rig.assert_partial_markers(&only_file(&rig), 1000);
}

#[test]
#[ignore = "needs the guest"]
fn without_a_listener_nothing_is_traced() {
    let rig = Rig::new();
    rig.sh("tcmd record -N 127.0.0.1:7009 -e sched_switch touch ran").exits(1).says("cannot reach");
    assert_eq!(rig.files(), [""; 0]);
}

#[test]
#[ignore = "needs the guest"]
fn a_second_signal_ends_the_wait_for_a_silent_listener() {
    let rig = Rig::new();
    let (listener, address) = listen(&rig);
    let recorder = rig.start(&format!("-N {address} -e {GETPPID}"));
    listener.signal(Signal::SIGSTOP);
    recorder.signal(Signal::SIGTERM);
    wait_until("tracing is undone", || rig.read_tracefs("set_event").is_empty());
    recorder.signal(Signal::SIGTERM);
    recorder.wait().exits(1).says("has not answered for 3 s");
}
