//! Fills a digest from a trace's model and its spans.

use std::iter::Peekable;
use std::rc::Rc;
use std::vec::IntoIter;

use rustc_hash::FxHashMap;
use trace_format::format::{EventFormat, Field};
use trace_format::{Event, Metadata, RecordSource};

use super::digest::{Digest, Sample};
use super::names::{self, Key, Kind, Unit};
use super::nesting::Nesting;
use super::series::{Id, Series};
use super::span_finder::{SpanFinder, Step, is_of_thread};
use crate::endpoints::{Endpoints, NoSuchField};
use crate::model::{Fact, Model, Slice, SliceKind, ThreadState};
use crate::root_cause::{UserPlace, UserPlaces};
use crate::scheduler::TaskState;
use crate::spans::Span;
use crate::subject::Subject;
use crate::survey::Survey;
use crate::type_table::TypeTable;
use crate::{Cause, Departure, Name, Observation, Observer, Pass, Question, Threads, What};

/// Even a small kernel has more events than this.
const MOST_CHOSEN_EVENTS: usize = 150;

/// Reduces one file. `chosen` names a span beside those that the events' names imply.
pub fn digest_trace(
    source: &impl RecordSource,
    metadata: &Metadata,
    subject: &Subject,
    chosen: Option<&Endpoints>,
) -> Result<Digest, NoSuchField> {
    // A thread's name may come late, and all of its time belongs under that name.
    let (mut survey, mut threads) = (Survey::default(), Threads::new(source.files()));
    let mut has_switches = false;
    let switch = metadata.formats().find("sched", "sched_switch").map(EventFormat::id);
    source.read(|record| {
        survey.observe(&record);
        if let Some(event) = record.event() {
            threads.follow(event);
            has_switches |= Some(event.id()) == switch;
        }
    });
    let spans = SpanFinder::new(metadata, chosen)?;
    let mut digest = Digest::default();
    note_what_is_watched(&mut digest, metadata, &spans);
    let reader = Reader {
        model: Model::new(metadata.symbols()),
        spans,
        roles: TypeTable::default(),
        ticks: UserPlaces::of(metadata).user_ticks().into_iter().peekable(),
        blind: (0, 0),
        tally: Tally {
            digest,
            nesting: Nesting::default(),
            threads: &threads,
            tasks: FxHashMap::default(),
            subject,
            has_switches,
            sampled: None,
        },
    };
    let done = Question::default().ask_around(source, &survey.finish(source), reader);
    let Reader { model, spans, mut tally, blind, .. } = done.observer;
    model.finish(|fact| tally.add_fact(fact, None));
    let mut digest = tally.digest;
    if blind.0 > 0 {
        digest.blind_ns += digest.length_ns() - digest.since_start(blind.1);
    }
    for name in spans.finish(metadata) {
        digest.spoilt.insert(Key::new(Kind::Span, &name, &Unit::Nanoseconds));
        digest.warnings.insert(format!(
            "returns of {name} are missing, so it is not compared\n  record it with `tcmd time {name} -- COMMAND`"
        ));
    }
    Ok(digest)
}

fn hits() -> Unit {
    Unit::Count("events".into())
}

fn note_what_is_watched(digest: &mut Digest, metadata: &Metadata, spans: &SpanFinder) {
    let (time, hits) = (Unit::Nanoseconds, hits());
    digest.watches_all_system_calls = metadata.formats().find("raw_syscalls", "sys_exit").is_some();
    // A file with the formats of all events does not tell which were enabled.
    let has_all_formats = metadata.formats().iter().count() > MOST_CHOSEN_EVENTS;
    let spans = spans.names().filter(|(kind, _)| *kind == Kind::Span || !has_all_formats);
    digest.watched.extend(spans.map(|(kind, name)| Key::new(kind, name, &time)));
    digest.lacks_unused_formats = has_all_formats;
    for format in metadata.formats().iter().filter(|_| !has_all_formats) {
        let name = format.name();
        digest.watched.insert(match name.strip_prefix("sys_exit_") {
            Some(call) => Key::new(Kind::SystemCall, call, &time),
            // Every file has the tracers' formats.
            None if format.system() == "ftrace" => continue,
            None => Key::new(Kind::Event, name, &hits),
        });
    }
}

