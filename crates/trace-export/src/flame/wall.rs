//! Folds recordings of the scheduler by elapsed time, so that a thread's stacks add up to its life.

use std::borrow::Cow;
use std::path::Path;

use trace_analysis::wall::{Activity, Share, WallClock, WallTimes, WokenBy};
use trace_analysis::{Analysed, analyse};
use trace_input::perf::{Opened, SampleFilter};
use trace_input::request::FileRequest;
use trace_input::{Input, name_of};
use trace_perf::TRUNCATED;
use trace_print::safe::printable;
use trace_print::units::format_nanos;
use trace_print::words::counted;

use super::inputs::{Error, Findings, Folded, Request, Weight};
use super::{FoldedStacks, Frame, FrameKind, Unit};

const READY: &str = "[waiting for a CPU";
const ASLEEP: &str = "[asleep";
const BLOCKED: &str = "[blocked";
const UNKNOWN: &str = "[events are missing]";
/// For a thread that no sample hit.
const RUNNING: &str = "[running]";
const RECORD: &str = "record with `tcmd perf record --off-cpu`";

/// The state that a frame of this name stands for.
pub(super) fn state_named(name: &str) -> Option<FrameKind> {
    let states = [
        (READY, FrameKind::Ready),
        (ASLEEP, FrameKind::Asleep),
        (BLOCKED, FrameKind::Blocked),
        (UNKNOWN, FrameKind::Unknown),
    ];
    let is_it = |start: &str| {
        name.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with([',', ']']))
    };
    states.into_iter().find_map(|(start, kind)| is_it(start).then_some(kind))
}

pub(super) fn fold(
    inputs: Vec<Opened>,
    request: &Request,
    findings: &mut Findings,
) -> Result<Folded, Error> {
    if !request.select.cpus.is_empty() || !request.events.is_empty() || request.counts_samples {
        return Err(Error::Unsuited(
            "-C, -e and --samples choose among samples, and elapsed time is on no CPU and of no event\n  choose by --pid, --tid, --comm, --since and --until",
        ));
    }
    let (mut stacks, mut threads) = (FoldedStacks::default(), 0);
    for (path, opened) in request.paths.iter().zip(inputs) {
        if matches!(opened, Opened::PerfScript(_) | Opened::FoldedStacks(_)) {
            return Err(Error::Unsuited(
                "--wall and --off-cpu need a perf.data or a trace\n  what they have folded is drawn without them",
            ));
        }
        let times = follow(path, opened, request, findings)?;
        let is_drawn =
            |share: &&Share| request.weight == Weight::Wall || share.activity != Activity::Running;
        times.shares.iter().filter(is_drawn).for_each(|share| add(&mut stacks, share, &times));
        threads += times.threads;
        findings.warnings.extend(warnings(&times, request.weight));
    }
    if stacks.total() == 0 {
        return Err(Error::NothingToDraw(
            "there is no time to draw: no thread ran or waited in the selected part".to_owned(),
        ));
    }
    let measure =
        if request.weight == Weight::Wall { "wall-clock time" } else { "time off the CPU" };
    let subject = format!("{measure} of {}", counted(threads, "thread"));
    Ok(Folded { stacks, subject, measure: measure.to_owned(), unit: Unit::Nanoseconds })
}

/// The whole file is read, since a wait within the selected times may begin before them.
fn follow(
    path: &Path,
    opened: Opened,
    request: &Request,
    findings: &mut Findings,
) -> Result<WallTimes, Error> {
    let trace = opened.into_trace(path, &request.symbols)?;
    let files = vec![FileRequest { opened: Some(trace), ..FileRequest::new(path) }];
    let input = Input::select(trace_input::request::Request { files, ..Default::default() })?;
    let filter = SampleFilter {
        tids: request.tids.clone(),
        ..SampleFilter::of(&request.select, first_time(&input))?
    };
    let is_wanted = |tid, process: Option<i32>, name: &str| {
        filter.accepts_task(process.unwrap_or(tid), tid, None, name)
    };
    let start =
        || WallClock::new(is_wanted, filter.since.unwrap_or(0)..filter.until.unwrap_or(u64::MAX));
    let Analysed { observer, threads, .. } = analyse(&input, start);
    let times = observer.finish(&threads);
    findings.add_problems(&input);
    if !times.has_switches {
        let name = name_of(path);
        return Err(Error::NothingToDraw(format!(
            "{name} has no sched_switch events, so it does not tell when threads waited\n  {RECORD}"
        )));
    }
    Ok(times)
}

