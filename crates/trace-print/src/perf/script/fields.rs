//! `-F`: which parts of a sample are printed.

use std::str::FromStr;

use trace_perf::Event;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Comm,
    Pid,
    Tid,
    Cpu,
    Time,
    Period,
    Event,
    Trace,
    Addr,
    Ip,
    Sym,
    Symoff,
    Dso,
    Srcline,
}

const NAMES: &[(&str, Field)] = &[
    ("comm", Field::Comm),
    ("pid", Field::Pid),
    ("tid", Field::Tid),
    ("cpu", Field::Cpu),
    ("time", Field::Time),
    ("period", Field::Period),
    ("event", Field::Event),
    ("trace", Field::Trace),
    ("addr", Field::Addr),
    ("ip", Field::Ip),
    ("sym", Field::Sym),
    ("symoff", Field::Symoff),
    ("dso", Field::Dso),
    ("srcline", Field::Srcline),
];

#[derive(Debug, Clone, Default)]
pub struct Fields {
    /// Empty for the usual fields.
    exactly: Vec<Field>,
    added: Vec<Field>,
    removed: Vec<Field>,
}

impl FromStr for Fields {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let mut choice = Self::default();
        for word in list.split(',') {
            let name = word.trim_start_matches(['+', '-']);
            let field =
                NAMES.iter().find(|known| known.0 == name).map(|known| known.1).ok_or_else(
                    || format!("the field '{name}' is not supported; --help lists those that are"),
                )?;
            match word.chars().next() {
                Some('+') => choice.added.push(field),
                Some('-') => choice.removed.push(field),
                _ => choice.exactly.push(field),
            }
        }
        Ok(choice)
    }
}

impl Fields {
    pub fn for_event(&self, event: &Event, with_stacks: bool) -> Vec<Field> {
        let mut fields = self.exactly.clone();
        if fields.is_empty() {
            fields.extend([
                Field::Comm,
                Field::Tid,
                Field::Cpu,
                Field::Time,
                Field::Event,
                Field::Trace,
            ]);
            fields.extend((!event.is_tracepoint() && event.has_periods()).then_some(Field::Period));
            if with_stacks || !event.is_tracepoint() {
                fields.extend([Field::Ip, Field::Sym, Field::Symoff, Field::Dso]);
            }
        }
        fields.extend(&self.added);
        fields.retain(|field| {
            !self.removed.contains(field) && (*field != Field::Trace || event.is_tracepoint())
        });
        fields
    }
}
