//! Prints trace events and answers as text, JSON and CSV. The caller chooses where they go.
//!
//! ```no_run
//! let input = trace_input::Input::open(["trace.dat"])?;
//! trace_print::write_report(&input, &mut std::io::stdout())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[doc(hidden)]
pub mod answers;
#[doc(hidden)]
pub mod csv;
#[doc(hidden)]
pub mod json;
#[doc(hidden)]
pub mod latency_view;
#[doc(hidden)]
pub mod line;
#[doc(hidden)]
pub mod perf;
#[doc(hidden)]
pub mod report;
#[doc(hidden)]
pub mod safe;
#[doc(hidden)]
pub mod table;
#[doc(hidden)]
pub mod units;
#[doc(hidden)]
pub mod words;

use std::io::{self, Write};

use trace_format::Record;
use trace_input::Input;

/// Writes every event as `tcmd report` does. Then ask the input for its
/// [problems](Input::problems).
pub fn write_report(input: &Input, out: &mut (impl Write + Send)) -> io::Result<()> {
    let options = line::Options::for_input(input);
    report::events::write(input, options, report::events::Extras::default(), out).map(drop)
}

/// Gives the lines of a report one by one, as for events that are watched live.
#[derive(Default)]
pub struct Lines(line::Printer);

impl Lines {
    /// The line of the next record in time, without its newline.
    pub fn of(&mut self, record: Record<'_>) -> String {
        let mut line = Vec::new();
        self.0.print(record, None, None, &mut line);
        line.pop();
        String::from_utf8_lossy(&line).into_owned()
    }
}
