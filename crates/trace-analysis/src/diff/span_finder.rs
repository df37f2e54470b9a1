//! Times all of a trace's spans in one pass, each as `time` would.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use trace_format::format::EventFormat;
use trace_format::{Event, Metadata};

use super::names::Kind;
use crate::endpoints::{Endpoint, Endpoints, Matcher, NoSuchField};
use crate::model::SliceKind;
use crate::model::pairing::{Edge, Pairing};
use crate::questions::{self, SPAN_NAMING, framed_endpoints};
use crate::scheduler::{Mark, Scheduler};
use crate::spans::{EVENT_ENDINGS, FrameFields, Key, Span, Spans};
use crate::type_table::TypeTable;
use crate::{Observation, What};

/// What an event does to its thread's spans.
pub(super) enum Step<'a> {
    Begin,
    End { kind: Kind, name: &'a str, span: Span, is_marker: bool },
}

struct Timer {
    kind: Kind,
    name: String,
    endpoints: Endpoints,
    matcher: Matcher,
    spans: Spans,
    /// Whether the user named its events, which may then also mean something else.
    is_chosen: bool,
}

pub(super) struct SpanFinder {
    scheduler: Scheduler,
    timers: Vec<Timer>,
    /// The timers that each type of event concerns.
    concerned: TypeTable<Vec<usize>>,
    markers: Pairing,
    /// Where each thread's open markers began.
    marks: FxHashMap<i64, Vec<Mark>>,
}

impl SpanFinder {
    pub fn new(metadata: &Metadata, chosen: Option<&Endpoints>) -> Result<Self, NoSuchField> {
        let formats = metadata.formats();
        let is_there = |ends: &&Endpoints| {
            [&ends.from, &ends.to].iter().all(|end| end.formats(formats).next().is_some())
        };
        let chosen = chosen.filter(is_there).map(|ends| {
            let name = format!("{} to {}", ends.from.events.concat(), ends.to.events.concat());
            (name, ends.clone(), true)
        });
        let found = spans_of(metadata).into_iter().map(|(name, ends)| (name, ends, false));
        let timers = found.chain(chosen).map(|(name, endpoints, is_chosen)| {
            let (matcher, mut spans) = (Matcher::new(&endpoints, formats)?, Spans::new(0));
            spans.keep_each();
            let is_kernels =
                !is_chosen && endpoints.to.formats(formats).all(|it| is_built_in(it, metadata));
            let kind = if is_kernels { Kind::KernelSpan } else { Kind::Span };
            Ok(Timer { kind, name, endpoints, matcher, spans, is_chosen })
        });
        let (scheduler, concerned, markers, marks) = Default::default();
        Ok(Self { scheduler, timers: timers.collect::<Result<_, _>>()?, concerned, markers, marks })
    }

    pub fn names(&self) -> impl Iterator<Item = (Kind, &str)> {
        self.timers.iter().map(|timer| (timer.kind, timer.name.as_str()))
    }

    pub fn saw_switches(&self) -> bool {
        self.scheduler.saw_switches()
    }

