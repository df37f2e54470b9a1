//! Folds the samples of a perf.data.

use std::path::Path;

use anyhow::{Result, bail};
use trace_export::flame::{Unit, samples};
use trace_input::perf::{Detail, SampleFilter};
use trace_perf::report::StackCounts;
use trace_perf::{Event, Profile};

use super::{Args, Folded};
use crate::commands::perf::input;

/// `events` are those that may be drawn; none stands for all. Counts of different events do not add
/// up, so the first that has a sample is.
pub fn fold(path: &Path, args: &Args, events: &[String], filter: &SampleFilter) -> Result<Folded> {
    let mut profile = input::open(path, &args.symbols, Detail::Stacks)?;
    filter.check(profile.metadata())?;
    let (mut counts, mut drawn, mut left_out) = (StackCounts::default(), None, 0u64);
    while let Some(sample) = profile.next_sample() {
        if !is_named(sample.event, events) || !filter.accepts(&sample) {
            continue;
        }
        if *drawn.get_or_insert(sample.event_index) == sample.event_index {
            counts.add(&sample);
        } else {
            left_out += 1;
        }
    }
    let outcome = input::conclude(&profile);
    let Some(event) = drawn.map(|index| &profile.metadata().events[index]) else {
        bail!("there are no samples to draw\n  {}", why_nothing(&profile));
    };
    if left_out > 0 {
        warn!(
            "{} is drawn, and {left_out} samples of other events are not\n  choose one with -e: {}",
            event.name,
            event_names(&profile)
        );
    }
    if !event.has_stacks() {
        warn!("the samples have no call stacks, so the graph is flat\n  record with -g");
    }
    let unit = match event.has_periods() && !event.is_tracepoint() && !args.samples {
        true if event.is_clock() => Unit::Nanoseconds,
        true => Unit::Events,
        false => Unit::Samples,
    };
    let subject = format!("{}, {} samples", event.name, counts.total().samples);
    Ok(Folded { stacks: samples::fold(&counts, unit), subject, unit, outcome })
}

/// `cycles` names `cycles:u` too.
fn is_named(event: &Event, names: &[String]) -> bool {
    let names_it = |name: &String| {
        event.name.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
    };
    names.is_empty() || names.iter().any(names_it)
}

fn event_names(profile: &Profile) -> String {
    profile.metadata().events.iter().map(|event| event.name.as_str()).collect::<Vec<_>>().join(", ")
}

fn why_nothing(profile: &Profile) -> String {
    match profile.summary().samples {
        0 => {
            "nothing ran long enough to be sampled: use -a, a higher -F or a longer time".to_owned()
        }
        samples => format!(
            "none of the {samples} passes the filters; the events are {}",
            event_names(profile)
        ),
    }
}
