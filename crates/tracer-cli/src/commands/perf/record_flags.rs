//! The values of `perf record`'s rarer flags.

use std::ops::Range;
use std::time::Duration;

use trace_perf::CLOCKS;

/// When to sample, typed as milliseconds: `500`, or `10-20,30-40`.
#[derive(Debug, Clone)]
pub struct Windows(pub Vec<Range<Duration>>);

pub fn parse_windows(text: &str) -> Result<Windows, &'static str> {
    let time = |text: &str| text.parse().ok().map(Duration::from_millis);
    if let Some(delay) = time(text) {
        return Ok(Windows(Vec::from_iter((!delay.is_zero()).then_some(delay..Duration::MAX))));
    }
    let window =
        |text: &str| text.split_once('-').and_then(|(start, end)| Some(time(start)?..time(end)?));
    let rises = |windows: &Vec<Range<Duration>>| {
        windows.iter().flat_map(|it| [it.start, it.end]).is_sorted()
    };
    let windows = text.split(',').map(window).collect::<Option<_>>().filter(rises);
    windows
        .map(Windows)
        .ok_or("expected milliseconds, such as 500, or rising ranges, such as 10-20,30-40")
}

/// A name with or without `CLOCK_`, or its number.
pub fn parse_clock(text: &str) -> Result<i32, &'static str> {
    let text = text.to_lowercase();
    let name = text.strip_prefix("clock_").unwrap_or(&text);
    let found = CLOCKS.iter().find(|(known, id)| *known == name || id.to_string() == name);
    found
        .map(|clock| clock.1)
        .ok_or("the clocks are monotonic, monotonic_raw, realtime, boottime and tai")
}
