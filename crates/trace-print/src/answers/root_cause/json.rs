//! Root causes as JSON.

use serde::Serialize;
use trace_analysis::root_cause::{CodePlace, Kind, Link, LinkState, RootCause, TimerlatSplit};

use super::super::latency::bare;
use super::{RootCauses, advice};

#[derive(Serialize, Default)]
pub struct RootCauseJson {
    kind: &'static str,
    comm: Option<String>,
    pid: Option<i32>,
    priority: Option<i32>,
    cpu: Option<u32>,
    at: Option<String>,
    source: Option<String>,
    call: Option<String>,
    interrupt: Option<String>,
    setting: Option<String>,
    total_ns: u64,
    usual_ns: u64,
    disk_ns: u64,
    faults: u64,
    /// The delays that the figures are summed over.
    count: u64,
    chain: Vec<LinkJson>,
    text: String,
    advice: Option<String>,
    record: Option<String>,
}

impl RootCauseJson {
    /// A latency tracer's section, which is its own cause.
    pub(crate) fn of_section(
        kind: &'static str,
        comm: &str,
        pid: i32,
        cpu: u32,
        at: Option<String>,
        total_ns: u64,
    ) -> Self {
        let (comm, pid, cpu) = (Some(comm.to_owned()), Some(pid), Some(cpu));
        Self { kind, comm, pid, cpu, at, total_ns, count: 1, ..Self::default() }
    }
}

#[derive(Serialize, Default)]
struct LinkJson {
    kind: &'static str,
    comm: String,
    pid: i32,
    priority: Option<i32>,
    cpu: Option<u32>,
    call: Option<String>,
    at: Option<String>,
    total_ns: u64,
}

/// What `--show` adds of one delay.
#[derive(Serialize)]
pub struct ExplanationJson {
    parts: Vec<RootCauseJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timerlat: Option<TimerlatJson>,
}

#[derive(Serialize)]
struct TimerlatJson {
    irq_delay_ns: Option<u64>,
    irq_latency_ns: u64,
    irq_duration_ns: Option<u64>,
    previous_irq_ns: Option<u64>,
    blocking_comm: String,
    blocking_pid: i32,
    blocking_ns: u64,
    stack: Vec<String>,
    interference: Vec<InterferenceJson>,
}

#[derive(Serialize)]
struct InterferenceJson {
    kind: &'static str,
    name: String,
    total_ns: u64,
}

impl RootCauses<'_> {
    pub fn verdict_to_json(&self) -> Option<RootCauseJson> {
        self.verdict().map(|finding| self.cause_to_json(&finding.cause, finding.delays))
    }

    pub fn root_to_json(&self, index: usize) -> Option<RootCauseJson> {
        Some(self.cause_to_json(self.row(index)?.root()?, 1))
    }

    pub fn explanation_to_json(&self, index: usize) -> ExplanationJson {
        let parts = self.row(index).into_iter().flat_map(|row| &row.parts);
        ExplanationJson {
            parts: parts.map(|part| self.cause_to_json(part, 1)).collect(),
            timerlat: self
                .row(index)
                .and_then(|row| Some(self.split_to_json(row.timerlat.as_ref()?))),
        }
    }

    fn cause_to_json(&self, cause: &RootCause, count: u64) -> RootCauseJson {
        let RootCause { pid, priority, cpu, total_ns, usual_ns, disk_ns, faults, .. } = *cause;
        let (kind, name) = (kind_name(cause), cause.name.as_deref().map(str::to_owned));
        let (interrupt, call) = match cause.kind {
            Kind::Interrupts => (name, None),
            Kind::Waiting => {
                (name, cause.chain.last().and_then(|link| self.link_to_json(link).call))
            }
            _ => (None, name),
        };
        let at = cause.at.as_ref().map(|at| self.place(at));
        let mut chain: Vec<_> = cause.chain.iter().map(|link| self.link_to_json(link)).collect();
        chain.extend(self.outsider(cause).map(|pid| {
            let kind = if matches!(cause.kind, Kind::IrqsOff | Kind::PreemptOff) {
                kind
            } else {
                "running"
            };
            let (comm, total_ns) = (self.names.comm(pid), total_ns / count);
            LinkJson { kind, comm, pid, priority, cpu, call: None, at: at.clone(), total_ns }
        }));
        RootCauseJson {
            kind,
            comm: pid.map(|pid| self.names.comm(pid)),
            pid,
            priority,
            cpu,
            at,
            source: match &cause.at {
                Some(CodePlace::User(at)) if !at.source.is_empty() => Some(at.source.clone()),
                _ => None,
            },
            call,
            interrupt,
            setting: advice::setting(cause),
            total_ns,
            usual_ns,
            disk_ns,
            faults,
            count,
            chain,
            text: self.sentence(cause, count),
            advice: self.advice(cause),
            record: advice::record_line(cause),
        }
    }

    fn link_to_json(&self, link: &Link) -> LinkJson {
        let plain = LinkJson {
            comm: self.names.comm(link.pid),
            pid: link.pid,
            priority: link.priority,
            total_ns: link.time.end.saturating_sub(link.time.start),
            ..LinkJson::default()
        };
        match &link.state {
            LinkState::Waiting(wait) => LinkJson {
                kind: "waiting",
                call: wait.call.as_deref().map(str::to_owned),
                at: wait.at.as_ref().map(|at| self.place(at)),
                ..plain
            },
            LinkState::TimerDue => LinkJson { kind: "timer_late", ..plain },
            LinkState::Ready(cpu) => LinkJson { kind: "runnable", cpu: Some(*cpu), ..plain },
            LinkState::Running(cpu) => LinkJson { kind: "running", cpu: Some(*cpu), ..plain },
        }
    }

    fn split_to_json(&self, split: &TimerlatSplit) -> TimerlatJson {
        let interference = split.interference.iter().map(|noise| {
            let (kind, name) = self.interference(noise);
            InterferenceJson { kind, name, total_ns: noise.duration_ns }
        });
        TimerlatJson {
            irq_delay_ns: split.irq_delay_ns,
            irq_latency_ns: split.irq_latency_ns,
            irq_duration_ns: split.irq_duration_ns,
            previous_irq_ns: split.previous_irq.as_ref().map(|noise| noise.duration_ns),
            blocking_comm: self.names.comm(split.blocking_pid),
            blocking_pid: split.blocking_pid,
            blocking_ns: split.blocking_ns,
            stack: split
                .stack
                .iter()
                .map(|&address| self.places.function(&bare(address)))
                .collect(),
            interference: interference.collect(),
        }
    }
}

fn kind_name(cause: &RootCause) -> &'static str {
    match cause.kind {
        Kind::Running => "running",
        Kind::PageFaults => "page_faults",
        Kind::SystemCall => "system_call",
        Kind::Sleep if cause.name.is_some() => "system_call",
        Kind::Io => "io",
        Kind::Preempted => "preempted",
        Kind::PriorityInversion => "priority_inversion",
        Kind::Throttled(_) => "throttled",
        Kind::IrqsOff => "irqs_off",
        Kind::PreemptOff => "preempt_off",
        Kind::TimerLate => "timer_late",
        Kind::Interrupts => "interrupts",
        Kind::Waiting | Kind::Sleep => "waiting",
        Kind::Runnable => "runnable",
        Kind::Hardware => "hardware",
        Kind::Unknown => "unknown",
    }
}
