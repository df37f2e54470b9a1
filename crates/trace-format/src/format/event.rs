//! The format of one type of event.

use std::num::NonZeroU64;
use std::sync::{Arc, OnceLock};

use super::declaration::Declaration;
use super::{Abi, Field, FieldKind, FieldMeaning, FormatError, ProbeNote};
use crate::print::Compiled;

/// Far more than any kernel declares; fields are found by searching, so their number needs a bound.
const MAX_FIELDS: usize = 1024;
const PRINT_FORMAT_LABEL: &str = "print fmt:";

/// The kernel's description of one type of event: its fields and how to print them.
///
/// A file holds thousands and uses a few, so all but the name and the id is
/// parsed on first use.
#[derive(Debug, Clone)]
pub struct EventFormat {
    id: u16,
    name: Box<str>,
    system: Box<str>,
    abi: Abi,
    text: Box<[u8]>,
    note: Option<Box<ProbeNote>>,
    layout: OnceLock<Box<Layout>>,
    compiled: Compiled,
    /// The kernel's `HZ`, shared by the formats of one table.
    pub(super) tick_rate: Option<Arc<OnceLock<NonZeroU64>>>,
}

#[derive(Debug, Clone)]
struct Layout {
    common: Vec<Field>,
    own: Vec<Field>,
    /// Fields that a probe has only to say whether others have a value.
    guards: Vec<Field>,
    pid: Option<Field>,
    flags: Option<Field>,
    preempt_count: Option<Field>,
    print_format: Box<str>,
}

impl EventFormat {
    /// Parses the text of `events/SYSTEM/EVENT/format`.
    pub fn parse(system: &str, text: &[u8], abi: Abi) -> Result<Self, FormatError> {
        let name = header(text, "name:").ok_or(FormatError::MissingName)?;
        let id = header(text, "ID:").and_then(|id| id.parse().ok());
        Ok(Self {
            id: id.ok_or_else(|| FormatError::BadId { event: name.into() })?,
            name: name.into(),
            system: system.into(),
            abi,
            text: text.into(),
            note: None,
            layout: OnceLock::new(),
            compiled: Compiled::default(),
            tick_rate: None,
        })
    }

    /// The number in the `common_type` field of its records.
    #[inline]
    pub fn id(&self) -> u16 {
        self.id
    }

    /// The event's name, such as `sched_switch`.
    #[inline]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The event's system, such as `sched`.
    #[inline]
    pub fn system(&self) -> &str {
        &self.system
    }

    /// Whether its fields say little without the file's tables, so that its text must go with them.
    #[doc(hidden)]
    pub fn is_opaque(&self) -> bool {
        self.system() == "ftrace" && ["bprint", "bputs", "blktrace"].contains(&self.name())
    }

    /// The ABI of the kernel that it describes.
    #[inline]
    pub fn abi(&self) -> Abi {
        self.abi
    }

    /// The text that it was parsed from.
    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// The C source after `print fmt:`.
    pub fn print_format(&self) -> &str {
        &self.layout().print_format
    }

    /// The event's own fields, in the format's order.
    #[inline]
    pub fn fields(&self) -> &[Field] {
        &self.layout().own
    }

    /// The fields that every event starts with.
    pub fn common_fields(&self) -> &[Field] {
        &self.layout().common
    }

    /// The own or common field called `name`. This searches: do it once, not for each record.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields().iter().chain(self.common_fields()).find(|field| field.name() == name)
    }

    /// The record's `common_pid`.
    #[inline]
    pub fn pid(&self, data: &[u8]) -> Option<i32> {
        self.layout().pid.as_ref()?.u64(data).map(|pid| pid as i32)
    }

    /// The record's `common_flags`.
    #[inline]
    pub fn flags(&self, data: &[u8]) -> Option<u8> {
        self.layout().flags.as_ref()?.u64(data).map(|flags| flags as u8)
    }

    /// The record's `common_preempt_count`.
    #[inline]
    pub fn preempt_count(&self, data: &[u8]) -> Option<u8> {
        self.layout().preempt_count.as_ref()?.u64(data).map(|count| count as u8)
    }

    /// Gives a probe's fields their true types, in values and in text.
    pub fn set_probe_note(&mut self, note: ProbeNote) {
        self.note = Some(Box::new(note));
        self.layout = OnceLock::new();
        self.compiled = Compiled::default();
    }

    /// The note that [`set_probe_note`](Self::set_probe_note) gave.
    pub(crate) fn probe_note(&self) -> Option<&ProbeNote> {
        self.note.as_deref()
    }

    /// Whether the event is a kprobe, a uprobe or their return form.
    pub(crate) fn is_probe(&self) -> bool {
        is_probe(self.fields())
    }

    pub(crate) fn guards(&self) -> &[Field] {
        &self.layout().guards
    }

    pub(crate) fn tick_rate(&self) -> Option<NonZeroU64> {
        self.tick_rate.as_ref()?.get().copied()
    }

    #[inline]
    pub(crate) fn compiled(&self) -> &Compiled {
        &self.compiled
    }

    #[inline]
    fn layout(&self) -> &Layout {
        self.layout.get_or_init(|| Box::new(self.parse_layout()))
    }

    fn parse_layout(&self) -> Layout {
        let text = String::from_utf8_lossy(&self.text);
        let (declarations, print_format) =
            text.split_once(PRINT_FORMAT_LABEL).unwrap_or((&text, ""));
        let mut common: Vec<Field> = declarations
            .lines()
            .filter_map(Declaration::parse)
            .take(MAX_FIELDS)
            .map(|declaration| Field::declared(&declaration, self.abi))
            .collect();
        let mut own = common.split_off(count_common(declarations, &common));
        mark_bitmasks(&mut own, print_format);
        if self.system() == "ftrace" {
            correct_tracer_fields(self.name(), &mut own);
        }
        if is_probe(&own) {
            own.iter_mut().for_each(Field::allow_faults);
        }
        let guards = self.note.as_ref().map(|note| apply_note(note, &mut own, self.abi));
        let find = |name| common.iter().find(|field| field.name() == name).cloned();
        Layout {
            pid: find("common_pid"),
            flags: find("common_flags"),
            preempt_count: find("common_preempt_count"),
            print_format: print_format
                .trim_matches(|c: char| c.is_whitespace() || c == '\0')
                .into(),
            common,
            own,
            guards: guards.unwrap_or_default(),
        }
    }
}

