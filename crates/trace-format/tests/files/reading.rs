use std::io::{Read, Write};
use std::os::unix::fs::FileExt;

use trace_format::{Error, FileKind, FileOption, Selection};

use super::*;

#[test]
fn every_encoding_byte_order_and_word_size_gives_the_same_events() {
    for (big_endian, long_size) in [(false, 8), (false, 4), (true, 8), (true, 4)] {
        let mut builder = TraceBuilder::for_target(big_endian, long_size);
        add_ticks(&mut builder, 500, 3);
        for encoding in ENCODINGS {
            let trace = open(&builder.bytes(encoding));
            let (mut records, mut n) = (trace.records(), 0);
            while let Some(event) = records.next_event() {
                n += 1;
                assert_eq!((event.timestamp(), u64::from(event.cpu())), (n * 1000, n % 3));
                assert_eq!(event.field("n").and_then(|value| value.as_u64()), Some(n));
                assert_eq!(event.comm(), Some("a task"));
            }
            assert_eq!((n, trace.damage()), (500, vec![]), "{encoding:?}");
        }
    }
}

#[test]
fn instances_may_differ_in_sub_buffer_size() {
    let mut builder = ticks(100, 1);
    builder.instance("wide").buffer().page_size = 16384;
    builder.raw_event(0, 50_500, &[9; 10_000]);
    for encoding in ENCODINGS {
        let seen = collect(open(&builder.bytes(encoding)).records());
        assert_eq!(seen.len(), 101);
        assert_eq!(seen[50], (50_500, "wide".into(), 0, Ok(vec![9; 10_000])));
    }
}

#[test]
fn a_loss_comes_just_before_the_event_that_follows_it() {
    let mut builder = TraceBuilder::new();
    builder.raw_event(1, 10, &[1; 8]).lost(1, Lost::Counted(42)).raw_event(1, 30, &[3; 8]);
    builder.raw_event(0, 20, &[2; 8]).lost(0, Lost::Unknown).raw_event(0, 40, &[4; 8]);
    let seen = collect(builder.open().records());
    let order: Vec<_> = seen.into_iter().map(|seen| (seen.0, seen.3.err())).collect();
    let (counted, unknown) = (Some(Lost::Counted(42)), Some(Lost::Unknown));
    assert_eq!(
        order,
        [(10, None), (20, None), (30, counted), (30, None), (40, unknown), (40, None)]
    );
}

#[test]
fn a_window_gives_exactly_its_events_wherever_it_falls() {
    let builder = ticks(12_000, 2);
    for encoding in [ENCODINGS[0], ENCODINGS[3]] {
        let trace = open(&builder.bytes(encoding));
        for first in (1..12_000).step_by(1279).chain(2558..2564) {
            let window = Selection::default().since(first * 1000).until((first + 3) * 1000);
            assert_eq!(times(trace.select(window)), tick_times(first..=first + 3));
        }
        assert_eq!(trace.time_span(0, 1), Some((1000, 11_999_000)));
    }
}

#[test]
fn a_window_is_the_same_whatever_was_sought_before() {
    let trace = ticks(60_000, 2).open();
    let firsts = (0..40).map(|step| 1 + step * 23_333 % 59_990);
    for first in firsts.chain([70_000, 59_997, 1]) {
        let window = Selection::default().since(first * 1000).until((first + 3) * 1000);
        assert_eq!(times(trace.select(window)), tick_times(first..=(first + 3).min(60_000)));
    }
}

#[test]
fn a_window_does_not_read_the_chunks_outside_it() {
    let mut bytes = ticks(12_000, 1).bytes(Encoding::default());
    let first_chunk = open(&bytes).buffers()[0].cpus[0].offset as usize;
    bytes[first_chunk + 100] ^= 0xff;
    let trace = open(&bytes);
    assert_eq!(
        times(trace.select(Selection::default().since(11_999_000))),
        [11_999_000, 12_000_000]
    );
    assert_eq!(trace.damage(), []);
}

#[test]
fn stacks_follow_the_event_that_selected_them() {
    let mut builder = TraceBuilder::new();
    let [wanted, other, stack] =
        ["a", "b", "s"].map(|name| builder.event_type("t", name, &[], "\"\""));
    for (time, id) in (1..).zip([wanted, stack, stack, other, stack, wanted]) {
        builder.event(0, time, 1, id, &[]);
    }
    let selection = Selection::default().event_ids([wanted]).trailers([stack]);
    assert_eq!(times(builder.open().select(selection)), [1, 2, 3, 6]);
}

#[test]
fn files_merge_by_time_after_their_own_offsets() {
    let mut late = ticks(2, 1);
    late.description.options.push(FileOption::Offset("500".into()));
    let inputs =
        [(late.open(), Selection::default()), (ticks(2, 2).open(), Selection::default().shift(-1))];
    assert_eq!(times(Records::merge(inputs)), [999, 1500, 1999, 2500]);
}

#[test]
fn chunks_larger_than_a_block_are_read_in_parts() {
    // Many streams make blocks small.
    let trace = ticks(3000, 1).open();
    let inputs = (0..100)
        .map(|file| (trace.clone(), Selection::default().until(if file == 0 { !0 } else { 0 })));
    assert_eq!(times(Records::merge(inputs)), tick_times(1..=3000));
}

