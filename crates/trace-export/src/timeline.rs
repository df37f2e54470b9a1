//! A trace as a timeline: tracks, findings and a table of events.
//!
//! One pass draws the tracks into an [`Index`] on disk. The page asks for what it shows in named
//! parts. [`Timeline::write_html`] puts every part into one file, and a [`Server`] makes each when
//! it is asked for.

mod draw;
mod findings;
mod html;
mod index;
mod lane;
mod lull;
mod matches;
mod piece;
mod rows;
mod server;
mod store;

use std::io;
use std::ops::Range;
use std::path::PathBuf;

use trace_analysis::subject::Subject;
use trace_format::Record;
use trace_format::format::SymbolTable;
use trace_format::latency::LatencyError;
use trace_input::Input;

pub use index::Index;
pub use server::Server;

/// More events would take a browser too long to open.
const MOST_EVENTS: usize = 3_000_000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the trace has more than the {MOST_EVENTS} events that one file holds\n  \
         `tcmd view --serve` shows all of it; or narrow it, since this much fits: --since {} --until {}",
        seconds(.0.start),
        seconds(.0.end)
    )]
    TooManyEvents(Range<u64>),
    #[error(transparent)]
    Section(#[from] LatencyError),
    #[error(
        "{} has no events to draw\n  `tcmd report --summary` shows what it holds, and when",
        .0.display()
    )]
    Empty(PathBuf),
    #[error("cannot write the timeline's index: {0}")]
    Index(#[from] io::Error),
}

/// A timestamp as `report -t` prints it.
fn seconds(time: u64) -> String {
    format!("{}.{:09}", time / 1_000_000_000, time % 1_000_000_000)
}

/// The tasks and CPUs of `subject`, drawn by the evidence of all.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub input: &'a Input,
    pub subject: &'a Subject,
    pub symbols: &'a SymbolTable,
}

impl Scope<'_> {
    /// Refuses a trace that is too long for one file.
    pub fn check_fits_one_file(&self) -> Result<(), Error> {
        let (mut events, mut start, mut last_fitting) = (0, None, 0);
        self.input.try_for_each(|record| {
            let start = *start.get_or_insert(record.timestamp());
            events += usize::from(matches!(record, Record::Event(_)));
            if events > MOST_EVENTS {
                return Err(Error::TooManyEvents(start..last_fitting));
            }
            last_fitting = record.timestamp().saturating_sub(1);
            Ok(())
        })
    }
}

/// A trace with its index.
pub struct Timeline<'a> {
    /// The page's heading.
    pub title: String,
    pub scope: Scope<'a>,
    pub index: Index,
}
