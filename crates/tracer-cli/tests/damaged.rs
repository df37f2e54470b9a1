//! Seeded cuts and byte changes, through `tcmd report` under caps of 2 GB and 10 s.
//!
//! `TCMD_MUTATIONS` sets their number, and with `TCMD_MUTATE_CORPUS` set they cover the corpus.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use trace_format::{Compression, Encoding, FileVersion, Trace, write};

const MUTATIONS: u64 = 1000;

/// SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    /// Half of the places are near the start of a section or of a CPU's data, where the sizes are.
    fn place(&mut self, original: &Original) -> usize {
        if self.below(2) == 0 {
            return self.below(original.bytes.len());
        }
        let start = original.starts[self.below(original.starts.len())];
        let reach = [32, 700][self.below(2)];
        (start + self.below(reach)).min(original.bytes.len() - 1)
    }
}

struct Original {
    bytes: Vec<u8>,
    starts: Vec<usize>,
    report: Vec<u8>,
}

impl Original {
    fn new(bytes: Vec<u8>, path: &Path) -> Self {
        let trace = Trace::from_bytes(bytes.clone()).unwrap();
        let sections = trace.outline().sections.iter().map(|section| section.offset);
        let cpus = trace.buffers().iter().flat_map(|buffer| &buffer.cpus).map(|data| data.offset);
        let starts = sections.chain(cpus).chain([0]).map(|offset| offset as usize).collect();
        let whole = report(&bytes, path);
        assert!(whole.status.success(), "{}", String::from_utf8_lossy(&whole.stderr));
        Self { bytes, starts, report: whole.stdout }
    }
}

fn report(bytes: &[u8], path: &Path) -> Output {
    fs::write(path, bytes).unwrap();
    let script = r#"ulimit -v 2000000 && exec timeout 10 "$0" report -i "$1""#;
    let mut command = Command::new("sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_tcmd")]).arg(path).output().unwrap()
}

/// The fixture as trace-cmd wrote it, and in each encoding as tcmd writes it. Its symbols are
/// cut down, so that changes fall mostly on what matters.
fn fixture_files() -> Vec<Vec<u8>> {
    let bytes = fs::read(test_corpus::fixture("x86_64-crc-with-hog.dat")).unwrap();
    let trace = Trace::from_bytes(bytes.clone()).unwrap();
    let mut description = trace.metadata().description();
    description.kallsyms.truncate(2000);
    let (layout, top) = (trace.metadata().page_layout(), write::BufferSpec::new("", "local", 4096));
    let encode = |version, compression| {
        let head =
            write::Head::new(&description, vec![top.clone()], Encoding { version, compression });
        let folder = tempfile::tempdir().unwrap();
        let spool =
            write::Spool::create_scratch(&folder.path().join("spool"), &head.unwrap()).unwrap();
        for cpu in 0..2 {
            let mut records =
                trace.select(trace_format::Selection::default().cpus([cpu]).until(18_400_000_000));
            let mut pages = trace_format::page::PageBuilder::new(layout, 4096);
            while let Some(event) = records.next_event() {
                pages.push(event.timestamp(), event.data());
            }
            let mut out = spool.cpu(0, cpu).unwrap();
            for page in pages.finish().chunks(4096) {
                out.write_pages(page).and_then(|()| out.flush()).unwrap();
            }
        }
        let path = folder.path().join("out");
        spool.assemble(&mut fs::File::create(&path).unwrap(), write::Space::Keep).unwrap();
        fs::read(path).unwrap()
    };
    let compressions = [Compression::Zstd, Compression::Zlib, Compression::None];
    let mut files = compressions.map(|compression| encode(FileVersion::V7, compression)).to_vec();
    files.extend([encode(FileVersion::V6, Compression::None), bytes]);
    files
}

fn check(seed: u64, original: &Original, path: &Path) {
    let mut random = Random(seed);
    let mut bytes = original.bytes.clone();
    let is_cut = random.below(2) == 0;
    if is_cut {
        bytes.truncate(random.place(original));
    } else {
        for _ in 0..=random.below(8) {
            bytes[random.place(original)] = [0, 0xff, random.below(256) as u8][random.below(3)];
        }
    }
    let output = report(&bytes, path);
    let said = String::from_utf8_lossy(&output.stderr);
    let is_sound = match output.status.code() {
        Some(0) => !is_cut || output.stdout == original.report,
        Some(1) => said.contains("error: "),
        Some(3) => said.contains("warning: "),
        _ => false,
    };
    assert!(
        is_sound && !said.contains("panicked"),
        "seed {seed}, cut {is_cut}: {}\n{said}",
        output.status
    );
}

#[test]
fn no_cut_or_changed_byte_crashes_hangs_or_loses_events_silently() {
    let count = std::env::var("TCMD_MUTATIONS").map_or(MUTATIONS, |count| count.parse().unwrap());
    let files =
        match std::env::var_os("TCMD_MUTATE_CORPUS").and_then(|_| test_corpus::corpus_traces()) {
            Some(paths) => paths.iter().map(|path| fs::read(path).unwrap()).collect(),
            None => fixture_files(),
        };
    let folder = tempfile::tempdir().unwrap();
    let path = |worker: u64| folder.path().join(format!("{worker}.dat"));
    let originals: Vec<_> = files.into_iter().map(|bytes| Original::new(bytes, &path(0))).collect();
    std::thread::scope(|scope| {
        for worker in 0..2 {
            let (originals, path) = (&originals, path(worker));
            scope.spawn(move || {
                for seed in (worker..count).step_by(2) {
                    check(seed, &originals[seed as usize % originals.len()], &path);
                }
            });
        }
    });
}
