//! The columns of a table: its numbers, and the keys that tell its rows apart.

use trace_perf::report::{Column, Row, StackCounts, percent};

/// A column, or something to sort by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Number(Number),
    Key(Column),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Children,
    Overhead,
    /// The part of the overhead that is in the kernel.
    Kernel,
    User,
    Samples,
    Period,
}

/// Each field's names in `--sort` and `--fields`, and its heading.
const FIELDS: &[(Field, &[&str], &str)] = &[
    (Field::Key(Column::Command), &["comm"], "Command"),
    (Field::Key(Column::Process), &["pid", "tgid"], "Pid:Command"),
    (Field::Key(Column::Thread), &["tid"], "Tid:Command"),
    (Field::Key(Column::Cpu), &["cpu"], "CPU"),
    (Field::Key(Column::Object), &["dso"], "Shared Object"),
    (Field::Key(Column::Symbol), &["sym", "symbol"], "Symbol"),
    (Field::Key(Column::SourceLine), &["srcline"], "Source:Line"),
    (Field::Key(Column::SourceFile), &["srcfile"], "Source File"),
    (Field::Key(Column::SymbolOffset), &["symoff"], "Symbol Offset"),
    (Field::Key(Column::Parent), &["parent"], "Parent symbol"),
    (Field::Key(Column::Trace), &["trace"], "Trace output"),
    (Field::Key(Column::DataAddress), &["daddr"], "Data Address"),
    (Field::Key(Column::Type), &["type"], "Data Type"),
    (Field::Key(Column::TypeOffset), &["typeoff"], "Data Type Offset"),
    (Field::Key(Column::TypeCacheLine), &["typecln"], "Data Type Cacheline"),
    (Field::Number(Number::Overhead), &["overhead"], "Overhead"),
    (Field::Number(Number::Children), &["overhead_children"], "Children"),
    (Field::Number(Number::Kernel), &["overhead_sys"], "sys"),
    (Field::Number(Number::User), &["overhead_us"], "usr"),
    (Field::Number(Number::Samples), &["sample", "samples"], "Samples"),
    (Field::Number(Number::Period), &["period"], "Period"),
];
/// The keys that need nothing but a sample's task and site come first.
const PLAIN_KEYS: usize = 7;

fn find(name: &str, among: &[(Field, &[&str], &str)]) -> Result<Field, String> {
    let found = among.iter().find(|(_, names, _)| names.contains(&name));
    found.map(|entry| entry.0).ok_or_else(|| {
        let names = Vec::from_iter(among.iter().map(|entry| entry.1[0]));
        format!("there is no key '{name}' here\n  use {}", names.join(", "))
    })
}

/// One of the keys that [`trace_perf::report::EventCounts::take`] serves.
pub fn parse_column(name: &str) -> Result<Column, String> {
    find(name, &FIELDS[..PLAIN_KEYS])?.key().ok_or_else(String::new)
}

pub fn heading_of(column: Column) -> &'static str {
    Field::Key(column).heading()
}

/// The argument of `--sort` or `--fields`.
#[derive(Clone, Debug, Default)]
pub struct FieldList {
    /// Whether it began with `+`, and so adds to the usual ones.
    pub adds: bool,
    pub fields: Vec<Field>,
}

impl std::str::FromStr for FieldList {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let names = list.trim_start_matches('+').split(',');
        let fields = names.map(|name| find(name.trim(), FIELDS)).collect::<Result<_, _>>()?;
        Ok(Self { adds: list.starts_with('+'), fields })
    }
}

impl Field {
    pub fn key(self) -> Option<Column> {
        if let Self::Key(column) = self { Some(column) } else { None }
    }

    pub(super) fn name(self) -> &'static str {
        FIELDS.iter().find(|entry| entry.0 == self).map_or("", |entry| entry.1[0])
    }

    pub(super) fn heading(self) -> &'static str {
        FIELDS.iter().find(|entry| entry.0 == self).map_or("", |entry| entry.2)
    }
}

impl Number {
    pub(super) fn of(self, row: &Row, counts: &StackCounts, member: usize) -> u64 {
        let (own, total) = row.counts_of(member);
        match self {
            Self::Children => total.period,
            Self::Overhead | Self::Period => own.period,
            Self::Samples => own.samples,
            Self::Kernel | Self::User => {
                let stacks = row.own_stacks(counts).filter(|stack| stack.labels.member == member);
                let stacks = stacks.filter(|stack| stack.site.kernel == (self == Self::Kernel));
                stacks.map(|stack| stack.count.period).fold(0, u64::saturating_add)
            }
        }
    }

    /// The row's value for each member of the group.
    pub(super) fn text(self, row: &Row, counts: &StackCounts) -> Vec<String> {
        let text = |(member, whole): (usize, &trace_perf::report::Count)| match (
            self,
            self.of(row, counts, member),
        ) {
            (Self::Samples | Self::Period, value) => value.to_string(),
            (_, value) => format!("{:.2}%", percent(value, whole.period)),
        };
        counts.totals().iter().enumerate().map(text).collect()
    }
}
