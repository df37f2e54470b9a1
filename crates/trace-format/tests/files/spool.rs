use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use trace_format::format::{FieldMeaning, FieldNote, ProbeNote};
use trace_format::page::{PageBuilder, PageLayout};
use trace_format::write::{Addition, BufferSpec, Head, Piece, Space, Spool};
use trace_format::{CpuLoss, Extras, FileOption};

use super::*;

fn head(encoding: Encoding) -> Head {
    let mut builder = ticks(0, 1);
    builder.symbol(0x1000, "kernel_function");
    Head::new(&builder.description, vec![BufferSpec::new("", "mono", 4096)], encoding).unwrap()
}

/// Pages of 20 ticks each, which compress badly.
fn pages(numbers: RangeInclusive<u64>) -> Vec<u8> {
    let mut builder = PageBuilder::new(PageLayout::new(false, 8), 4096);
    for n in numbers {
        let noise = (0..23)
            .map(|word| (n * 23 + word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(n as u32));
        let words = [7 << 32 | 100].into_iter().chain(noise);
        builder.push(n * 1000, &words.flat_map(u64::to_le_bytes).collect::<Vec<_>>());
    }
    builder.finish()
}

fn new_spool(folder: &Path, encoding: Encoding) -> Spool {
    Spool::create(&folder.join("spool"), &head(encoding)).unwrap()
}

fn assemble(spool: &Spool, space: Space) -> (Trace, u64) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    let assembled = spool.assemble(file.as_file_mut(), space).unwrap();
    assert_eq!(assembled.size, file.as_file().metadata().unwrap().len());
    (Trace::open(file.path()).unwrap(), assembled.torn_bytes)
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn extras() -> Extras {
    let mut probe = ProbeNote::new("test", "tick");
    (probe.file, probe.line) = (Some("tick.c".into()), Some(35));
    let named = FieldMeaning::Enum(vec![(-1, "NONE".into())]);
    let meanings = [FieldMeaning::Float, FieldMeaning::Bool, named, FieldMeaning::Unavailable];
    probe.fields = meanings.into_iter().map(|meaning| FieldNote::new("x", meaning)).collect();
    let mut extras = Extras::default();
    extras.probes.push(probe);
    extras.losses.push(CpuLoss { instance: String::new(), cpu: 1, overrun: 42, dropped: 3 });
    extras.filters.push("only pid 7".into());
    extras.notes.insert("command".into(), "tick".into());
    extras
}

/// Puts something of every kind into a spool. The fixtures of version 1 were made from this.
fn fill(spool: &Spool) {
    let additions = [
        Addition::TaskNames(b"7 old name\n8 eight\n".to_vec()),
        Addition::TaskNames(b"7 new name\n".to_vec()),
        Addition::Symbols(b"2000 t one\t[module]\n".to_vec()),
        Addition::Symbols(b"2000 t one\t[module]\n3000 t two\t[module]".to_vec()),
        Addition::PrintkFormats(b"0x4000 : \"text\"\n".to_vec()),
        Addition::Format { system: "late".into(), text: b"name: late\nID: 9\nformat:\n".to_vec() },
        Addition::Option(FileOption::Uname("Linux board".into())),
        Addition::CpuStats { buffer: 0, cpu: 1, text: "overrun: 0\n".into() },
        Addition::CpuStats { buffer: 0, cpu: 1, text: "overrun: 42\n".into() },
        Addition::LatencyText(b"# tracer: ".to_vec()),
        Addition::LatencyText(b"irqsoff\n".to_vec()),
        Addition::Extras(extras()),
    ];
    additions.iter().for_each(|addition| spool.add(addition).unwrap());
    spool.raw_cpu(0, 1).unwrap().write_all(&pages(1..=2)).unwrap();
    let mut cpu = spool.cpu(0, 1).unwrap();
    cpu.write_pages(&pages(3..=4)).unwrap();
    cpu.sync().unwrap();
}

fn assert_filled(trace: &Trace) {
    let metadata = trace.metadata();
    assert_eq!(times(trace.records()), tick_times(1..=4));
    assert_eq!((metadata.task_name(7), metadata.task_name(8)), (Some("new name"), Some("eight")));
    let symbols = "1000 T kernel_function\n2000 t one\t[module]\n3000 t two\t[module]\n";
    assert_eq!(metadata.symbols().text(), symbols.as_bytes());
    assert_eq!(metadata.printk().get(0x4000), Some(&b"text"[..]));
    assert_eq!(metadata.formats().by_id(9).map(|format| format.name()), Some("late"));
    let stats = FileOption::CpuStat("CPU: 1\noverrun: 42\n".into());
    assert_eq!(metadata.options(), [FileOption::Uname("Linux board".into()), stats]);
    assert_eq!(io::read_to_string(trace.latency_text().unwrap()).unwrap(), "# tracer: irqsoff\n");
    assert_eq!((metadata.extras(), &*trace.buffers()[0].clock), (&extras(), "mono"));
    assert_eq!(trace.damage(), []);
}

#[test]
fn all_that_is_added_late_reaches_the_file() {
    for encoding in ENCODINGS {
        let folder = tempfile::tempdir().unwrap();
        let spool = new_spool(folder.path(), encoding);
        fill(&spool);
        assert_filled(&assemble(&spool, Space::Keep).0);
        spool.remove().unwrap();
        assert!(files_in(folder.path()).is_empty());
    }
}

#[test]
fn every_part_of_version_2_is_written_and_its_fixture_opens() {
    let mut extras = extras();
    extras.missed_hits.insert("test:tick".into(), 30);
    extras.interference.push("the top buffer was cleared".into());
    extras.missing.push("its end is missing".into());
    extras.trimmed.push((String::new(), 1));
    let mut builder = ticks(4, 1);
    builder.description.extras = extras.clone();
    for trace in [builder.open(), Trace::open(test_corpus::fixture("extras-v2.dat")).unwrap()] {
        assert_eq!(trace.metadata().extras(), &extras);
        assert_eq!(Vec::from_iter(trace.damage().iter().map(ToString::to_string)), extras.missing);
    }
}

#[test]
fn the_file_and_the_spool_of_version_1_still_open() {
    assert_filled(&Trace::open(test_corpus::fixture("extras-v1.dat")).unwrap());
    let copy = tempfile::tempdir().unwrap();
    for path in files_in(&test_corpus::fixture("spool-v1")) {
        fs::write(copy.path().join(path.file_name().unwrap()), fs::read(&path).unwrap()).unwrap();
    }
    assert_filled(&assemble(&Spool::open(copy.path()).unwrap(), Space::Keep).0);
}

#[test]
fn torn_tails_are_dropped_and_recovery_appends_after_them() {
    let folder = tempfile::tempdir().unwrap();
    let spool = new_spool(folder.path(), Encoding::default());
    let mut cpu = spool.cpu(0, 0).unwrap();
    for numbers in [1..=40, 41..=80] {
        cpu.write_pages(&pages(numbers)).unwrap();
        cpu.flush().unwrap();
    }
    spool.add(&Addition::TaskNames(b"8 kept\n".to_vec())).unwrap();
    spool.add(&Addition::TaskNames(b"9 torn\n".to_vec())).unwrap();
    for path in files_in(spool.path()) {
        let file = File::options().write(true).open(path).unwrap();
        let size = file.metadata().unwrap().len();
        // The length reached the disk, but the last bytes did not.
        file.set_len(size - 5).and_then(|()| file.set_len(size + 100)).unwrap();
    }

    let spool = Spool::open(spool.path()).unwrap();
    spool.add(&Addition::TaskNames(b"10 later\n".to_vec())).unwrap();
    let mut cpu = spool.cpu(0, 0).unwrap();
    cpu.write_pages(&pages(81..=90)).and_then(|()| cpu.flush()).unwrap();
    let (trace, torn_bytes) = assemble(&spool, Space::Keep);
    assert_eq!(times(trace.records()), tick_times((1..=40).chain(81..=90)));
    let names = [8, 9, 10].map(|pid| trace.metadata().task_name(pid));
    assert_eq!(names, [Some("kept"), None, Some("later")]);
    assert!(torn_bytes > 200 && trace.damage().is_empty());
}

#[test]
fn a_flight_recorder_keeps_the_newest_pages() {
    let folder = tempfile::tempdir().unwrap();
    let spool = new_spool(folder.path(), Encoding::default());
    let mut cpu = spool.cpu(0, 0).unwrap();
    cpu.keep_newest(16 * 4096);
    cpu.write_pages(&pages(1..=4000)).and_then(|()| cpu.flush()).unwrap();
    let trace = assemble(&spool, Space::Keep).0;
    assert!(matches!(trace.records().next_record(), Some(trace_format::Record::Lost(_))));
    assert_eq!(trace.trimmed_cpus(), [(String::new(), 0)]);
    let kept = times(trace.records()).split_off(1);
    assert!((16 * 20..=24 * 20).contains(&kept.len()), "{}", kept.len());
    assert_eq!(kept, tick_times(4001 - kept.len() as u64..=4000));
}

#[test]
fn reclaiming_needs_little_room_and_empties_the_spool() {
    let folder = tempfile::tempdir().unwrap();
    let spool = new_spool(folder.path(), Encoding::default());
    let mut cpu = spool.cpu(0, 0).unwrap();
    cpu.write_pages(&pages(1..=12_000)).and_then(|()| cpu.flush()).unwrap();
    assert!(spool.room_to_finish(Space::Reclaim).unwrap() * 4 < spool.size().unwrap());
    assert_eq!(times(assemble(&spool, Space::Reclaim).0.records()), tick_times(1..=12_000));
    assert_eq!(files_in(spool.path()), [spool.path().join("journal")]);
}

#[test]
fn pages_outlive_a_write_that_fails() {
    let mut packer = head(Encoding::default()).packer(0).unwrap();
    let bytes = pages(1..=3000);
    assert!(packer.push(&bytes, |_| Err(io::ErrorKind::StorageFull.into())).is_err());
    let mut emitted = 0;
    let count = |chunk: trace_format::write::Chunk| {
        emitted += chunk.plain_size();
        Ok(())
    };
    packer.flush(count).unwrap();
    assert_eq!(emitted, bytes.len());
}

#[test]
fn a_recording_arrives_whole_as_pieces_and_altered_chunks_are_refused() {
    let sender = head(Encoding::default());
    let mut wire = vec![Piece::Head(sender.clone()).encode()];
    let mut send = |chunk| {
        wire.push(Piece::Chunk { buffer: 0, cpu: 2, chunk }.encode());
        Ok(())
    };
    let mut packer = sender.packer(0).unwrap();
    packer.push(&pages(1..=2000), &mut send).and_then(|()| packer.flush(&mut send)).unwrap();

    let folder = tempfile::tempdir().unwrap();
    let Ok(Piece::Head(head)) = Piece::decode(&wire[0]) else { panic!("no head") };
    let spool = Spool::create(&folder.path().join("spool"), &head).unwrap();
    let mut cpu = spool.cpu(0, 2).unwrap();
    let mut receive = |bytes: &[u8]| match Piece::decode(bytes)? {
        Piece::Chunk { chunk, .. } => cpu.write_chunk(&chunk),
        other => panic!("{other:?}"),
    };
    wire[1..].iter().for_each(|bytes| receive(bytes).unwrap());
    wire[1][500] ^= 1;
    assert!(receive(&wire[1]).is_err());
    assert!(spool.cpu(1, 0).is_err() && spool.cpu(0, 100_000).is_err());
    assert_eq!(times(assemble(&spool, Space::Keep).0.records()), tick_times(1..=2000));
}

#[test]
fn a_failure_while_reclaiming_leaves_a_cut_trace_with_all_that_left_the_spool() {
    for encoding in [ENCODINGS[0], ENCODINGS[3]] {
        let folder = tempfile::tempdir().unwrap();
        let spool = new_spool(folder.path(), encoding);
        let mut cpu = spool.cpu(0, 0).unwrap();
        cpu.write_pages(&pages(1..=3000)).and_then(|()| cpu.flush()).unwrap();
        // A last segment that cannot be read.
        fs::create_dir(spool.path().join("0.0.999.raw")).unwrap();
        let path = folder.path().join("out");
        assert!(spool.assemble(&mut File::create(&path).unwrap(), Space::Reclaim).is_err());
        let trace = Trace::open(path).unwrap();
        assert_eq!(times(trace.records()), tick_times(1..=3000));
        assert!(!trace.damage().is_empty());
    }
}
