//! Plans the lines of each batch of records: the step of a report that has to run in time order.

use std::sync::Arc;

use trace_analysis::type_table::grown_to;
use trace_format::{Batch, Event, Record, Records};
use trace_input::Input;
use trace_input::filter::{EventFilter, Verdict};

use super::events::OnStepBack;
use super::wakeups::Wakeups;
use crate::line::{History, Line, Notes, Renderer};

/// How far to look past other buffers' events for the return of a call.
const LOOK_AHEAD: usize = 256;

/// A batch of records, and the batch after it. Positions count on from the one into the other.
pub struct Pair {
    current: Arc<Batch>,
    next: Option<Arc<Batch>>,
}

impl Pair {
    #[inline]
    fn record(&self, position: usize) -> Option<Record<'_>> {
        match position.checked_sub(self.current.len()) {
            None => self.current.get(position),
            Some(position) => self.next.as_ref()?.get(position),
        }
    }

    #[inline]
    fn event(&self, position: usize) -> Option<Event<'_>> {
        match self.record(position)? {
            Record::Event(event) => Some(event),
            Record::Lost(_) => None,
        }
    }

    /// The event that follows `position` in the same buffer, on any CPU, unless a loss comes first.
    #[inline]
    fn following(&self, position: usize, event: Event<'_>) -> Option<(usize, Event<'_>)> {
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

    /// Appends the line that was planned.
    #[inline]
    pub fn render(&self, planned: &Planned, renderer: &mut Renderer, out: &mut Vec<u8>) {
        match self.current.get(planned.position) {
            Some(Record::Event(event)) => {
                let exit = planned.exit.and_then(|position| self.event(position as usize));
                renderer.line(&Line { event, exit, notes: planned.notes, comm: None }, out);
            }
            Some(Record::Lost(loss)) => renderer.loss(&loss, out),
            None => {}
        }
    }
}

/// One line, by the positions of its records.
pub struct Planned {
    position: usize,
    exit: Option<u32>,
    notes: Notes,
}

pub struct Planner<'a> {
    records: Records,
    upcoming: Option<Arc<Batch>>,
    filter: EventFilter<'a>,
    /// Renders, into the buffer, the lines that a pattern is matched against.
    grep: (Renderer, Vec<u8>),
    history: History,
    /// The positions of returns that already share a line with their calls.
    folded: Vec<usize>,
    pub wakeups: Option<Wakeups>,
    on_step_back: Option<OnStepBack<'a>>,
    /// Each stream's latest time, if steps back are reported.
    latest_times: Vec<u64>,
}

impl<'a> Planner<'a> {
    pub fn new(
        input: &'a Input,
        history: History,
        wakeups: Option<Wakeups>,
        on_step_back: Option<OnStepBack<'a>>,
    ) -> Self {
        let mut records = input.records();
        Self {
            upcoming: records.next_batch().map(Arc::new),
            records,
            filter: input.filter(),
            grep: (history.text_renderer(), Vec::new()),
            history,
            folded: Vec::new(),
            wakeups,
            on_step_back,
            latest_times: Vec::new(),
        }
    }

    /// Takes the next batch, and replaces `lines` with its lines.
    pub fn next(&mut self, lines: &mut Vec<Planned>) -> Option<Pair> {
        let current = self.upcoming.take()?;
        self.upcoming = self.records.next_batch().map(Arc::new);
        let pair = Pair { current, next: self.upcoming.clone() };
        lines.clear();
        for (position, record) in pair.current.iter().enumerate() {
            if let Some(index) = self.folded.iter().position(|&folded| folded == position) {
                self.folded.swap_remove(index);
                continue;
            }
            match record {
                Record::Event(event) => self.plan(&pair, position, event, lines),
                Record::Lost(loss) => {
                    self.filter.count_loss(&loss);
                    lines.push(Planned { position, exit: None, notes: Notes::default() });
                }
            }
        }
        self.folded.iter_mut().for_each(|position| *position -= pair.current.len());
        Some(pair)
    }

    #[inline(always)]
    fn plan(&mut self, pair: &Pair, position: usize, event: Event<'_>, lines: &mut Vec<Planned>) {
        if let Some(on_step_back) = self.on_step_back {
            let latest = grown_to(&mut self.latest_times, event.stream().index);
            let before = std::mem::replace(latest, event.timestamp());
            if event.timestamp() < before {
                on_step_back(event.cpu(), before, event.timestamp());
            }
        }
        let verdict = self.filter.judge(event);
        if verdict == Verdict::Hidden {
            return self.history.note_hidden(event);
        }
        let mut notes = self.history.note(event, event.stream().index);
        let following = if notes.opens_call { pair.following(position, event) } else { None };
        let exit = following.filter(|&(_, next)| self.history.is_return(event, next));
        if let Some((position, _)) = exit {
            self.folded.push(position);
        }
        if verdict == Verdict::ShownIfMatching {
            let line = Line { event, exit: exit.map(|(_, exit)| exit), notes, comm: None };
            let (renderer, text) = &mut self.grep;
            text.clear();
            renderer.line(&line, text);
            if !self.filter.matches(event, text) {
                return;
            }
        }
        if let Some(wait) = self.wakeups.as_mut().and_then(|wakeups| wakeups.observe(event)) {
            notes.wakeup_latency = Some(wait.end.saturating_sub(wait.start));
        }
        self.history.mark_shown(event, &mut notes);
        lines.push(Planned { position, exit: exit.map(|(position, _)| position as u32), notes });
    }
}