    /// Tells whether the event is one of a span's.
    #[inline]
    pub fn observe(
        &mut self,
        seen: &Observation<'_>,
        event: Option<Event<'_>>,
        mut take: impl FnMut(Step<'_>),
    ) -> bool {
        self.scheduler.observe(seen, |_| {});
        let Some(event) = event else {
            self.markers.cut(None, |_| {});
            self.marks.clear();
            return false;
        };
        let is_plain = matches!(seen.what, What::Other);
        let timers = &mut self.timers;
        let concerned = self.concerned.get(event, || concerned_timers(timers, event, is_plain));
        for &index in &*concerned {
            let Timer { kind, name, matcher, spans, .. } = &mut timers[index];
            let hit = matcher.hit(&event);
            if let Some(key) = hit.ends {
                spans.end(seen, key, &self.scheduler);
            }
            spans
                .take_ended()
                .for_each(|span| take(Step::End { kind: *kind, name, span, is_marker: false }));
            if let Some(key) = hit.begins {
                spans.begin(seen, key, &mut self.scheduler);
                if is_of_thread(key) {
                    take(Step::Begin);
                }
            }
        }
        let is_paired = !concerned.is_empty();
        is_plain && (is_paired || self.observe_marker(seen, event, take))
    }

    fn observe_marker(
        &mut self,
        seen: &Observation<'_>,
        event: Event<'_>,
        mut take: impl FnMut(Step<'_>),
    ) -> bool {
        let Self { scheduler, markers, marks, .. } = self;
        let mut is_marker = false;
        markers.observe(event, |edge| match edge {
            Edge::Begin((_, SliceKind::Marker), _) => {
                is_marker = true;
                marks.entry(seen.thread()).or_default().push(scheduler.mark(seen));
                take(Step::Begin);
            }
            Edge::End((_, SliceKind::Marker), slice) => {
                is_marker = true;
                let mark = marks.get_mut(&seen.thread()).and_then(Vec::pop);
                if let Some(mark) = mark.filter(|mark| scheduler.is_whole_since(mark, seen)) {
                    let span = Span {
                        ts: slice.start,
                        duration_ns: slice.end.saturating_sub(slice.start),
                        pid: mark.pid,
                        cpu: mark.cpu,
                        key: Key::Thread,
                        causes: scheduler.shares_since(&mark, seen),
                    };
                    take(Step::End { kind: Kind::Span, name: slice.name, span, is_marker: true });
                }
            }
            _ => {}
        });
        is_marker
    }

    /// The spans whose ends may have been paired with the wrong beginnings.
    pub fn finish(self, metadata: &Metadata) -> Vec<String> {
        let spoilt = self.timers.into_iter().filter_map(|timer| {
            let pairing = questions::Pairing::of(&timer.endpoints, metadata);
            let is_spoilt = pairing == questions::Pairing::Goroutines
                || pairing.has_dropped_calls(&timer.spans.finish(&self.scheduler));
            is_spoilt.then_some(timer.name)
        });
        spoilt.collect()
    }
}

/// Whether it is one of the kernel's own tracepoints, rather than a probe or a program's event.
fn is_built_in(format: &EventFormat, metadata: &Metadata) -> bool {
    format.name().ends_with("_exit")
        && format.system() != "user_events"
        && !format.fields().iter().any(|field| field.name().starts_with("__probe"))
        && metadata.symbols().address_of("_stext").is_some()
}

/// Whether a span with this key stays on one thread, so that the thread's other work is within it.
pub(super) fn is_of_thread(key: Key) -> bool {
    !matches!(key, Key::Value(_)) && !key.is_goroutine()
}

/// An event that has a meaning of its own, such as an interrupt's entry, is the model's.
fn concerned_timers(timers: &[Timer], event: Event<'_>, is_plain: bool) -> Vec<usize> {
    let formats = event.metadata().formats();
    let has = |end: &Endpoint| end.formats(formats).any(|format| format.id() == event.id());
    let concerns = |Timer { endpoints, is_chosen, .. }: &Timer| {
        (is_plain || *is_chosen) && (has(&endpoints.from) || has(&endpoints.to))
    };
    (0..timers.len()).filter(|&index| concerns(&timers[index])).collect()
}

/// A probe's system is named after its program, so the spans of all systems share their names.
fn spans_of(metadata: &Metadata) -> BTreeMap<String, Endpoints> {
    let formats = metadata.formats();
    let (framed, plain): (Vec<&EventFormat>, _) =
        formats.iter().partition(|format| FrameFields::of(format).is_some());
    let stems = BTreeSet::from_iter(framed.iter().filter_map(|format| {
        EVENT_ENDINGS.iter().rev().find_map(|(ending, _)| format.name().strip_suffix(ending))
    }));
    // `framed_endpoints` takes NAME_1 for a second copy of NAME.
    let is_copy = |stem: &str| {
        let original = stem.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix('_');
        original.is_some_and(|original| stems.contains(original))
    };
    let mut spans = BTreeMap::<String, Endpoints>::new();
    for stem in stems.iter().filter(|stem| !is_copy(stem)) {
        let endpoints = framed_endpoints(stem, framed.iter().copied());
        spans.extend(endpoints.map(|endpoints| ((*stem).to_owned(), endpoints)));
    }
    let framed_names = BTreeSet::from_iter(spans.keys().cloned());
    for last in plain.iter().filter(|format| format.system() != "syscalls") {
        let system = last.system();
        let pair = SPAN_NAMING.iter().find_map(|&[from, to]| {
            let stem = last.name().strip_prefix(to.0)?.strip_suffix(to.1)?;
            Some((stem, formats.find(system, &format!("{}{stem}{}", from.0, from.1))?))
        });
        if let Some((stem, first)) = pair.filter(|(stem, _)| !framed_names.contains(*stem)) {
            let endpoints = spans.entry(stem.to_owned()).or_default();
            endpoints.from.events.push(format!("{system}:{}", first.name()));
            endpoints.to.events.push(format!("{system}:{}", last.name()));
        }
    }
    spans
}
