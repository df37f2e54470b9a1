//! What a reader must be told about an input.

use std::fmt;
use std::path::Path;

use trace_format::Trace;

use crate::name_of;

/// Events that are missing from an input, or that could not be read. It prints as a sentence.
#[derive(Debug, Clone)]
pub struct Problem {
    message: String,
    is_damage: bool,
}

impl Problem {
    /// Whether the file is damaged or partial. Otherwise it is whole, and the kernel lost events.
    pub fn is_damage(&self) -> bool {
        self.is_damage
    }

    /// The damage that reading `trace` has met.
    #[doc(hidden)]
    pub fn damage_of(path: &Path, trace: &Trace) -> Vec<Self> {
        trace.damage().iter().map(|damage| Self::damage(path, damage)).collect()
    }

    pub(crate) fn damage(path: &Path, what: impl fmt::Display) -> Self {
        Self { message: format!("{}: {what}", name_of(path)), is_damage: true }
    }

    pub(crate) fn loss(path: &Path, what: impl fmt::Display) -> Self {
        Self { is_damage: false, ..Self::damage(path, what) }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}
