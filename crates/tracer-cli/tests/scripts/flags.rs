//! The flags of `perf script` that choose times, and records other than samples.

use test_corpus::{corpus, has_program};

use crate::run::{PERF, assert_same_lines, ours, reading, stderr, stdout, tcmd, text, theirs};

const RECORDS: [&str; 3] = ["--show-task-events", "--show-mmap-events", "--show-switch-events"];

#[test]
fn each_flag_prints_what_perf_6_1_prints() {
    let plain = ours("6.1", &["--no-inline"]);
    let times = Vec::from_iter(plain.lines().filter_map(|line| {
        line.contains("cpu-clock").then(|| line.split(':').next()?.rsplit(' ').next())?
    }));
    let span = format!("{},{}", times[2], times[6]);
    let cases: [&[&str]; 11] = [
        &RECORDS[..1],
        &RECORDS[1..2],
        &RECORDS[2..],
        &["-G", "-F", "+pid", "--ns", RECORDS[0], RECORDS[1], RECORDS[2]],
        &["--reltime"],
        &["--reltime", RECORDS[0]],
        &["--deltatime", RECORDS[2]],
        &["--time", &span],
        &["--time", &span, RECORDS[0]],
        &["--time", "25%/2"],
        &["--reltime", "--time", "0.01,0.04"],
    ];
    for flags in cases {
        // perf finds inlined functions only in stacks that it unwinds.
        let flags = &[flags, &["--no-inline"]].concat();
        let Some(expected) = theirs("perf", "6.1", flags) else { return };
        assert_ne!(expected, plain, "{flags:?}");
        assert_same_lines(&ours("6.1", flags), &expected, flags);
    }
}

#[test]
fn the_records_of_whole_cpus_are_those_of_perf_6_12() {
    // It has wider columns than 6.1, and forgets the names of exiting tasks.
    let words = |text: String| {
        let line = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ") + "\n";
        text.lines().map(line).collect::<String>()
    };
    for cpus in ["0-1", "1"] {
        let flags = [&["-F", "pid,tid,cpu,time,event", "-C", cpus], &RECORDS[..]].concat();
        let Some(expected) = theirs(PERF, "machine", &flags) else { return };
        assert!(expected.contains("SWITCH_CPU_WIDE OUT preempt"));
        assert_same_lines(&words(ours("machine", &flags)), &words(expected), flags);
    }
}

#[test]
fn the_records_of_other_machines_are_perfs() {
    if !has_program("perf") {
        return;
    }
    for name in
        ["quipper-armv7-3.4", "quipper-callgraph-3.8", "quipper-lost-samples-4.4", "kdab-probe"]
    {
        let Some(path) = corpus(&format!("public/perf/{name}.perf.data")) else { return };
        let flags = ["script", "-f", "-G", "-i", text(&path), RECORDS[0], RECORDS[1]];
        let records = |text: String| {
            let lines = text.lines().filter(|line| line.contains("PERF_RECORD_"));
            Vec::from_iter(lines).join("\n")
        };
        let expected = records(stdout(std::process::Command::new("perf").args(flags)));
        assert_same_lines(&records(stdout(tcmd(&["perf"]).args(flags))), &expected, name);
    }
}

#[test]
fn asking_for_switches_that_were_not_recorded_says_how_to_get_them() {
    let output = reading(tcmd(&["perf", "script"]), "dwarf", &RECORDS[2..]).output().unwrap();
    assert!(stderr(&output).contains("record with --switch-events"));
}

#[test]
fn a_loss_is_shown_where_perf_shows_it() {
    if !has_program("perf") {
        return;
    }
    // The header of a PERF_RECORD_EXIT becomes that of a PERF_RECORD_LOST, and its ids a count.
    let mut bytes = std::fs::read(crate::run::recording("6.1")).unwrap();
    let exit = bytes.windows(8).position(|header| header == [4, 0, 0, 0, 0, 0, 48, 0]).unwrap();
    bytes[exit] = 2;
    bytes[exit + 16..exit + 24].copy_from_slice(&17u64.to_le_bytes());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let flags = ["script", "-F", "comm,tid,time", "--show-lost-events", "-i", text(file.path())];
    let expected = stdout(std::process::Command::new("perf").args(flags));
    assert!(expected.contains("PERF_RECORD_LOST lost 17\n"));
    assert_same_lines(&stdout(tcmd(&["perf"]).args(flags)), &expected, flags);
}

#[test]
fn a_filter_that_passes_nothing_is_told() {
    let folder = crate::run::with_script("def process_event(sample): pass");
    for (flags, told) in [
        (&["--time", "1,2"][..], "no samples that pass the filters"),
        (&["--time", "1,2", "-s", "script.py"][..], "the script got no events"),
    ] {
        let mut script = reading(tcmd(&["perf", "script"]), "fp", flags);
        let output = script.current_dir(&folder).output().unwrap();
        assert!(output.stdout.is_empty() && stderr(&output).contains(told), "{output:?}");
    }
}

#[test]
fn the_header_can_be_had_alone() {
    let header = ours("fp", &["--header-only"]);
    assert!(header.contains("# arch : x86_64"), "{header}");
    assert_eq!(ours("fp", &["--header"]), header + &ours("fp", &[]));
}
