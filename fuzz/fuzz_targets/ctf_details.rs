//! Any bytes as babeltrace2's details of a CTF trace.

#![no_main]

use libfuzzer_sys::fuzz_target;

fuzz_target!(|data: &[u8]| {
    let Ok(trace) = trace_input::import::from_ctf_details(data) else { return };
    let mut records = trace.records();
    while records.next_event().is_some() {}
});
