//! What the commands that answer a question share: their input, their words and their tables.

pub mod causes;
pub mod flags;
mod lttng;
pub mod names;
pub mod places;
mod profile;
pub mod recording;
pub mod source;
mod source_lines;
pub mod table;
pub mod watch;
pub mod words;

pub use profile::{profile, wakeups};
pub use recording::why_events;

pub use crate::commands::why::explain_recording;
