//! `split`, `convert` and `dump`, with trace-cmd as the judge.

use std::fs;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;
use test_corpus::{corpus_traces, fixture, has_program};
use trace_format::synthetic::TraceBuilder;
use trace_format::{Encoding, FileOption, Lost, Record, Records, Selection, Trace};

/// A record's time, instance and CPU, and its bytes or its loss.
type Seen = (u64, String, u32, Result<Vec<u8>, Lost>);

/// A folder with the trace `in.dat`.
struct Bench(TempDir);

impl Bench {
    fn with(bytes: &[u8]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("in.dat"), bytes).unwrap();
        Self(folder)
    }

    fn of(path: &Path) -> Self {
        Self::with(&fs::read(path).unwrap())
    }

    fn output(&self, program: &str, words: &str) -> Output {
        test_corpus::steady_output(
            Command::new(program).args(words.split(' ')).current_dir(&self.0),
        )
    }

    fn run(&self, program: &str, words: &str) -> String {
        let output = self.output(program, words);
        assert!(output.status.success(), "{words}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    fn tcmd(&self, words: &str) -> String {
        self.run(env!("CARGO_BIN_EXE_tcmd"), words)
    }

    fn status(&self, words: &str) -> Option<i32> {
        self.output(env!("CARGO_BIN_EXE_tcmd"), words).status.code()
    }

    fn names(&self, prefix: &str) -> Vec<String> {
        let entries = self.0.path().read_dir().unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.filter(|name| name.starts_with(prefix)).collect();
        names.sort();
        names
    }

    fn open(&self, name: &str) -> Trace {
        Trace::open(self.0.path().join(name)).unwrap()
    }

    /// The records of every file whose name starts with `prefix`, merged, and their latency text.
    fn contents(&self, prefix: &str) -> (Vec<Seen>, Vec<u8>) {
        let traces: Vec<_> = self.names(prefix).iter().map(|name| self.open(name)).collect();
        let mut records =
            Records::merge(traces.iter().map(|trace| (trace.clone(), Selection::default())));
        let (mut seen, mut text) = (Vec::new(), Vec::new());
        while let Some(record) = records.next_record() {
            let content = match record {
                Record::Event(event) => Ok(event.data().to_vec()),
                Record::Lost(loss) => Err(loss.count),
            };
            seen.push((
                record.timestamp(),
                record.stream().instance.clone(),
                record.stream().cpu,
                content,
            ));
        }
        for trace in traces {
            trace.latency_text().map(|mut part| part.read_to_end(&mut text).unwrap());
            assert_eq!(trace.damage(), []);
        }
        (seen, text)
    }

    fn counts(&self, prefix: &str) -> Vec<usize> {
        self.names(prefix).iter().map(|name| self.contents(name).0.len()).collect()
    }

    /// trace-cmd's lines for events and losses, without the padding that depends on the rest.
    fn peer_lines(&self, prefix: &str) -> Vec<String> {
        self.peer_lines_with("-t", prefix)
    }

    fn peer_lines_with(&self, flags: &str, prefix: &str) -> Vec<String> {
        let reports = self
            .names(prefix)
            .into_iter()
            .map(|name| self.run("trace-cmd", &format!("report {flags} -i {name}")));
        let reports: String = reports.collect();
        let lines = reports
            .lines()
            .filter(|line| !line.starts_with("cpus=") && !line.ends_with("is empty"));
        lines.map(|line| line.trim().to_owned()).filter(|line| !line.is_empty()).collect()
    }
}

fn crc_bench() -> Bench {
    Bench::of(&fixture("x86_64-crc-with-hog.dat"))
}

/// Splits and converts `in.dat`, and compares what both tools then read.
fn check_round_trips(bench: &Bench, name: &str) {
    let original = bench.contents("in.dat");
    bench.tcmd(&format!("split -i in.dat -o part -r -e {}", original.0.len() / 2 + 1));
    bench.tcmd("convert -i in.dat --file-version 6 six");
    bench.tcmd("convert -i six -o seven");
    for prefix in ["part", "six", "seven"] {
        assert!(bench.contents(prefix) == original, "{name}: {prefix}");
    }
    let [before, after] = ["in.dat", "seven"].map(|name| bench.open(name).metadata().description());
    assert!(
        (before.systems, before.kallsyms, before.cmdlines)
            == (after.systems, after.kallsyms, after.cmdlines)
    );

    if has_program("trace-cmd") {
        // trace-cmd cannot open this original, but must open what is made of it.
        let expected = bench.peer_lines(if name.contains("option8") { "six" } else { "in.dat" });
        assert!(
            bench.peer_lines("six") == expected && bench.peer_lines("seven") == expected,
            "{name}"
        );
        // It learns task names from events, so those may differ at the start of a part.
        // Under -R a graphed call does not share a line with its return.
        let [parts, whole] =
            ["part", "six"].map(|prefix| bench.peer_lines_with("-R", prefix).len());
        assert!(parts == whole && whole >= original.0.len(), "{name}: {parts}, {whole}");
    }
}

#[test]
fn the_fixture_survives_split_and_convert() {
    check_round_trips(&crc_bench(), "the fixture");
}

fn check_corpus(half: usize) {
    for path in corpus_traces().iter().flatten().skip(half).step_by(2) {
        check_round_trips(&Bench::of(path), &path.to_string_lossy());
    }
}

#[test]
fn one_half_of_the_corpus_survives_split_and_convert() {
    check_corpus(0);
}

#[test]
fn the_other_half_of_the_corpus_survives_split_and_convert() {
    check_corpus(1);
}

