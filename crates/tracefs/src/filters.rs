//! Event filters.
//!
//! Replacing or clearing a filter waits for an RCU grace period. A system's own `filter` file does
//! all its events in one wait, so it is used wherever a whole system is enabled.

use std::collections::{BTreeMap, BTreeSet};

use crate::editor::Editor;
use crate::events::by_system;
use crate::{Error, EventName, Instance, Result};

/// What clears a filter.
pub(crate) const NO_FILTER: &str = "0";

/// A filter for each of some events.
pub(crate) type Filters = BTreeMap<EventName, String>;

impl Instance {
    /// The filter that is in force on `event`.
    pub fn filter(&self, event: &EventName) -> Result<Option<String>> {
        let text = self.value(&event.file("filter"))?;
        Ok((!matches!(text.as_str(), "none" | NO_FILTER) && !is_rejected(&text)).then_some(text))
    }
}

/// A filter that did not parse stays in its file with the reason, but filters nothing.
fn is_rejected(text: &str) -> bool {
    text.contains("\nparse_error: ") || text.contains("\nError: (")
}

pub(crate) fn system_file(system: &str) -> String {
    format!("events/{system}/filter")
}

/// Clears the filters that were left on `events`.
pub(crate) fn clear<'a>(
    editor: &mut Editor<'_>,
    events: impl IntoIterator<Item = &'a EventName>,
) -> Result<()> {
    for event in events {
        if let Some(old) = editor.instance.filter(event)? {
            editor.change(&event.file("filter"), &old, NO_FILTER)?;
        }
    }
    Ok(())
}

/// Sets `wanted`, and returns the filters that took. As in the kernel, a filter that is `given` for
/// several events needs to suit only one of them, and the others stay unfiltered.
///
/// `whole` names the systems in which no event has a filter that is not in `wanted`.
pub(crate) fn set(
    editor: &mut Editor<'_>,
    wanted: &Filters,
    given: &[(String, Vec<EventName>)],
    whole: &BTreeSet<String>,
) -> Result<Filters> {
    let mut accepted = Filters::new();
    let mut refusals = Vec::new();
    for (system, events) in by_system(wanted.keys()) {
        let shared = commonest(events.iter().map(|&event| &wanted[event]));
        let shared = shared.filter(|_| whole.contains(system));
        if let Some(filter) = shared {
            editor.remember(&system_file(system), NO_FILTER)?;
            let outcome = editor.instance.write(&system_file(system), filter);
            refusals.extend(outcome.err().map(|error| (filter, error)));
        }
        for event in events {
            let filter = &wanted[event];
            let took = if shared == Some(filter) {
                is_on_every_event(filter) || editor.instance.filter(event)?.is_some()
            } else {
                let outcome = set_one(editor, event, filter, shared.is_some());
                outcome.map_err(|error| refusals.push((filter, error))).is_ok()
            };
            if took {
                accepted.insert(event.clone(), filter.clone());
            }
        }
    }
    let untaken = given.iter().find_map(|(filter, events)| {
        let mut meant = events.iter().filter(|&event| wanted.get(event) == Some(filter)).peekable();
        let first = *meant.peek()?;
        meant.all(|event| !accepted.contains_key(event)).then_some((filter, first))
    });
    let is_fatal = |(filter, error): &(&String, Error)| {
        error.errno() != Some(libc::EINVAL) || untaken.is_some_and(|(text, _)| text == *filter)
    };
    match (refusals.into_iter().find(is_fatal), untaken) {
        (Some((_, error)), _) => Err(error),
        // A system's file takes a filter that suits any event, so only this one gives the reason.
        (None, Some((filter, event))) => set_one(editor, event, filter, false).map(|()| accepted),
        (None, None) => Ok(accepted),
    }
}

fn set_one(editor: &mut Editor<'_>, event: &EventName, filter: &str, covered: bool) -> Result<()> {
    let file = event.file("filter");
    if !covered {
        let old = editor.instance.filter(event)?;
        editor.remember(&file, old.as_deref().unwrap_or(NO_FILTER))?;
    }
    editor.instance.write(&file, filter)
}

/// The filter that most events share, if at least two do.
fn commonest<'a>(filters: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let mut counts = BTreeMap::<_, usize>::new();
    filters.for_each(|filter| *counts.entry(filter).or_default() += 1);
    counts
        .into_iter()
        .filter(|&(_, count)| count > 1)
        .max_by_key(|&(_, count)| count)
        .map(|(f, _)| f)
}

/// Marks the filters that [`without_tasks`] makes, which no event can reject.
const HIDING: &str = "!(common_pid>=";

fn is_on_every_event(filter: &str) -> bool {
    filter.starts_with(HIDING)
}

/// A filter that drops the events of `tids`. Threads mostly have consecutive ids, and ranges keep
/// the text under the kernel's limit of one page even with hundreds of CPUs.
pub(crate) fn without_tasks(tids: &BTreeSet<u32>) -> String {
    let tids: Vec<_> = tids.iter().collect();
    let range = |run: &[&u32]| format!("{HIDING}{}&&common_pid<={})", run[0], run[run.len() - 1]);
    tids.chunk_by(|a, b| **a + 1 == **b).map(range).collect::<Vec<_>>().join("&&")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consecutive_threads_become_one_range() {
        assert_eq!(
            without_tasks(&[7, 10, 11, 12].into()),
            "!(common_pid>=7&&common_pid<=7)&&!(common_pid>=10&&common_pid<=12)"
        );
    }
}
