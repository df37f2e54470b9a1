//! The tracks: one for each thread and event, since the counts of different events do not add up.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::tables::Shared;
use super::{Category, MARKER_TYPE};
use crate::formats::stacks::{Measure, Row, Stacks};

const NS_PER_MS: f64 = 1e6;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Thread<'a> {
    name: String,
    process_name: &'a str,
    process_type: &'static str,
    is_main_thread: bool,
    pid: String,
    /// Distinct for each track.
    tid: String,
    process_startup_time: f64,
    process_shutdown_time: (),
    register_time: f64,
    unregister_time: (),
    paused_ranges: [(); 0],
    show_markers_in_timeline: bool,
    samples: Samples,
    markers: Markers<'a>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Samples {
    stack: Vec<usize>,
    time: Vec<f64>,
    weight: Option<Vec<f64>>,
    weight_type: &'static str,
    /// In microseconds.
    #[serde(rename = "threadCPUDelta", skip_serializing_if = "Vec::is_empty")]
    cpu_time: Vec<u64>,
    length: usize,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Markers<'a> {
    name: Vec<usize>,
    start_time: Vec<f64>,
    end_time: Vec<()>,
    /// 0 is an instant.
    phase: Vec<u8>,
    category: Vec<u8>,
    data: Vec<MarkerData<'a>>,
    length: usize,
}

#[derive(Serialize)]
struct MarkerData<'a> {
    #[serde(rename = "type")]
    kind: &'static str,
    text: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<Cause>,
}

#[derive(Serialize)]
struct Cause {
    time: f64,
    stack: usize,
}

/// The usual time between two samples of a thread, which the timeline gives each as its width.
pub fn interval_ms(stacks: &Stacks) -> f64 {
    let mut latest = FxHashMap::default();
    let mut gaps = Vec::from_iter(stacks.rows.iter().filter_map(|row| {
        let measure = Some(&stacks.measures.values[row.measure]).filter(|it| !it.is_tracepoint)?;
        let time = row.time_ns?;
        if measure.is_time {
            return Some(row.weight);
        }
        time.checked_sub(latest.insert((row.measure, row.task), time)?)
    }));
    gaps.sort_unstable();
    gaps.get(gaps.len() / 2).map_or(1.0, |&median| median.max(1000) as f64 / NS_PER_MS)
}

pub fn of<'a>(
    stacks: &'a Stacks,
    stack_indices: &[usize],
    interval: f64,
    shared: &mut Shared,
) -> Vec<Thread<'a>> {
    let measures = &stacks.measures.values;
    // A tracepoint without stacks adds nothing to a call tree. Its hits are only markers.
    let is_sampled = |measure: &Measure| !measure.is_tracepoint || measure.has_stacks;
    let sampled = Vec::from_iter((0..measures.len()).filter(|&at| is_sampled(&measures[at])));
    let start = stacks.span_ns.map_or(0, |(first, _)| first);
    let since_start = |time: u64| time.saturating_sub(start) as f64 / NS_PER_MS;
    let (mut tracks, mut names) = (BTreeMap::new(), FxHashMap::default());
    for (index, row) in stacks.rows.iter().enumerate() {
        let task = row.task.map(|task| &stacks.tasks.values[task]);
        let (pid, tid) = task.map_or((0, 0), |task| (task.pid, task.tid));
        // A thread goes by its last name.
        names.insert((pid, tid), task.map_or("all", |task| &task.comm));
        let measure = &measures[row.measure];
        let shown = if is_sampled(measure) { Some(row.measure) } else { sampled.first().copied() };
        let track: &mut Thread<'_> = tracks.entry((pid, tid, shown)).or_default();
        let time = row.time_ns.map_or(index as f64 * interval, since_start);
        let stack = stack_indices[row.stack];
        if is_sampled(measure) {
            track.samples.add(row, measure, time, stack);
            if measure.is_time && row.samples > 0 {
                // Thread 0 is an idle CPU.
                track.samples.cpu_time.push(if tid == 0 { 0 } else { row.weight / 1000 });
            }
        }
        if let Some(text) = row.text.as_deref() {
            let cause = measure.has_stacks.then_some(Cause { time, stack });
            let data = MarkerData { kind: MARKER_TYPE, text: text.into(), cause };
            track.markers.add(shared.string(&measure.name), time, data);
        }
    }
    let mut threads = Vec::<Thread<'_>>::new();
    for ((pid, tid, measure), track) in tracks {
        let comm = names[&(pid, tid)];
        let event = measure.filter(|_| sampled.len() > 1).map(|at| &measures[at].name);
        let labelled =
            |text: String| event.map_or(text.clone(), |event| format!("{text} ({event})"));
        let process = pid.to_string();
        let is_first = threads.last().is_none_or(|before| before.pid != process);
        let weight_type =
            if track.samples.length == 0 { "samples" } else { track.samples.weight_type };
        threads.push(Thread {
            name: labelled(comm.to_owned()),
            process_name: names.get(&(pid, pid)).unwrap_or(&comm),
            process_type: "default",
            is_main_thread: is_first && pid == tid,
            pid: process,
            tid: labelled(tid.to_string()),
            show_markers_in_timeline: track.markers.length > 0,
            samples: Samples { weight_type, ..track.samples },
            ..track
        });
    }
    if !stacks.losses.is_empty() {
        threads.push(losses(stacks, since_start, shared));
    }
    threads
}

/// Lost samples belong to no known thread.
fn losses<'a>(
    stacks: &Stacks,
    since_start: impl Fn(u64) -> f64,
    shared: &mut Shared,
) -> Thread<'a> {
    const NAME: &str = "Lost samples";
    let mut markers = Markers::default();
    for &(time, count) in &stacks.losses {
        let text = count
            .map_or("a CPU is not sampled from here on".into(), |count| format!("{count} lost"));
        let data = MarkerData { kind: MARKER_TYPE, text: text.into(), cause: None };
        markers.add(shared.string(NAME), since_start(time), data);
    }
    Thread {
        name: NAME.into(),
        process_name: NAME,
        process_type: "default",
        is_main_thread: true,
        pid: "lost".into(),
        tid: "lost".into(),
        show_markers_in_timeline: true,
        samples: Samples { weight_type: "samples", ..Samples::default() },
        markers,
        ..Thread::default()
    }
}

impl Samples {
    fn add(&mut self, row: &Row, measure: &Measure, time: f64, stack: usize) {
        let (weight_type, weight) = match (measure.is_time, row.samples) {
            // A clock's samples are evenly spaced, which is what the profiler expects.
            (true, 1..) => ("samples", None),
            (true, 0) => ("tracing-ms", Some(row.weight as f64 / NS_PER_MS)),
            (false, _) => ("samples", Some(row.weight as f64)),
        };
        if let Some(weight) = weight {
            self.weight.get_or_insert_default().push(weight);
        }
        self.weight_type = weight_type;
        self.stack.push(stack);
        // The profiler searches the times, so a late sample must not step back.
        self.time.push(self.time.last().map_or(time, |last| last.max(time)));
        self.length += 1;
    }
}

impl<'a> Markers<'a> {
    fn add(&mut self, name: usize, time: f64, data: MarkerData<'a>) {
        self.name.push(name);
        self.start_time.push(time);
        self.end_time.push(());
        self.phase.push(0);
        self.category.push(Category::Other as u8);
        self.data.push(data);
        self.length += 1;
    }
}
