//! Plans the lines of each batch of records: the step of a report that has to run in time order.

use std::num::NonZeroU32;

use trace_analysis::type_table::grown_to;
use trace_format::{Batch, Event, Record, Records};
use trace_input::Input;
use trace_input::filter::{EventFilter, Verdict};

use super::events::OnStepBack;
use super::wakeups::Wakeups;
use crate::line::{History, Line, Notes, Renderer, Timing};

/// How far to look past other buffers' events for the return of a call.
const LOOK_AHEAD: usize = 256;

/// A batch of records, and its lines. One thread fills and renders it, again and again, since
/// fetching what another core has written can cost a third of a report's time.
pub struct Lines {
    batch: Batch,
    planned: Vec<Planned>,
    /// One for each line, or none in a plain report.
    timings: Vec<Timing>,
}

impl Lines {
    pub fn new(records: &Records) -> Self {
        Self { batch: records.empty_batch(), planned: Vec::new(), timings: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.planned.len()
    }

    /// Appends the lines from number `first` on, until `out` has `enough`. Gives the number of the
    /// next.
    #[inline(never)]
    pub fn render(
        &self,
        first: usize,
        renderer: &mut Renderer,
        out: &mut Vec<u8>,
        enough: usize,
    ) -> usize {
        let Self { batch, planned, timings } = self;
        for (number, &Planned { position, exit, notes }) in (first..).zip(&planned[first..]) {
            if out.len() >= enough {
                return number;
            }
            match batch.get(position as usize) {
                Some(Record::Event(event)) => {
                    let exit =
                        exit.and_then(|position| batch.get(position.get() as usize)?.event());
                    let (exit, timing) = (exit.map(|exit| exit.data()), timings.get(number));
                    renderer.line(&Line { exit, timing, ..Line::alone(event, notes) }, out);
                }
                Some(Record::Lost(loss)) => renderer.loss(&loss, out),
                None => {}
            }
        }
        planned.len()
    }
}

/// The record that follows `position` in the same buffer, on any CPU.
#[inline(always)]
fn following<'a>(
    batch: &'a Batch,
    position: usize,
    event: &Event<'_>,
) -> Option<(usize, Record<'a>)> {
    let buffer = (event.stream().file, event.stream().buffer);
    let next = batch.get(position + 1)?;
    if (next.stream().file, next.stream().buffer) == buffer {
        return Some((position + 1, next));
    }
    let position = further_in(buffer, batch, position)?;
    Some((position, batch.get(position)?))
}

#[cold]
#[inline(never)]
fn further_in(buffer: (usize, usize), batch: &Batch, position: usize) -> Option<usize> {
    let is_in = |record: Record<'_>| (record.stream().file, record.stream().buffer) == buffer;
    (position + 2..batch.len().min(position + LOOK_AHEAD))
        .find(|&at| batch.get(at).is_some_and(is_in))
}

/// One line, by the positions of its records.
struct Planned {
    position: u32,
    exit: Option<NonZeroU32>,
    notes: Notes,
}

pub struct Planner<'a> {
    records: Records,
    /// The end of the latest batch, whose lines depend on what comes next.
    held: Batch,
    /// How many of a batch's last records can be the last of their buffer.
    look_ahead: usize,
    filter: EventFilter<'a>,
    /// Renders, into the buffer, the lines that a pattern is matched against.
    grep: (Renderer, Vec<u8>),
    history: History,
    /// For each position, whether it is a return that already shares a line with its call.
    is_folded: Vec<bool>,
    pub wakeups: Option<Wakeups>,
    on_step_back: Option<OnStepBack<'a>>,
    /// Each stream's latest time, if steps back are reported.
    latest_times: Vec<u64>,
}

impl<'a> Planner<'a> {
    pub fn new(
        input: &'a Input,
        records: Records,
        history: History,
        wakeups: Option<Wakeups>,
        on_step_back: Option<OnStepBack<'a>>,
    ) -> Self {
        let mut buffers = records.streams().iter().map(|stream| (stream.file, stream.buffer));
        let first = buffers.next();
        Self {
            look_ahead: if buffers.all(|other| Some(other) == first) { 1 } else { LOOK_AHEAD - 1 },
            held: records.empty_batch(),
            records,
            filter: input.filter(),
            grep: (history.text_renderer(), Vec::new()),
            history,
            is_folded: Vec::new(),
            wakeups,
            on_step_back,
            latest_times: Vec::new(),
        }
    }

