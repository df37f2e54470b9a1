//! trace-cmd as the judge of what is read and written.

use std::path::Path;
use std::process::Command;

use trace_format::FileOption;

use super::*;

fn trace_cmd_report(path: &Path) -> String {
    let output = test_corpus::steady_output(
        Command::new("trace-cmd").args(["report", "-t", "-R", "-i"]).arg(path),
    );
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn report_of(bytes: &[u8]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), bytes).unwrap();
    trace_cmd_report(file.path())
}

/// The CPU and time on each line such as `cat-12 [001] 5.000000017: name: ...`.
fn cpus_and_times(report: &str) -> Vec<(u32, u64)> {
    let after_bracket = |rest: &str| {
        let (cpu, rest) = rest.split_once(']')?;
        let time = rest.split_once(':')?.0.trim().replace('.', "");
        Some((cpu.parse().ok()?, time.parse().ok()?))
    };
    report.lines().filter_map(|line| line.split(" [").skip(1).find_map(after_bracket)).collect()
}

fn own_cpus_and_times(trace: &Trace) -> Vec<(u32, u64)> {
    let events = collect(trace.records()).into_iter().filter(|seen| seen.3.is_ok());
    events.map(|seen| (seen.2, seen.0)).collect()
}

#[test]
fn every_corpus_file_has_the_events_that_trace_cmd_finds() {
    let Some(paths) = test_corpus::corpus_traces() else { return };
    if !test_corpus::has_program("trace-cmd") {
        return;
    }
    for path in paths {
        let trace = Trace::open(&path).unwrap();
        let own = own_cpus_and_times(&trace);
        trace.metadata().formats();
        assert_eq!(trace.damage(), [], "{}", path.display());
        if path.to_string_lossy().ends_with("tgid-option8.dat") {
            assert_eq!(own.len(), 53_507, "trace-cmd cannot open this one");
        } else if !trace.has_latency_text() {
            let peer = cpus_and_times(&trace_cmd_report(&path));
            assert!(own == peer, "{}: {} against {}", path.display(), own.len(), peer.len());
        }
    }
}

#[test]
fn trace_cmd_reads_every_encoding_with_instances_losses_and_extras() {
    if !test_corpus::has_program("trace-cmd") {
        return;
    }
    for (big_endian, long_size) in [(false, 8), (true, 4)] {
        let mut builder = TraceBuilder::for_target(big_endian, long_size);
        add_ticks(&mut builder, 4000, 2);
        builder.description.cpu_count = 4;
        builder.description.extras.filters.push("something".into());
        builder.instance("wide").buffer().page_size = 16384;
        builder.lost(3, Lost::Counted(42)).event(3, 1500, 7, 100, &[77_777.into(), "".into()]);
        // Debian builds trace-cmd without zlib.
        for encoding in
            ENCODINGS.into_iter().filter(|encoding| encoding.compression != Compression::Zlib)
        {
            let bytes = builder.bytes(encoding);
            let report = report_of(&bytes);
            assert!(cpus_and_times(&report) == own_cpus_and_times(&open(&bytes)), "{encoding:?}");
            assert!(report.contains("[42 EVENTS DROPPED]") && report.contains("n=77777"));
        }
    }
}

#[test]
fn trace_cmd_shows_latency_text_with_or_without_events_beside_it() {
    if !test_corpus::has_program("trace-cmd") {
        return;
    }
    let text = "# tracer: irqsoff\n".repeat(20_000);
    for events in [0, 10] {
        let mut builder = ticks(events, 2);
        builder
            .latency_text(&*text)
            .description
            .options
            .push(FileOption::TraceClock("[local]".into()));
        for encoding in [ENCODINGS[0], ENCODINGS[2], ENCODINGS[3]] {
            assert!(report_of(&builder.bytes(encoding)).contains(&text), "{encoding:?}");
        }
    }
}

#[test]
fn time_options_move_events_as_in_trace_cmd() {
    if !test_corpus::has_program("trace-cmd") {
        return;
    }
    let words =
        |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>();
    let scale = FileOption::Other { id: 14, data: words(&[10 << 32 | 341, 500]) };
    let guest = |interpolate: u64| {
        let samples = words(&[2000, 5000, 9000, 100, 400, 450, 1, 1, 1]);
        let data =
            [words(&[1, 1 << 32 | interpolate]), 3u32.to_le_bytes().into(), samples].concat();
        FileOption::Other { id: 12, data }
    };
    let (date, offset) = (FileOption::Date("0x5f5e1000".into()), FileOption::Offset("-300".into()));
    for options in [vec![date.clone(), offset], vec![scale, date], vec![guest(0)], vec![guest(1)]] {
        let mut builder = ticks(12, 1);
        builder.description.options.clone_from(&options);
        let bytes = builder.bytes(Encoding::default());
        assert_eq!(
            own_cpus_and_times(&open(&bytes)),
            cpus_and_times(&report_of(&bytes)),
            "{options:?}"
        );
        assert_ne!(times(open(&bytes).records()), tick_times(1..=12));
    }
}
