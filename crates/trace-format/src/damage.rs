//! What was wrong with a file that could still be read.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

/// A badly damaged file would otherwise give a sentence for each page.
const MOST_REPORTED: usize = 20;

/// A part of a file that is missing or broken. It displays as one sentence.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Damage(String);

impl fmt::Display for Damage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Collects one file's damage from every thread that reads it.
#[derive(Debug, Clone, Default)]
pub(crate) struct DamageLog(Arc<Mutex<Vec<Damage>>>);

impl DamageLog {
    pub fn note(&self, sentence: impl Into<String>) {
        let damage = Damage(sentence.into());
        let mut found = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if found.len() > MOST_REPORTED || found.contains(&damage) {
            return;
        }
        if found.len() == MOST_REPORTED {
            found.push(Damage("there is more damage than is listed here".into()));
        } else {
            found.push(damage);
        }
    }

    pub fn all(&self) -> Vec<Damage> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// Names a buffer in a sentence.
pub(crate) fn buffer_label(instance: &str) -> String {
    if instance.is_empty() { "the top buffer".into() } else { format!("instance {instance:?}") }
}

/// Names one CPU's data in a sentence.
pub(crate) fn cpu_label(instance: &str, cpu: u32) -> String {
    if instance.is_empty() { format!("CPU {cpu}") } else { format!("CPU {cpu} of {instance:?}") }
}
