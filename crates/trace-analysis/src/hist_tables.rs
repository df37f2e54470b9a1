//! The tables of the kernel's hist triggers, which a file keeps as notes.
//!
//! A note is called `hist BUFFER/SYSTEM:EVENT`, and holds that event's `hist` file as it was.

use trace_format::Metadata;

const NOTE_PREFIX: &str = "hist ";
const TABLE_START: &str = "# event histogram\n";
/// The line that stands for the entries which the file had no room for.
pub const CUT_MARK: &str = "# entries are left out here, since the table was too large to save";

pub fn note_name(buffer: &str, event: &str) -> String {
    format!("{NOTE_PREFIX}{buffer}/{event}")
}

/// One trigger's table.
#[derive(Debug, Clone, Copy)]
pub struct HistTable<'a> {
    /// Empty for the top buffer.
    pub buffer: &'a str,
    pub event: &'a str,
    /// The kernel's text, from its second line on.
    pub text: &'a str,
}

/// One row, whose keys and values come with their names.
#[derive(Debug, PartialEq, Eq)]
pub struct Entry {
    pub keys: Vec<(String, String)>,
    pub values: Vec<(String, String)>,
}

impl<'a> HistTable<'a> {
    pub fn all_of(metadata: &'a Metadata) -> impl Iterator<Item = Self> {
        let notes = metadata.extras().notes.iter();
        notes
            .filter_map(|(name, text)| Some(Self::in_note(name, text)?.collect::<Vec<_>>()))
            .flatten()
    }

    /// `None` if the note is of something else.
    pub fn in_note(name: &'a str, text: &'a str) -> Option<impl Iterator<Item = Self>> {
        let (buffer, event) = name.strip_prefix(NOTE_PREFIX)?.split_once('/')?;
        Some(text.split(TABLE_START).skip(1).map(move |text| Self { buffer, event, text }))
    }

    pub fn trigger(&self) -> &'a str {
        let line = self.text.lines().find_map(|line| line.strip_prefix("# trigger info: "));
        line.unwrap_or_default().trim_end_matches(" [active]")
    }

    /// The figure called `Hits`, `Entries` or `Dropped`.
    pub fn total(&self, name: &str) -> Option<u64> {
        let mut totals = self.text.rsplit_once("\nTotals:\n")?.1.lines();
        totals.find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(": ")?.parse().ok())
    }

    pub fn is_cut(&self) -> bool {
        self.text.lines().any(|line| line == CUT_MARK)
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        let end = ["\nSnapshot taken", "\nTotals:\n"].iter().find_map(|mark| self.text.rfind(mark));
        let rows = self.text[..end.unwrap_or(self.text.len())].split("\n{ ").skip(1);
        rows.filter_map(|row| {
            let row = row.split(CUT_MARK).next()?;
            // A saved string may hold a brace, but the first line of the values cannot.
            let values_end = row.find("\n\t").unwrap_or(row.len());
            let (keys, values) = row.split_at(row[..values_end].rfind('}')?);
            Some(Entry { keys: parse_keys(keys), values: parse_values(&values[1..]) })
        })
    }
}

/// `name: value, name: value`. A stack has a line for each frame.
fn parse_keys(text: &str) -> Vec<(String, String)> {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
    let mut keys = Vec::<(String, String)>::new();
    for piece in text.split(", ") {
        let named = piece.split_once(':').filter(|(name, _)| is_name(name));
        match (named.or(piece.split_once(".stacktrace")), keys.last_mut()) {
            (Some((name, value)), _) => keys.push((name.to_owned(), value.to_owned())),
            (None, Some((_, value))) => value.extend([", ", piece]),
            (None, None) => keys.push((String::new(), piece.to_owned())),
        }
    }
    for (_, value) in &mut keys {
        let lines =
            value.trim().lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
        *value = Vec::from_iter(lines).join("\n").replace("[ ", "[");
    }
    keys
}

fn parse_values(text: &str) -> Vec<(String, String)> {
    let mut values = Vec::<(String, String)>::new();
    for word in text.replace(" (%):", ".percent:").split_whitespace() {
        match (word.strip_suffix(':'), values.last_mut()) {
            (Some(name), _) => values.push((name.to_owned(), String::new())),
            (None, Some((_, value))) => {
                value.extend([if value.is_empty() { "" } else { " " }, word])
            }
            (None, None) => {}
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_keep_their_strings_stacks_and_saved_fields() {
        let text = "# event histogram\n#\n# trigger info: hist:keys=comm,common_stacktrace [active]\n#\n\n\
            { comm: a, b}      , common_stacktrace:\n         inner+0x1/0x2\n         outer+0x3/0x4\n\
            } hitcount:          2\n\tmax:         17  prev_comm: x y   \n\n\
            Totals:\n    Hits: 2\n    Entries: 1\n    Dropped: 5\n";
        let table = HistTable::in_note("hist /sched:sched_waking", text).unwrap().next().unwrap();
        let pairs = |all: &[(&str, &str)]| all.iter().map(|&(a, b)| (a.into(), b.into())).collect();
        let expected = Entry {
            keys: pairs(&[
                ("comm", "a, b}"),
                ("common_stacktrace", "inner+0x1/0x2\nouter+0x3/0x4"),
            ]),
            values: pairs(&[("hitcount", "2"), ("max", "17"), ("prev_comm", "x y")]),
        };
        assert_eq!(Vec::from_iter(table.entries()), [expected]);
        assert_eq!(table.trigger(), "hist:keys=comm,common_stacktrace");
        assert_eq!(table.total("Dropped"), Some(5));
    }
}