#[test]
fn split_cuts_where_trace_cmd_does() {
    if !has_program("trace-cmd") {
        return;
    }
    // trace-cmd writes the first event twice unless the start is exactly its time.
    let cases =
        ["-e 100", "-r -e 500", "-m 100", "-r -m 500", "-r -s 1", "-u 9000", "-c -e 100", "-C 1"];
    for flags in
        cases.into_iter().chain(["18.021586442 18.025965385", "-m 100 18.021586442", "0.0 18.5"])
    {
        let bench = crc_bench();
        bench.run("trace-cmd", &format!("split -i in.dat -o peer {flags}"));
        bench.tcmd(&format!("split -i in.dat -o ours {flags}"));
        let peer_names: Vec<_> =
            bench.names("peer").iter().map(|name| name.replace("peer", "ours")).collect();
        assert_eq!(bench.names("ours"), peer_names, "{flags}");
        assert_eq!(bench.counts("ours"), bench.counts("peer"), "{flags}");
        assert!(bench.contents("ours") == bench.contents("peer"), "{flags}");
    }
}

#[test]
fn split_keeps_instances_losses_time_options_and_full_pages() {
    let mut builder = TraceBuilder::new();
    builder.description.options.push(FileOption::Offset("5000000000".into()));
    for (time, size) in [(10, 108), (20, 112), (30, 116), (40, 4072)] {
        builder.raw_event(0, time, &vec![7; size]);
    }
    builder.lost(0, Lost::Counted(42)).raw_event(0, 50, &[8; 8]);
    builder.instance("other").lost(1, Lost::Unknown).raw_event(1, 60, &[9; 8]);
    let bench = Bench::with(&builder.bytes(Encoding::default()));
    let original = bench.contents("in.dat");

    bench.tcmd("split -i in.dat -o events -r -e 1");
    assert_eq!(bench.counts("events"), [1, 1, 1, 1, 2, 2]);
    bench.tcmd("split -i in.dat -o pages -r -p 1");
    assert_eq!(bench.counts("pages"), [3 + 2, 1, 2]);
    assert!(bench.contents("events") == original && bench.contents("pages") == original);
    bench.tcmd("split -i in.dat -o window 5.00000002 5.00000003");
    assert_eq!(bench.contents("window").0, original.0[1..3]);
    bench.tcmd("split -i in.dat -o instance -B other");
    assert_eq!(bench.contents("instance").0, original.0[6..]);
}

#[test]
fn convert_keeps_the_own_section_where_the_version_allows() {
    let bench = Bench::of(&fixture("extras-v1.dat"));
    bench.tcmd("convert -i in.dat --compression zlib zlib");
    assert!(bench.tcmd("dump --extras zlib").contains("CPU 1: 42 overwritten, 3 dropped"));
    assert_eq!(bench.open("zlib").metadata().extras(), bench.open("in.dat").metadata().extras());
    assert!(bench.contents("zlib") == bench.contents("in.dat"));
}

#[test]
fn a_refusal_writes_nothing() {
    let bench = Bench::of(&fixture("extras-v1.dat"));
    let cases = [
        ("convert -i in.dat", 2),
        ("convert -i in.dat --file-version 6 --compression zstd out", 2),
        ("convert -i in.dat --file-version 6 out", 1),
        ("convert -i missing.dat out", 1),
        ("split -i in.dat -e 1 -m 1", 2),
        ("split -i in.dat -e 0", 2),
        ("split -i in.dat 2.0 1.0", 2),
        ("split -i in.dat -C 9", 2),
        ("split -i in.dat -B nothing", 2),
    ];
    for (words, status) in cases {
        assert_eq!(bench.status(words), Some(status), "{words}");
    }
    assert_eq!(bench.names(""), ["in.dat"]);
}

#[test]
fn a_cut_file_converts_to_a_whole_one_with_status_3() {
    let bytes = fs::read(fixture("x86_64-crc-with-hog.dat")).unwrap();
    let bench = Bench::with(&bytes[..554_743]);
    assert_eq!(bench.status("dump -v in.dat"), Some(3));
    assert_eq!(bench.status("convert -i in.dat mended"), Some(3));
    assert_eq!(bench.tcmd("dump -v mended"), "File mended is a valid trace-cmd file\n");
    assert_eq!(bench.counts("mended"), [1107]);
}

#[test]
fn a_trace_can_come_through_a_pipe() {
    let bench = crc_bench();
    bench.tcmd("convert -i in.dat --file-version 6 six");
    let mut command = Command::new(env!("CARGO_BIN_EXE_tcmd"));
    command.args(["convert", "-i", "-", "piped"]).current_dir(&bench.0).stdin(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(&fs::read(bench.0.path().join("six")).unwrap()).unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(bench.counts("piped"), [1107]);
}

#[test]
fn dump_prints_what_trace_cmd_prints() {
    if !has_program("trace-cmd") {
        return;
    }
    let bench = crc_bench();
    bench.tcmd("convert -i in.dat --file-version 6 six");
    let topics = "summary validate head-page head-event ftrace-events systems events kallsyms printk \
                  cmd-lines options flyrecord clock";
    for (name, topic) in
        ["in.dat", "six"].iter().flat_map(|name| topics.split(' ').map(move |topic| (name, topic)))
    {
        let words = format!("dump --{topic} -i {name}");
        let (ours, peer) = (bench.tcmd(&words), bench.run("trace-cmd", &words));
        let difference =
            ours.trim().lines().zip(peer.trim().lines()).find(|(ours, peer)| ours != peer);
        assert!(ours.trim() == peer.trim(), "{words}: {difference:?}");
    }
}
