//! The filter language of `trace-cmd report -F`.
//!
//! A filter names events, and may add a condition on their fields:
//!
//! ```text
//! sched_switch, sched/sched_wak.* : prev_state == 0 && COMM != "bash"
//! ```
//!
//! A comparison with a field that the event lacks is false.

mod condition;
mod events;
mod syntax;

use crate::format::{EventFormat, EventFormats};
use crate::print::Tables;
use condition::Condition;

/// Why a filter was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FilterError {
    /// The filter does not start with a name.
    #[error(
        "the filter names no event\n  write EVENT, SYSTEM or SYSTEM/EVENT, then `: CONDITION`; `.*` is every event"
    )]
    NoEvents,
    /// A name fits nothing in the trace.
    #[error(
        "no event or system of this trace matches `{pattern}`\n  write EVENT, SYSTEM or SYSTEM/EVENT, then `: CONDITION`"
    )]
    UnknownEvent {
        /// The name as it was typed.
        pattern: String,
    },
    /// The condition cannot be parsed.
    #[error("the filter needs {expected} here\n  {condition}\n  {marker:>column$}", marker = "^", column = column + 1)]
    Syntax {
        /// What would have fitted.
        expected: &'static str,
        /// The text after the colon.
        condition: String,
        /// The number of characters before the fault.
        column: usize,
    },
    /// A regular expression cannot be compiled.
    #[error("`{pattern}` is not a valid regular expression\n  {reason}")]
    BadPattern {
        /// The pattern as it was typed.
        pattern: String,
        /// What is wrong with it.
        reason: String,
    },
    /// Text is used where only a number has a meaning.
    #[error(
        "{operand} is not a number in event {event}\n  compare it with quoted text, by ==, !=, ~ (glob), =~ or !~ (regular expression)"
    )]
    NotANumber {
        /// The field or string.
        operand: String,
        /// The event in which that is so.
        event: String,
    },
    /// The condition is past the limit of size or nesting.
    #[error("the filter has more than {limit} {what}\n  split it into several filters")]
    TooLarge {
        /// What was counted.
        what: &'static str,
        /// The most that is allowed.
        limit: usize,
    },
}

/// One record, with what a filter may ask about it.
#[derive(Debug, Clone, Copy)]
pub struct Candidate<'a> {
    format: &'a EventFormat,
    data: &'a [u8],
    cpu: u32,
    comm: &'a [u8],
    tables: Tables<'a>,
}

impl<'a> Candidate<'a> {
    /// `cpu` and `comm` are what the filter's `CPU` and `COMM` stand for.
    #[inline]
    pub fn new(
        format: &'a EventFormat,
        data: &'a [u8],
        cpu: u32,
        comm: &'a [u8],
        tables: Tables<'a>,
    ) -> Self {
        Self { format, data, cpu, comm, tables }
    }
}

/// A filter, compiled for the events of one trace.
#[derive(Debug, Clone)]
pub struct Filter {
    by_id: Vec<Rule>,
    unknown_fields: Vec<String>,
}

#[derive(Debug, Clone)]
enum Rule {
    Never,
    Always,
    When(Box<Condition>),
}

impl Filter {
    /// Compiles `EVENTS` or `EVENTS: CONDITION`.
    pub fn compile(text: &str, formats: &EventFormats) -> Result<Self, FilterError> {
        let (events, condition) = events::select(text, formats)?;
        let tree = (!condition.is_empty()).then(|| syntax::parse(condition)).transpose()?;
        let mut by_id = Vec::new();
        let mut refusals = Vec::new();
        for event in &events {
            let id = usize::from(event.id());
            by_id.resize(by_id.len().max(id + 1), Rule::Never);
            by_id[id] = match tree.as_ref().map(|tree| Condition::bind(tree, event, &mut refusals))
            {
                None | Some(Condition::Constant(true)) => Rule::Always,
                Some(Condition::Constant(false)) => Rule::Never,
                Some(condition) => Rule::When(condition.into()),
            };
        }
        // One name can be a number in some events and text in others.
        if let Some(refusal) = refusals.into_iter().next()
            && (events.len() == 1 || !by_id.iter().any(|rule| matches!(rule, Rule::When(_))))
        {
            return Err(refusal);
        }
        let mut unknown_fields = tree.as_ref().map(syntax::Node::names).unwrap_or_default();
        unknown_fields.retain(|name| !events.iter().any(|event| condition::knows(event, name)));
        Ok(Self { by_id, unknown_fields })
    }

    /// The names in the condition that are a field of none of the events: likely typing errors.
    pub fn unknown_fields(&self) -> &[String] {
        &self.unknown_fields
    }

    /// Whether any record of this event can match.
    #[inline]
    pub fn selects(&self, id: u16) -> bool {
        !matches!(self.rule(id), Rule::Never)
    }

    /// Whether every record of this event matches.
    #[inline]
    pub fn is_unconditional(&self, id: u16) -> bool {
        matches!(self.rule(id), Rule::Always)
    }

    /// Whether the record matches.
    #[inline]
    pub fn matches(&self, record: &Candidate<'_>) -> bool {
        match self.rule(record.format.id()) {
            Rule::Never => false,
            Rule::Always => true,
            Rule::When(condition) => condition.holds(record),
        }
    }

    #[inline]
    fn rule(&self, id: u16) -> &Rule {
        self.by_id.get(usize::from(id)).unwrap_or(&Rule::Never)
    }
}
