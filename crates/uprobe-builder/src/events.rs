//! Gathers a spec's sites into as few events as the kernel allows.
//!
//! The sites of one event must record the same names and types. A site that cannot read a value
//! records a filler, and sets a flag field to say so.

use crate::naming;
use crate::value::{Column, Reading};
use crate::{Availability, Event, Field, Meaning, Options, ProbeKind, Site, Spec};

/// A site before it has an event.
pub(crate) struct Draft {
    pub group: String,
    /// What its event is called, unless the spec says.
    pub stem: String,
    pub site: Site,
    pub columns: Vec<Column>,
}

pub(crate) fn assemble(
    spec: &Spec,
    kind: ProbeKind,
    drafts: Vec<Draft>,
    options: &Options,
) -> Vec<Event> {
    let mut groups: Vec<Vec<Draft>> = Vec::new();
    for mut draft in drafts {
        if let Some(name) = &spec.event {
            draft.stem.clone_from(name);
        }
        let shares = |other: &Draft| {
            // Copies at one address become one site.
            (!options.one_site_per_event || other.site.place == draft.site.place)
                && can_share(&draft, other)
        };
        match groups.iter_mut().find(|group| group.iter().all(shares)) {
            Some(group) => group.push(draft),
            None => groups.push(vec![draft]),
        }
    }
    groups.iter().map(|group| event(spec, kind, group)).collect()
}

fn can_share(a: &Draft, b: &Draft) -> bool {
    let agree = |(a, b): (&Column, &Column)| match (&a.reading, &b.reading) {
        _ if a.name != b.name => false,
        (Ok(a), Ok(b)) => a.kernel_type == b.kernel_type && a.meaning == b.meaning,
        _ => true,
    };
    (&a.group, &a.stem, a.columns.len()) == (&b.group, &b.stem, b.columns.len())
        && a.columns.iter().zip(&b.columns).all(agree)
}

fn event(spec: &Spec, kind: ProbeKind, drafts: &[Draft]) -> Event {
    let first = &drafts[0];
    let mut sites: Vec<Site> = drafts.iter().map(|draft| draft.site.clone()).collect();
    let mut fields = Vec::new();
    let mut taken: Vec<String> = Vec::new();
    let mut claim = |wanted: &str| {
        let name = naming::field_name(wanted, |name| taken.iter().any(|own| own == name));
        taken.push(name.clone());
        name
    };
    for (index, column) in first.columns.iter().enumerate() {
        // `a[0]` and `a[1]` would both be `a`.
        let is_shared = first.columns.iter().filter(|other| other.name == column.name).count() > 1;
        let spelled_out = is_shared
            && spec.arguments.get(column.argument).is_some_and(|argument| argument.name.is_none());
        let name = claim(&if spelled_out {
            naming::identifier(&column.text)
        } else {
            column.name.clone()
        });
        let readings: Vec<_> =
            drafts.iter().map(|draft| draft.columns[index].reading.as_ref().ok()).collect();
        let Some(model) = readings.iter().flatten().next() else {
            fields.push(Field { name, meaning: Meaning::Plain, availability: Availability::Never });
            continue;
        };
        let flag = readings.contains(&None).then(|| claim(&format!("{name}_unavailable")));
        for (site, reading) in sites.iter_mut().zip(&readings) {
            let operand = reading.map_or(filler(model), |reading| &reading.operand);
            site.arguments.push(
                format!("{name}={operand}:{}", model.kernel_type).trim_end_matches(':').to_owned(),
            );
            site.arguments.extend(
                flag.iter().map(|flag| format!("{flag}=\\{}:u8", u8::from(reading.is_none()))),
            );
        }
        fields.push(Field {
            name,
            meaning: model.meaning.clone(),
            availability: flag.map_or(Availability::Always, Availability::Unless),
        });
    }
    // Two copies of a statement can shrink to one address, and the kernel refuses a repeat.
    let mut seen = rustc_hash::FxHashSet::default();
    sites.retain(|site| seen.insert((site.place.clone(), site.arguments.clone())));
    let ending = if spec.is_return() && spec.event.is_none() { "__return" } else { "" };
    Event {
        group: spec.group.clone().unwrap_or_else(|| first.group.clone()),
        name: naming::event_name(&first.stem, 0, ending),
        kind,
        is_return: spec.is_return(),
        replaces_return_address: spec.is_return(),
        spec: 0,
        fields,
        sites,
        stem: first.stem.clone(),
        ending,
    }
}

/// An operand that the kernel accepts for the type of `model`.
fn filler(model: &Reading) -> &'static str {
    match model.kernel_type.as_str() {
        array if array.ends_with(']') => "@0",
        "string" | "ustring" => "\\\"\"",
        "symstr" => "$stack0",
        _ => "\\0",
    }
}
