//! Puts the model's facts and the table's rows on their lanes.

use std::io;
use std::ops::Range;

use rustc_hash::FxHashMap;
use trace_analysis::model::{Counter, Fact, Slice, SliceKind, ThreadState};
use trace_analysis::scheduler::TaskState;
use trace_analysis::subject::Subject;
use trace_analysis::{Threads, Waker};
use trace_format::format::{EventFormat, Field, FieldKind};

use super::section::ENTRY_KINDS;
use crate::timeline::findings::is_notable;
use crate::timeline::index::{Contents, Kind, Task};
use crate::timeline::lane::{Lane, LaneKind, Track, kind_is, task_of};
use crate::timeline::piece::{OTHERS, Piece};
use crate::timeline::rows::{Anchor, BLOCK_ROWS, Body, LOST, Row};
use crate::timeline::store::{Store, StoreWriter};

/// The first labels. The page knows a state by its number.
const STATES: [&str; 5] =
    ["running", "runnable, preempted", "runnable, woken", "blocked", "sleeping"];
const RUNNING: u32 = 0;
/// Markers that number their work would otherwise take memory in proportion to the trace.
const MOST_LABELS: usize = 1 << 19;

pub struct Canvas<'a> {
    pub subject: &'a Subject,
    pub contents: Contents,
    /// From the first event to the latest, listed or not.
    time: Option<Range<u64>>,
    store: StoreWriter,
    labels: FxHashMap<Box<str>, u32>,
    /// Each with the field that names its function, if it is a profile's sample.
    kinds: FxHashMap<u32, (Kind, Option<Field>)>,
    /// Every task that is met, with the time in which it ran or was in a call.
    busy: FxHashMap<i32, u64>,
    /// The names that only a latency section gives.
    pub names: FxHashMap<i32, String>,
    /// Each counter's latest reading, which lasts until the next.
    readings: FxHashMap<Lane, Piece>,
    /// Where a block would begin that the latest row was the first of.
    latest_row: Option<(Anchor, i32)>,
}

impl<'a> Canvas<'a> {
    pub fn new(subject: &'a Subject, store: StoreWriter) -> Self {
        Self {
            subject,
            store,
            labels: STATES.into_iter().map(Box::from).zip(0..).collect(),
            contents: Contents::default(),
            time: None,
            kinds: FxHashMap::default(),
            busy: FxHashMap::default(),
            names: FxHashMap::default(),
            readings: FxHashMap::default(),
            latest_row: None,
        }
    }

    #[inline]
    pub fn advance(&mut self, now: u64) {
        self.time.get_or_insert(now..now).end = now;
    }

    /// The part of `time` that lies among the events so far.
    pub fn clip(&self, time: Range<u64>) -> Range<u64> {
        let all = self.time.clone().unwrap_or_default();
        time.start.max(all.start)..time.end.min(all.end)
    }

    /// Counts a row of the table, and draws its tick.
    #[inline(always)]
    pub fn list(&mut self, row: Row<'_>) {
        let Row { timestamp, cpu, pid, .. } = row;
        let (before, pid_before) = self.latest_row.unzip();
        let skip = before.filter(|it| it.timestamp == timestamp).map_or(0, |it| it.skip + 1);
        let anchor = Anchor { timestamp, skip };
        self.latest_row = Some((anchor, pid));
        let overview = &mut self.contents.overview;
        if overview.rows.is_multiple_of(BLOCK_ROWS as u64) {
            self.contents.anchors.push(anchor);
        }
        overview.rows += 1;
        let (kind, function) = self.kinds.entry(row.kind).or_insert_with(|| kind_of(&row));
        kind.count += 1;
        if row.kind == LOST {
            return;
        }
        overview.events += 1;
        if pid_before != Some(pid) {
            self.busy.entry(pid).or_default();
        }
        self.store.push(Track::Cpu(cpu).lane(LaneKind::Events, 0), Piece::instant(timestamp, 0));
        if kind.is_notable && pid > 0 {
            self.store
                .push(Track::Task(pid).lane(LaneKind::Events, 0), Piece::instant(timestamp, 0));
        }
        if let (Some(function), Body::Event(event)) = (function, row.body) {
            let name = String::from_utf8_lossy(function.string(event.data()).unwrap_or_default());
            // A profile has no times, and its samples still rank the tasks.
            self.add_busy(pid, &(0..1));
            self.slice(Track::of(pid, cpu).lane(LaneKind::Samples, 0), timestamp..timestamp, &name);
        }
    }

