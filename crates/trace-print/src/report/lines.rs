//! Plans the lines of each batch of records: the step of a report that has to run in time order.

use std::num::NonZeroU32;
use std::sync::Arc;

use trace_analysis::type_table::grown_to;
use trace_format::{Batch, Event, Record, Records};
use trace_input::Input;
use trace_input::filter::{EventFilter, Verdict};

use super::events::OnStepBack;
use super::wakeups::Wakeups;
use crate::line::{History, Line, Notes, Renderer, Timing};

/// How far to look past other buffers' events for the return of a call.
const LOOK_AHEAD: usize = 256;

/// A batch of records, and the batch after it. Positions count on from the one into the other.
pub struct Pair {
    current: Arc<Batch>,
    next: Option<Arc<Batch>>,
}

impl Pair {
    #[inline(always)]
    fn record(&self, position: usize) -> Option<Record<'_>> {
        match position.checked_sub(self.current.len()) {
            None => self.current.get(position),
            Some(position) => self.next.as_ref()?.get(position),
        }
    }

    #[inline(always)]
    fn event(&self, position: usize) -> Option<Event<'_>> {
        match self.record(position)? {
            Record::Event(event) => Some(event),
            Record::Lost(_) => None,
        }
    }

    /// The event that follows `position` in the same buffer, on any CPU, unless a loss comes first.
    #[inline(always)]
    fn following(&self, position: usize, event: &Event<'_>) -> Option<(usize, Event<'_>)> {
        let buffer = (event.stream().file, event.stream().buffer);
        for position in position + 1..position + LOOK_AHEAD {
            match self.record(position)? {
                other if (other.stream().file, other.stream().buffer) != buffer => {}
                Record::Event(next) => return Some((position, next)),
                Record::Lost(_) => return None,
            }
        }
        None
    }

    /// Appends the lines of `plan` from number `first` on, until `out` has `enough`. Gives the
    /// number of the next.
    #[inline(never)]
    pub fn render(
        &self,
        plan: &Plan,
        first: usize,
        renderer: &mut Renderer,
        out: &mut Vec<u8>,
        enough: usize,
    ) -> usize {
        let current = &*self.current;
        for (number, &Planned { position, exit, notes }) in (first..).zip(&plan.lines[first..]) {
            if out.len() >= enough {
                return number;
            }
            match current.get(position as usize) {
                Some(Record::Event(event)) => {
                    let exit = exit.and_then(|position| self.event(position.get() as usize));
                    let (exit, timing) = (exit.map(|exit| exit.data()), plan.timings.get(number));
                    renderer.line(&Line { exit, timing, ..Line::alone(event, notes) }, out);
                }
                Some(Record::Lost(loss)) => renderer.loss(&loss, out),
                None => {}
            }
        }
        plan.lines.len()
    }
}

/// The lines of one batch.
#[derive(Default)]
pub struct Plan {
    lines: Vec<Planned>,
    /// One for each line, or none in a plain report.
    timings: Vec<Timing>,
}

impl Plan {
    pub fn len(&self) -> usize {
        self.lines.len()
    }
}

/// One line, by the positions of its records.
struct Planned {
    position: u32,
    exit: Option<NonZeroU32>,
    notes: Notes,
}

pub struct Planner<'a> {
    records: Records,
    upcoming: Option<Arc<Batch>>,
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
        mut records: Records,
        history: History,
        wakeups: Option<Wakeups>,
        on_step_back: Option<OnStepBack<'a>>,
    ) -> Self {
        Self {
            upcoming: records.next_batch().map(Arc::new),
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

    /// Takes the next batch, and replaces `plan` with its lines.
    pub fn next(&mut self, plan: &mut Plan) -> Option<Pair> {
        let current = self.upcoming.take()?;
        self.upcoming = self.records.next_batch().map(Arc::new);
        let pair = Pair { current, next: self.upcoming.clone() };
        plan.lines.clear();
        plan.timings.clear();
        let mut is_folded = std::mem::take(&mut self.is_folded);
        is_folded.resize(pair.current.len() + LOOK_AHEAD, false);
        let is_timed = self.wakeups.is_some() || self.history.shows_differences();
        if self.filter.keeps_all() && !is_timed && self.on_step_back.is_none() {
            self.plan_all::<true>(&pair, &mut is_folded, plan);
        } else {
            self.plan_all::<false>(&pair, &mut is_folded, plan);
        }
        is_folded.drain(..pair.current.len());
        self.is_folded = is_folded;
        Some(pair)
    }

    /// A plain report gets a loop of its own, which asks no option for each event.
    #[inline(never)]
    fn plan_all<const IS_PLAIN: bool>(
        &mut self,
        pair: &Pair,
        is_folded: &mut [bool],
        plan: &mut Plan,
    ) {
        for (position, record) in pair.current.iter().enumerate() {
            if is_folded[position] {
                continue;
            }
            let line = match record {
                Record::Event(event) => self.plan::<IS_PLAIN>(pair, position, event, is_folded),
                Record::Lost(loss) => {
                    self.filter.count_loss(&loss);
                    Some((Notes::default(), None))
                }
            };
            let Some((notes, exit)) = line else { continue };
            plan.lines.push(Planned { position: position as u32, exit, notes });
            if !IS_PLAIN {
                plan.timings.push(record.event().map(|it| self.time(it)).unwrap_or_default());
            }
        }
    }

    /// The notes of the event's line, if it gets one, and the position of a return that shares it.
    #[inline(always)]
    fn plan<const IS_PLAIN: bool>(
        &mut self,
        pair: &Pair,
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
            let (position, next) = pair.following(position, &event)?;
            next_position = position;
            Some(next)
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
