//! What the commands that answer a question share: their flags and their input.

pub mod flags;
pub mod recording;
pub mod root_causes;
pub mod source;

pub use crate::commands::why::explain_recording;