/// What events of one type are, beside what the model makes of them.
#[allow(clippy::large_enum_variant, reason = "one value for each type of event")]
enum Role {
    None,
    Counted(Id),
    /// A converted profile's sample: its period, function and object.
    Sample(Unit, [Field; 3]),
}

impl Role {
    fn of(event: Event<'_>, seen: &Observation<'_>, digest: &mut Digest) -> Option<Self> {
        let format = event.format()?;
        let (name, field) = (format.name(), |name| format.field(name).cloned());
        if format.system() == "perf"
            && let Some(((period, symbol), object)) =
                field("period").zip(field("symbol")).zip(field("object"))
        {
            return Some(Self::Sample(Unit::of_event(name), [period, symbol, object]));
        }
        let is_part_of_more = match seen.what {
            What::Other => name == "user_stack",
            What::Switch { .. } | What::Wakeup { .. } | What::Migration { .. } => false,
            What::Fork(_) | What::PageFault(_) | What::Function(_) | What::Idle(_) => false,
            What::DiskIssue(_) | What::DiskComplete(_) | What::PacketQueued => false,
            What::TimerStart { .. } | What::TimerExpiry { .. } | What::Work(Some(_)) => false,
            _ => true,
        };
        if is_part_of_more {
            None
        } else {
            digest.id(Kind::Event, name, &hits()).map(Self::Counted)
        }
    }
}

struct Reader<'a> {
    model: Model<'a>,
    spans: SpanFinder,
    roles: TypeTable<Role>,
    /// The samples that were taken beside the events, in order of time.
    ticks: Peekable<IntoIter<(u64, i32, Rc<UserPlace>)>>,
    /// How many CPUs are losing events, and since when any is.
    blind: (u32, u64),
    tally: Tally<'a>,
}

impl Observer for Reader<'_> {
    #[inline]
    fn observe(&mut self, seen: &Observation<'_>, pass: &Pass<'_>) {
        let Self { model, spans, tally, .. } = self;
        if pass.event.is_some() {
            tally.digest.pass(seen.ts);
        }
        while let Some((ts, pid, place)) = self.ticks.next_if(|tick| tick.0 <= seen.ts) {
            tally.add_tick(ts, pid, seen.cpu, &place);
        }
        model.observe(seen, pass.event, |fact| tally.add_fact(fact, Some(seen)));
        let has_causes = spans.saw_switches();
        let is_of_span = spans.observe(seen, pass.event, |step| match step {
            Step::Begin => tally.nesting.begin(seen.thread(), seen.ts),
            Step::End { kind, name, span, is_marker } => {
                tally.add_span((kind, name), &span, seen, is_marker, has_causes);
            }
        });
        match seen.what {
            What::SyscallEntry(_) | What::CallEntry { .. } => {
                tally.nesting.begin(seen.thread(), seen.ts);
            }
            What::Switch { departure: Departure::Exited, .. } => {
                tally.nesting.forget(seen.thread())
            }
            What::Noise(sample) if tally.subject.has_cpu(seen.cpu) => {
                let name = format!("{} {}", sample.tracer, sample.label);
                if let Some(id) = tally.digest.id(Kind::Latency, &name, &Unit::Nanoseconds) {
                    tally.digest.add_occurrence(id, seen.ts, sample.duration_ns);
                }
            }
            What::LossBegins => {
                let (cpus, since) = self.blind;
                self.blind = (cpus + 1, if cpus == 0 { seen.ts } else { since });
            }
            What::Lost if self.blind.0 > 0 => {
                self.blind.0 -= 1;
                if self.blind.0 == 0 && tally.digest.length_ns() > 0 {
                    tally.digest.pass(seen.ts);
                    let [from, to] = [self.blind.1, seen.ts].map(|ts| tally.digest.since_start(ts));
                    tally.digest.blind_ns += to.saturating_sub(from);
                }
            }
            _ => {}
        }
        if let Some(event) = pass.event.filter(|_| !is_of_span) {
            let role = || Role::of(event, seen, &mut tally.digest).unwrap_or(Role::None);
            let role = self.roles.get(event, role);
            tally.add_event(role, event, seen);
        }
    }
}

