//! Finds an incident's root cause in its file, as `time`, `why` and `latency` do.

use std::path::Path;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use trace_analysis::Threads;
use trace_analysis::questions::{GapFinder, LatencyRanker, Measure, SpanTimer};
use trace_analysis::root_cause::{Answer, Cases};
use trace_analysis::scheduler::Scheduler;
use trace_print::answers::names::TaskNames;
use trace_print::answers::places::Places;
use trace_print::answers::root_cause::RootCauses;
use trace_print::answers::watch::IncidentView;
use trace_print::line::Printer;
use trace_print::words;
use trace_record::watch::{Incident, Trigger};

use crate::answers::root_causes::{self, FEWEST_CASES, Focus};
use crate::answers::source::TraceInput;
use crate::commands::latency;
use crate::exit::Outcome;
use crate::input;

/// Also tells whether the file could be read whole.
pub fn explain(file: &Path) -> Result<(IncidentView, Outcome)> {
    let source = TraceInput::open(&[file.to_owned()], Default::default(), Default::default())?;
    let incident = source.incident().with_context(|| {
        format!(
            "{} is not an incident\n  give it to `tcmd why`, `time` or `latency`",
            file.display()
        )
    })?;
    let Incident { ts, duration_ns, unix_ns, pid, cpu, is_whole, .. } = incident;
    let name = source.trace().and_then(|trace| trace.metadata().task_name(pid));
    let mut view = IncidentView {
        file: file.display().to_string(),
        subject: incident.watched.title(),
        trigger: "breach",
        ts,
        duration_ns,
        unix_ns,
        pid,
        comm: name
            .unwrap_or(if pid == 0 { "<idle>" } else { trace_analysis::UNKNOWN_NAME })
            .to_owned(),
        cpu,
        whole: is_whole,
        ..IncidentView::default()
    };
    let task = words::task(&view.comm, pid);
    match (incident.trigger, incident.watched.measure()) {
        (Trigger::Request, _) => (view.trigger, view.text) = ("request", "saved on request".into()),
        (Trigger::Crash(signal), _) => {
            let signal = Signal::try_from(signal).map_or("a signal", Signal::as_str);
            (view.trigger, view.text) = ("crash", format!("{task} was killed by {signal}"));
            view.group = format!("{} {signal}", view.comm);
        }
        (Trigger::Breach, Some(Measure::Hits(events))) => describe_hit(&source, &events, &mut view),
        (Trigger::Breach, measure) => {
            measure
                .map(|measure| find_cause(&source, &incident, &measure, &mut view))
                .transpose()?;
            if view.root_cause.is_none() {
                let reason = match is_whole {
                    true => "the trace does not tell its cause",
                    false => "it began before the oldest event that was kept; use a larger -b",
                };
                (view.text, view.group) = (format!("{task}: {reason}"), reason.to_owned());
            }
        }
    }
    Ok((view, input::warn_of_damage(source.input())))
}

fn describe_hit(
    source: &TraceInput,
    events: &trace_analysis::endpoints::Endpoint,
    view: &mut IncidentView,
) {
    let mut records = source.input().revisit(view.ts, view.ts.saturating_add(1));
    while let Some(event) = records.next_event() {
        let format = event.format().filter(|it| events.matches(it.system(), it.name()));
        if let Some(format) =
            format.filter(|_| (event.timestamp(), event.cpu()) == (view.ts, view.cpu))
        {
            let mut body = Vec::new();
            Printer::default().body(event, &mut body);
            let body = String::from_utf8_lossy(&body);
            let place = match view.pid {
                0 => format!("on CPU {}", view.cpu),
                pid => format!("in {}", words::task(&view.comm, pid)),
            };
            view.text = format!("{} {place}: {}", format.name(), body.trim());
            view.group = format!("{} {}", format.name(), view.comm);
            return;
        }
    }
}

fn find_cause(
    source: &TraceInput,
    incident: &Incident,
    measure: &Measure,
    view: &mut IncidentView,
) -> Result<()> {
    let (mut focus, endpoints) = (Focus::of(source), measure.endpoints());
    let top = focus.top(FEWEST_CASES);
    let (answer, threads, scheduler): (Answer, Threads, Scheduler) = match measure {
        Measure::Gaps(_) => {
            let start = || GapFinder::new(top, Some(incident.watched.limit_ns));
            let (GapFinder { scheduler, gaps, .. }, threads) = source.analyse(&endpoints, start)?;
            let mut report = gaps.finish(&scheduler);
            focus.narrow(&mut report.longest, FEWEST_CASES, |gap| (gap.ts, gap.duration_ns));
            (root_causes::find(source, &Cases::of_gaps(&report))?, threads, scheduler)
        }
        &Measure::Latency(kind) => {
            let start = || LatencyRanker::new(source.symbols(), Some(kind), top);
            let (ranker, threads) = source.analyse(&endpoints, start)?;
            let mut found = ranker.finish();
            focus.narrow(&mut found.report.worst, FEWEST_CASES, |it| (it.ts, it.duration_ns));
            (latency::find_causes(source, found.kind, &mut found.report)?, threads, found.scheduler)
        }
        _ => {
            let graphed =
                if let Measure::Calls(name) = measure { Some(name.as_str()) } else { None };
            let start = || SpanTimer::new(source.symbols(), graphed, top);
            let (timer, threads) = source.analyse(&endpoints, start)?;
            let mut report = timer.spans.finish(&timer.scheduler);
            focus.narrow(&mut report.slowest, FEWEST_CASES, |span| (span.ts, span.duration_ns));
            (root_causes::of_spans(source, &report)?, threads, timer.scheduler)
        }
    };
    let (names, places) =
        (TaskNames::new(&threads, &scheduler), Places::without_lines(source.symbols()));
    if let Some(index) = focus.index {
        view.comm = names.comm(view.pid);
        view.explain(&RootCauses { answer: &answer, names: &names, places: &places }, index);
    }
    Ok(())
}
