//! The events of a trace and of a printed report, CPU by CPU, and their differences.

use std::collections::BTreeMap;
use std::path::Path;

use trace_format::Trace;

#[derive(Debug)]
pub struct Body {
    pub event: String,
    pub text: String,
}

pub type ByCpu<T> = BTreeMap<u32, Vec<T>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Formatted,
    Raw,
}

/// The events of one instance, or of all.
pub fn decode(path: &Path, instance: Option<&str>, style: Style) -> ByCpu<Body> {
    let mut records = Trace::open(path).unwrap().records();
    let mut bodies = ByCpu::<Body>::new();
    while let Some(event) = records.next_event() {
        if instance.is_some_and(|name| name != event.stream().instance) {
            continue;
        }
        let format = event.format().expect("every event has a format");
        let (tables, mut text) = (event.metadata().tables(), Vec::new());
        match style {
            Style::Formatted => format.print(event.data(), tables, &mut text),
            Style::Raw => format.print_raw(event.data(), tables, &mut text),
        }
        let text = String::from_utf8_lossy(&text).trim().to_owned();
        bodies.entry(event.cpu()).or_default().push(Body { event: format.name().to_owned(), text });
    }
    bodies
}

/// What follows the time on each event's line, with its continuation lines.
pub fn parse_report(report: &str) -> ByCpu<String> {
    let mut events = ByCpu::<String>::new();
    let mut last_cpu = None;
    for line in report.lines().filter(|line| !line.starts_with("CPU:") && !line.starts_with('#')) {
        if let Some((cpu, rest)) = split_line(line) {
            events.entry(cpu).or_default().push(rest.to_owned());
            last_cpu = Some(cpu);
        } else if let Some(text) = last_cpu.and_then(|cpu| events.get_mut(&cpu)?.last_mut()) {
            text.extend(["\n", line]);
        }
    }
    events
}

fn split_line(line: &str) -> Option<(u32, &str)> {
    let (cpu, rest) = line.split_once(" [")?.1.split_once(']')?;
    let (time, rest) = rest.split_once(": ")?;
    time.ends_with(|c: char| c.is_ascii_digit()).then_some((cpu.parse().ok()?, rest))
}

/// One example for each type of event that `agree` rejects.
pub fn differences(
    path: &Path,
    ours: &ByCpu<Body>,
    theirs: &ByCpu<String>,
    agree: impl Fn(&Body, &str) -> bool,
) -> Vec<String> {
    let file = path.file_name().unwrap().display();
    let counts = ours.iter().map(|(cpu, events)| (cpu, events.len()));
    if !counts.eq(theirs.iter().map(|(cpu, events)| (cpu, events.len()))) {
        return vec![format!("{file}: the numbers of events differ")];
    }
    let mut examples = BTreeMap::new();
    for (ours, theirs) in ours.values().flatten().zip(theirs.values().flatten()) {
        if !examples.contains_key(&ours.event) && !agree(ours, theirs) {
            examples.insert(
                &ours.event,
                format!("{file}\n  {}: {:.400}\n  {theirs:.440}", ours.event, ours.text),
            );
        }
    }
    examples.into_values().collect()
}

/// Whether the texts are equal, but for what stands in the place of each `<unavailable…>`.
pub fn equal_where_available(ours: &str, theirs: &str) -> bool {
    let Some((before, rest)) = ours.split_once("<unavailable") else {
        return ours == theirs;
    };
    let (Some(theirs), Some((_, after))) = (theirs.strip_prefix(before), rest.split_once('>'))
    else {
        return false;
    };
    let value = theirs.find([' ', ',', '\t']).unwrap_or(theirs.len());
    equal_where_available(after, &theirs[value..])
}
