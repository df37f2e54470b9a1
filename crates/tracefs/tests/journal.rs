//! Plans and journals against a folder of plain files. The kernel tests cover the real thing.

use std::fs;

use tempfile::TempDir;
use tracefs::{DynamicKind, Error, EventName, EventRequest, Journal, Mode, Plan, Request, Tracefs};

const FILES: [(&str, &str); 12] = [
    ("tracing_on", "1\n"),
    ("buffer_size_kb", "1408\n"),
    ("current_tracer", "nop\n"),
    ("available_tracers", "function_graph function nop\n"),
    ("available_events", "sched:sched_switch\n"),
    ("trace_clock", "[local] mono\n"),
    ("tracing_cpumask", "1\n"),
    ("max_graph_depth", "0\n"),
    ("set_event", ""),
    ("kprobe_events", ""),
    ("events/ftrace/print/format", ""),
    ("per_cpu/cpu0/stats", "entries: 0\n"),
];

fn fake() -> (TempDir, Tracefs) {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("tracing");
    for (name, text) in FILES {
        fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        fs::write(root.join(name), text).unwrap();
    }
    let tracefs = Tracefs::at(root, folder.path().join("run"));
    (folder, tracefs)
}

fn depth_of(depth: u32) -> Request {
    let mut request = Request::default();
    request.max_graph_depth = Some(depth);
    request
}

#[test]
fn a_journal_that_nobody_holds_is_found_and_undone() {
    let (folder, tracefs) = fake();
    let output = folder.path().join("trace.dat");
    let plan = Plan::check(&tracefs, &depth_of(3), Mode::Record).unwrap();
    let session = plan.apply(Some(&output)).unwrap();
    assert!(tracefs.dead_recordings().is_empty());

    // A copy is what a killed process leaves: the same lines, with no lock on them.
    let run = folder.path().join("run");
    let mut files = fs::read_dir(&run).unwrap().map(|entry| entry.unwrap().path());
    let journal = files.find(|path| path.extension().is_some()).unwrap();
    let lines = fs::read(&journal).unwrap();
    session.keep().unwrap();
    fs::write(&journal, lines).unwrap();
    assert_eq!(tracefs.top().read("max_graph_depth").unwrap(), "3\n");

    let dead = tracefs.dead_recordings().pop().unwrap();
    assert_eq!(dead.output(), Some(&*output));
    assert_eq!(dead.buffers(), [(String::new(), tracefs.top())]);
    dead.undo().unwrap();
    assert_eq!(tracefs.top().read("max_graph_depth").unwrap(), "0\n");
    assert!(tracefs.top().is_on().unwrap() && tracefs.dead_recordings().is_empty());
}

#[test]
fn a_version_1_journal_is_still_understood() {
    let (folder, tracefs) = fake();
    let root = tracefs.root().display();
    let lines = format!(
        r#"{{"owner":{{"version":1,"pid":7,"run":1,"root":"{root}","output":null}}}}
{{"claim":{{"instance":null,"stored_as":""}}}}
{{"undo":{{"write":{{"path":"{root}/max_graph_depth","value":"5"}}}}}}
{{"undo":{{"append":{{"path":"{root}/kprobe_events","lines":["-:theirs/probe"]}}}}}}
"retract"
{{"undo":{{"wri"#
    );
    fs::create_dir(folder.path().join("run")).unwrap();
    fs::write(folder.path().join("run/1-7-000000.journal"), lines).unwrap();
    tracefs.dead_recordings().pop().unwrap().undo().unwrap();
    assert_eq!(tracefs.top().read("max_graph_depth").unwrap(), "5\n");
    assert_eq!(tracefs.top().read("kprobe_events").unwrap(), "");
}

#[test]
fn a_second_recording_gets_an_instance_but_not_the_firsts_shared_setting() {
    let (_folder, tracefs) = fake();
    let _first = Plan::check(&tracefs, &depth_of(3), Mode::Record).unwrap().apply(None).unwrap();

    let mut events = Request::default();
    events.top.events.push(EventRequest::new("sched"));
    assert!(Plan::check(&tracefs, &events, Mode::Record).unwrap().notes()[0].contains("private"));
    assert!(matches!(Plan::check(&tracefs, &events, Mode::Start), Err(Error::Taken { .. })));
    let refusal = Plan::check(&tracefs, &depth_of(4), Mode::Record).unwrap_err().to_string();
    assert!(refusal.starts_with("max_graph_depth is in use by another tcmd"), "{refusal}");
}

#[test]
fn a_temporary_probe_is_appended_and_then_removed_by_name() {
    let (_folder, tracefs) = fake();
    tracefs.define(DynamicKind::Kprobe, "p:theirs/a f").unwrap();
    let mut journal = Journal::begin(&tracefs, None).unwrap();
    journal.define(DynamicKind::Kprobe, &EventName::new("ours", "b"), "p:ours/b g").unwrap();
    drop(journal);
    let sent = tracefs.top().read("kprobe_events").unwrap();
    assert_eq!(sent, "p:theirs/a f\np:ours/b g\n-:ours/b\n");
}
