//! Causes of delay, in words and in JSON.

use serde_json::{Value, json};
use trace_analysis::{Cause, Share, Waker};

use super::names::TaskNames;
use super::words;
use crate::units::format_nanos;

/// A cause that takes less than this part of a stretch is not worth a mention beside the others.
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
        Waker::Task(pid) => Some(names.task(*pid)),
        Waker::Interrupt(Some(name)) => Some(format!("the {name} interrupt")),
        Waker::Interrupt(None) => Some("an interrupt".to_owned()),
        _ => None,
    }
}

/// The main causes of one stretch, on one line.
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
pub fn to_json(share: &Share, names: &TaskNames<'_>) -> Value {
    let (mut object, other_task) = match &share.cause {
        Cause::Running => (json!({"kind": "running"}), None),
        Cause::Preempted { pid, priority, cpu } => {
            let rt_priority = (0..100).contains(priority).then(|| 99 - priority);
            (
                json!({"kind": "preempted", "priority": priority, "rt_priority": rt_priority, "cpu": cpu}),
                Some(*pid),
            )
        }
        Cause::Runnable => (json!({"kind": "runnable"}), None),
        Cause::Waiting { call, function, waker } => {
            let (woken_by, pid, interrupt) = match waker {
                Waker::Task(pid) => (Some("task"), Some(*pid), None),
                Waker::Interrupt(name) => (Some("interrupt"), None, name.as_deref()),
                _ => (None, None, None),
            };
            let (call, function) = (call.as_deref(), function.as_deref());
            (
                json!({"kind": "waiting", "call": call, "function": function, "woken_by": woken_by, "interrupt": interrupt}),
                pid,
            )
        }
        Cause::Interrupt(name) => (json!({"kind": "interrupts", "interrupt": &**name}), None),
        _ => (json!({"kind": "unknown"}), None),
    };
    object["comm"] = other_task.map(|pid| names.comm(pid)).into();
    object["pid"] = other_task.into();
    object["total_ns"] = share.total_ns.into();
    object
}

pub fn all_to_json(shares: &[Share], names: &TaskNames<'_>) -> Value {
    shares.iter().map(|share| to_json(share, names)).collect()
}
