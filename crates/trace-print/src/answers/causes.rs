//! Causes of delay, in words and in JSON.

use serde::Serialize;
use trace_analysis::{Cause, Name, Share, Waker};

use super::names::TaskNames;
use crate::units::format_nanos;
use crate::words;

/// A cause that takes less than this part of a delay is not worth a mention beside the others.
const MINOR_PART: u64 = 10;

/// `preempted by hog-83 (SCHED_FIFO 50)`, `waiting in futex, woken by holder-12`.
pub fn describe(cause: &Cause, names: &TaskNames<'_>) -> String {
    match cause {
        Cause::Running => "running".to_owned(),
        Cause::Preempted { pid, priority, .. } => {
            format!("preempted by {} ({})", names.task(*pid), words::priority(*priority))
        }
        Cause::Runnable => "ready, not yet on its CPU".to_owned(),
        Cause::Waiting { call, function, waker } => {
            let place = match (call, function) {
                (Some(call), Some(function)) => format!(" in {call} ({function})"),
                (Some(name), None) | (None, Some(name)) => format!(" in {name}"),
                (None, None) => String::new(),
            };
            let waker = describe_waker(waker, names).map(|waker| format!(", woken by {waker}"));
            format!("waiting{place}{}", waker.unwrap_or_default())
        }
        Cause::Interrupt(name) => format!("interrupted by {name}"),
        _ => "not shown by the trace".to_owned(),
    }
}

pub fn describe_waker(waker: &Waker, names: &TaskNames<'_>) -> Option<String> {
    match waker {
        Waker::Task(..0) => Some("an unknown task".to_owned()),
        Waker::Task(pid) => Some(names.task(*pid)),
        Waker::Interrupt(Some(name)) => Some(format!("the {name} interrupt")),
        Waker::Interrupt(None) => Some("an interrupt".to_owned()),
        _ => None,
    }
}

/// The main causes of one delay, on one line.
pub fn describe_main(shares: &[Share], whole_ns: u64, names: &TaskNames<'_>) -> String {
    let is_main =
        |(rank, share): &(usize, &Share)| *rank == 0 || share.total_ns >= whole_ns / MINOR_PART;
    let known = shares.iter().filter(|share| share.cause != Cause::Unknown);
    let main = known.enumerate().take(2).filter(is_main);
    let phrases = main.map(|(_, share)| {
        format!("{} {}", format_nanos(share.total_ns), describe(&share.cause, names))
    });
    phrases.collect::<Vec<_>>().join("; ")
}

/// `comm` and `pid` are those of the other task: the one that preempted, or that woke.
#[derive(Serialize)]
pub struct ShareJson {
    #[serde(flatten)]
    cause: CauseJson,
    comm: Option<String>,
    pid: Option<i32>,
    total_ns: u64,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum CauseJson {
    Running,
    Preempted {
        priority: i32,
        rt_priority: Option<i32>,
        cpu: u32,
    },
    Runnable,
    Waiting {
        call: Option<String>,
        function: Option<String>,
        woken_by: Option<&'static str>,
        interrupt: Option<String>,
    },
    Interrupts {
        interrupt: String,
    },
    Unknown,
}

impl ShareJson {
    pub fn of(share: &Share, names: &TaskNames<'_>) -> Self {
        let text = |name: &Option<Name>| name.as_deref().map(str::to_owned);
        let (cause, pid) = match &share.cause {
            Cause::Running => (CauseJson::Running, None),
            &Cause::Preempted { pid, priority, cpu } => {
                let rt_priority = (0..100).contains(&priority).then(|| 99 - priority);
                (CauseJson::Preempted { priority, rt_priority, cpu }, Some(pid))
            }
            Cause::Runnable => (CauseJson::Runnable, None),
            Cause::Waiting { call, function, waker } => {
                let (woken_by, pid, interrupt) = match waker {
                    Waker::Task(pid) => (Some("task"), Some(*pid), None),
                    Waker::Interrupt(name) => (Some("interrupt"), None, text(name)),
                    _ => (None, None, None),
                };
                (
                    CauseJson::Waiting {
                        call: text(call),
                        function: text(function),
                        woken_by,
                        interrupt,
                    },
                    pid,
                )
            }
            Cause::Interrupt(name) => (CauseJson::Interrupts { interrupt: name.to_string() }, None),
            _ => (CauseJson::Unknown, None),
        };
        Self { cause, comm: pid.map(|pid| names.comm(pid)), pid, total_ns: share.total_ns }
    }

    pub fn of_all(shares: &[Share], names: &TaskNames<'_>) -> Vec<Self> {
        shares.iter().map(|share| Self::of(share, names)).collect()
    }
}

/// The keys that every row of an answer's `worst` has.
#[derive(Serialize)]
pub struct DelayJson {
    duration_ns: u64,
    ts: u64,
    cpu: u32,
    comm: String,
    pid: i32,
}

impl DelayJson {
    pub fn new(ts: u64, duration_ns: u64, cpu: u32, pid: i32, names: &TaskNames<'_>) -> Self {
        Self { duration_ns, ts, cpu, comm: names.comm(pid), pid }
    }
}
