//! The second look at a trace, which follows its worst delays to their roots.

use anyhow::Result;
use trace_analysis::endpoints::Endpoints;
use trace_analysis::root_cause::{Answer, Cases, Finder, UserPlaces};

use super::source::TraceInput;

/// The fewest delays that a verdict rests on, however few are listed.
pub const FEWEST_CASES: usize = 10;

pub fn find(source: &TraceInput, cases: &Cases) -> Result<Answer> {
    let places = source.trace().map(|trace| UserPlaces::of(trace.metadata())).unwrap_or_default();
    let start = || Finder::new(source.symbols(), &places, cases.delays());
    // Only a whole pass tells where each loss begins.
    let finder = if source.is_incomplete() {
        source.analyse(&Endpoints::default(), start)?.0
    } else {
        let mut finder = start();
        for window in finder.windows() {
            source.revisit(window.start, window.end, |seen, _| finder.observe(seen));
        }
        finder
    };
    Ok(cases.answer(finder.finish()))
}
