//! `report --script`: the same scripts on a trace.dat and on what is imported.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;
use test_corpus::{corpus, fixture};
use trace_format::synthetic::TraceBuilder;
use trace_format::{Encoding, Lost};

use crate::run::{
    PERF, assert_same_lines, perf_core, recording, stdout, tcmd, text, theirs, with_script,
};

const AS_JSON: &str = "
import json
def trace_unhandled(name, context, fields, event):
    stack = [frame.get('sym', {}).get('name') for frame in fields.pop('common_callchain')]
    print(json.dumps({**fields, 'name': name, 'stack': stack}, default=list))
";

fn events(trace: &Path, flags: &[&str]) -> Vec<Value> {
    let folder = with_script(AS_JSON);
    let mut report = tcmd(&["report", "--script", "script.py", "-i", text(trace)]);
    let lines = stdout(report.args(flags).current_dir(&folder));
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn switches_have_the_fields_that_the_kernel_printed() {
    for name in ["x86_64-all-events", "arm-events", "s390x-events"] {
        let Some(printed) = corpus(&format!("recorded/{name}.kernel.txt")) else { return };
        let printed = String::from_utf8_lossy(&std::fs::read(printed).unwrap()).into_owned();
        let expected =
            Vec::from_iter(printed.lines().filter(|line| line.contains(" sched_switch: ")));
        let found =
            events(&corpus(&format!("recorded/{name}.dat")).unwrap(), &["-F", "sched_switch"]);
        assert!(found.len() == expected.len() && !found.is_empty(), "{name}");
        for (event, line) in found.iter().zip(expected) {
            let cpu = event["common_cpu"].as_u64().unwrap();
            let task = format!("-{} ", event["common_pid"]);
            let next = format!(
                "next_comm={} next_pid={} next_prio={}",
                event["next_comm"].as_str().unwrap(),
                event["next_pid"],
                event["next_prio"]
            );
            let is_same = line.contains(&task) && line.contains(&format!("[{cpu:03}]"));
            assert!(is_same && line.ends_with(&next), "{event}\n{line}");
        }
    }
}

#[test]
fn a_stack_goes_to_its_own_event_past_other_cpus_interrupts_and_losses() {
    const HARD_INTERRUPT: u8 = 0x08;
    let mut trace = TraceBuilder::new();
    let hit = trace.event_type("test", "hit", &["int number"], r#""%d", REC->number"#);
    let stack = trace.event_type(
        "ftrace",
        "kernel_stack",
        &["int size", "unsigned long caller[1]"],
        r#""""#,
    );
    trace.symbol(0x1000, "first").symbol(0x2000, "handler").symbol(0x3000, "end");
    trace.event(0, 10, 7, hit, &[1.into()]).event(1, 11, 8, hit, &[2.into()]);
    trace.flags(HARD_INTERRUPT, 0).event(0, 12, 7, hit, &[3.into()]);
    trace.event(0, 13, 7, stack, &[1.into(), 0x2004.into()]);
    trace.flags(0, 0).event(0, 14, 7, stack, &[1.into(), 0x1004.into()]);
    trace.lost(1, Lost::Unknown).event(1, 15, 8, stack, &[1.into(), 0x1004.into()]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, trace.bytes(Encoding::default())).unwrap();
    let found = events(file.path(), &[]);
    let found = Vec::from_iter(found.iter().map(|it| format!("{} {}", it["number"], it["stack"])));
    assert_eq!(found, [r#"1 ["first"]"#, "2 []", r#"3 ["handler"]"#, "null []"]);

    let list = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&list, "1000 T renamed\n2000 T other\n3000 T end\n").unwrap();
    let found = events(file.path(), &["--kallsyms", text(list.path())]);
    assert_eq!(found[0]["stack"][0], "renamed");
}

#[test]
fn a_packaged_script_prints_of_a_converted_file_what_perf_prints_of_the_original() {
    let Some(package) = perf_core() else { return };
    let folder = tempfile::tempdir().unwrap();
    let trace = folder.path().join("trace.dat");
    stdout(&mut tcmd(&["convert", "-i", text(&recording("calls")), "-o", text(&trace)]));
    let cases: [(&str, &[&str]); 2] =
        [("syscall-counts", &[]), ("failed-syscalls-by-pid", &["errands"])];
    for (name, arguments) in cases {
        let script = package.join(format!("scripts/python/{name}.py"));
        let mut report = tcmd(&["report", text(&trace), "--script", text(&script), "--"]);
        report.args(arguments);
        let expected =
            theirs(PERF, "calls", &[&["-s", text(&script)], arguments].concat()).unwrap();
        assert_same_lines(&stdout(&mut report), &expected, name);
    }
}

#[test]
fn an_imported_sample_goes_to_process_event() {
    let folder = with_script(
        "def process_event(e): print(e['comm'], e['sample']['period'], len(e['callchain']))",
    );
    let script = folder.path().join("script.py");
    let Some(expected) = theirs(PERF, "fp", &["-s", text(&script)]) else { return };
    let mut report = tcmd(&["report", text(&recording("fp")), "--script", text(&script)]);
    let tally = |text: &str| {
        let mut tally = BTreeMap::<String, u32>::new();
        text.lines().for_each(|line| *tally.entry(line.into()).or_default() += 1);
        tally
    };
    assert_eq!(tally(&stdout(&mut report)), tally(&expected));
}

#[test]
fn the_starter_copes_with_names_that_python_lacks_or_has_taken() {
    let mut trace = TraceBuilder::new();
    let fields = ["int from", "int context", "char name[16]"];
    let event = trace.event_type("xhci-hcd", "urb", &fields, r#""""#);
    trace.event_type("never", "met", &[], r#""""#);
    trace.event(0, 5, 7, event, &[(-1).into(), 2.into(), "é\"".into()]);
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("trace.dat"), trace.bytes(Encoding::default())).unwrap();
    stdout(tcmd(&["report", "--gen-script", "python"]).current_dir(&folder));
    let starter = std::fs::read_to_string(folder.path().join("perf-script.py")).unwrap();
    assert!(starter.contains("def xhci_hcd__urb(") && !starter.contains("never"));
    let marked = starter.replace("\"from\": from_", "\"own\": from_");
    std::fs::write(folder.path().join("perf-script.py"), marked).unwrap();
    let line = stdout(tcmd(&["report", "--script", "perf-script.py"]).current_dir(&folder));
    assert!(line.ends_with("xhci-hcd:urb: own=-1 context=2 name='é\"'\n"), "{line}");
}

#[test]
fn without_a_script_two_dashes_still_come_before_files() {
    let trace = fixture("x86_64-crc-with-hog.dat");
    let [plain, dashed] =
        ["-i", "--"].map(|flag| stdout(&mut tcmd(&["report", flag, text(&trace)])));
    assert_same_lines(&dashed, &plain, "--");
}

#[test]
fn flags_that_do_nothing_for_a_script_are_refused() {
    let (folder, trace) = (with_script(AS_JSON), fixture("x86_64-inversion.dat"));
    for flag in ["--hist", "--stat", "-l", "-R"] {
        let mut report = tcmd(&["report", "--script", "script.py", "-i", text(&trace), flag]);
        let output = report.current_dir(&folder).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{flag}");
    }
}