    #[inline(always)]
    pub fn draw(&mut self, fact: Fact<'_>) {
        match fact {
            Fact::State(state) => self.draw_state(&state),
            Fact::Slice(slice) if self.is_selected(slice.pid, slice.cpu) => self.draw_slice(&slice),
            Fact::Counter(counter) if counter.cpu.is_none_or(|cpu| self.subject.has_cpu(cpu)) => {
                self.draw_counter(&counter);
            }
            _ => {}
        }
    }

    #[inline]
    pub fn slice(&mut self, lane: Lane, time: Range<u64>, name: &str) {
        let label = self.label(name);
        self.store.push(lane, Piece::new(time, label, 0));
    }

    /// Draws a task's turn on a CPU, on both of their tracks.
    #[inline]
    pub fn run(&mut self, pid: i32, cpu: u32, time: Range<u64>) {
        if pid > 0 && self.is_selected(pid, cpu) {
            self.add_busy(pid, &time);
            let turn = Piece::new(time.clone(), pid as u32, 0);
            self.store.push(Track::Cpu(cpu).lane(LaneKind::Tasks, 0), turn);
            let state = Piece::new(time, RUNNING, cpu.into());
            self.store.push(Track::Task(pid).lane(LaneKind::States, 0), state);
        }
    }

    pub fn has_run(&self, pid: i32) -> bool {
        pid > 0 && self.busy.get(&pid).is_some_and(|&busy| busy > 0)
    }

    pub fn finish(mut self, threads: &Threads) -> io::Result<(Contents, Store)> {
        let end = self.clip(0..u64::MAX).end;
        for (lane, reading) in std::mem::take(&mut self.readings) {
            self.end_reading(lane, reading, end);
        }
        let store = self.store.finish()?;
        // A task that only waits has no event and no turn.
        let states = store.lanes().into_iter().filter(|&lane| kind_is(lane, LaneKind::States));
        states.filter_map(task_of).for_each(|pid| _ = self.busy.entry(pid).or_default());
        let overview = &mut self.contents.overview;
        overview.labels = vec![Box::default(); self.labels.len()];
        self.labels.into_iter().for_each(|(text, label)| overview.labels[label as usize] = text);
        overview.kinds = self.kinds.into_values().map(|(kind, _)| kind).collect();
        overview.kinds.sort_by_key(|kind| kind.id);
        let task = |(pid, busy)| {
            let mut names =
                vec![self.names.remove(&pid).unwrap_or_else(|| threads.name(pid).into())];
            for name in [0, u64::MAX].map(|time| threads.name_at(pid, time)) {
                if name != threads.name(pid) && names.iter().all(|known| *known != name) {
                    names.push(name.into());
                }
            }
            Task { pid, names, process: threads.process(pid), busy }
        };
        overview.tasks = self.busy.into_iter().map(task).collect();
        overview.tasks.sort_unstable_by_key(|task| task.pid);
        Ok((self.contents, store))
    }

    #[inline(always)]
    fn is_selected(&self, pid: i32, cpu: u32) -> bool {
        self.subject.has(pid) && self.subject.has_cpu(cpu)
    }

    #[inline]
    fn add_busy(&mut self, pid: i32, time: &Range<u64>) {
        let busy = self.busy.entry(pid).or_default();
        *busy = busy.saturating_add(time.end.saturating_sub(time.start));
    }

    #[inline]
    fn label(&mut self, text: &str) -> u32 {
        match (self.labels.get(text), self.labels.len()) {
            (Some(&label), _) => label,
            (None, MOST_LABELS) => OTHERS,
            (None, next) => *self.labels.entry(text.into()).or_insert(next as u32),
        }
    }

