//! Events as perf's `-e` names them.

use linux_perf_event_reader::AttrFlags;
use linux_perf_event_reader::constants::{
    PERF_TYPE_HARDWARE, PERF_TYPE_RAW, PERF_TYPE_SOFTWARE, PERF_TYPE_TRACEPOINT,
};

use super::breakpoint::{self, WatchedVariable};
use super::group::{self, Grouping};
use super::pmu::Pmu;
use super::setup::{CallGraph, Rate};
use crate::attr::Attr;
use crate::error::Error;
use crate::event_names;

pub(super) const PRECISION_SHIFT: u32 = 15;

/// An event to count or sample.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EventSpec {
    /// The name under which it is reported.
    pub name: String,
    /// An ftrace filter, for a tracepoint.
    pub filter: Option<String>,
    /// Only the tasks of this control group count. It needs a scope of whole CPUs.
    pub cgroup: Option<String>,
    /// The event's own `call-graph=`, if it has one.
    #[doc(hidden)]
    pub call_graph: Option<Option<CallGraph>>,
    /// Whether it watches every CPU, whatever the scope.
    pub(super) on_all_cpus: bool,
    pub(super) grouping: Grouping,
    pub(super) variable: Option<WatchedVariable>,
    /// The letters so far, to which a group adds its own.
    pub(super) modifiers: String,
    pub(super) attr: Attr,
    /// The event's own `period=` or `freq=`.
    pub(super) rate: Option<Rate>,
    /// Whether the user chose between user and kernel code.
    pub(super) has_privilege_levels: bool,
    /// Whether any precision will do, the highest best.
    pub(super) any_precision: bool,
    pub(super) cpus: Option<Vec<u32>>,
    /// What a count is multiplied by, and the unit of the result.
    pub(super) unit: Option<(f64, String)>,
}

impl EventSpec {
    pub(super) fn new(name: &str, kind: u32, config: u64) -> Self {
        let attr = Attr::new(kind, config);
        Self {
            name: name.to_owned(),
            filter: None,
            cgroup: None,
            call_graph: None,
            on_all_cpus: false,
            grouping: Grouping::default(),
            variable: None,
            modifiers: String::new(),
            attr,
            rate: None,
            has_privilege_levels: false,
            any_precision: false,
            cpus: None,
            unit: None,
        }
    }

    /// Reads a list such as `cycles:u,r003c,cpu/event=0x3c/,{cs,faults},sched:sched_*`. `tracepoints` gives the
    /// `system:name` and the id of each tracepoint that a pattern matches.
    pub fn parse_list<E: From<Error>>(
        list: &str,
        mut tracepoints: impl FnMut(&str) -> Result<Vec<(String, u64)>, E>,
    ) -> Result<Vec<Self>, E> {
        let mut events = Vec::new();
        for text in split(list) {
            let bad = |reason: String| Error::BadEvent { event: text.to_owned(), reason };
            let Some((name, members, modifiers)) = group::split(text).map_err(bad)? else {
                events.extend(Self::parse_plain(text, &mut tracepoints)?);
                continue;
            };
            let first = events.len();
            for member in Self::parse_plain(members, &mut tracepoints)? {
                events.push(member.modified(modifiers).map_err(bad)?);
            }
            group::join(&mut events[first..], name);
        }
        Ok(events)
    }

    /// Reads a list without groups.
    fn parse_plain<E: From<Error>>(
        list: &str,
        tracepoints: &mut impl FnMut(&str) -> Result<Vec<(String, u64)>, E>,
    ) -> Result<Vec<Self>, E> {
        let mut events = Vec::new();
        for text in split(list) {
            let bad = |reason: String| Error::BadEvent { event: text.to_owned(), reason };
            if let Some(event) = Self::parse(text).map_err(bad)? {
                events.push(event);
                continue;
            }
            let (pattern, terms, modifiers) = split_tracepoint(text).map_err(bad)?;
            let found = tracepoints(pattern)?;
            if found.is_empty() {
                return Err(bad("this kernel has no such tracepoint".to_owned()).into());
            }
            for (name, id) in found {
                let mut event = Self::new(&name, PERF_TYPE_TRACEPOINT, id);
                let mut terms = terms.split(',').filter(|term| !term.is_empty());
                terms.try_for_each(|term| event.set_term(None, term)).map_err(bad)?;
                events.push(event.modified(modifiers).map_err(bad)?);
            }
        }
        Ok(events)
    }

    /// Whether the event is a tracepoint or a probe.
    pub fn is_tracepoint(&self) -> bool {
        self.attr.kind == PERF_TYPE_TRACEPOINT
    }

    /// Whether its counts are nanoseconds.
    pub fn is_clock(&self) -> bool {
        self.attr.kind == PERF_TYPE_SOFTWARE && self.attr.config <= 1
    }

