//! Each export, read back by its own reader, beside `report --format json`.

#![cfg(feature = "export")]

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use test_corpus::{corpus, fixture, has_program, python};
use trace_format::synthetic::TraceBuilder;
use trace_format::{Encoding, Lost};

const HOSTILE: &str = "</script><b>'\"=1+1";

fn run(program: impl AsRef<std::ffi::OsStr>, folder: &Path, args: &[&str]) -> (String, String) {
    let output = Command::new(program).args(args).current_dir(folder).output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{args:?}: {stderr}");
    (stdout, stderr)
}

fn tcmd(folder: &Path, args: &[&str]) -> String {
    run(env!("CARGO_BIN_EXE_tcmd"), folder, args).0
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Awkward names and values, and both kinds of loss.
fn awkward_trace() -> Vec<u8> {
    let mut trace = TraceBuilder::new();
    let fields = ["int pid", "unsigned long select", "__data_loc char[] text"];
    let event = trace.event_type("odd", "table", &fields, r#""%d", REC->pid"#);
    trace.task(7, HOSTILE);
    trace.event(0, 1_000_000_001, 7, event, &[(-5).into(), u64::MAX.into(), HOSTILE.into()]);
    trace.lost(0, Lost::Counted(42));
    trace.event(0, 2_000_000_002, 7, event, &[6.into(), 1.into(), "".into()]);
    trace.lost(0, Lost::Unknown);
    trace.event(0, 3_000_000_003, 7, event, &[7.into(), 2.into(), "é\\".into()]);
    trace.bytes(Encoding::default())
}

/// Folders that each hold an export named `out`, with the records that it should have.
fn exports(format: &str) -> Vec<(TempDir, Vec<Value>)> {
    let files = ["x86_64-all-events", "x86_64-funcgraph-retval", "x86_64-instances"];
    let files = files.iter().filter_map(|name| corpus(&format!("recorded/{name}.dat")));
    let files = files.chain([fixture("x86_64-crc-with-hog.dat")]);
    let traces = files.map(|path| std::fs::read(path).unwrap()).chain([awkward_trace()]);
    let export = |trace| {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("trace.dat"), trace).unwrap();
        tcmd(folder.path(), &["export", "--format", format, "-o", "out"]);
        let records = json_lines(&tcmd(folder.path(), &["report", "--format", "json"]));
        (folder, records)
    };
    traces.map(export).collect()
}

/// Checks rows, each with its `table`, against the records. Lists and huge numbers may be text.
fn assert_tables(rows: &[Value], records: &[Value]) {
    let mut tables = BTreeMap::<_, std::collections::VecDeque<_>>::new();
    for row in rows {
        tables.entry(row["table"].as_str().unwrap()).or_default().push_back(row);
    }
    assert_eq!(rows.len(), records.len());
    for record in records {
        let row = tables.get_mut(record["event"].as_str().unwrap()).unwrap().pop_front().unwrap();
        for key in ["ts", "cpu", "pid", "comm", "instance"] {
            assert_eq!(row[key], record[key], "{key} of {record}");
        }
        for (name, wanted) in record["fields"].as_object().unwrap() {
            let found = row.get(format!("field_{name}")).unwrap_or(&row[name]);
            let is_its_text = !wanted.is_string() && found.as_str() == Some(&wanted.to_string());
            assert!(found == wanted || is_its_text, "{name} is {found} for {record}");
        }
    }
}

#[test]
fn sqlite3_reads_the_reports_values() {
    if !has_program("sqlite3") {
        return;
    }
    for (folder, records) in exports("sqlite") {
        let sqlite = |args: &[&str]| run("sqlite3", folder.path(), args).0;
        let tables = sqlite(&["out", "SELECT name FROM sqlite_master"]);
        let queries: String = tables
            .lines()
            .map(|name| format!("SELECT '{name}' AS 'table', * FROM \"{name}\";"))
            .collect();
        let answers = sqlite(&["-json", "out", &queries]);
        let answers = serde_json::Deserializer::from_str(&answers).into_iter::<Vec<Value>>();
        assert_tables(&answers.flat_map(Result::unwrap).collect::<Vec<_>>(), &records);
    }
}

#[test]
fn duckdb_reads_the_reports_values() {
    const DUMP: &str = "
import duckdb, json, pathlib
for file in pathlib.Path('out').iterdir():
    table = duckdb.read_parquet(str(file))
    for row in table.fetchall():
        print(json.dumps({'table': file.stem, **dict(zip(table.columns, row))}, default=bytes.hex))";
    let Some(python) = python() else { return };
    for (folder, records) in exports("parquet") {
        let rows = json_lines(&run(&python, folder.path(), &["-c", DUMP]).0);
        assert_tables(&rows, &records);
        assert!(rows.iter().all(|row| row["trace"] == "trace.dat"));
    }
}

/// A value as babeltrace2 prints it.
fn babeltrace_text(value: &Value) -> String {
    match value {
        Value::Array(items) if items.is_empty() => "[ ]".to_owned(),
        Value::Array(items) => {
            let items = items
                .iter()
                .enumerate()
                .map(|(i, item)| format!("[{i}] = {}", babeltrace_text(item)));
            format!("[ {} ]", items.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string().replace('\'', "\\'").replace('?', "\\?"),
    }
}

#[test]
fn babeltrace2_reads_the_reports_values_under_lttngs_names() {
    if !has_program("babeltrace2") {
        return;
    }
    let mut all = String::new();
    for (folder, records) in exports("ctf") {
        let (text, warnings) =
            run("babeltrace2", folder.path(), &["--clock-cycles", "--no-delta", "out"]);
        let events: Vec<_> = records.iter().filter(|record| record["system"] != "tcmd").collect();
        assert_eq!(text.lines().count(), events.len());
        let mut lines = BTreeMap::<u64, Vec<_>>::new();
        for line in text.lines() {
            lines.entry(line[1..21].parse().unwrap()).or_default().push(line.replace(" }", ","));
        }
        for event in events {
            let context = format!(
                "cpu_id = {},, {{ tid = {}, procname = {},",
                event["cpu"],
                event["pid"],
                babeltrace_text(&event["comm"])
            );
            let fields =
                event["fields"].as_object().unwrap().iter().filter(|(_, value)| !value.is_null());
            let fields = fields.map(|(name, value)| {
                format!("{} = {},", name.trim_start_matches('_'), babeltrace_text(value))
            });
            let parts: Vec<_> = fields.chain([context]).collect();
            let has = |line: &String, part: &String| {
                line.contains(part) || line.contains(&part.replacen("pid =", "tid =", 1))
            };
            let lines = &lines[&event["ts"].as_u64().unwrap()];
            assert!(
                lines.iter().any(|line| parts.iter().all(|part| has(line, part))),
                "{event}\n{lines:?}"
            );
        }
        all += &(text + &warnings);
    }
    for wanted in [
        "sched_switch: ",
        " prev_tid = ",
        " next_tid = ",
        "discarded 42 events",
        "discarded 1 packet",
    ] {
        assert!(all.contains(wanted), "{wanted}");
    }
    if corpus("recorded").is_some() {
        assert!(
            ["irq_softirq_entry: ", "syscall_entry_read: ", "power_cpu_idle: "]
                .iter()
                .all(|name| all.contains(name))
        );
    }
}

#[test]
fn perfettos_schema_reads_the_reports_values() {
    const DUMP: &str = "
import json
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace
value = lambda a: getattr(a, a.WhichOneof('value')) if a.WhichOneof('value') else [value(v) for v in a.array_values]
show = lambda ts, kind, fields, **more: print(json.dumps(dict(ts=ts, kind=kind, fields=fields, **more)))
for packet in Trace.FromString(open('out', 'rb').read()).packet:
    for event in packet.ftrace_events.event:
        name = event.WhichOneof('event')
        fields = {field.name: v for field, v in getattr(event, name).ListFields()}
        show(event.timestamp, name, fields, pid=event.pid, cpu=packet.ftrace_events.cpu)
    if packet.HasField('track_event'):
        event = packet.track_event
        fields = {a.name: value(a) for a in event.debug_annotations}
        show(packet.timestamp, event.Type.Name(event.type), fields, name=event.name, value=event.counter_value)
    if packet.track_descriptor.HasField('thread'):
        show(None, 'thread', {}, name=packet.track_descriptor.thread.thread_name)
    if packet.ftrace_events.lost_events:
        show(None, 'lost_events', {})";
    let Some(python) = python() else { return };
    let mut all = Vec::new();
    for (folder, records) in exports("perfetto") {
        let items = json_lines(&run(&python, folder.path(), &["-c", DUMP]).0);
        let events = items
            .iter()
            .filter(|item| item["ts"].is_u64() && item["fields"]["end_missing"].is_null());
        assert_eq!(events.clone().count(), records.len());
        let mut by_time = BTreeMap::<_, Vec<_>>::new();
        events.for_each(|event| by_time.entry(event["ts"].as_u64()).or_default().push(event));
        for record in &records {
            let fields = record["fields"].as_object().unwrap();
            let is_it = |event: &&Value| match event["kind"].as_str().unwrap() {
                "TYPE_COUNTER" => event["value"] == fields["state"].as_u64().unwrap() as i32,
                kind => {
                    let is_placed = [&event["kind"], &event["cpu"], &event["pid"]]
                        == [&record["event"], &record["cpu"], &record["pid"]];
                    fields.iter().all(|(name, value)| event["fields"][name] == *value)
                        && (kind.starts_with("TYPE_") || is_placed)
                }
            };
            let candidates = &by_time[&record["ts"].as_u64()];
            assert!(candidates.iter().any(is_it), "{record}\n{candidates:?}");
        }
        all.extend(items);
    }
    let count = |kind: &str, name: Value| {
        all.iter().filter(|item| item["kind"] == kind && item["name"] == name).count()
    };
    assert_eq!(count("TYPE_SLICE_BEGIN", json!("crc32")), 126);
    assert_eq!(count("TYPE_INSTANT", json!("main_L35")), 125);
    assert_eq!(count("TYPE_INSTANT", json!("sched_switch")), 0);
    assert_eq!((count("thread", json!(HOSTILE)), count("lost_events", Value::Null)), (1, 2));
}

#[test]
fn boards_of_different_word_sizes_share_an_events_table() {
    let folder = tempfile::tempdir().unwrap();
    for (name, long_size, extra) in [("a.dat", 4, "int old"), ("b.dat", 8, "int new")] {
        let mut trace = TraceBuilder::for_target(false, long_size);
        let event = trace.event_type("s", "e", &["long state", extra], r#""""#);
        trace.event(0, long_size.into(), 1, event, &[(-1).into(), 5.into()]);
        std::fs::write(folder.path().join(name), trace.bytes(Encoding::default())).unwrap();
    }
    tcmd(
        folder.path(),
        &["export", "--format", "sqlite", "-i", "a.dat", "-i", "b.dat", "-o", "out"],
    );
    if has_program("sqlite3") {
        let rows =
            run("sqlite3", folder.path(), &["out", "SELECT state, old, new, trace FROM e"]).0;
        assert_eq!(rows, "-1|5||a.dat\n-1||5|b.dat\n");
    }
}

#[test]
fn filters_apply_and_a_folder_is_never_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let trace = fixture("x86_64-crc-with-hog.dat");
    let args = [
        "export",
        "--format",
        "parquet",
        "-F",
        "main_L35",
        "-o",
        "out",
        "-i",
        trace.to_str().unwrap(),
    ];
    assert!(run(env!("CARGO_BIN_EXE_tcmd"), folder.path(), &args).1.contains("125 events"));
    let again =
        Command::new(env!("CARGO_BIN_EXE_tcmd")).args(args).current_dir(&folder).output().unwrap();
    assert_eq!(again.status.code(), Some(1));
    let names: Vec<_> = folder
        .path()
        .join("out")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
        .collect();
    assert_eq!(names, ["main_L35.parquet"]);
}

#[test]
fn a_profile_has_perfs_samples_and_their_call_paths() {
    let Some(profile) = corpus("public/perf/quipper-callgraph-3.8.perf.data") else { return };
    if !has_program("sqlite3") || !has_program("perf") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let profile = profile.to_str().unwrap();
    tcmd(folder.path(), &["export", "--format", "sqlite", "-i", profile, "-o", "out"]);
    let script = run("perf", folder.path(), &["script", "-f", "-F", "tid,period", "-i", profile]).0;
    let wanted: Vec<_> =
        script.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join("|")).collect();
    let query =
        "SELECT tid, period FROM samples JOIN stacks USING (call_path) ORDER BY samples.rowid";
    assert_eq!(
        run("sqlite3", folder.path(), &["out", query]).0.lines().collect::<Vec<_>>(),
        wanted
    );
}
