//! A print format in reverse: a pattern that takes an event's text apart into its fields.
//!
//! In a pattern, `{name:kind}` is a field, and a blank stands for one or more. `<?text?>` is
//! optional. `{name:kind*N}` multiplies by N, and the values of a name that comes twice add up,
//! which is how `254,0` becomes one `dev`. The name `_` keeps nothing.

use super::place;
use super::scan::{Scanner, is_blank};
use crate::import::{FieldType, FieldValue, Writer};

const MOST_FIELDS: usize = 10;
const SYSTEM_CALL_ARGUMENTS: usize = 6;
/// A string may hold the text that ends it. This bounds the search for the right end.
const MOST_ATTEMPTS: u32 = 32;

/// Names that the kernel prints for a number, or for its bits joined by `|`.
type Names = &'static [(&'static str, u64)];

/// The values of Linux 4.14 and later. Before it, `x` was a dead task and `N` made a sleep idle.
/// trace-cmd prints `W` for an idle task.
const TASK_STATES: Names = &[
    ("R+", 0x100),
    ("R", 0),
    ("S", 1),
    ("D|K|N", 0x80),
    ("D|N", 0x80),
    ("D|K", 2),
    ("D|W", 2),
    ("D", 2),
    ("T", 4),
    ("t", 8),
    ("X", 0x10),
    ("x", 0x10),
    ("Z", 0x20),
    ("P", 0x40),
    ("I", 0x80),
    ("W", 0x80),
    ("K", 0),
    ("N", 0),
];
const HRTIMER_MODES: Names = &[("ABS", 0), ("REL", 1), ("PINNED", 2), ("SOFT", 4), ("HARD", 8)];
const TIMER_FLAGS: Names =
    &[("M", 1 << 18), ("D", 1 << 19), ("P", 1 << 20), ("I", 1 << 21), ("", 0)];
const CLOCKS: Names =
    &[("CLOCK_REALTIME", 0), ("CLOCK_MONOTONIC", 1), ("CLOCK_BOOTTIME", 7), ("CLOCK_TAI", 11)];
const IO_CLASSES: Names = &[("none", 0), ("rt", 1), ("be", 2), ("idle", 3), ("invalid", 7)];
const IRQ_RESULTS: Names = &[("unhandled", 0), ("handled", 1)];
const TIMERLAT_CONTEXTS: Names = &[("irq", 0), ("thread", 1), ("user-ret", 2)];
const TICK_DEPENDENCIES: Names = &[
    ("NONE", 0),
    ("POSIX_TIMER", 1),
    ("PERF_EVENTS", 2),
    ("SCHED", 4),
    ("CLOCK_UNSTABLE", 8),
    ("RCU_EXP", 32),
    ("RCU", 16),
];
const BOOLEANS: Names = &[("false", 0), ("true", 1), ("end", 0), ("begin", 1)];
/// What the kernel prints for a pointer that is null, or that it will not show.
const HIDDEN_POINTERS: Names =
    &[("(null)", 0), ("(nil)", 0), ("(____ptrval____)", 0), ("(ptrval)", 0)];

#[derive(Clone, Copy)]
enum Kind {
    Integer,
    Hex,
    Named(Names),
    /// What is to be taken from the previous number.
    Before,
    Text,
    Symbol,
    Arguments,
}

struct Step {
    kind: Kind,
    /// The place among the fields.
    field: Option<usize>,
    factor: u64,
    /// The text that follows.
    literal: &'static [u8],
    /// An optional part joins two literals.
    is_literal_only: bool,
}

pub(super) struct Template {
    start: &'static [u8],
    steps: Vec<Step>,
    pub fields: Vec<(&'static str, FieldType)>,
}

/// What a template found in a text.
#[derive(Default)]
pub(super) struct Found<'a> {
    /// By step.
    numbers: [u64; 16],
    texts: [&'a [u8]; 16],
    arguments: [u64; SYSTEM_CALL_ARGUMENTS],
    attempts: u32,
}

impl Template {
    /// One template for each choice of optional parts, the fullest first.
    pub fn compile(pattern: &'static str) -> Vec<Self> {
        let parts: Vec<_> = pattern.split("<?").flat_map(|part| part.split("?>")).collect();
        let choices = (0..1u32 << (parts.len() / 2)).map(|left_out| {
            let is_kept =
                |index: &usize| index.is_multiple_of(2) || left_out >> (index / 2) & 1 == 0;
            Self::from_parts((0..parts.len()).filter(is_kept).map(|index| parts[index]))
        });
        choices.collect()
    }

