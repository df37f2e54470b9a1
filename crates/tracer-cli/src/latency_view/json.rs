//! The section as one JSON object.

use std::io::{self, Write};

use serde_json::{Value, json};
use trace_analysis::chain::{Label, Row, RowKind, StepKind};
use trace_format::latency::Tracer;

use super::{Section, summary};
use crate::answers::places::Places;

const FUNCTIONS: usize = 20;

pub fn write_empty(tracer: Tracer, out: &mut impl Write) -> io::Result<()> {
    let object = json!({
        "tracer": tracer.name(), "latency_us": null, "duration_ns": null, "cpu": null, "comm": null, "pid": null,
        "started_at": null, "ended_at": null, "stack": [],
    });
    writeln!(out, "{object}")
}

pub fn write(section: &Section, places: &Places<'_>, out: &mut impl Write) -> io::Result<()> {
    let Section { header, chain, .. } = section;
    let name = |place: &String| places.function(place);
    let names = |stack: &[String]| stack.iter().map(name).collect::<Vec<_>>();
    let site = |step: &Option<Label>| {
        step.as_ref().filter(|_| !header.tracer.is_wakeup()).map(|step| places.json(step.site()))
    };
    let functions = chain.functions.iter().take(FUNCTIONS).map(|share| {
        json!({"function": name(&share.function), "count": share.calls, "total_ns": share.total_ns})
    });
    let object = json!({
        "tracer": header.tracer.name(),
        "kernel": header.kernel,
        "latency_us": header.latency_us,
        "duration_ns": section.latency_ns(),
        "cpu": header.cpu,
        "comm": header.comm,
        "pid": header.pid,
        "policy": summary::policy_name(header.policy),
        "rt_priority": header.rt_priority,
        "nice": header.nice,
        "started_at": header.started_at.as_ref().map(name),
        "ended_at": header.ended_at.as_ref().map(name),
        "disabled_in": site(&chain.first),
        "enabled_in": site(&chain.last),
        "stack": names(&chain.stack),
        "frames": chain.stack.iter().map(|frame| places.json(frame)).collect::<Vec<_>>(),
        "wakeup_stack": names(&chain.wakeup_stack),
        "entries": header.entries_kept,
        "entries_written": header.entries_written,
        "overflowed": section.overwritten_entries() > 0,
        "notes": summary::notices(section, places),
        "functions": functions.collect::<Vec<_>>(),
        "chain": rows(&chain.rows, places),
    });
    writeln!(out, "{object}")
}

fn rows(rows: &[Row], places: &Places<'_>) -> Vec<Value> {
    rows.iter().map(|row| self::row(row, places)).collect()
}

fn row(row: &Row, places: &Places<'_>) -> Value {
    let mut object = match &row.kind {
        RowKind::Step(label) => step(label, places),
        RowKind::Loop(body) => json!({"kind": "loop", "steps": rows(body, places)}),
        RowKind::Skipped => json!({"kind": "skipped"}),
        RowKind::Lost => json!({"kind": "lost"}),
        _ => json!({"kind": "omitted"}),
    };
    object["start_ns"] = row.start_ns.into();
    object["duration_ns"] = row.duration_ns.into();
    object["count"] = row.count.into();
    object
}

fn step(label: &Label, places: &Places<'_>) -> Value {
    let kind = match label.kind {
        StepKind::Wakeup { pid } => {
            return json!({"kind": "wakeup", "comm": label.text, "pid": pid});
        }
        StepKind::Switch { pid, .. } => {
            return json!({"kind": "switch", "comm": label.text, "pid": pid});
        }
        StepKind::Call | StepKind::Leaf { .. } => "call",
        StepKind::Enter => "enter",
        StepKind::Exit { .. } => "exit",
        _ => return json!({"kind": "event", "text": label.text}),
    };
    let caller = label.caller.as_ref().map(|caller| places.function(caller));
    let function = places.function(&label.text);
    json!({"kind": kind, "function": function, "caller": caller, "depth": label.depth})
}
