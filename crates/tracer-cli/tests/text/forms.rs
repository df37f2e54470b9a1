//! The columns and the fields of an event's line.

use serde_json::{Value, json};

use crate::run::{events, fixture, lines_of, on_text};

#[test]
fn two_events_give_one_wakeup() {
    let text = fixture("events.txt");
    assert_eq!(events(&text).len(), 2);
    let answer = on_text("latency wakeup --format json", &text).exits(0).json();
    assert_eq!((&answer["count"], &answer["max_ns"]), (&json!(1), &json!(200_000)));
    on_text("report", &text)
        .prints(" prev_comm=shell prev_pid=40 prev_prio=120 prev_state=S ==> next_comm=logger");
}

#[test]
fn a_dump_is_found_among_a_logs_other_messages() {
    let dump = fixture("oops.txt");
    let noisy = dump.replace("[   51.100003]", "[   51.100002] usb 1-1: reset\n[   51.100003]");
    let log = format!(
        "U-Boot 2024.01\n[    0.000000] Linux version 6.12\n{noisy}Rebooting in 5 seconds..\n"
    );
    for text in [dump, log] {
        let found: Vec<_> =
            events(text).iter().map(|it| json!([it["cpu"], it["ts"], it["event"]])).collect();
        assert_eq!(
            found,
            [
                json!([1, 51_000_100_000u64, "sched_switch"]),
                json!([1, 51_000_300_000u64, "sched_wakeup"])
            ]
        );
    }
}

#[test]
fn every_set_of_columns_is_read() {
    for (columns, flags) in [
        ("      a b-1 [2]-42      [003]     1.500000", "....."),
        ("      a b-1 [2]-42      [003] d.h     1.500000", "d.h.."),
        ("      a b-1 [2]-42    [003] dNh4     1.500000", "dNh4."),
        ("      a b-1 [2]-42      (     40) [003] ..s21     1.500000", "..s21"),
        ("      a b-1 [2]-42    (-----) [003] d.Lh1.     1.500000", "d.h1."),
        ("      a b-1 [2]-42      [003] dN.H3.2     1.500000000", "dNH32"),
        ("      a b-1 [2]-42    [003] ....1.     1.500000", "...1."),
        ("a b-1 [2]-42 [003] d..1. 1.500000", "d..1."),
    ] {
        let line = format!("{columns}: tick: n=1\n");
        let event = &events(&line)[0];
        let found =
            json!([event["comm"], event["pid"], event["cpu"], event["ts"], event["fields"]]);
        assert_eq!(found, json!(["a b-1 [2]", 42, 3, 1_500_000_000, {"n": 1}]), "{columns}");
        on_text("report -l", line).prints(&format!("3{flags} "));
    }
}

fn fields(bodies: &[&str]) -> Vec<Value> {
    events(lines_of(bodies)).iter().map(|event| event["fields"].clone()).collect()
}

#[test]
fn a_tasks_name_may_look_like_fields() {
    let kernel = "sched_switch: prev_comm=a prev_pid=1 b prev_pid=7 prev_prio=-1 prev_state=D|K ==> next_comm=x:1 [2] next_pid=8 next_prio=9";
    let short = "sched_switch: a prev_pid=1 b:7 [-1] D ==> x:1 [2]:8 [9]";
    let expected = json!({
        "prev_comm": "a prev_pid=1 b", "prev_pid": 7, "prev_prio": -1, "prev_state": 2,
        "next_comm": "x:1 [2]", "next_pid": 8, "next_prio": 9,
    });
    assert_eq!(fields(&[kernel, short]), [expected.clone(), expected]);
}

#[test]
fn a_field_is_a_number_only_if_it_is_one_on_every_line() {
    assert_eq!(
        fields(&[
            "mine: id=12 n=-3 at=0xffffffffffffff00",
            "mine: id=1f n=4 at=0x10",
            "mine: no names"
        ]),
        [
            json!({"id": "12", "n": -3, "at": 0xffff_ffff_ffff_ff00u64}),
            json!({"id": "1f", "n": 4, "at": 16}),
            json!({"text": "no names"}),
        ]
    );
}

#[test]
fn probes_system_calls_and_samples_get_their_kernels_fields() {
    let probe = &events(lines_of(&[r#"open: (do_open+0x0/0xe0) name="a b=c" fd=-100"#]))[0];
    assert_eq!(
        json!([probe["symbols"]["__probe_ip"], probe["fields"]["name"], probe["fields"]["fd"]]),
        json!(["do_open", "a b=c", -100])
    );
    assert_eq!(
        fields(&[
            "work__return: (0x4011aa <- 0x401100) arg1=0x2a",
            "sys_read(fd: 10, count: ff)",
            "sys_read -> 0xfffffffffffffff5",
            "#551   context    irq timer_latency  11581516 ns",
            "irq_noise: eth0:5 start 1.000000002 duration 30 ns",
        ]),
        [
            json!({"__probe_func": 0x401100, "__probe_ret_ip": 0x4011aa, "arg1": 42}),
            json!({"fd": 16, "count": 255}),
            json!({"ret": -11}),
            json!({"seqnum": 551, "context": 0, "timer_latency": 11_581_516}),
            json!({"desc": "eth0", "vector": 5, "start": 1_000_000_002, "duration": 30}),
        ]
    );
}

#[test]
fn functions_and_frames_keep_their_modules() {
    let text = lines_of(&[
        "spin+0x5c/0xf0 [mine] <-work",
        "<stack trace>\n => spin [mine]\n => 0xffffffffa0001000",
    ]);
    let events = events(&text);
    assert_eq!(events[0]["symbols"], json!({"ip": "spin", "parent_ip": "work"}));
    assert_eq!(events[1]["symbols"]["caller"][0], "spin");
    assert_eq!(events[1]["fields"]["caller"][1], 0xffff_ffff_a000_1000u64);
}