    /// The factor that turns a count into a physical unit, and that unit, if the kernel names one.
    pub fn unit(&self) -> Option<(f64, &str)> {
        self.unit.as_ref().map(|(scale, unit)| (*scale, unit.as_str()))
    }

    /// Whether the event's unit serves that CPU; `None` stands for any.
    pub(super) fn covers(&self, cpu: Option<u32>) -> bool {
        cpu.zip(self.cpus.as_ref()).is_none_or(|(cpu, cpus)| cpus.contains(&cpu))
    }

    pub(super) fn is_cycles(&self) -> bool {
        (self.attr.kind, self.attr.config) == (PERF_TYPE_HARDWARE, 0)
    }

    /// `None` for what can only be a tracepoint.
    fn parse(text: &str) -> Result<Option<Self>, String> {
        if text.starts_with(breakpoint::PREFIX) {
            return Self::breakpoint(text).map(Some);
        }
        if let Some((head, rest)) = text.split_once('/') {
            if head.contains(':') {
                return Ok(None);
            }
            let (terms, modifiers) = rest.split_once('/').ok_or("the closing '/' is missing")?;
            return Self::with_terms(text, head, terms)?
                .modified(modifiers.trim_start_matches(':'))
                .map(Some);
        }
        let (name, modifiers) = text.split_once(':').unwrap_or((text, ""));
        match Self::named(text, name)? {
            Some(event) => event.modified(modifiers).map(Some),
            None if text.contains(':') => Ok(None),
            None => Err("no event has that name; a tracepoint is written SYSTEM:NAME".to_owned()),
        }
    }

    fn named(text: &str, name: &str) -> Result<Option<Self>, String> {
        let is_named = |event: &event_names::Generic| {
            event.names.iter().any(|known| known.eq_ignore_ascii_case(name))
        };
        if let Some(event) = event_names::generic().into_iter().find(is_named) {
            return Ok(Some(Self::new(text, event.kind, event.config)));
        }
        if let Some(config) =
            name.strip_prefix('r').and_then(|hex| u64::from_str_radix(hex, 16).ok())
        {
            return Ok(Some(Self::new(text, PERF_TYPE_RAW, config)));
        }
        let owner =
            Pmu::all().into_iter().find(|pmu| pmu.events().iter().any(|event| event == name));
        owner.map(|pmu| Self::with_terms(text, &pmu.name, name)).transpose()
    }

    fn with_terms(text: &str, head: &str, terms: &str) -> Result<Self, String> {
        let pmu = Pmu::all().into_iter().find(|pmu| pmu.name == head);
        let mut event = match &pmu {
            Some(pmu) => Self { cpus: pmu.cpus(), ..Self::new(text, pmu.kind, 0) },
            None => Self::named(text, head)?
                .ok_or_else(|| format!("there is no event or monitoring unit '{head}'"))?,
        };
        for term in terms.split(',').filter(|term| !term.is_empty()) {
            let property = |suffix| pmu.as_ref()?.event(&format!("{term}{suffix}"));
            event.unit = event
                .unit
                .take()
                .or_else(|| Some((property(".scale")?.parse().ok()?, property(".unit")?)));
            for term in property("").as_deref().unwrap_or(term).split(',') {
                event.set_term(pmu.as_ref(), term)?;
            }
        }
        Ok(event)
    }

    pub(super) fn set_term(&mut self, pmu: Option<&Pmu>, term: &str) -> Result<(), String> {
        let (name, value) = term.split_once('=').unwrap_or((term, "1"));
        let number = || parse_number(value);
        match (name, pmu) {
            ("name", _) => self.name = value.to_owned(),
            ("period" | "freq", _) if number()? == 0 => {
                return Err(format!("'{name}' must be above 0"));
            }
            ("period", _) => self.rate = Some(Rate::Period(number()?)),
            ("freq", _) => self.rate = Some(Rate::Frequency(number()?)),
            ("call-graph", _) if value == "no" => self.call_graph = Some(None),
            ("call-graph", _) => self.call_graph = Some(Some(value.parse()?)),
            ("stack-size", _) => self.call_graph = Some(Some(format!("dwarf,{value}").parse()?)),
            (_, Some(pmu)) => pmu.set(&mut self.attr, name, number()?)?,
            (_, None) => {
                return Err(format!(
                    "the term '{name}' is not supported; use period, freq, name, call-graph or stack-size"
                ));
            }
        }
        Ok(())
    }

