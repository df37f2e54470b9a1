//! A recording's text and its binary give the same events and the same answers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use test_corpus::{corpus, corpus_files, fixture, has_program};

use crate::run::{on_file, on_text};

/// The systems whose events must have the binary's fields and values.
const TYPED: &str = "sched irq irq_vectors timer raw_syscalls syscalls block workqueue preemptirq \
                     power osnoise task signal ftrace";
/// The text has only the name of a function, and some kernels print a hash for a pointer.
const ADDRESSES: &str = "ip parent_ip func function caller caller_offs parent_offs tasklet timer \
                         hrtimer work";

fn by_cpu(events: Vec<Value>) -> BTreeMap<u64, Vec<Value>> {
    let mut cpus = BTreeMap::<_, Vec<_>>::new();
    events
        .into_iter()
        .for_each(|event| cpus.entry(event["cpu"].as_u64().unwrap()).or_default().push(event));
    cpus
}

fn distance(first: &Value, second: &Value) -> u64 {
    first.as_u64().expect("a number").abs_diff(second.as_u64().expect("a number"))
}

#[track_caller]
fn assert_same_events(text: Vec<Value>, binary: Vec<Value>, what: &str) {
    assert_eq!(text.len(), binary.len(), "{what}");
    let (text, binary) = (by_cpu(text), by_cpu(binary));
    for (ours, theirs) in text.values().flatten().zip(binary.values().flatten()) {
        let both = format!("{what}\n{ours}\n{theirs}");
        assert_eq!((&ours["cpu"], &ours["pid"]), (&theirs["cpu"], &theirs["pid"]), "{both}");
        let name = theirs["event"].as_str().unwrap();
        // A leaf's line has no time for its exit.
        assert!(name == "funcgraph_exit" || distance(&ours["ts"], &theirs["ts"]) <= 1000, "{both}");
        // The kernel prints a `trace_printk` as an event with its function's name.
        if ["bprint", "bputs", "print"].contains(&name)
            && theirs["symbols"]["ip"] != "tracing_mark_write"
        {
            continue;
        }
        assert_eq!(ours["event"], name, "{both}");
        if TYPED.split(' ').any(|system| theirs["system"] == system) {
            assert_eq!(ours["system"], theirs["system"], "{both}");
            assert_same_fields(ours, theirs, &both);
        }
    }
}

#[track_caller]
fn assert_same_fields(ours: &Value, theirs: &Value, both: &str) {
    let (fields, expected) = (ours["fields"].as_object().unwrap(), &theirs["fields"]);
    let duration =
        |fields: &Value| Some(fields["rettime"].as_u64()? - fields["calltime"].as_u64()?);
    if let Some(expected) = duration(expected) {
        // The kernel prints at most seven digits.
        assert!(
            duration(&ours["fields"]).unwrap().abs_diff(expected) <= expected / 100_000,
            "{both}"
        );
    }
    for (name, value) in
        fields.iter().filter(|(name, _)| !["calltime", "rettime"].contains(&name.as_str()))
    {
        assert!(expected.get(name).is_some(), "{name}: {both}");
        if !ADDRESSES.split(' ').any(|address| address == name) {
            let low = |value: &Value| {
                value.as_u64().or(value.as_i64().map(|it| it as u64)).map(|it| it as u32)
            };
            // A text does not say how wide its kernel's words are.
            let is_word = name == "retval" || theirs["system"] == "syscalls";
            assert!(
                *value == expected[name] || is_word && low(value) == low(&expected[name]),
                "{name}: {both}"
            );
        } else if let Some(symbol) = theirs["symbols"].get(name).filter(|_| value != 0) {
            // A marker in a graph has no function, and so the address 0.
            assert_eq!(&ours["symbols"][name], symbol, "{name}: {both}");
        }
    }
}

/// Each text of the corpus that the kernel printed, with its recording and its instance.
fn pairs() -> Vec<(PathBuf, PathBuf, Value)> {
    let pair = |text: PathBuf| {
        let name = text.file_name().unwrap().to_str().unwrap().strip_suffix(".kernel.txt").unwrap();
        let (stem, instance) =
            name.split_once('.').map_or((name, None), |(stem, it)| (stem, Some(it)));
        let (binary, instance) = (text.with_file_name(format!("{stem}.dat")), instance.into());
        (text, binary, instance)
    };
    corpus_files(&["recorded"], ".kernel.txt").into_iter().flatten().map(pair).collect()
}

fn events_of(path: &Path) -> Vec<Value> {
    on_file("report --format json", path).exits(0).json_lines()
}

#[test]
fn the_kernels_text_has_the_events_of_its_recording() {
    for (text, binary, instance) in pairs() {
        let mut expected = events_of(&binary);
        expected.retain(|event| event["instance"] == instance);
        assert_same_events(events_of(&text), expected, &text.display().to_string());
    }
}

