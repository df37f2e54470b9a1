//! One field of an event, and reading it from a record.

use std::sync::Arc;

use super::declaration::Declaration;
use super::{Abi, Array, Bitmask, Bits, FieldMeaning, Scalar, Strings, Value};

/// Which [`Value`] a field gives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FieldKind {
    /// [`Value::Signed`] or [`Value::Unsigned`]; pointers too.
    Integer,
    /// [`Value::String`].
    String,
    /// [`Value::Strings`].
    Strings,
    /// [`Value::Array`].
    Array,
    /// [`Value::Bitmask`].
    Bitmask,
    /// [`Value::Bytes`].
    Bytes,
    /// [`Value::Float`].
    Float,
    /// [`Value::Bool`].
    Bool,
    /// [`Value::Enum`], or an integer for a value without a name.
    Enum,
    /// Always [`Value::Unavailable`].
    Unavailable,
}

/// Where a field's bytes are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Storage {
    /// One value, at the offset.
    Single,
    /// An array, at the offset.
    Fixed,
    /// From the offset to the record's end.
    Trailing,
    /// `__data_loc`: the offset holds a length and a place in the record.
    Located,
    /// `__rel_loc`: the same, with the place counted from the field's end.
    Relative,
}

/// A field of an event. Every read takes a whole record, starting at
/// `common_type`, and gives `None` if the record is too short.
#[derive(Debug, Clone)]
pub struct Field {
    name: Arc<str>,
    type_name: Arc<str>,
    offset: usize,
    size: usize,
    /// The integer, unless its place or presence depends on the record.
    bits: Bits,
    /// A record shorter than this has the field at `packed_offset`.
    packed_below: usize,
    packed_offset: usize,
    element: Scalar,
    storage: Storage,
    kind: FieldKind,
    abi: Abi,
    /// A probe stores a string that it could not read without even a NUL.
    may_fault: bool,
    /// The offset of a byte that is zero where the field has a value.
    guard: Option<usize>,
    /// What a string holds beyond so many bytes belongs to the probed array's neighbours.
    max_length: u16,
    /// The bits of a `u64` that lie above a signed bit field.
    bits_above: u8,
    /// Sorted by value.
    enumerators: Arc<[(u64, Box<str>)]>,
    /// The first and last value that have each name.
    ranges: Arc<[(i64, i64, String)]>,
    /// The array is stored as text.
    is_list: bool,
}

/// The bytes before the first NUL.
#[inline]
pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

impl Field {
    pub(super) fn declared(declaration: &Declaration<'_>, abi: Abi) -> Self {
        let (storage, base) = storage_and_base_type(declaration);
        let named = Scalar::named(base, abi);
        // Synthetic events call every dynamic array signed.
        let is_unsigned_array = storage != Storage::Single && base.starts_with("unsigned");
        let signed = !is_unsigned_array
            && declaration.signed.unwrap_or(named.is_some_and(|scalar| scalar.signed));
        let element_size = match (storage, declaration.count()) {
            (Storage::Single, _) => Some(declaration.size),
            // Some old formats give a string the wrong length.
            _ if base == "char" => Some(1),
            (Storage::Fixed, Some(count @ 1..)) if declaration.size.is_multiple_of(count) => {
                Some(declaration.size / count)
            }
            _ => named.map(Scalar::bytes),
        };
        let element = element_size.and_then(|size| Scalar::sized(size, signed));
        let is_text =
            matches!(base, "char" | "const char" | "") && element.is_none_or(|it| it.size == 1);
        let kind = match (storage, element) {
            (Storage::Single, Some(_)) => FieldKind::Integer,
            (Storage::Located, _) if is_text && declaration.type_text.contains("][") => {
                FieldKind::Strings
            }
            _ if is_text => FieldKind::String,
            _ if base == "cpumask_t" => FieldKind::Bitmask,
            (_, Some(_)) => FieldKind::Array,
            (_, None) => FieldKind::Bytes,
        };
        Self {
            name: declaration.name.into(),
            type_name: [declaration.type_text, declaration.dimensions].concat().into(),
            offset: declaration.offset,
            size: declaration.size,
            bits: Bits::of(declaration.offset, declaration.size, abi)
                .filter(|_| storage == Storage::Single)
                .unwrap_or(Bits::NONE),
            packed_below: 0,
            packed_offset: 0,
            element: element.unwrap_or(Scalar::BYTE),
            storage,
            kind,
            abi,
            may_fault: false,
            guard: None,
            max_length: u16::MAX,
            bits_above: 0,
            enumerators: Arc::default(),
            ranges: Arc::default(),
            is_list: false,
        }
    }

    /// A field that the record does not hold.
    pub(super) fn absent(name: &str, abi: Abi) -> Self {
        let nothing = Declaration {
            name,
            type_text: "void",
            dimensions: "",
            offset: 0,
            size: 0,
            signed: None,
        };
        Self {
            kind: FieldKind::Unavailable,
            storage: Storage::Single,
            ..Self::declared(&nothing, abi)
        }
    }

