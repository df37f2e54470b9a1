//! Any bytes as a trace file, or as a piece of a recording. What can be read must also convert
//! into a file that is whole and has as many records.

#![no_main]

use std::io::{self, Cursor};

use libfuzzer_sys::fuzz_target;
use trace_format::write::{Piece, convert};
use trace_format::{Compression, Encoding, FileVersion, Selection, Trace};

fn count(trace: &Trace, selection: Selection) -> usize {
    let mut records = trace.select(selection.without_threads());
    let mut count = 0;
    while let Some(record) = records.next_record() {
        record.event().map(|event| (event.comm(), event.format()));
        count += 1;
    }
    count
}

fuzz_target!(|data: &[u8]| {
    let _ = Piece::decode(data);
    let Ok(trace) = Trace::from_bytes(data.to_vec()) else { return };
    let records = count(&trace, Selection::default());
    count(&trace, Selection::default().since(30_000));
    trace.time_span(0, 0);
    trace.latency_text().map(|mut text| io::copy(&mut text, &mut io::sink()));

    // Version 6 pads every page to the largest size, which takes long and finds nothing.
    let page_sizes = trace.buffers().iter().map(|buffer| buffer.page_size);
    if page_sizes.chain([trace.metadata().description().page_size]).any(|size| size > 1 << 16) {
        return;
    }
    let version = if data.len().is_multiple_of(2) { FileVersion::V6 } else { FileVersion::V7 };
    let mut copy = Cursor::new(Vec::new());
    convert(&trace, &mut copy, Encoding { version, compression: Compression::None }).unwrap();
    match Trace::from_bytes(copy.into_inner()) {
        Ok(copy) => assert_eq!(count(&copy, Selection::default()), records),
        Err(error) => panic!("the converted file does not open: {error}"),
    }
});
