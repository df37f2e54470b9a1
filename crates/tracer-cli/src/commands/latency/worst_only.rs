//! The one section that a latency tracer's trace holds, as a ranking of one.

use anyhow::Result;
use trace_format::latency::Tracer;
use trace_print::answers::places::Places;
use trace_print::latency_view::{self, Section};

use super::{Args, Kind};
use crate::answers::source::TraceInput;
use crate::exit::Outcome;
use crate::{console, input};

/// Shows the longest of the inputs' sections; `None` unless one is selected and of the right kind.
pub fn answer(args: &Args, source: &TraceInput, places: &Places<'_>) -> Result<Option<Outcome>> {
    let sections = source.files().iter().filter_map(|file| {
        Some((
            &file.trace,
            Section::read(file.trace.latency_text()?, latency_view::CHAIN_LINES).ok()?,
        ))
    });
    let asked_for = sections.filter(|(_, Section { header, .. })| {
        let is_selected = source.subject.has(header.pid) && source.subject.has_cpu(header.cpu);
        is_selected && args.kind.is_none_or(|kind| measures(header.tracer, kind))
    });
    let Some((trace, section)) = asked_for.max_by_key(|(_, section)| section.latency_ns()) else {
        return Ok(None);
    };
    if source.selection().since.is_some() || source.selection().until.is_some() {
        warn!("--since and --until apply to events, and not to a latency tracer's section");
    }
    let (header, duration_ns) = (&section.header, section.latency_ns());
    let start = latency_view::section_times(trace).map(|times| *times.start());
    let json = || latency_view::json::ranking(&section, start, places);
    args.answer.refuse_percentiles("a latency tracer keeps only its worst section")?;
    args.answer.print(json, |out| latency_view::write_text(&section, places, out))?;
    console::warn_of(places.warnings(None));
    note!(
        "the {} tracer keeps only its worst section; `tcmd latency KIND -- COMMAND` ranks all",
        header.tracer
    );
    if header.may_miss_longer() {
        note!("{}", latency_view::MAY_MISS_LONGER);
    }
    let outcome = match (input::partial_if(section.damage()), source.finish()) {
        (Outcome::Done, outcome) | (outcome, _) => outcome,
    };
    Ok(Some(args.answer.judge("section", duration_ns, outcome)))
}

fn measures(tracer: Tracer, kind: Kind) -> bool {
    tracer.name() == kind.name() || tracer.is_wakeup() && kind == Kind::Wakeup
}