    pub(super) fn set_kind(&mut self, kind: FieldKind) {
        self.kind = kind;
    }

    pub(super) fn allow_faults(&mut self) {
        self.may_fault = true;
    }

    pub(super) fn set_guard(&mut self, offset: usize) {
        self.guard = Some(offset);
        self.bits = Bits::NONE;
    }

    pub(super) fn make_trailing_words(&mut self) {
        self.storage = Storage::Trailing;
        self.bits = Bits::NONE;
        self.element = Scalar::word(self.abi);
        self.kind = FieldKind::Array;
    }

    pub(super) fn set_packed_offset(&mut self, offset: usize, in_records_below: usize) {
        self.packed_offset = offset;
        self.bits = Bits::NONE;
        self.packed_below = in_records_below;
    }

    pub(super) fn set_meaning(&mut self, meaning: &FieldMeaning) {
        self.kind = match (meaning, self.kind) {
            (FieldMeaning::Unavailable, _) => FieldKind::Unavailable,
            (FieldMeaning::Float, FieldKind::Integer) if self.size >= 4 => FieldKind::Float,
            (FieldMeaning::SignedBits(bits @ 1..=64), FieldKind::Integer) => {
                self.element.signed = true;
                self.bits_above = 64 - bits;
                FieldKind::Integer
            }
            (FieldMeaning::MaxLength(length), FieldKind::String) => {
                self.max_length = *length;
                FieldKind::String
            }
            (FieldMeaning::Bool, FieldKind::Integer) => FieldKind::Bool,
            (FieldMeaning::Enum(names), FieldKind::Integer) => {
                let convert = |(value, name): &(i64, String)| {
                    (self.element.wrap(*value as u64), name.as_str().into())
                };
                let mut names: Vec<(u64, Box<str>)> = names.iter().map(convert).collect();
                names.sort_by_key(|(value, _)| *value);
                names.dedup_by_key(|(value, _)| *value);
                self.enumerators = names.into();
                FieldKind::Enum
            }
            (FieldMeaning::Ranges(ranges), FieldKind::Integer) => {
                self.ranges = ranges[..].into();
                FieldKind::Enum
            }
            (&FieldMeaning::List { size, signed }, FieldKind::String) => {
                self.element = Scalar::sized(size.into(), signed).unwrap_or(Scalar::BYTE);
                self.is_list = true;
                FieldKind::Array
            }
            (_, unchanged) => unchanged,
        };
    }

    /// The field's name.
    #[inline]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The C type, such as `pid_t`, `char[16]` or `__data_loc char[]`.
    pub fn type_name(&self) -> &str {
        &self.type_name
    }

    /// The offset that the format declares.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The size that the format declares.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether the integer, or each element, is signed.
    #[inline]
    pub fn is_signed(&self) -> bool {
        self.element.signed
    }

    /// Which [`Value`] the field gives.
    #[inline]
    pub fn kind(&self) -> FieldKind {
        self.kind
    }

    /// The size of the integer or of each element; 1 where the type is unknown.
    #[inline]
    pub fn element_size(&self) -> usize {
        self.element.bytes()
    }

    /// Whether the field is declared as one pointer.
    pub(crate) fn is_pointer(&self) -> bool {
        self.storage == Storage::Single && self.type_name.contains('*')
    }

    /// Whether the field holds addresses of kernel code, going by its name.
    #[doc(hidden)]
    pub fn holds_code_address(&self) -> bool {
        ["ip", "parent_ip", "func", "retaddr", "caller", "call_site", "function", "__probe_ip"]
            .contains(&self.name())
    }

    /// Whether the field is a `__data_loc` or `__rel_loc`.
    #[inline]
    pub fn is_dynamic(&self) -> bool {
        matches!(self.storage, Storage::Located | Storage::Relative)
    }

    pub(crate) fn element(&self) -> Scalar {
        self.element
    }

    /// Whether the record holds one integer for it, whatever that stands for.
    #[inline]
    pub(crate) fn is_scalar(&self) -> bool {
        self.storage == Storage::Single && self.size == self.element.bytes()
    }

    /// Whether a probe note has changed its type.
    pub(crate) fn is_retyped(&self) -> bool {
        use FieldKind::{Bool, Enum, Float, Unavailable};
        self.bits_above > 0
            || self.is_list
            || matches!(self.kind, Float | Bool | Enum | Unavailable)
    }

    /// Whether another field says if this one has a value.
    pub(crate) fn is_guarded(&self) -> bool {
        self.guard.is_some()
    }

    /// Whether every record has the field at the declared offset.
    pub(crate) fn is_at_fixed_offset(&self) -> bool {
        self.packed_below == 0 && !self.is_guarded()
    }

    #[inline]
    fn offset_in(&self, data: &[u8]) -> Option<usize> {
        let has_value = self.guard.is_none_or(|guard| data.get(guard) == Some(&0));
        has_value.then_some(if data.len() < self.packed_below {
            self.packed_offset
        } else {
            self.offset
        })
    }

