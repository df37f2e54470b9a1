//! Any bytes as the text of a latency tracer.

#![no_main]

use libfuzzer_sys::fuzz_target;
use trace_format::latency::{LatencyReader, looks_like_latency_text};

fuzz_target!(|data: &[u8]| {
    looks_like_latency_text(data);
    let Ok(mut reader) = LatencyReader::new(data) else { return };
    loop {
        while let Ok(Some(_)) = reader.next_entry() {}
        if !matches!(reader.next_trace(), Ok(true)) {
            break;
        }
    }
});
