//! Events as perf's `-e` names them.

use linux_perf_event_reader::AttrFlags;
use linux_perf_event_reader::constants::{
    PERF_TYPE_HARDWARE, PERF_TYPE_RAW, PERF_TYPE_SOFTWARE, PERF_TYPE_TRACEPOINT,
};

use super::pmu::Pmu;
use super::setup::Rate;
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
            attr,
            rate: None,
            has_privilege_levels: false,
            any_precision: false,
            cpus: None,
            unit: None,
        }
    }

    /// Reads a list such as `cycles:u,r003c,cpu/event=0x3c/,sched:sched_*`. `tracepoints` gives the
    /// `system:name` and the id of each tracepoint that a pattern matches.
    pub fn parse_list<E: From<Error>>(
        list: &str,
        mut tracepoints: impl FnMut(&str) -> Result<Vec<(String, u64)>, E>,
    ) -> Result<Vec<Self>, E> {
        let mut events = Vec::new();
        for text in split(list) {
            let bad = |reason: String| Error::BadEvent { event: text.to_owned(), reason };
            if let Some(event) = Self::parse(text).map_err(bad)? {
                events.push(event);
                continue;
            }
            let (pattern, modifiers) = text
                .match_indices(':')
                .nth(1)
                .map_or((text, ""), |(at, _)| (&text[..at], &text[at + 1..]));
            let found = tracepoints(pattern)?;
            if found.is_empty() {
                return Err(bad("this kernel has no such tracepoint".to_owned()).into());
            }
            for (name, id) in found {
                events.push(
                    Self::new(&name, PERF_TYPE_TRACEPOINT, id).modified(modifiers).map_err(bad)?,
                );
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
        if text.starts_with('{') {
            return Err("event groups are not supported; list the events without braces".to_owned());
        }
        if text.starts_with("mem:") {
            return Err("breakpoint events are not supported".to_owned());
        }
        if let Some((head, rest)) = text.split_once('/') {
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

    fn set_term(&mut self, pmu: Option<&Pmu>, term: &str) -> Result<(), String> {
        let (name, value) = term.split_once('=').unwrap_or((term, "1"));
        let number = || {
            let parsed = value
                .strip_prefix("0x")
                .map_or_else(|| value.parse(), |hex| u64::from_str_radix(hex, 16));
            parsed.map_err(|_| format!("'{value}' is not a number"))
        };
        match (name, pmu) {
            ("name", _) => self.name = value.to_owned(),
            ("period" | "freq", _) if number()? == 0 => {
                return Err(format!("'{name}' must be above 0"));
            }
            ("period", _) => self.rate = Some(Rate::Period(number()?)),
            ("freq", _) => self.rate = Some(Rate::Frequency(number()?)),
            (_, Some(pmu)) => pmu.set(&mut self.attr, name, number()?)?,
            (_, None) => {
                return Err(format!(
                    "the term '{name}' is not supported; use period, freq or name"
                ));
            }
        }
        Ok(())
    }

    fn modified(mut self, modifiers: &str) -> Result<Self, String> {
        if let Some(other) = modifiers.chars().find(|letter| !"ukhGHIDpP".contains(*letter)) {
            return Err(format!(
                "the modifier '{other}' is not supported; use u, k, h, G, H, I, D, p or P"
            ));
        }
        let has = |letter| modifiers.contains(letter);
        self.has_privilege_levels = has('u') || has('k') || has('h');
        self.any_precision = has('P');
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

/// Splits at the commas that are not between slashes.
fn split(list: &str) -> impl Iterator<Item = &str> {
    let mut in_terms = false;
    list.split(move |letter| {
        in_terms ^= letter == '/';
        letter == ',' && !in_terms
    })
    .map(str::trim)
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
    fn what_is_not_understood_is_named() {
        for (list, word) in [
            ("{cycles,cs}", "groups"),
            ("cycles:S", "'S'"),
            ("b:c", "tracepoint"),
            ("cs/", "'/'"),
            ("", "name"),
        ] {
            assert!(parse(list).unwrap_err().to_string().contains(word), "{list}");
        }
    }
}
