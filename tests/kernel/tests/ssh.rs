//! `--ssh`, with OpenSSH's client and a dropbear on the guest's loopback.
// programs: record watch

#![cfg(target_arch = "x86_64")]

mod recording;

use kernel_tests::{Running, Signal, wait_until};
use recording::{GETPPID, IRQ_DELAY, Rig};

/// The board's home is the test's folder, so `./load` is there; the PC works in `pc`.
const SERVER: &str = r#"
mkdir -p .ssh bin pc; chmod 700 . .ssh
ssh-keygen -q -t ed25519 -N '' -f key; cp key.pub .ssh/authorized_keys
dropbearkey -t ed25519 -f host_key >/dev/null 2>&1
echo "root:x:0:0::$PWD:/bin/bash" >passwd
echo "echo a login banner; export PATH='$PATH' MODULES=$MODULES" >.bashrc
printf '#!/bin/sh\nexec /usr/bin/ssh -F none -q -p 2222 -i %s %s "$@"\n' "$PWD/key" \
    '-o KexAlgorithms=curve25519-sha256 -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null' >bin/ssh
chmod +x bin/ssh
exec unshare -m sh -c 'mount --bind passwd /etc/passwd; exec dropbear -FEs -r $PWD/host_key -p 127.0.0.1:2222'
"#;

fn board() -> (Rig, Running) {
    let rig = Rig::new();
    let mut server = rig.spawn(SERVER);
    server.wait_for("Not backgrounding");
    (rig, server)
}

fn on_pc(arguments: &str) -> String {
    format!("PATH=$PWD/bin:$PATH; cd pc; exec tcmd --ssh root@127.0.0.1 {arguments}")
}

#[test]
#[ignore = "needs the guest"]
fn the_file_lands_on_the_pc_and_arguments_arrive_as_typed() {
    let (rig, _server) = board();
    let words = r#"'a  b' '$HOME;`id`' "it's" '' '*' $'\n\xff' -o"#;
    let script = r#"'./load markers 5000; printf "[%s]" "$@" | od -c; exit 7'"#;
    let recorded = rig.sh(&on_pc(&format!(
        "record -e sched_switch -o 'my file.dat' -- sh -c {script} sh {words}"
    )));
    assert_eq!(recorded.exits(7).stdout, rig.sh(&format!("printf '[%s]' {words} | od -c")).stdout);
    rig.assert_markers("'pc/my file.dat'", 5000);
    assert!(!rig.path("my file.dat").exists());
}

#[test]
#[ignore = "needs the guest"]
fn ctrl_c_ends_it_cleanly() {
    let (rig, _server) = board();
    let recorder = rig.spawn(&on_pc(&format!(
        "record -e {GETPPID} sh -c './load markers 100; touch up; sleep 600'"
    )));
    rig.wait_for_file("up");
    recorder.signal_group(Signal::SIGINT);
    recorder.wait().succeeds();
    rig.assert_markers("pc/trace.dat", 100);
    rig.sh("pgrep -xf 'sleep 600'").exits(1);
}

#[test]
#[ignore = "needs the guest"]
fn a_broken_link_restores_the_board_and_keeps_what_had_arrived() {
    let (rig, _server) = board();
    let workload = "./load markers 100; touch up; sleep 600";
    let recorder = rig.spawn(&on_pc(&format!("record -e {GETPPID} sh -c '{workload}'")));
    rig.wait_for_file("up");
    rig.wait_until_delivered();
    rig.sh(&format!("pkill -KILL -P {} -x ssh", recorder.pid())).succeeds();
    recorder.wait().exits(1).says("holds only what had arrived");
    rig.assert_partial_markers("pc/trace.dat", 100);
    wait_until("the board's tcmd has ended", || rig.sh("pgrep -x tcmd").status == 1);
}