    /// The integer's bits, extended with zeros. `None` for other kinds of field.
    #[inline(always)]
    pub fn u64(&self, data: &[u8]) -> Option<u64> {
        self.bits.of_whole_field(data).or_else(|| self.u64_anywhere(data))
    }

    #[cold]
    #[inline(never)]
    fn u64_anywhere(&self, data: &[u8]) -> Option<u64> {
        if self.storage != Storage::Single {
            return None;
        }
        self.abi.uint_at(data, self.offset_in(data)?, self.size)
    }

    /// The integer, with its sign if the field has one.
    #[inline]
    pub fn i64(&self, data: &[u8]) -> Option<i64> {
        self.u64(data)
            .map(|bits| (self.element.wrap(bits) << self.bits_above) as i64 >> self.bits_above)
    }

    /// The field's bytes, wherever in the record they are.
    #[inline]
    pub fn bytes<'a>(&self, data: &'a [u8]) -> Option<&'a [u8]> {
        let rest = data.get(self.offset_in(data)?..)?;
        match self.storage {
            Storage::Single | Storage::Fixed => rest.get(..self.size),
            Storage::Trailing => Some(rest),
            Storage::Located | Storage::Relative => self.located(data, 0),
        }
    }

    /// The bytes that a dynamic field's `index`th locator points to.
    pub(crate) fn located<'a>(&self, data: &'a [u8], index: usize) -> Option<&'a [u8]> {
        if index >= self.size / 4 {
            return None;
        }
        let at = self.offset + 4 * index;
        let locator = self.abi.u32_at(data, at)? as usize;
        let base = if self.storage == Storage::Relative { at + 4 } else { 0 };
        match locator >> 16 {
            0 => Some(&[]),
            length => data.get(base + (locator & 0xffff)..)?.get(..length),
        }
    }

    /// The field's bytes before the first NUL.
    #[inline]
    pub fn string<'a>(&self, data: &'a [u8]) -> Option<&'a [u8]> {
        self.bytes(data).map(|bytes| until_nul(&bytes[..bytes.len().min(self.max_length.into())]))
    }

    /// The field's bytes as integers of [`element_size`](Self::element_size).
    #[inline]
    pub fn array<'a>(&self, data: &'a [u8]) -> Option<Array<'a>> {
        match self.is_list {
            true => Array::listed(self.string(data)?, self.element, self.abi),
            false => self.bytes(data).map(|bytes| Array::new(bytes, self.element, self.abi)),
        }
    }

    /// The field's value, typed by its declaration and by any probe note.
    #[inline]
    pub fn value<'a>(&'a self, data: &'a [u8]) -> Value<'a> {
        let integer = |value: i64| Value::integer(value as u64, self.element.signed);
        match self.kind {
            FieldKind::Integer => self.i64(data).map(integer),
            FieldKind::String if self.may_fault && self.bytes(data) == Some(&[]) => None,
            FieldKind::String => self.string(data).map(Value::String),
            FieldKind::Strings => Some(Value::Strings(Strings::new(self, data))),
            FieldKind::Array => {
                let cut_list = || self.string(data).filter(|_| self.is_list).map(Value::String);
                self.array(data).map(Value::Array).or_else(cut_list)
            }
            FieldKind::Bitmask => {
                self.bytes(data).map(|bytes| Value::Bitmask(Bitmask::new(bytes, self.abi)))
            }
            FieldKind::Bytes => self.bytes(data).map(Value::Bytes),
            FieldKind::Float => self.u64(data).map(|bits| Value::float(bits, self.size)),
            FieldKind::Bool => self.u64(data).map(|bits| Value::Bool(bits != 0)),
            FieldKind::Enum => {
                self.i64(data).map(|value| self.enumerator(value).unwrap_or(integer(value)))
            }
            FieldKind::Unavailable => None,
        }
        .unwrap_or(Value::Unavailable)
    }

    fn enumerator(&self, value: i64) -> Option<Value<'_>> {
        // Distances from the first value order signed and unsigned ranges alike.
        let is_within = |(first, last, _): &&(i64, i64, String)| {
            value.wrapping_sub(*first) as u64 <= last.wrapping_sub(*first) as u64
        };
        let name = match self.enumerators.binary_search_by_key(&(value as u64), |(value, _)| *value)
        {
            Ok(at) => &*self.enumerators[at].1,
            Err(_) => self.ranges.iter().find(is_within)?.2.as_str(),
        };
        Some(Value::Enum { name, value })
    }
}

fn storage_and_base_type<'a>(declaration: &Declaration<'a>) -> (Storage, &'a str) {
    let base = declaration.type_text.split('[').next().unwrap_or_default().trim();
    if let Some(base) = base.strip_prefix("__data_loc") {
        (Storage::Located, base.trim())
    } else if let Some(base) = base.strip_prefix("__rel_loc") {
        (Storage::Relative, base.trim())
    } else if declaration.size == 0 {
        (Storage::Trailing, base)
    } else if !declaration.dimensions.is_empty() || declaration.type_text.contains('[') {
        (Storage::Fixed, base)
    } else {
        (Storage::Single, base)
    }
}