fn is_probe(fields: &[Field]) -> bool {
    fields.first().is_some_and(|field| field.name().starts_with("__probe_"))
}

fn header<'a>(text: &'a [u8], label: &str) -> Option<&'a str> {
    let mut lines = text.split(|&byte| byte == b'\n').take(4);
    let value = lines.find_map(|line| line.trim_ascii_start().strip_prefix(label.as_bytes()))?;
    str::from_utf8(value.trim_ascii()).ok().filter(|value| !value.is_empty())
}

/// An event's own field may be called `common_…` too; an empty line ends the true ones.
fn count_common(declarations: &str, fields: &[Field]) -> usize {
    let before_gap = declarations
        .lines()
        .skip_while(|line| Declaration::parse(line).is_none())
        .take_while(|line| !line.trim().is_empty());
    fields
        .iter()
        .zip(before_gap)
        .take_while(|(field, _)| field.name().starts_with("common_"))
        .count()
}

/// A bitmask is declared as a plain array; only the print format tells them apart.
fn mark_bitmasks(fields: &mut [Field], print_format: &str) {
    for field in
        fields.iter_mut().filter(|field| field.is_dynamic() && field.kind() == FieldKind::Array)
    {
        if ["bitmask", "cpumask"]
            .iter()
            .any(|helper| print_format.contains(&format!("_{helper}({})", field.name())))
        {
            field.set_kind(FieldKind::Bitmask);
        }
    }
}

/// The tracers' own formats are written by hand, and some do not match their records.
fn correct_tracer_fields(event: &str, fields: &mut [Field]) {
    if event == "funcgraph_exit" {
        allow_packed_records(fields);
    }
    for field in fields {
        match (event, field.name()) {
            ("kernel_stack" | "user_stack", "caller") => field.make_trailing_words(),
            ("raw_data", "buf") => field.set_kind(FieldKind::Bytes),
            _ => {}
        }
    }
}

/// Some 32-bit kernels pack the record, but align its 64-bit times in the format.
fn allow_packed_records(fields: &mut [Field]) {
    let (Some(first), Some(last)) = (fields.first(), fields.last()) else {
        return;
    };
    let declared_end = last.offset() + last.size();
    let mut packed = first.offset();
    for field in fields {
        if packed < field.offset() {
            field.set_packed_offset(packed, declared_end);
        }
        packed = packed.saturating_add(field.size());
    }
}

/// Gives the guards, which it takes out of `fields`.
fn apply_note(note: &ProbeNote, fields: &mut Vec<Field>, abi: Abi) -> Vec<Field> {
    let mut guards: Vec<Field> = Vec::new();
    // An enum's names go by the value with its sign, so that comes first.
    let (signs, others): (Vec<_>, Vec<_>) = note
        .fields
        .iter()
        .take(MAX_FIELDS)
        .partition(|noted| matches!(noted.meaning, FieldMeaning::SignedBits(_)));
    for noted in signs.into_iter().chain(others) {
        let mut guard = None;
        if let FieldMeaning::UnavailableIf(name) = &noted.meaning {
            guards.extend(fields.extract_if(.., |field| field.name() == name));
            guard = guards.iter().find(|guard| guard.name() == name).map(Field::offset);
        }
        match (fields.iter_mut().find(|field| field.name() == noted.name), guard) {
            (Some(field), Some(guard)) => field.set_guard(guard),
            (Some(field), None) => field.set_meaning(&noted.meaning),
            (None, _) if noted.meaning == FieldMeaning::Unavailable => {
                fields.push(Field::absent(&noted.name, abi))
            }
            (None, _) => {}
        }
    }
    guards
}
