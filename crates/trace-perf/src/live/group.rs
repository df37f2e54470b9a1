//! Groups, written `{a,b}`: events that are on a CPU's counters together, or not at all.

use linux_perf_event_reader::{AttrFlags, SampleFormat as Part};

use super::spec::EventSpec;
use crate::attr::read_format;
use crate::file::header::Group;

/// An event's place in a group.
#[derive(Clone, Debug, Default)]
pub(super) struct Grouping {
    pub is_grouped: bool,
    /// Whether it belongs to the nearest event before it that is no member.
    pub is_member: bool,
    pub name: Option<String>,
    /// The modifier `S`: only the leader is sampled, and its samples hold every event's count.
    pub reads_counts: bool,
}

/// The name, the list and the modifiers of `NAME{LIST}:MODIFIERS`.
pub(super) fn split(text: &str) -> Result<Option<(&str, &str, &str)>, String> {
    let Some((name, rest)) = text.split_once('{') else { return Ok(None) };
    let (list, modifiers) = rest.rsplit_once('}').ok_or("the closing '}' is missing")?;
    if list.contains(['{', '}']) {
        return Err("a group cannot hold a group".to_owned());
    }
    Ok(Some((name, list, modifiers.trim_start_matches(':'))))
}

pub(super) fn join(events: &mut [EventSpec], name: &str) {
    for (index, event) in events.iter_mut().enumerate() {
        (event.grouping.is_grouped, event.grouping.is_member) = (true, index > 0);
        event.grouping.name = (!name.is_empty()).then(|| name.to_owned());
    }
}

/// The groups of more than one event.
pub(super) fn groups_of<'a>(events: impl Iterator<Item = &'a EventSpec>) -> Vec<Group> {
    let mut groups = Vec::<Group>::new();
    for (index, event) in events.enumerate() {
        match groups.last_mut() {
            Some(group) if event.grouping.is_member => group.events.end += 1,
            _ => groups.push(Group { name: event.grouping.name.clone(), events: index..index + 1 }),
        }
    }
    groups.retain(|group| group.events.len() > 1);
    groups
}

/// Sets up the events with the modifier `S`, once their rates and sample fields are chosen.
pub(super) fn sample_through_leaders<'a>(events: impl Iterator<Item = &'a mut EventSpec>) {
    let mut leader = None;
    for EventSpec { attr, grouping, .. } in events {
        if !grouping.is_member {
            leader = None;
        }
        if !grouping.reads_counts && leader.is_none() {
            continue;
        }
        attr.sample_type |= Part::READ;
        if grouping.is_grouped {
            attr.read_format |= read_format::GROUP;
        }
        match leader {
            // perf reads a member's part of the leader's sample by the member's layout.
            Some(sample_type) => {
                (attr.rate, attr.sample_type) = (0, sample_type);
                attr.flags -= AttrFlags::FREQ;
            }
            None if !grouping.is_member => leader = Some(attr.sample_type),
            None => {}
        }
    }
}
