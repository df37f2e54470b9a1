//! Reads files of other recorders, whole, cut and damaged.

use std::fs::File;
use std::io::{BufReader, Cursor};
use std::path::Path;

use linux_perf_data::linux_perf_event_reader::EventRecord;
use linux_perf_data::{PerfFileReader, PerfFileRecord};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use test_corpus::{corpus, corpus_files, fixture};
use trace_perf::{PerfFile, Profile, ProfileOptions, Summary};

/// A sample's time, thread and address.
type Key = (u64, i32, u64);

fn read(file: PerfFile) -> (Vec<Key>, Summary) {
    let mut options = ProfileOptions::default();
    options.symfs = Some(fixture("arm64-stack"));
    let mut profile = Profile::new(file, options);
    let mut samples = Vec::new();
    while let Some(sample) = profile.next_sample() {
        samples.push((sample.time_ns.unwrap_or(0), sample.tid, sample.frame.address));
    }
    (samples, profile.summary())
}

fn read_bytes(bytes: &[u8]) -> trace_perf::Result<(Vec<Key>, Summary)> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, bytes)?;
    Ok(read(PerfFile::open(&file)?))
}

fn samples_by_linux_perf_data(path: &Path) -> Vec<Key> {
    let file = BufReader::new(File::open(path).unwrap());
    let is_piped = path.to_string_lossy().contains("pipe");
    let mut reader =
        if is_piped { PerfFileReader::parse_pipe(file) } else { PerfFileReader::parse_file(file) }
            .unwrap();
    let mut samples = Vec::new();
    while let Some(record) = reader.record_iter.next_record(&mut reader.perf_file).unwrap() {
        if let PerfFileRecord::EventRecord { record, .. } = record
            && let Ok(EventRecord::Sample(sample)) = record.parse()
        {
            samples.push((sample.timestamp.unwrap(), sample.tid.unwrap(), sample.ip.unwrap()));
        }
    }
    samples
}

#[test]
fn files_too_new_for_perf_give_the_samples_of_another_reader() {
    for name in ["sleep-zstd", "fibo-zstd2-pipe-callgraph"] {
        let Some(path) = corpus(&format!("public/perf/{name}.perf.data")) else { return };
        let (samples, summary) = read(PerfFile::open(&path).unwrap());
        assert!(!samples.is_empty() && summary.damage.is_empty(), "{name}: {summary:?}");
        assert_eq!(samples, samples_by_linux_perf_data(&path), "{name}");
    }
}

#[test]
fn a_cut_file_gives_only_true_samples_and_says_that_it_is_cut() {
    for path in corpus_files(&["public/perf"], ".perf.data").unwrap_or_default() {
        let bytes = std::fs::read(&path).unwrap();
        let (whole, _) = read_bytes(&bytes).unwrap();
        let mut last_count = 0;
        // Odd lengths, since a pipe that ends between two records looks whole.
        for length in
            [bytes.len() / 2, bytes.len() * 9 / 10, bytes.len() - 4].map(|length| length | 1)
        {
            let (samples, summary) = read_bytes(&bytes[..length]).unwrap();
            assert!(!summary.damage.is_empty(), "{} cut at {length}", path.display());
            assert!(
                samples.len() >= last_count && samples.iter().all(|sample| whole.contains(sample))
            );
            last_count = samples.len();
        }
        assert!(last_count * 10 >= whole.len() * 9, "{}", path.display());
    }
}

#[test]
fn an_arm64_stack_with_signed_return_addresses_unwinds_to_its_start() {
    let mut options = ProfileOptions::default();
    options.symfs = Some(fixture("arm64-stack"));
    let mut profile =
        Profile::new(PerfFile::open(fixture("arm64-stack/perf.data")).unwrap(), options);
    let sample = profile.next_sample().unwrap();
    let names: Vec<_> =
        sample.stack.iter().map(|frame| frame.site.symbol.as_deref().unwrap_or("?")).collect();
    assert_eq!(names, ["leaf", "with_alloca", "with_locals", "run", "_start"]);
    assert!(!sample.cut_short);
}

#[test]
fn the_seekable_layout_is_refused_on_a_pipe() {
    let start = [b"PERFILE2".as_slice(), &104u64.to_le_bytes()].concat();
    assert!(matches!(
        PerfFile::from_pipe(Cursor::new(start)),
        Err(trace_perf::Error::NeedsSeeking)
    ));
}

#[test]
fn damaged_bytes_never_panic_or_multiply_the_samples() {
    let small =
        ["kdab-probe", "kdab-zstd-callgraph", "quipper-lost-samples-4.4", "quipper-piped-6.12"];
    let public = small.iter().map_while(|name| corpus(&format!("public/perf/{name}.perf.data")));
    for path in public.chain([fixture("arm64-stack/perf.data")]) {
        let bytes = std::fs::read(path).unwrap();
        let edits = prop::collection::vec(
            (0..bytes.len(), prop_oneof![Just(0), Just(0xff), any::<u8>()]),
            1..24,
        );
        let config = ProptestConfig {
            cases: 64,
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..Default::default()
        };
        let outcome = TestRunner::new(config).run(&edits, |edits| {
            let mut bytes = bytes.clone();
            edits.into_iter().for_each(|(at, byte)| bytes[at] = byte);
            prop_assert!(
                read_bytes(&bytes).map_or(0, |(samples, _)| samples.len()) < bytes.len() / 8
            );
            Ok(())
        });
        outcome.unwrap();
    }
}

/// The fixture is one sample, without its stack, of a program that tcmd 0.1 recorded in `clock()`.
#[test]
fn the_vdso_that_tcmd_stores_names_its_functions_on_any_machine() {
    let file = PerfFile::open(fixture("x86_64-vdso-v1.perf.data")).unwrap();
    let mut profile = Profile::new(file, ProfileOptions::default());
    let stack = profile.next_sample().unwrap().stack;
    let site = &stack.iter().find(|frame| !frame.site.kernel).unwrap().site;
    assert_eq!((&*site.object, site.symbol.as_deref()), ("[vdso]", Some("__vdso_clock_gettime")));
}