    #[inline]
    fn draw_state(
        &mut self,
        &ThreadState { start, end, cpu, pid, state, ref waker, .. }: &ThreadState,
    ) {
        let (label, value) = match (state, waker) {
            (TaskState::Running, _) => return self.run(pid, cpu, start..end),
            _ if pid <= 0 || !self.is_selected(pid, cpu) => return,
            (TaskState::Preempted, _) => (1, 0),
            (TaskState::Woken, Waker::Task(waker)) => (2, (*waker).into()),
            (TaskState::Woken, Waker::Interrupt(_)) => (2, -1),
            (TaskState::Woken, _) => (2, 0),
            (TaskState::Blocked, _) => (3, 0),
            _ => (4, 0),
        };
        let lane = Track::Task(pid).lane(LaneKind::States, 0);
        self.store.push(lane, Piece::new(start..end, label, value));
    }

    #[inline]
    fn draw_slice(&mut self, &Slice { kind, name, start, end, cpu, pid, depth, .. }: &Slice<'_>) {
        let (on_cpu, on_task) = (Track::Cpu(cpu), Track::of(pid, cpu));
        let (track, lane) = match kind {
            SliceKind::Interrupt => (on_cpu, LaneKind::Irqs),
            SliceKind::SoftIrq => (on_cpu, LaneKind::SoftIrqs),
            SliceKind::InterruptsOff => (on_cpu, LaneKind::IrqsOff),
            SliceKind::PreemptionOff => (on_cpu, LaneKind::PreemptOff),
            SliceKind::SystemCall => (on_task, LaneKind::SystemCalls),
            SliceKind::Probe => (on_task, LaneKind::Probes),
            SliceKind::Marker => (on_task, LaneKind::Markers),
            SliceKind::Call => (on_task, LaneKind::Calls),
            _ => return,
        };
        if kind == SliceKind::Call && depth == 0 {
            self.add_busy(pid, &(start..end));
        }
        self.slice(track.lane(lane, depth), start..end, name);
    }

    fn draw_counter(&mut self, &Counter { name, cpu, ts, value, .. }: &Counter<'_>) {
        let (lane, label, value) = match (cpu, name) {
            (Some(cpu), "cpu_idle") => {
                let state = (value >= 0).then(|| self.label(&format!("idle state {value}")));
                (Track::Cpu(cpu).lane(LaneKind::Idle, 0), state, 0)
            }
            _ => {
                let label = self.label(name);
                let track = cpu.map_or(Track::Counter(label), Track::Cpu);
                (track.lane(LaneKind::Counter, 0), Some(label), value)
            }
        };
        if let Some(before) = self.readings.remove(&lane) {
            self.end_reading(lane, before, ts);
        }
        self.readings.extend(label.map(|label| (lane, Piece::new(ts..ts, label, value))));
    }

    fn end_reading(&mut self, lane: Lane, Piece { start, label, value, .. }: Piece, end: u64) {
        self.store.push(lane, Piece::new(start..end, label, value));
    }
}

#[cold]
fn kind_of(row: &Row<'_>) -> (Kind, Option<Field>) {
    let format = if let Body::Event(event) = row.body { event.format() } else { None };
    let (system, name) = match (row.body, format) {
        (_, Some(format)) => (format.system(), format.name()),
        (Body::Event(_), None) => ("unknown", "unknown"),
        (Body::Lost(_), _) => ("tcmd", "lost"),
        (Body::Text(_), _) => ("ftrace", ENTRY_KINDS[row.kind as usize - 1]),
    };
    let describe = |field: &Field| {
        let is_unsigned = field.kind() == FieldKind::Integer && !field.is_signed();
        (field.name().to_owned(), if is_unsigned { 8 * field.size() } else { 0 })
    };
    let kind = Kind {
        id: row.kind,
        system: system.to_owned(),
        name: name.to_owned(),
        fields: format.into_iter().flat_map(EventFormat::fields).map(describe).collect(),
        is_notable: format.is_some_and(is_notable),
        count: 0,
    };
    (kind, format.filter(|_| system == "perf").and_then(|format| format.field("symbol")).cloned())
}
