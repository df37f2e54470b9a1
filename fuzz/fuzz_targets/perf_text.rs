//! Any bytes as the text of `perf script`, and as folded stacks.

#![no_main]

use libfuzzer_sys::fuzz_target;
use trace_format::Content;
use trace_input::perf::{folded, script};

fuzz_target!(|data: &[u8]| {
    let content = || Content::from_bytes(data.to_vec());
    let (Ok(first), Ok(second)) = (content(), content()) else { return };
    script::Reader::new(first).for_each(drop);
    folded::read(second, |_, _| {});
});
