//! What a probe resolves to.

use crate::naming;

/// The events that some probes resolve to.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Resolution {
    /// The events, in the order of their probes. No two have the same name.
    pub events: Vec<Event>,
    /// What the events will miss, for the user to read.
    pub warnings: Vec<String>,
}

/// Which of the kernel's files takes a definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProbeKind {
    /// `uprobe_events`.
    Uprobe,
    /// `kprobe_events`.
    Kprobe,
}

/// One trace event, raised at one or more sites.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// Its group, which tracefs calls its system.
    pub group: String,
    /// Its name.
    pub name: String,
    /// Whether it is in a program or in the kernel.
    pub kind: ProbeKind,
    /// Whether it is raised when a function returns.
    pub is_return: bool,
    /// Which of the resolved specs it comes from.
    pub spec: usize,
    /// The values that it records.
    pub fields: Vec<Field>,
    /// Where it is raised.
    pub sites: Vec<Site>,
    /// Whether it is one of the kernel's return probes, rather than a probe on an instruction.
    pub(crate) replaces_return_address: bool,
    pub(crate) stem: String,
    pub(crate) ending: &'static str,
}

/// One probed instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Site {
    /// The place in the kernel's syntax, such as `/bin/app:0x1139` or `vfs_read+4`.
    pub place: String,
    /// The fetch arguments in the kernel's syntax, such as `crc=-20(%bp):x32`.
    pub arguments: Vec<String>,
    /// The place in source terms, such as `main:35`.
    pub description: String,
    /// The source file and line, if known.
    pub source: Option<(String, u32)>,
}

/// One recorded value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Field {
    /// Its name in the event.
    pub name: String,
    /// What its bits mean.
    pub meaning: Meaning,
    /// Which records hold it.
    pub availability: Availability,
}

/// What a field's bits mean, beyond what the kernel's format can say.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Meaning {
    /// What the kernel prints is right.
    Plain,
    /// An IEEE 754 number.
    Float,
    /// True unless zero.
    Bool,
    /// An enumeration, with its named values.
    Enum(Vec<(i64, String)>),
    /// A signed number of this many bits, which the kernel extends with zeros.
    SignedBits(u8),
    /// A string in an array of this many bytes, which need not hold a terminator.
    MaxLength(u16),
    /// A `size_t`, which the kernel prints in hex and people count in decimal.
    Size,
}

/// Which of an event's records hold a field's value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Availability {
    /// All of them.
    Always,
    /// Those in which this other field is 0. The sites of one event must have the same fields,
    /// so a site that cannot read the value records a filler.
    Unless(String),
    /// None: the kernel's event does not have the field.
    Never,
}

impl Event {
    /// The lines that define it, one for each site.
    pub fn definitions(&self) -> Vec<String> {
        let letter = if self.replaces_return_address { 'r' } else { 'p' };
        let line = |site: &Site| {
            let head = format!("{letter}:{}/{} {}", self.group, self.name, site.place);
            site.arguments.iter().fold(head, |line, argument| line + " " + argument)
        };
        self.sites.iter().map(line).collect()
    }

    /// Whether `lines`, as the kernel lists them for this event's name, define exactly this event.
    pub fn is_defined_by<'a>(&self, lines: impl IntoIterator<Item = &'a str>) -> bool {
        let mut theirs: Vec<_> = lines.into_iter().map(canonical).collect();
        let mut ours: Vec<_> = self.definitions().iter().map(|line| canonical(line)).collect();
        theirs.sort();
        ours.sort();
        theirs == ours
    }

    /// Makes it an ordinary probe on its sites, whose name ends in `ending`.
    pub(crate) fn make_instruction_probe(&mut self, ending: &'static str, is_return: bool) {
        (self.replaces_return_address, self.is_return, self.ending) = (false, is_return, ending);
        self.name = naming::event_name(&self.stem, 0, ending);
    }

    /// Gives it the first of the names `NAME`, `NAME_1`, `NAME_2`… for which `usable` holds.
    pub fn rename_until(&mut self, mut usable: impl FnMut(&Self) -> bool) {
        for number in 0.. {
            self.name = naming::event_name(&self.stem, number, self.ending);
            if usable(self) {
                break;
            }
        }
    }
}

/// A definition without what the kernel adds in listing it: a maxactive count and leading zeros.
fn canonical(line: &str) -> String {
    let mut words = line.split_whitespace();
    let letter = words.next().and_then(|head| head.get(..1)).unwrap_or_default();
    let place = words.next().unwrap_or_default();
    let place = match place.rsplit_once(":0x") {
        Some((path, offset)) => format!("{path}:{}", offset.trim_start_matches('0')),
        None => place.trim_end_matches("+0").to_owned(),
    };
    words.fold(format!("{letter} {place}"), |line, argument| line + " " + argument)
}
