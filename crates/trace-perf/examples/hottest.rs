//! Prints the ten functions with the most samples: `cargo run --example hottest perf.data`.

use std::collections::HashMap;

use trace_perf::{PerfFile, Profile, ProfileOptions, UNKNOWN};

fn main() -> trace_perf::Result<()> {
    let path = std::env::args_os().nth(1).unwrap_or("perf.data".into());
    let mut options = ProfileOptions::default();
    (options.stacks, options.inlined, options.lines) = (false, false, false);
    let mut profile = Profile::new(PerfFile::open(path)?, options);

    let mut samples = HashMap::<_, u64>::new();
    while let Some(sample) = profile.next_sample() {
        *samples.entry(sample.frame.site.symbol.clone()).or_default() += 1;
    }
    let mut hottest = Vec::from_iter(samples);
    hottest.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    for (function, count) in hottest.iter().take(10) {
        println!("{count:8} {}", function.as_deref().unwrap_or(UNKNOWN));
    }
    profile.summary().damage.iter().for_each(|damage| eprintln!("{damage}"));
    Ok(())
}
