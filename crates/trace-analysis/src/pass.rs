//! One pass over a trace, with its losses announced where they begin.

use std::sync::Arc;

use trace_format::{Event, Loss, Metadata, Record, RecordSource};

use crate::endpoints::{Endpoints, Hit, Matcher, NoSuchField};
use crate::subject::Subject;
use crate::survey::Survey;
use crate::{Decoder, LossWindows, Observation, Threads};

/// An analysis. Run it with [`analyse`].
pub trait Observer {
    /// Takes the next observation. Where a CPU's events are missing,
    /// [`What::LossBegins`](crate::What::LossBegins) and [`What::Lost`](crate::What::Lost)
    /// enclose the gap.
    fn observe(&mut self, seen: &Observation<'_>, pass: &Pass<'_>);

    /// Takes the trace's own mark of a loss, which may hold a count.
    fn note_loss(&mut self, _loss: &Loss<'_>) {}
}

/// What a pass knows beside an observation.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Pass<'a> {
    /// The event, with all its fields; `None` at the edge of a loss.
    pub event: Option<Event<'a>>,
    /// The threads' names, as far as the trace has been read.
    pub threads: &'a Threads,
    #[doc(hidden)]
    pub hit: Hit,
    #[doc(hidden)]
    pub subject: &'a Subject,
}

/// An observer that has seen the whole trace.
#[non_exhaustive]
pub struct Analysed<O> {
    /// The observer.
    pub observer: O,
    /// The threads' names.
    pub threads: Threads,
    /// Whether events were missing anywhere.
    pub met_losses: bool,
    /// The CPUs to which tasks were sent, and of which the trace has no event. A task that seems
    /// to wait may have run there.
    pub unrecorded_cpus: Vec<u32>,
}

/// Shows a whole trace to the observer that `start` makes.
///
/// A trace marks a loss only after it. So if events were lost, `start` is called again, and a second
/// observer is told where each loss begins.
pub fn analyse<O: Observer>(source: &impl RecordSource, start: impl FnMut() -> O) -> Analysed<O> {
    Question::default().ask(source, start)
}

/// The events and threads that an analysis is about.
#[doc(hidden)]
#[derive(Default)]
pub struct Question {
    /// By file.
    matchers: Vec<Matcher>,
    subject: Subject,
}

impl Question {
    pub fn new(
        source: &impl RecordSource,
        endpoints: &Endpoints,
        subject: Subject,
    ) -> Result<Self, NoSuchField> {
        let compile = |metadata: Arc<Metadata>| Matcher::new(endpoints, metadata.formats());
        let matchers = source.files().into_iter().map(compile).collect::<Result<_, _>>()?;
        Ok(Self { matchers, subject })
    }

    pub fn about(subject: Subject) -> Self {
        Self { subject, ..Self::default() }
    }

    /// See [`analyse`].
    pub fn ask<O: Observer>(
        &self,
        source: &impl RecordSource,
        mut start: impl FnMut() -> O,
    ) -> Analysed<O> {
        let files = source.files();
        let decoders = decoders(&files);
        let mut reading = Reading::new(self, &files, start());
        let mut survey = Survey::default();
        source.read(|record| {
            survey.observe(&record);
            if let Record::Event(event) = record
                && survey.is_whole()
            {
                reading.event(event, &decoders[event.stream().file]);
            }
        });
        let unrecorded_cpus = survey.unrecorded_cpus();
        let windows = survey.finish(source);
        if windows.is_empty() {
            return Analysed { unrecorded_cpus, ..reading.finish(false) };
        }
        drop(reading);
        Analysed { unrecorded_cpus, ..self.ask_around(source, &windows, start()) }
    }

    /// The second pass of [`Self::ask`], for a caller that has made the first.
    pub fn ask_around<O: Observer>(
        &self,
        source: &impl RecordSource,
        windows: &LossWindows,
        observer: O,
    ) -> Analysed<O> {
        let files = source.files();
        let decoders = decoders(&files);
        let mut reading = Reading::new(self, &files, observer);
        let mut edges = windows.replay();
        source.read(|record| {
            while let Some(edge) = edges.next_before(record.timestamp()) {
                let (threads, subject) = (&reading.threads, &reading.subject);
                let pass = Pass { event: None, threads, hit: Hit::default(), subject };
                reading.observer.observe(&edge, &pass);
            }
            match record {
                Record::Event(event) => {
                    reading.event(event, &decoders[event.stream().file]);
                }
                Record::Lost(loss) => reading.observer.note_loss(&loss),
            }
        });
        reading.finish(!windows.is_empty())
    }
}

fn decoders(files: &[Arc<Metadata>]) -> Vec<Decoder<'_>> {
    files.iter().map(|metadata| Decoder::new(metadata)).collect()
}

struct Reading<'q, O> {
    matchers: &'q [Matcher],
    subject: Subject,
    threads: Threads,
    observer: O,
}

impl<'q, O: Observer> Reading<'q, O> {
    fn new(question: &'q Question, files: &[Arc<Metadata>], observer: O) -> Self {
        let (subject, threads) = (question.subject.clone(), Threads::new(files.to_vec()));
        Self { matchers: &question.matchers, subject, threads, observer }
    }

    #[inline(always)]
    fn event(&mut self, event: Event<'_>, decoder: &Decoder<'_>) {
        let seen = &mut Decoder::circumstances(&event);
        decoder.find_meaning(&event, &mut seen.what);
        self.threads.follow(event);
        self.subject.observe(seen);
        let (threads, subject) = (&self.threads, &self.subject);
        let mut pass = Pass { event: Some(event), threads, hit: Hit::default(), subject };
        if let Some(matcher) = self.matchers.get(event.stream().file) {
            pass.hit = matcher.hit(&event);
        }
        self.observer.observe(seen, &pass);
    }

    fn finish(self, met_losses: bool) -> Analysed<O> {
        Analysed {
            observer: self.observer,
            threads: self.threads,
            met_losses,
            unrecorded_cpus: Vec::new(),
        }
    }
}
