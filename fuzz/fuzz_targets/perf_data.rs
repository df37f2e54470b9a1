//! Any bytes as a perf.data in the pipe layout, which holds every kind of record and section.

#![no_main]

use libfuzzer_sys::fuzz_target;
use trace_perf::{PerfFile, Profile, ProfileOptions};

fuzz_target!(|data: &[u8]| {
    let bytes = [b"PERFILE2".as_slice(), &16u64.to_le_bytes(), data].concat();
    let Ok(file) = PerfFile::from_pipe(std::io::Cursor::new(bytes)) else { return };
    let mut options = ProfileOptions::default();
    // The input names the files that are opened.
    options.symfs =
        Some(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/arm64-stack").into());
    let mut profile = Profile::new(file, options);
    while profile.next_sample().is_some() {}
    profile.summary();
});
