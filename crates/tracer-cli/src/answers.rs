//! What the commands that answer a question share: their input, their words and their tables.

pub mod causes;
pub mod names;
pub mod places;
mod source_lines;
pub mod table;
pub mod words;
