//! Sums a profile's samples up, with whatever a table's keys need to know of each.

use std::rc::Rc;

use regex::Regex;
use trace_input::perf::SampleFilter;
use trace_perf::data_types::{DataTypes, NotBuilt, TouchId};
use trace_perf::report::{Column, EventCounts, Labels};
use trace_perf::{Metadata, Profile, Sample};

use super::View;
use crate::perf::Payloads;

/// The pattern of the key `parent`.
#[derive(Clone, Debug)]
pub struct ParentPattern(Regex);

impl std::str::FromStr for ParentPattern {
    type Err = regex::Error;

    fn from_str(text: &str) -> Result<Self, regex::Error> {
        Regex::new(text).map(Self)
    }
}

#[derive(Default)]
pub struct Collector {
    pub filter: SampleFilter,
    /// Whether percentages are shares of the samples that pass, and not of all.
    pub is_relative: bool,
    pub hides_unresolved: bool,
    /// Only this many frames of each stack count.
    pub max_stack: Option<usize>,
    pub parent: Option<ParentPattern>,
    /// Whether samples without a parent are left out.
    pub needs_parent: bool,
    /// Set for the key `trace`.
    pub payloads: Option<Payloads>,
    /// Set for the keys of data types.
    pub types: Option<DataTypes>,
}

impl Collector {
    /// Adds the samples that `profile` has ready.
    pub fn take(
        &mut self,
        profile: &mut Profile,
        view: &View,
        events: &mut EventCounts,
    ) -> Result<(), NotBuilt> {
        let Some(mut types) = self.types.take() else {
            while let Some(sample) = profile.next_sample() {
                self.add(sample, None, view, events);
            }
            return Ok(());
        };
        while let Some((sample, TouchId(touch))) = profile.next_sample_and_touch(&mut types) {
            self.add(sample, Some(touch), view, events);
        }
        let types = self.types.insert(types);
        types.resolve(profile)?;
        events.name_types(|touch| {
            [DataTypes::type_name, DataTypes::type_offset, DataTypes::type_cache_line]
                .map(|name| name(types, TouchId(touch)))
        });
        Ok(())
    }

    /// What makes the data types less than exact.
    pub fn cautions(&self, metadata: &Metadata) -> Vec<String> {
        let types = self.types.as_ref();
        types.map_or(Vec::new(), |types| crate::perf::data_types::cautions(types, metadata))
    }

    fn add(
        &mut self,
        mut sample: Sample<'_>,
        touch: Option<u32>,
        view: &View,
        events: &mut EventCounts,
    ) {
        if let Some(depth) = self.max_stack {
            sample.stack = &sample.stack[..depth.min(sample.stack.len())];
        }
        let group = view.groups.iter().find(|group| group.events.contains(&sample.event_index));
        let table = group.map_or(sample.event_index, |group| group.events.start);
        let (counts, member) = (events.of(table), sample.event_index - table);
        counts.hold_members(group.map_or(1, |group| group.events.len()));
        let (parent, site) = (self.parent_of(&sample), &sample.frame.site);
        let is_shown = self.filter.accepts(&sample)
            && (parent.is_some() || !self.needs_parent)
            && ((site.symbol.is_some() && !site.is_unnamed) || !self.hides_unresolved);
        if is_shown {
            let payloads = self.payloads.as_mut().filter(|_| sample.event.is_tracepoint());
            let trace = payloads.map(|payloads| payloads.text(&sample).into());
            let data_address =
                sample.data_address.filter(|_| view.columns.contains(&Column::DataAddress));
            counts.add_labelled(&sample, Labels { member, parent, trace, data_address, touch });
        } else if !self.is_relative && self.filter.accepts_time(sample.time_ns.unwrap_or(0)) {
            counts.add_to_total(&sample, member);
        }
    }

    fn parent_of(&self, sample: &Sample<'_>) -> Option<Rc<str>> {
        let ParentPattern(pattern) = self.parent.as_ref()?;
        let mut names = sample.stack.iter().filter_map(|frame| frame.site.symbol.as_ref());
        names.find(|name| pattern.is_match(name)).cloned()
    }
}

/// Why a key can tell nothing of these events, and what to record.
pub fn missing_for(column: Column, metadata: &Metadata) -> Option<&'static str> {
    let none = |has: fn(&trace_perf::Event) -> bool| !metadata.events.iter().any(has);
    match column {
        Column::Parent if none(trace_perf::Event::has_stacks) => {
            Some("the key parent needs call stacks\n  record with -g")
        }
        Column::Trace if none(trace_perf::Event::is_tracepoint) => {
            Some("the key trace needs a tracepoint\n  record one with -e SYSTEM:NAME")
        }
        Column::DataAddress if none(trace_perf::Event::has_data_addresses) => {
            Some("the key daddr needs data addresses\n  record with -d")
        }
        _ => None,
    }
}