#[test]
fn records_and_batches_can_be_taken_in_turn() {
    let mut records = ticks(2000, 2).open().records();
    assert_eq!(records.next_record().map(|record| record.timestamp()), Some(1000));
    let batch = records.next_batch().unwrap();
    let mut rest: Vec<u64> = batch.iter().map(|record| record.timestamp()).collect();
    rest.extend(times(records));
    assert_eq!(rest, tick_times(2..=2000));
}

#[test]
fn data_past_4_gib_is_read() {
    let mut bytes = ticks(10, 1).bytes(ENCODINGS[3]);
    let page = bytes.split_off(bytes.len() - 4096);
    let table = memchr::memmem::rfind(&bytes, b"flyrecord\0").unwrap() + 10;
    bytes[table..table + 8].copy_from_slice(&(5u64 << 30).to_le_bytes());
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().write_all_at(&bytes, 0).unwrap();
    file.as_file().write_all_at(&page, 5 << 30).unwrap();
    assert_eq!(times(Trace::open(file.path()).unwrap().records()), tick_times(1..=10));
}

#[test]
fn a_wrapped_file_reads_like_a_bare_one_and_a_cut_wrapper_is_damage() {
    let bytes = ticks(8000, 1).bytes(ENCODINGS[3]);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&bytes).unwrap();
    for wrapped in [gzip.finish().unwrap(), zstd::encode_all(&bytes[..], 1).unwrap()] {
        let whole = open(&wrapped);
        assert_eq!((times(whole.records()), whole.damage()), (tick_times(1..=8000), vec![]));
        let cut = open(&wrapped[..wrapped.len() / 2]);
        let kept = times(cut.records());
        assert!(kept.len() > 2000 && kept == tick_times(1..=kept.len() as u64));
        assert!(cut.damage()[0].to_string().contains("wrapper breaks"));
    }
}

#[test]
fn latency_text_is_kept_beside_events() {
    let text = "a line of the tracer's text\n".repeat(30_000);
    let mut builder = ticks(10, 2);
    builder.latency_text(&*text);
    for encoding in ENCODINGS {
        let trace = open(&builder.bytes(encoding));
        let mut read = String::new();
        trace.latency_text().unwrap().read_to_string(&mut read).unwrap();
        assert!(read == text);
        assert_eq!(times(trace.records()), tick_times(1..=10));
    }
}

#[test]
fn other_files_are_named() {
    let cases: [(&[u8], FileKind); 7] = [
        (b"", FileKind::Empty),
        (b"PERFILE2\x68\0\0\0", FileKind::PerfData),
        (b"\x7fELF\x02\x01", FileKind::Elf),
        (b"# tracer: nop\n#\n", FileKind::EventText),
        (b"{\"traceEvents\": []}", FileKind::Json),
        (b"\xfd7zXZ\0\0", FileKind::Archive("xz")),
        (&zstd::encode_all(&b"hello\n"[..], 1).unwrap(), FileKind::Text),
    ];
    for (bytes, expected) in cases {
        let error = Trace::from_bytes(bytes.to_vec()).unwrap_err();
        assert!(matches!(error, Error::NotATrace(kind) if kind == expected), "{error}");
    }
    assert!(matches!(Trace::open("/dev/zero"), Err(Error::NotATrace(FileKind::Unknown))));
    assert!(matches!(Trace::open("/"), Err(Error::NotATrace(FileKind::Directory))));
}

#[test]
fn a_chunk_too_large_to_hold_is_read_as_a_stream() {
    let mut builder = TraceBuilder::new();
    builder.buffer().page_size = 8 << 20;
    builder.raw_event(0, 1, &vec![1; 5 << 20]).raw_event(0, 2, &vec![2; 5 << 20]);
    let trace = builder.open();
    let whole = [1, 2].map(|n| (u64::from(n), String::new(), 0, Ok(vec![n; 5 << 20])));
    assert!(collect(trace.records()) == whole && trace.damage().is_empty());
}

#[test]
fn progress_rises_to_the_whole_in_every_encoding() {
    static TOLD: std::sync::Mutex<Vec<(u64, u64)>> = std::sync::Mutex::new(Vec::new());
    let builder = ticks(100_000, 2);
    for encoding in ENCODINGS {
        let trace = open(&builder.bytes(encoding))
            .with_progress(Some(|done, total| TOLD.lock().unwrap().push((done, total))));
        let mut records = trace.records();
        while records.next_batch().is_some() {}
        let told = std::mem::take(&mut *TOLD.lock().unwrap());
        let total = trace.buffers()[0].cpus.iter().map(|cpu| cpu.size).sum();
        assert!(told.is_sorted() && told[0].0 < total / 2, "{encoding:?}: {told:?}");
        assert_eq!(told.last(), Some(&(total, total)), "{encoding:?}");
        drop(records);
        assert_eq!(std::mem::take(&mut *TOLD.lock().unwrap()), [(total, total)], "{encoding:?}");
    }
}

#[test]
fn a_window_ends_at_the_first_event_after_it_even_if_the_clock_steps_back() {
    let mut builder = TraceBuilder::new();
    let [wanted, other] = ["a", "b"].map(|name| builder.event_type("t", name, &[], "\"\""));
    for (time, id) in [(10, wanted), (20, wanted), (90, other), (30, wanted)] {
        builder.event(0, time, 1, id, &[]);
    }
    let (trace, window) = (builder.open(), Selection::default().until(50));
    assert_eq!(times(trace.records()), [10, 20, 90, 30]);
    assert_eq!(times(trace.select(window.clone())), [10, 20]);
    assert_eq!(times(trace.select(window.event_ids([wanted]))), [10, 20]);
}
