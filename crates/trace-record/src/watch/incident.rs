//! What is watched, and what an incident's file says of itself.

use serde::{Deserialize, Serialize};
use trace_analysis::endpoints::{Endpoint, Endpoints};
use trace_analysis::questions::{LatencyKind, Measure};
use trace_format::Metadata;

/// The answer whose subject is watched.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    Time,
    Why,
    Latency,
    Event,
}

/// A subject with its limit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watched {
    pub question: Question,
    /// The function, the events or the kind of latency, as the user wrote it.
    pub name: String,
    pub limit_ns: u64,
    /// The events that begin something and that end it.
    pub events: [Vec<String>; 2],
    /// The fields that pair them.
    pub fields: [Vec<String>; 2],
}

impl Watched {
    pub fn new(question: Question, name: String, limit_ns: u64) -> Self {
        let (events, fields) = Default::default();
        Self { question, name, limit_ns, events, fields }
    }

    pub fn between(self, Endpoints { from, to }: Endpoints) -> Self {
        Self { events: [from.events, to.events], fields: [from.fields, to.fields], ..self }
    }

    /// Such as `time handle_request`. Incidents with one title compete for a folder's room.
    pub fn title(&self) -> String {
        let question = match self.question {
            Question::Time => "time",
            Question::Why => "why",
            Question::Latency => "latency",
            Question::Event => "event",
        };
        format!("{question} {}", self.name)
    }

    pub fn measure(&self) -> Option<Measure> {
        let [from, to] = [0, 1].map(|end| Endpoint {
            events: self.events[end].clone(),
            fields: self.fields[end].clone(),
        });
        Some(match self.question {
            Question::Time if from.events.is_empty() => Measure::Calls(self.name.clone()),
            Question::Time => Measure::Spans(Endpoints { from, to }),
            Question::Why => Measure::Gaps(from),
            Question::Latency => Measure::Latency(LatencyKind::named(&self.name)?),
            Question::Event => Measure::Hits(from),
        })
    }
}

/// Why an incident was saved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Breach,
    /// Someone asked for it.
    Request,
    /// This signal killed a watched process.
    Crash(i32),
}

/// The note of an incident's file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incident {
    pub watched: Watched,
    pub trigger: Trigger,
    /// Its start on the trace's clock.
    pub ts: u64,
    pub duration_ns: u64,
    pub pid: i32,
    pub cpu: u32,
    /// Its start in nanoseconds since 1970.
    pub unix_ns: u64,
    /// False if some of its events had been overwritten.
    pub is_whole: bool,
}

impl Incident {
    pub(super) const NOTE: &str = "incident";

    /// The incident that a trace was saved for.
    pub fn of(metadata: &Metadata) -> Option<Self> {
        serde_json::from_str(metadata.extras().notes.get(Self::NOTE)?).ok()
    }

    /// The higher, the longer it is kept.
    pub fn rank(&self) -> u64 {
        rank(self.trigger, self.duration_ns)
    }
}

pub(super) fn rank(trigger: Trigger, duration_ns: u64) -> u64 {
    if trigger == Trigger::Breach { duration_ns } else { u64::MAX }
}

/// Whether something of `rank` is worth saving. Of crashes and requests, the latest always is.
pub(super) fn beats(rank: u64, floor: Option<u64>) -> bool {
    rank == u64::MAX || floor.is_none_or(|floor| rank > floor)
}

/// What a watch has counted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// Saved or not.
    pub breaches: u64,
    /// How often events were lost in which a breach may have gone unseen.
    pub blind_spells: u64,
}

impl std::ops::Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            breaches: self.breaches.saturating_add(other.breaches),
            blind_spells: self.blind_spells.saturating_add(other.blind_spells),
        }
    }
}