    pub(super) fn modified(mut self, more: &str) -> Result<Self, String> {
        self.modifiers += more;
        let modifiers = self.modifiers.clone();
        if let Some(other) = modifiers.chars().find(|letter| !"ukhGHIDpPS".contains(*letter)) {
            return Err(format!(
                "the modifier '{other}' is not supported; use u, k, h, G, H, I, D, p, P or S"
            ));
        }
        let has = |letter| modifiers.contains(letter);
        self.has_privilege_levels = has('u') || has('k') || has('h');
        self.any_precision = has('P');
        self.grouping.reads_counts = has('S');
        let flags = &mut self.attr.flags;
        for (letter, others) in [
            ('u', AttrFlags::EXCLUDE_USER),
            ('k', AttrFlags::EXCLUDE_KERNEL),
            ('h', AttrFlags::EXCLUDE_HV),
        ] {
            flags.set(others, self.has_privilege_levels && !has(letter));
        }
        flags.set(AttrFlags::EXCLUDE_GUEST, !has('G'));
        flags.set(AttrFlags::EXCLUDE_HOST, has('G') && !has('H'));
        flags.set(AttrFlags::EXCLUDE_IDLE, has('I'));
        flags.set(AttrFlags::PINNED, has('D'));
        let precision = if has('P') { 3 } else { modifiers.matches('p').count().min(3) };
        *flags |= AttrFlags::from_bits_retain((precision as u64) << PRECISION_SHIFT);
        Ok(self)
    }
}

pub(super) fn parse_number(text: &str) -> Result<u64, String> {
    let parsed =
        text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16));
    parsed.map_err(|_| format!("'{text}' is not a number"))
}

/// The pattern, the terms and the modifiers of `SYSTEM:NAME[/TERMS/][:MODIFIERS]`.
fn split_tracepoint(text: &str) -> Result<(&str, &str, &str), String> {
    if let Some((pattern, rest)) = text.split_once('/') {
        let (terms, modifiers) = rest.split_once('/').ok_or("the closing '/' is missing")?;
        return Ok((pattern, terms, modifiers.trim_start_matches(':')));
    }
    let second_colon = text.match_indices(':').nth(1);
    Ok(second_colon.map_or((text, "", ""), |(at, _)| (&text[..at], "", &text[at + 1..])))
}

/// Splits at the commas that are not between slashes or braces.
fn split(list: &str) -> Vec<&str> {
    let (mut parts, mut start, mut in_terms, mut in_group) = (Vec::new(), 0, false, false);
    for (at, letter) in list.char_indices() {
        match letter {
            '/' if in_terms => in_terms = false,
            '/' => in_terms = !breakpoint::starts_length(&list[..at], &list[at + 1..]),
            '{' | '}' => in_group = letter == '{',
            ',' if !in_terms && !in_group => {
                parts.push(list[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
    }
    parts.push(list[start..].trim());
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(list: &str) -> Result<Vec<EventSpec>, Error> {
        EventSpec::parse_list(list, |pattern| {
            Ok(Vec::from_iter((pattern == "a:*").then(|| ("a:b".to_owned(), 7))))
        })
    }

    #[test]
    fn events_get_the_numbers_of_the_kernels_header() {
        let events =
            parse("instructions:u,cs/period=5,name=x/,r3c,dTLB-store-misses,a:*:k").unwrap();
        let numbers: Vec<_> =
            events.iter().map(|event| (event.attr.kind, event.attr.config)).collect();
        assert_eq!(numbers, [(0, 1), (1, 3), (4, 0x3c), (3, 0x1_0103), (2, 7)]);
        assert!(events[0].attr.flags.contains(AttrFlags::EXCLUDE_KERNEL));
        assert_eq!((events[1].name.as_str(), events[1].rate), ("x", Some(Rate::Period(5))));
        assert!(events[4].attr.flags.contains(AttrFlags::EXCLUDE_USER));
    }

    #[test]
    fn a_group_gives_its_modifiers_to_its_members() {
        let events = parse("cs,{mem:0x10/8:w,a:*/period=3/,faults:k}:u,mem:0x20/8,cs").unwrap();
        let is_member = Vec::from_iter(events.iter().map(|event| event.grouping.is_member));
        assert_eq!(is_member, [false, false, true, true, false, false]);
        let without_kernel =
            |event: &EventSpec| event.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL);
        assert_eq!(
            Vec::from_iter(events[..4].iter().map(without_kernel)),
            [false, true, true, false]
        );
    }

    #[test]
    fn what_is_not_understood_is_named() {
        for (list, word) in [
            ("{cycles,cs", "'}'"),
            ("{cycles,{cs}}", "hold a group"),
            ("cycles:W", "'W'"),
            ("b:c", "tracepoint"),
            ("cs/", "'/'"),
            ("", "name"),
        ] {
            assert!(parse(list).unwrap_err().to_string().contains(word), "{list}");
        }
    }
}