#[test]
#[ignore = "needs the guest"]
fn a_board_without_tcmd_gets_one_pushed() {
    let (rig, _server) = board();
    rig.sh("rm .bashrc").succeeds();
    let record = format!("record -e {GETPPID} ./load markers 10");
    rig.sh(&on_pc(&record)).exits(1).says("--push FILE");
    rig.sh(&on_pc(&format!("--push $(command -v tcmd) {record}"))).succeeds();
    rig.assert_markers("pc/trace.dat", 10);
    rig.sh("ls /tmp/tmp.*/tcmd").exits(2);
}

#[test]
#[ignore = "needs the guest"]
fn the_answers_and_their_files_come_from_the_board() {
    let (rig, _server) = board();
    let latency = rig
        .sh(&on_pc(&format!("latency irqsoff --format json -- sh -c '{IRQ_DELAY}'")))
        .succeeds()
        .json();
    assert!(latency["max_ns"].as_u64().unwrap() >= 50_000_000, "{latency}");
    assert_eq!(
        rig.sh("tcmd latency -i pc/trace.dat --format json").json()["max_ns"],
        latency["max_ns"]
    );

    let pair = "--from sys_enter_getppid --to sys_exit_getppid";
    let time = rig
        .sh(&on_pc(&format!("time {pair} --format json -o t.dat -- ./load syscalls 50")))
        .succeeds();
    assert_eq!(time.json()["count"], 50);
    assert!(rig.path("pc/t.dat").exists());

    rig.sh(&on_pc(&format!("perf record -e syscalls:{GETPPID} -- ./load syscalls 50"))).succeeds();
    rig.sh(&format!("tcmd perf script -i pc/perf.data | grep -c {GETPPID}")).prints("50\n");
}

#[test]
#[ignore = "needs the guest"]
fn ctrl_c_ends_the_wait_for_a_silent_board() {
    let (rig, _server) = board();
    let workload = "./load markers 100; touch up; sleep 600";
    let recorder = rig.spawn(&on_pc(&format!("record -e {GETPPID} sh -c '{workload}'")));
    rig.wait_for_file("up");
    rig.wait_until_delivered();
    rig.sh(&format!("pkill -STOP -P {} -x ssh", recorder.pid())).succeeds();
    recorder.signal(Signal::SIGINT);
    recorder.wait().exits(1).says("has not answered");
    rig.assert_partial_markers("pc/trace.dat", 100);
    wait_until("the board's tcmd has ended", || rig.sh("pgrep -x tcmd").status == 1);
}

#[test]
#[ignore = "needs the guest"]
fn neither_a_paused_reader_nor_a_child_that_prints_on_holds_it_up() {
    let (rig, _server) = board();
    let workload =
        "for n in $(seq 20); do echo $n; sleep .05; done; while echo on; do sleep .1; done 2>&- &";
    let record = on_pc(&format!("record -e {GETPPID} sh -c './load markers 10; {workload}'"));
    let reader = "until [ -e pc/trace.dat ]; do sleep .2; done; grep -c '^[0-9]'";
    rig.sh(&format!("set -o pipefail; ({record}) | ({reader})")).succeeds().prints("20\n");
    rig.assert_markers("pc/trace.dat", 10);
}

#[test]
#[ignore = "needs the guest"]
fn a_watch_sends_each_incident_as_it_comes() {
    let (rig, _server) = board();
    rig.install("spikes");
    let flags = "--over 350ms --keep 2 --exec 'echo $TCMD_TRIGGER >>told'";
    let plan = "nap:500 until:go nap:900";
    let mut watch = rig.spawn(&on_pc(&format!("watch time nap {flags} -- ./spikes {plan}")));
    watch.wait_for("incident-0001.dat");
    watch.signal(Signal::SIGUSR2);
    watch.wait_for("saved on request");
    rig.sh("touch go");
    watch.wait().exits(1).prints("2 breaches; 2 incidents kept; 1 only counted");
    assert_eq!(rig.sh("ls pc/incidents").stdout, "incident-0002.dat\nincident-0003.dat\n");
    rig.sh("cat pc/told").prints("request\nbreach");
    assert!(!rig.path("incidents").exists());
}
