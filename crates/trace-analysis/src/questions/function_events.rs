//! The events in a file that time a function, and how far their pairs can be trusted.

use trace_format::Metadata;
use trace_format::format::EventFormat;

use crate::endpoints::Endpoints;
use crate::spans::{EVENT_ENDINGS, FrameFields, SpanReport};

/// The fewest calls that a kernel's return probe can follow at once.
const FEWEST_RETURN_SLOTS: usize = 10;

/// How tracers name the two ends of something, as what comes before and after its name.
pub const SPAN_NAMING: &[[(&str, &str); 2]] = &[
    [("", ""), ("", "__return")],
    [("", "__entry"), ("", "__exit")],
    [("", "_entry"), ("", "_exit")],
    [("sys_enter_", ""), ("sys_exit_", "")],
];

/// The events that `tcmd time` recorded for `function`, if the file has them.
pub fn framed_endpoints<'a>(
    function: &str,
    formats: impl Iterator<Item = &'a EventFormat>,
) -> Option<Endpoints> {
    let words = |name: &str| -> Vec<String> {
        let words =
            name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        words.map(str::to_owned).collect()
    };
    let wanted = words(function.split('@').next().unwrap_or(function));
    let mut endpoints = Endpoints::default();
    for format in formats.filter(|format| FrameFields::of(format).is_some()) {
        let (stem, is_end) = EVENT_ENDINGS
            .iter()
            .rev()
            .find_map(|&(ending, is_end)| Some((format.name().strip_suffix(ending)?, is_end)))?;
        // A second event of one name is NAME_1.
        let unnumbered = stem.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix('_');
        let is_wanted = |stem: &str| {
            [stem.to_owned(), format!("{}:{stem}", format.system())]
                .iter()
                .any(|name| words(name) == wanted)
        };
        if is_wanted(stem) || unnumbered.is_some_and(is_wanted) {
            let end = if is_end { &mut endpoints.to } else { &mut endpoints.from };
            end.events.push(format!("{}:{}", format.system(), format.name()));
        }
    }
    (!endpoints.from.events.is_empty() && !endpoints.to.events.is_empty()).then_some(endpoints)
}

/// What can go wrong in pairing some endpoints, from the least to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pairing {
    /// Nothing that the trace does not mark.
    Sound,
    /// The ends are a function's returns, paired by thread. Some may be missing without a mark.
    Returns {
        /// The hits that the kernel's probes missed, if the file says.
        missed: Option<u64>,
    },
    /// The ends are a Go function's returns, which may come on another thread.
    Goroutines,
}

impl Pairing {
    pub fn of(endpoints: &Endpoints, metadata: &Metadata) -> Self {
        let formats = metadata.formats();
        let is_return = |format: &EventFormat| {
            format.field("__probe_ret_ip").is_some()
                || format.field("__probe_ip").is_some() && format.name().ends_with("__return")
        };
        let ends = || endpoints.to.formats(formats);
        if !endpoints.to.fields.is_empty()
            || endpoints.are_framed(formats)
            || !ends().any(is_return)
        {
            return Self::Sound;
        }
        if ends().any(|format| format.field("goroutine").is_some()) {
            return Self::Goroutines;
        }
        let missed = |format: &EventFormat| {
            metadata
                .extras()
                .missed_hits
                .get(&format!("{}:{}", format.system(), format.name()))
                .copied()
        };
        let missed: Option<u64> = endpoints.from.formats(formats).chain(ends()).map(missed).sum();
        // An older kprobe_profile leaves out the returns that found no slot.
        let counts_slots = metadata.kernel_release().is_some_and(|release| release >= (5, 17));
        Self::Returns { missed: missed.filter(|&missed| missed > 0 || counts_slots) }
    }

    /// Whether calls are missing from `report`, the first pass's, that the trace's end does not explain.
    pub fn has_dropped_calls(self, report: &SpanReport) -> bool {
        match self {
            Self::Returns { missed: Some(1..) } => true,
            Self::Returns { missed: Some(0) } => report.doubts.has_buried_span,
            Self::Returns { missed: None } => {
                report.doubts.has_buried_span
                    || report.unfinished > 0 && report.doubts.most_open > FEWEST_RETURN_SLOTS
            }
            Self::Sound | Self::Goroutines => false,
        }
    }
}