struct Tally<'a> {
    digest: Digest,
    nesting: Nesting,
    threads: &'a Threads,
    /// Each thread's name, and whether its work counts.
    tasks: FxHashMap<i32, (Name, bool)>,
    subject: &'a Subject,
    has_switches: bool,
    /// The unit and weight of the sample whose stack may come next.
    sampled: Option<(Unit, u64)>,
}

impl Tally<'_> {
    #[inline]
    fn task(&mut self, pid: i32) -> &(Name, bool) {
        self.tasks.entry(pid).or_insert_with(|| {
            let name = self.threads.later_name(pid).unwrap_or_else(|| self.threads.name(pid));
            let is_chosen = self.subject.has(pid);
            let counts = is_chosen && !(self.subject.is_everyone() && names::is_recorder(&name));
            (name.as_ref().into(), counts)
        })
    }

    #[inline]
    fn counts(&mut self, pid: i32, cpu: u32) -> bool {
        self.subject.has_cpu(cpu) && self.task(pid).1
    }

    fn add_event(&mut self, role: &Role, event: Event<'_>, seen: &Observation<'_>) {
        if let (Some((unit, weight)), What::Stack(frames)) = (self.sampled.take(), seen.what) {
            self.digest.add_to_system_call(frames.functions(), &unit, seen.ts, weight);
        }
        match role {
            Role::Counted(id) if self.counts(seen.pid, seen.cpu) => {
                self.digest.add_amount_to(*id, seen.ts, 1);
            }
            Role::Sample(unit, [period, symbol, object])
                if seen.pid != 0 && self.counts(seen.pid, seen.cpu) =>
            {
                let text = |field: &Field| str::from_utf8(field.string(event.data())?).ok();
                let (ts, weight) = (seen.ts, period.u64(event.data()).unwrap_or(1).max(1));
                let (function, object) = (text(symbol), text(object));
                self.add_sample(
                    seen.pid,
                    &Sample { ts, task: None, function, object, stack: &[], unit, weight },
                );
                self.sampled = Some((unit.clone(), weight));
                if !(self.has_switches && *unit == Unit::Nanoseconds) {
                    let task = Rc::clone(&self.task(seen.pid).0);
                    self.digest.add_amount(Kind::Task, &task, unit, ts, weight);
                }
            }
            _ => {}
        }
    }

    /// A tick does not say on which CPU it hit.
    fn add_tick(&mut self, ts: u64, pid: i32, cpu: u32, place: &UserPlace) {
        let is_within = self.digest.since_start(ts) > 0;
        if is_within && self.subject.is_everywhere() && self.counts(pid, cpu) {
            let function = Some(place.function.as_str()).filter(|name| !name.is_empty());
            let (unit, weight) = (&Unit::Nanoseconds, UserPlaces::TICK_NS);
            self.add_sample(
                pid,
                &Sample { ts, task: None, function, object: None, stack: &[], unit, weight },
            );
        }
    }

    fn add_sample(&mut self, pid: i32, sample: &Sample<'_>) {
        if let Some(id) = self.digest.add_to_function(sample)
            && *sample.unit == Unit::Nanoseconds
        {
            self.nesting.add_sample(pid.into(), id, sample.weight);
        }
    }

    #[inline]
    fn add_fact(&mut self, fact: Fact<'_>, seen: Option<&Observation<'_>>) {
        match (fact, seen) {
            (Fact::State(state), _) => self.add_state(&state, seen.is_some()),
            (Fact::Slice(slice), Some(seen)) => self.add_slice(&slice, seen),
            _ => {}
        }
    }

    fn add_state(&mut self, state: &ThreadState, has_ended: bool) {
        let ThreadState { start, end, cpu, pid, .. } = *state;
        if pid <= 0 || !self.counts(pid, cpu) {
            return;
        }
        let (task, length_ns) = (Rc::clone(&self.task(pid).0), end.saturating_sub(start));
        match state.state {
            TaskState::Running => self.digest.add_running(&task, start, end),
            TaskState::Sleeping => self.nesting.add_sleep(pid.into(), length_ns),
            TaskState::Woken if has_ended => {
                if let Some(id) = self.digest.id(Kind::Wakeup, &task, &Unit::Nanoseconds) {
                    self.digest.add_occurrence(id, end, length_ns);
                }
            }
            _ => {}
        }
    }

    #[inline]
    fn add_slice(&mut self, slice: &Slice<'_>, seen: &Observation<'_>) {
        let (kind, nests) = match slice.kind {
            SliceKind::Call => (Kind::KernelCall, true),
            SliceKind::SystemCall => (Kind::SystemCall, true),
            SliceKind::Interrupt => (Kind::Interrupt, false),
            SliceKind::SoftIrq => (Kind::SoftIrq, false),
            SliceKind::InterruptsOff => (Kind::InterruptsOff, false),
            SliceKind::PreemptionOff => (Kind::PreemptionOff, false),
            SliceKind::Probe | SliceKind::Marker => return,
        };
        // A handler is not the work of the task that it interrupts, be that the recorder.
        let is_of_all = !nests && self.subject.is_everyone() && self.subject.has_cpu(slice.cpu);
        if !(is_of_all || self.counts(slice.pid, slice.cpu)) {
            return self.nesting.forget(seen.thread());
        }
        let Some(id) = self.digest.id(kind, slice.name, &Unit::Nanoseconds) else { return };
        let thread = nests.then(|| seen.thread());
        self.add_occurrence(id, thread, slice.start, slice.end.saturating_sub(slice.start));
    }

    fn add_span(
        &mut self,
        (kind, name): (Kind, &str),
        span: &Span,
        seen: &Observation<'_>,
        is_marker: bool,
        has_causes: bool,
    ) {
        let is_in_handler = seen.context != crate::Context::Task && self.subject.has_cpu(span.cpu);
        if !(is_in_handler || self.counts(span.pid, span.cpu)) {
            return;
        }
        let Some(id) = self.digest.id(kind, name, &Unit::Nanoseconds) else { return };
        if is_marker {
            self.digest.watches_markers = true;
            self.digest.markers.insert(id);
        }
        let shares =
            span.causes.iter().filter(|_| has_causes && !is_in_handler && is_of_thread(span.key));
        let causes = Vec::from_iter(shares.map(|it| (self.describe(&it.cause), it.total_ns)));
        let thread = is_of_thread(span.key).then(|| seen.thread());
        let series = self.add_occurrence(id, thread, span.ts, span.duration_ns);
        for (cause, time_ns) in causes {
            let sum = series.causes.entry(cause).or_default();
            *sum = sum.saturating_add(time_ns);
        }
    }

    #[inline]
    fn add_occurrence(
        &mut self,
        id: Id,
        thread: Option<i64>,
        start: u64,
        length_ns: u64,
    ) -> &mut Series {
        let within = thread.map(|thread| self.nesting.end(thread, id, start, length_ns));
        let series = self.digest.add_occurrence(id, start.saturating_add(length_ns), length_ns);
        if let Some(within) = within {
            series.asleep_ns = series.asleep_ns.saturating_add(within.asleep_ns);
            for (part, time_ns) in within.parts {
                let sum = series.parts.entry(part).or_default();
                *sum = sum.saturating_add(time_ns);
            }
        }
        series
    }

    /// Causes are compared by these words, so they hold no pid.
    fn describe(&mut self, cause: &Cause) -> Name {
        match cause {
            Cause::Running => names::RUNNING.into(),
            Cause::Preempted { pid, .. } => {
                format!("preempted by {}", names::task(&self.task(*pid).0)).into()
            }
            Cause::Runnable => "ready, not yet on its CPU".into(),
            Cause::Waiting { call, function, .. } => match call.as_ref().or(function.as_ref()) {
                Some(place) => format!("waiting in {place}").into(),
                None => "waiting".into(),
            },
            Cause::Interrupt(name) => {
                format!("{} {}", names::INTERRUPTED, names::interrupt(name)).into()
            }
            Cause::Unknown => "not shown by the trace".into(),
        }
    }
}