#[test]
fn the_kernels_text_gives_the_answers_of_its_recording() {
    for (name, question, counts, times) in [
        ("arm-events", "latency wakeup", "/count", "/max_ns /median_ns /min_ns"),
        ("s390x-events", "latency wakeup", "/count", "/max_ns /median_ns /min_ns"),
        ("x86_64-all-events", "latency wakeup", "/count", "/max_ns /median_ns /min_ns"),
        ("x86_64-all-events", "latency irqsoff", "/count /origins/0/at", "/max_ns /median_ns"),
        ("x86_64-all-events", "latency preemptoff", "/count /origins/0/at", "/max_ns"),
        (
            "arm-events",
            "time --from sys_enter_write --to sys_exit_write",
            "/count",
            "/max_ns /median_ns",
        ),
        (
            "x86_64-funcgraph-retval",
            "slowest",
            "/calls/1/function /calls/1/pid",
            "/calls/0/total_ns /calls/1/self_ns",
        ),
    ] {
        let Some(binary) = corpus(&format!("recorded/{name}.dat")) else { return };
        let answer = |path| on_file(&format!("{question} --format json"), path).exits(0).json();
        let (ours, theirs) = (answer(binary.with_extension("kernel.txt")), answer(binary));
        let both = |key| (ours.pointer(key).expect(key), theirs.pointer(key).expect(key));
        for (key, (ours, theirs)) in counts.split(' ').map(|key| (key, both(key))) {
            assert_eq!(ours, theirs, "{question} on {name}: {key}");
        }
        for (key, (ours, theirs)) in times.split(' ').map(|key| (key, both(key))) {
            // A median comes from a histogram of three digits.
            let slack = 1000 + theirs.as_u64().unwrap() / 500;
            assert!(
                distance(ours, theirs) <= slack,
                "{question} on {name}: {key}: {ours}, {theirs}"
            );
        }
    }
}

#[test]
fn every_public_text_is_read_whole() {
    for path in corpus_files(&["public/text"], ".txt").into_iter().flatten() {
        let (text, run) = (
            std::fs::read_to_string(&path).unwrap(),
            on_file("report --format json", &path).exits(0),
        );
        if text.contains("=> started at") || text.contains("wakeup_rt latency") {
            assert!(run.json()["latency_us"].is_u64(), "{}", path.display());
            continue;
        }
        let is_event =
            |line: &&str| line.contains("] ") && line.contains(": ") || line.contains(" |  ");
        let lines: Vec<_> =
            text.lines().filter(|line| !line.starts_with('#')).filter(is_event).collect();
        let leaves = lines.iter().filter(|line| line.ends_with("();")).count();
        assert_eq!(run.json_lines().len(), lines.len() + leaves, "{}", path.display());
    }
}

#[test]
fn a_report_reads_back_as_the_events_that_it_shows() {
    let trace = fixture("x86_64-crc-with-hog.dat");
    for flags in ["report", "report -t", "report -l -N", "report --ts-diff"] {
        let text = on_file(flags, &trace).exits(0).stdout;
        assert_same_events(crate::run::events(text), events_of(&trace), flags);
    }
    let text = on_file("report -t", &trace).stdout;
    let time = on_text("time crc32 --format json", text).exits(0).json();
    assert_eq!(time["count"], 125);
    assert_eq!(time["max_ns"], on_file("time crc32 --format json", &trace).json()["max_ns"]);
}

#[test]
fn reports_of_stacks_graphs_instances_and_losses_read_back() {
    for name in ["function-stack", "funcgraph-retval", "instances", "overrun"] {
        let Some(trace) = corpus(&format!("recorded/x86_64-{name}.dat")) else { return };
        let text = on_file("report", &trace).exits(0).stdout;
        let without_addresses = |text: &str| -> Vec<String> {
            text.lines().map(|line| line.split(" (f").next().unwrap().to_owned()).collect()
        };
        let again = on_text("report", &text).exits(0).stdout;
        // A report that is read back has only microseconds, so events may change places.
        let [mut text, mut again] = [text, again].map(|text| without_addresses(&text));
        text.sort();
        again.sort();
        assert!(text == again, "{name}: {:?}", text.iter().zip(&again).find(|(a, b)| a != b));
    }
}

#[test]
fn trace_cmd_reads_a_converted_text_and_tcmd_reads_its_report() {
    if !has_program("trace-cmd") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("trace.dat");
    for (name, expected) in
        [("events.txt", "shell:40 [120] S ==> logger:50 [120]"), ("graph.txt", "12.500 us")]
    {
        on_file(&format!("convert -o {}", output.display()), fixture("text").join(name)).exits(0);
        let report = test_corpus::steady_output(
            std::process::Command::new("trace-cmd").arg("report").arg(&output),
        );
        let text = String::from_utf8_lossy(&report.stdout);
        assert!(report.status.success() && text.contains(expected), "{text}");
        assert_same_events(crate::run::events(&*text), events_of(&output), name);
    }
}

#[test]
fn each_layout_of_one_buffer_has_the_same_events() {
    let events = |name| events_of(&fixture("text").join(name));
    let expected = events("events-tgid.txt");
    assert_eq!(expected.len(), 121);
    assert!(expected.iter().any(|event| event["comm"] == "a b-1 [002] x"));
    assert_eq!(events("events-no-flags.txt"), expected);
    // The latency layout counts its times from the buffer's start, and cuts names short.
    let summary = |events: Vec<Value>| {
        let events = by_cpu(events).into_values().flatten();
        events.map(|it| ["pid", "event", "fields"].map(|key| it[key].clone())).collect::<Vec<_>>()
    };
    assert_eq!(summary(events("events-latency.txt")), summary(expected));
}

#[test]
fn the_kernels_dump_has_the_events_and_stacks_of_the_trace_file() {
    let summary = |name| {
        let events = by_cpu(events_of(&fixture("text").join(name))).into_values().flatten();
        let keys = ["pid", "event", "symbols"];
        events.map(|event| keys.map(|key| event[key].clone())).collect::<Vec<_>>()
    };
    let expected = summary("stacks.txt");
    assert!(expected.iter().any(|[_, name, _]| name == "kernel_stack"));
    assert_eq!(summary("stacks-dump.txt"), expected);
}