    /// Replaces `lines` with the next ones, which may be none; false at the end.
    pub fn next(&mut self, lines: &mut Lines) -> bool {
        let batch = &mut lines.batch;
        batch.copy_from(&self.held, 0);
        let count = match self.records.add_to(batch) {
            true => self.first_undecided(batch).unwrap_or(batch.len()),
            false => batch.len(),
        };
        self.held.copy_from(batch, count);
        lines.planned.clear();
        lines.timings.clear();
        let mut is_folded = std::mem::take(&mut self.is_folded);
        is_folded.resize(batch.len(), false);
        let is_timed = self.wakeups.is_some() || self.history.shows_differences();
        if self.filter.keeps_all() && !is_timed && self.on_step_back.is_none() {
            self.plan_all::<true>(lines, count, &mut is_folded);
        } else {
            self.plan_all::<false>(lines, count, &mut is_folded);
        }
        is_folded.drain(..count);
        self.is_folded = is_folded;
        !lines.batch.is_empty()
    }

    /// The position of the first call whose return may be the next batch's.
    fn first_undecided(&mut self, batch: &Batch) -> Option<usize> {
        (batch.len().saturating_sub(self.look_ahead)..batch.len()).find(|&position| {
            batch.get(position).and_then(Record::event).is_some_and(|event| {
                self.history.opens_call(event) && following(batch, position, &event).is_none()
            })
        })
    }

    /// Plans the first `count` records. A plain report gets a loop of its own, which asks no option
    /// for each event.
    #[inline(never)]
    fn plan_all<const IS_PLAIN: bool>(
        &mut self,
        Lines { batch, planned, timings }: &mut Lines,
        count: usize,
        is_folded: &mut [bool],
    ) {
        let batch = &*batch;
        for position in 0..count {
            if is_folded[position] {
                continue;
            }
            let Some(record) = batch.get(position) else { return };
            let line = match record {
                Record::Event(event) => self.plan::<IS_PLAIN>(batch, position, event, is_folded),
                Record::Lost(loss) => {
                    self.filter.count_loss(&loss);
                    Some((Notes::default(), None))
                }
            };
            let Some((notes, exit)) = line else { continue };
            planned.push(Planned { position: position as u32, exit, notes });
            if !IS_PLAIN {
                timings.push(record.event().map(|it| self.time(it)).unwrap_or_default());
            }
        }
    }

    /// The notes of the event's line, if it gets one, and the position of a return that shares it.
    #[inline(always)]
    fn plan<const IS_PLAIN: bool>(
        &mut self,
        batch: &Batch,
        position: usize,
        event: Event<'_>,
        is_folded: &mut [bool],
    ) -> Option<(Notes, Option<NonZeroU32>)> {
        let verdict = if IS_PLAIN {
            self.filter.count_event(event);
            Verdict::Shown
        } else {
            self.check_time(event);
            self.filter.judge(&event)
        };
        if verdict == Verdict::Hidden {
            self.history.note_hidden(event);
            return None;
        }
        let mut next_position = 0;
        let (notes, exit) = self.history.note(event, event.stream().index, || {
            let (position, next) = following(batch, position, &event)?;
            next_position = position;
            next.event()
        });
        if exit.is_some() {
            is_folded[next_position] = true;
        }
        let is_shown =
            verdict == Verdict::Shown || self.matches(&Line { exit, ..Line::alone(event, notes) });
        is_shown.then(|| (notes, exit.and(NonZeroU32::new(next_position as u32))))
    }

    #[inline(always)]
    fn check_time(&mut self, event: Event<'_>) {
        if let Some(on_step_back) = self.on_step_back {
            let latest = grown_to(&mut self.latest_times, event.stream().index);
            let before = std::mem::replace(latest, event.timestamp());
            if event.timestamp() < before {
                on_step_back(event.cpu(), before, event.timestamp());
            }
        }
    }

    #[inline(always)]
    fn time(&mut self, event: Event<'_>) -> Timing {
        let wait = self.wakeups.as_mut().and_then(|wakeups| wakeups.observe(event));
        self.history.mark_shown(event, wait.map(|wait| wait.end.saturating_sub(wait.start)))
    }

    #[inline(never)]
    fn matches(&mut self, line: &Line<'_>) -> bool {
        let (renderer, text) = &mut self.grep;
        text.clear();
        renderer.line(line, text);
        self.filter.matches(line.event, text)
    }
}