    fn from_parts(parts: impl Iterator<Item = &'static str>) -> Self {
        let mut template = Self { start: b"", steps: Vec::new(), fields: Vec::new() };
        for part in parts {
            let mut pieces = part.split('{');
            template.add_literal(pieces.next().unwrap_or_default());
            for piece in pieces {
                let (field, literal) = piece.split_once('}').expect("a field is closed");
                template.add_field(field);
                template.add_literal(literal);
            }
        }
        template
    }

    fn add_literal(&mut self, literal: &'static str) {
        let literal = literal.as_bytes();
        match self.steps.last_mut() {
            _ if literal.is_empty() => {}
            None if self.start.is_empty() => self.start = literal,
            Some(last) if last.literal.is_empty() => last.literal = literal,
            _ => {
                let (kind, field) = (Kind::Integer, None);
                self.steps.push(Step { kind, field, factor: 1, literal, is_literal_only: true });
            }
        }
    }

    fn add_field(&mut self, field: &'static str) {
        let (name, kind) = field.split_once(':').expect("a field has a kind");
        let (kind, factor) = kind.split_once('*').unwrap_or((kind, "1"));
        let (kind, field_type) = match kind {
            "d" => (Kind::Integer, FieldType::I32),
            "u" => (Kind::Integer, FieldType::U32),
            "ld" => (Kind::Integer, FieldType::I64),
            "lu" => (Kind::Integer, FieldType::U64),
            "x" => (Kind::Hex, FieldType::Address),
            "s" => (Kind::Text, FieldType::Text),
            "comm" => (Kind::Text, FieldType::Comm),
            "symbol" => (Kind::Symbol, FieldType::Address),
            "before" => (Kind::Before, FieldType::U64),
            "arguments" => (Kind::Arguments, FieldType::Words(SYSTEM_CALL_ARGUMENTS as u8)),
            "state" => (Kind::Named(TASK_STATES), FieldType::I64),
            "mode" => (Kind::Named(HRTIMER_MODES), FieldType::U32),
            "timer_flags" => (Kind::Named(TIMER_FLAGS), FieldType::U32),
            "clock" => (Kind::Named(CLOCKS), FieldType::I32),
            "io_class" => (Kind::Named(IO_CLASSES), FieldType::U32),
            "irq_result" => (Kind::Named(IRQ_RESULTS), FieldType::I32),
            "context" => (Kind::Named(TIMERLAT_CONTEXTS), FieldType::I32),
            "tick_dependency" => (Kind::Named(TICK_DEPENDENCIES), FieldType::I32),
            "bool" => (Kind::Named(BOOLEANS), FieldType::U32),
            other => unreachable!("no field has the kind {other}"),
        };
        let field = (name != "_").then(|| {
            self.place_of(name).unwrap_or_else(|| {
                self.fields.push((name, field_type));
                self.fields.len() - 1
            })
        });
        let factor = factor.parse().expect("a factor is a number");
        self.steps.push(Step { kind, field, factor, literal: b"", is_literal_only: false });
    }

    pub fn place_of(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.0 == name)
    }