fn first_time(input: &Input) -> u64 {
    input.try_for_each(|record| Err(record.timestamp())).err().unwrap_or(0)
}

fn add(stacks: &mut FoldedStacks, share: &Share, times: &WallTimes) {
    let task = printable(&share.task).replace(' ', "_");
    let user = times.stacks.user(share.stack).iter().rev().map(|name| Frame {
        name,
        kind: if &**name == TRUNCATED { FrameKind::Task } else { FrameKind::User },
    });
    let kernel = times
        .stacks
        .kernel(share.stack)
        .iter()
        .rev()
        .map(|name| Frame { name, kind: FrameKind::Kernel });
    let state = state_frame(share);
    let state = state.as_ref().map(|(name, kind)| Frame { name, kind: *kind });
    let root = Frame { name: &task, kind: FrameKind::Task };
    stacks.add([root].into_iter().chain(user).chain(kernel).chain(state), share.time_ns);
}

/// The frame on top of the stack.
fn state_frame(share: &Share) -> Option<(Cow<'static, str>, FrameKind)> {
    let ending = |woken_by: &WokenBy| match woken_by {
        WokenBy::Task(name) => format!(", woken by {}]", printable(name)),
        WokenBy::Thread(pid) => format!(", woken by thread {pid}]"),
        WokenBy::Timer => ", woken by a timer]".to_owned(),
        WokenBy::Interrupt(Some(name)) => format!(", woken by an interrupt: {}]", printable(name)),
        WokenBy::Interrupt(None) => ", woken by an interrupt]".to_owned(),
        WokenBy::Nothing => ", not woken by the end]".to_owned(),
        WokenBy::Unknown => "]".to_owned(),
    };
    Some(match &share.activity {
        Activity::Running if share.stack.is_empty() => (RUNNING.into(), FrameKind::User),
        Activity::Running => return None,
        Activity::Ready(None) => (format!("{READY}]").into(), FrameKind::Ready),
        Activity::Ready(Some(rival)) => {
            (format!("{READY}, preempted by {}]", printable(rival)).into(), FrameKind::Ready)
        }
        Activity::Asleep(woken_by) => {
            (format!("{ASLEEP}{}", ending(woken_by)).into(), FrameKind::Asleep)
        }
        Activity::Blocked(woken_by) => {
            (format!("{BLOCKED}{}", ending(woken_by)).into(), FrameKind::Blocked)
        }
        Activity::Unknown => (UNKNOWN.into(), FrameKind::Unknown),
    })
}

fn warnings(times: &WallTimes, weight: Weight) -> Vec<String> {
    let shares = |is_running: bool| {
        times.shares.iter().filter(move |it| (it.activity == Activity::Running) == is_running)
    };
    let lack_stacks = |is_running| {
        shares(is_running).next().is_some() && shares(is_running).all(|it| it.stack.is_empty())
    };
    let unknown = times.shares.iter().filter(|share| share.activity == Activity::Unknown);
    let unknown_ns = unknown.fold(0u64, |sum, share| sum.saturating_add(share.time_ns));
    let sentences = [
        (
            lack_stacks(false),
            format!("the waits have no call stacks\n  {RECORD}, or a trace with -T"),
        ),
        (
            weight == Weight::Wall && lack_stacks(true),
            format!(
                "no sample hit a running thread, so that time has no call stacks\n  {RECORD}, or with a higher -F"
            ),
        ),
        (
            !times.has_wakeups,
            format!(
                "there are no wakeups, so a sleep includes the wait for a CPU, and has no waker\n  {RECORD}"
            ),
        ),
        (
            unknown_ns > 0,
            format!("{} of the threads' time is drawn as {UNKNOWN}", format_nanos(unknown_ns)),
        ),
        (
            times.stray_switches > 0,
            format!(
                "context switches are missing in {}, so a thread that seems to wait may have run\n  record the switches of every task",
                counted(times.stray_switches, "place")
            ),
        ),
    ];
    sentences.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
}
