//! The section as one JSON object.

use serde::Serialize;
use trace_analysis::Distribution;
use trace_analysis::chain::{Label, Row, RowKind, StepKind};
use trace_format::latency::Tracer;

use super::{Section, summary};
use crate::answers::latency::RankingJson;
use crate::answers::places::{PlaceJson, Places};
use crate::answers::root_cause::RootCauseJson;
use crate::table::Figures;

const FUNCTIONS: usize = 20;

/// The keys that are there even if no section was recorded.
#[derive(Default, Serialize)]
struct HeadJson {
    tracer: &'static str,
    latency_us: Option<u64>,
    duration_ns: Option<u64>,
    cpu: Option<u32>,
    comm: Option<String>,
    pid: Option<i32>,
    started_at: Option<String>,
    ended_at: Option<String>,
    stack: Vec<String>,
}

#[derive(Serialize)]
struct SectionJson {
    #[serde(flatten)]
    head: HeadJson,
    kernel: Option<String>,
    policy: String,
    rt_priority: i64,
    nice: i64,
    disabled_in: Option<PlaceJson>,
    enabled_in: Option<PlaceJson>,
    frames: Vec<PlaceJson>,
    wakeup_stack: Vec<String>,
    entries: u64,
    entries_written: u64,
    overflowed: bool,
    notes: Vec<String>,
    functions: Vec<FunctionJson>,
    chain: Vec<RowJson>,
}

#[derive(Serialize)]
struct FunctionJson {
    function: String,
    count: u64,
    total_ns: u64,
}

#[derive(Serialize)]
struct RowJson {
    #[serde(flatten)]
    step: StepJson,
    start_ns: u64,
    duration_ns: u64,
    count: u64,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum StepJson {
    Call(CallJson),
    Enter(CallJson),
    Exit(CallJson),
    Wakeup { comm: String, pid: i32 },
    Switch { comm: String, pid: i32 },
    Event { text: String },
    Loop { steps: Vec<RowJson> },
    Skipped,
    Lost,
    Omitted,
}

#[derive(Serialize)]
struct CallJson {
    function: String,
    caller: Option<String>,
    depth: usize,
}

#[derive(Serialize)]
struct WorstJson {
    root_cause: Option<RootCauseJson>,
    duration_ns: u64,
    ts: Option<u64>,
    cpu: u32,
    comm: String,
    pid: i32,
    at: Option<String>,
}

pub fn empty(tracer: Tracer) -> impl Serialize {
    HeadJson { tracer: tracer.name(), ..HeadJson::default() }
}

pub fn whole(section: &Section, places: &Places<'_>) -> impl Serialize {
    let Section { header, chain, .. } = section;
    let name = |place: &String| places.function(place);
    let names = |stack: &[String]| stack.iter().map(name).collect::<Vec<_>>();
    let site = |step: &Option<Label>| {
        step.as_ref().filter(|_| !header.tracer.is_wakeup()).map(|step| places.json(step.site()))
    };
    let functions = chain.functions.iter().take(FUNCTIONS).map(|share| FunctionJson {
        function: name(&share.function),
        count: share.calls,
        total_ns: share.total_ns,
    });
    SectionJson {
        head: HeadJson {
            tracer: header.tracer.name(),
            latency_us: Some(header.latency_us),
            duration_ns: Some(section.latency_ns()),
            cpu: Some(header.cpu),
            comm: Some(header.comm.clone()),
            pid: Some(header.pid),
            started_at: header.started_at.as_ref().map(name),
            ended_at: header.ended_at.as_ref().map(name),
            stack: names(&chain.stack),
        },
        kernel: header.kernel.clone(),
        policy: summary::policy_name(header.policy),
        rt_priority: header.rt_priority.into(),
        nice: header.nice.into(),
        disabled_in: site(&chain.first),
        enabled_in: site(&chain.last),
        frames: chain.stack.iter().map(|frame| places.json(frame)).collect(),
        wakeup_stack: names(&chain.wakeup_stack),
        entries: header.entries_kept,
        entries_written: header.entries_written,
        overflowed: section.overwritten_entries() > 0,
        notes: summary::notices(section, places),
        functions: functions.collect(),
        chain: rows(&chain.rows, places),
    }
}

/// The section as `latency`'s ranking of one. `ts` is its start, if the file says.
pub fn ranking(section: &Section, ts: Option<u64>, places: &Places<'_>) -> impl Serialize {
    let (header, duration_ns) = (&section.header, section.latency_ns());
    let mut lengths = Distribution::default();
    lengths.add(duration_ns);
    let start = section.chain.first.as_ref().filter(|_| !header.tracer.is_wakeup());
    let at = start.map(Label::site).or(header.started_at.as_deref()).map(|at| places.located(at));
    let (cpu, comm, pid) = (header.cpu, header.comm.clone(), header.pid);
    let kind = match header.tracer.name() {
        "irqsoff" => Some("irqs_off"),
        "preemptoff" | "preemptirqsoff" => Some("preempt_off"),
        _ => None,
    };
    let root_cause =
        || Some(RootCauseJson::of_section(kind?, &comm, pid, cpu, at.clone(), duration_ns));
    let (verdict, root_cause) = (root_cause(), root_cause());
    RankingJson {
        figures: lengths.summary().as_ref().map(Figures::of),
        kind: header.tracer.name(),
        cpu_count: 1,
        left_out: 0,
        left_out_as_idle: 0,
        root_cause: verdict,
        worst: vec![WorstJson { duration_ns, ts, cpu, comm, pid, at, root_cause }],
        origins: Vec::new(),
    }
}

fn rows(rows: &[Row], places: &Places<'_>) -> Vec<RowJson> {
    let row = |row: &Row| {
        let step = match &row.kind {
            RowKind::Step(label) => step(label, places),
            RowKind::Loop(body) => StepJson::Loop { steps: self::rows(body, places) },
            RowKind::Skipped => StepJson::Skipped,
            RowKind::Lost => StepJson::Lost,
            _ => StepJson::Omitted,
        };
        RowJson { step, start_ns: row.start_ns, duration_ns: row.duration_ns, count: row.count }
    };
    rows.iter().map(row).collect()
}

fn step(label: &Label, places: &Places<'_>) -> StepJson {
    let call = || CallJson {
        function: places.function(&label.text),
        caller: label.caller.as_ref().map(|caller| places.function(caller)),
        depth: label.depth,
    };
    match label.kind {
        StepKind::Wakeup { pid } => StepJson::Wakeup { comm: label.text.clone(), pid },
        StepKind::Switch { pid, .. } => StepJson::Switch { comm: label.text.clone(), pid },
        StepKind::Call | StepKind::Leaf { .. } => StepJson::Call(call()),
        StepKind::Enter => StepJson::Enter(call()),
        StepKind::Exit { .. } => StepJson::Exit(call()),
        _ => StepJson::Event { text: label.text.clone() },
    }
}