    /// With `allows_more`, words may follow that a vendor's kernel or `report -w` adds.
    #[inline]
    pub fn matches<'a>(&self, text: &'a [u8], allows_more: bool, found: &mut Found<'a>) -> bool {
        let mut text = Scanner(text);
        found.attempts = 0;
        eat_literal(&mut text, self.start) && self.match_from(0, text, allows_more, found).is_some()
    }

    fn match_from<'a>(
        &self,
        first: usize,
        mut text: Scanner<'a>,
        allows_more: bool,
        found: &mut Found<'a>,
    ) -> Option<()> {
        for (index, step) in self.steps.iter().enumerate().skip(first) {
            found.numbers[index] = match step.kind {
                _ if step.is_literal_only => 0,
                Kind::Integer => text.integer()?,
                Kind::Hex => text.hex().or_else(|| scan_names(&mut text, HIDDEN_POINTERS))?,
                Kind::Named(names) => text.integer().or_else(|| scan_names(&mut text, names))?,
                Kind::Before => found.numbers[index - 1].wrapping_sub(text.integer()?),
                Kind::Arguments => {
                    for argument in &mut found.arguments {
                        text.eat(b", ");
                        *argument = text.hex()?;
                    }
                    0
                }
                Kind::Text | Kind::Symbol => {
                    return self.match_text(index, text.0, allows_more, found);
                }
            };
            eat_literal(&mut text, step.literal).then_some(())?;
        }
        let is_addition = |word: &[u8]| word.contains(&b'=') || word == b"Latency:";
        (text.0.is_empty() || allows_more && text.blanks() > 0 && is_addition(text.word()))
            .then_some(())
    }

    /// Tries each place at which the string of step `index` could end.
    fn match_text<'a>(
        &self,
        index: usize,
        text: &'a [u8],
        allows_more: bool,
        found: &mut Found<'a>,
    ) -> Option<()> {
        let step = &self.steps[index];
        let is_valid = |text| !matches!(step.kind, Kind::Symbol) || place::is_place(text);
        let Some(&first) = step.literal.first() else {
            found.texts[index] = text;
            return is_valid(text).then_some(());
        };
        for end in (0..text.len()).filter(|&end| text[end] == first) {
            let mut rest = Scanner(&text[end..]);
            if !eat_literal(&mut rest, step.literal) {
                found.attempts += u32::from(end > 0 && text[end - 1] == b' ');
            } else if is_valid(&text[..end])
                && self.match_from(index + 1, rest, allows_more, found).is_some()
            {
                found.texts[index] = &text[..end];
                return Some(());
            } else {
                found.attempts += 1;
            }
            if found.attempts > MOST_ATTEMPTS {
                break;
            }
        }
        None
    }

    /// The event's text, and then the value of each field.
    #[inline]
    pub fn values<'a>(
        &self,
        printed: &'a [u8],
        found: &'a Found<'_>,
        writer: &mut Writer,
    ) -> [FieldValue<'a>; MOST_FIELDS + 1] {
        let mut values = [FieldValue::Number(0); MOST_FIELDS + 1];
        values[0] = FieldValue::Text(printed);
        for (index, step) in self.steps.iter().enumerate() {
            let Some(value) = step.field.map(|field| &mut values[field + 1]) else { continue };
            *value = match (step.kind, *value) {
                (Kind::Text, _) => FieldValue::Text(found.texts[index]),
                (Kind::Symbol, _) => place::address(found.texts[index], writer).into(),
                (Kind::Arguments, _) => FieldValue::Numbers(&found.arguments),
                (_, FieldValue::Number(sum)) => {
                    sum.wrapping_add(found.numbers[index].wrapping_mul(step.factor)).into()
                }
                (_, other) => other,
            };
        }
        values
    }
}

#[inline]
fn eat_literal(text: &mut Scanner<'_>, literal: &[u8]) -> bool {
    let is_whole = text.eat(literal)
        || literal
            .iter()
            .all(|&byte| if is_blank(byte) { text.blanks() > 0 } else { text.eat(&[byte]) });
    if literal.ends_with(b" ") {
        text.blanks();
    }
    is_whole
}

fn scan_names(text: &mut Scanner<'_>, names: Names) -> Option<u64> {
    let mut bits = 0;
    loop {
        bits |= names.iter().find(|(name, _)| text.eat(name.as_bytes()))?.1;
        if !text.eat(b"|") {
            // Old kernels mark any state of a preempted task.
            text.eat(b"+");
            return Some(bits);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::known::{KNOWN, UNNAMED};
    use super::*;

    #[test]
    fn every_pattern_compiles_within_the_limits() {
        let named = KNOWN.iter().flat_map(|(_, _, patterns)| patterns.iter());
        for pattern in named.chain(UNNAMED.iter().map(|(_, pattern)| pattern)) {
            for template in Template::compile(pattern) {
                assert!(template.fields.len() <= MOST_FIELDS, "{pattern}");
                assert!(template.steps.len() <= Found::default().numbers.len(), "{pattern}");
            }
        }
    }
}
