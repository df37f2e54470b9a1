//! The one section that a latency tracer's trace holds, as a ranking of one.

use anyhow::Result;
use serde_json::json;
use trace_analysis::Distribution;
use trace_format::latency::Tracer;

use super::{Args, Kind};
use crate::answers::places::Places;
use crate::answers::source::Source;
use crate::answers::table::summary_to_json;
use crate::exit::Outcome;
use crate::latency_view::{self, Section};

/// `None` unless the trace holds a section of the kind that was asked for.
pub fn answer(args: &Args, source: &Source, places: &Places<'_>) -> Result<Option<Outcome>> {
    let Some((trace, text)) = source.trace().and_then(|trace| Some((trace, trace.latency_text()?)))
    else {
        return Ok(None);
    };
    let section = Section::read(text, latency_view::CHAIN_LINES).ok();
    let Some(section) = section
        .filter(|section| args.kind.is_none_or(|kind| measures(section.header.tracer, kind)))
    else {
        return Ok(None);
    };
    let (header, duration_ns) = (&section.header, section.latency_ns());
    let json = || {
        let mut lengths = Distribution::default();
        lengths.add(duration_ns);
        let start = section.chain.first.as_ref().filter(|_| !header.tracer.is_wakeup());
        let at = start.map(|step| step.site()).or(header.started_at.as_deref());
        let mut object = lengths.summary().as_ref().map_or(json!({}), summary_to_json);
        object["kind"] = header.tracer.name().into();
        object["cpu_count"] = 1.into();
        object["left_out"] = 0.into();
        object["left_out_as_idle"] = 0.into();
        object["origins"] = json!([]);
        object["worst"] = json!([{
            "duration_ns": duration_ns,
            "ts": latency_view::section_times(trace).map(|times| *times.start()),
            "cpu": header.cpu,
            "comm": header.comm,
            "pid": header.pid,
            "at": at.map(|place| places.located(place)),
        }]);
        object
    };
    args.answer.print(json, |out| latency_view::write_text(&section, places, out))?;
    note!(
        "the {} tracer keeps only its worst section; `tcmd latency KIND -- COMMAND` ranks all",
        header.tracer
    );
    let outcome = match (section.report_damage(), source.finish()) {
        (Outcome::Done, outcome) | (outcome, _) => outcome,
    };
    Ok(Some(args.answer.judge("section", duration_ns, outcome)))
}

fn measures(tracer: Tracer, kind: Kind) -> bool {
    tracer.name() == kind.name() || tracer.is_wakeup() && kind == Kind::Wakeup
}
