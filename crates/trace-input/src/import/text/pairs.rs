//! The fields of an event for which there is no pattern, where its text names them.

use super::place;
use super::scan::{Scanner, is_blank, is_name_byte, split_once};
use crate::import::{FieldType, FieldValue, Writer};

/// An event with more keeps only its text.
const MOST_FIELDS: usize = 40;

/// An event's text, and the fields found in it.
pub(super) struct Pairs<'a> {
    keys: [(&'a [u8], FieldType); MOST_FIELDS],
    values: [FieldValue<'a>; MOST_FIELDS],
    count: usize,
}

impl<'a> Pairs<'a> {
    /// Starts with the text as it was printed.
    #[inline]
    pub fn new(printed: &'a [u8]) -> Self {
        Self {
            keys: [(b"common_text", FieldType::Printed); MOST_FIELDS],
            values: [FieldValue::Text(printed); MOST_FIELDS],
            count: 1,
        }
    }

    pub fn keys(&self) -> &[(&'a [u8], FieldType)] {
        &self.keys[..self.count]
    }

    pub fn values(&self) -> &[FieldValue<'a>] {
        &self.values[..self.count]
    }

    #[inline]
    pub fn push(
        &mut self,
        key: &'a [u8],
        field_type: FieldType,
        value: FieldValue<'a>,
    ) -> Option<()> {
        *self.keys.get_mut(self.count)? = (key, field_type);
        self.values[self.count] = value;
        self.count += 1;
        Some(())
    }

    /// Drops the fields, and makes the whole text the only one.
    pub fn keep_only_text(&mut self) {
        self.count = 1;
        self.push(b"text", FieldType::Text, self.values[0]);
    }

    /// `a=1 b=two words c="x y=z"`. What comes before the first name is the field `text`.
    pub fn read_assignments(&mut self, text: &'a [u8]) -> Option<()> {
        let (mut key, mut value_start, mut searched) = (None, 0, 0);
        while let Some(sign) = memchr::memchr(b'=', &text[searched..]).map(|at| searched + at) {
            let length =
                text[searched..sign].iter().rev().take_while(|&&byte| is_name_byte(byte)).count();
            let start = sign - length;
            searched = sign + 1;
            let is_word = start == 0 || start > value_start && b" \t,".contains(&text[start - 1]);
            if length == 0 || !is_word || text[start].is_ascii_digit() {
                continue;
            }
            self.push_assignment(key, &text[value_start..start])?;
            (key, value_start) = (Some(&text[start..sign]), sign + 1);
            if let [b'"', rest @ ..] = &text[searched..] {
                searched += split_once(rest, b"\" ").map_or(rest.len(), |(inner, _)| inner.len());
            }
        }
        self.push_assignment(key, &text[value_start..])
    }

    fn push_assignment(&mut self, key: Option<&'a [u8]>, value: &'a [u8]) -> Option<()> {
        let value = value.trim_ascii();
        let value = value.strip_suffix(b",").unwrap_or(value);
        match key {
            None if value.is_empty() => Some(()),
            None => self.push(b"text", FieldType::Text, FieldValue::Text(value)),
            // Such a name would pass for one of the fields that all events have.
            Some(key) if key.starts_with(b"common_") => None,
            Some(key) => self.push(key, FieldType::Inferred, inferred(value)),
        }
    }

    /// `fd: 3, buf: 0x7ffe0bab`, in hexadecimal. The `verbose` option puts a type before each name.
    #[inline]
    pub fn read_arguments(&mut self, text: &'a [u8]) -> Option<()> {
        let mut text = Scanner(text);
        while !text.0.is_empty() {
            let declaration = text.take_while(|byte| byte != b':');
            let name = declaration.rsplit(|&byte| !is_name_byte(byte)).next()?;
            text.expect(b": ")?;
            self.push(name, FieldType::U64, text.hex()?.into())?;
            // Linux 6.19 adds the string or the bytes that a pointer leads to.
            if text.peek().is_some_and(is_blank) {
                text.0 = split_once(text.0, b", ").map_or(b"", |(_, rest)| rest);
            } else if !text.0.is_empty() {
                text.expect(b", ")?;
            }
        }
        Some(())
    }

    /// A probe's `(PLACE)` or `(CALLER <- FUNCTION)`. Gives its system and the text that follows.
    pub fn read_probe(
        &mut self,
        text: &'a [u8],
        writer: &mut Writer,
    ) -> Option<(&'static str, &'a [u8])> {
        let (inner, rest) = split_once(text.strip_prefix(b"(")?, b")")?;
        let address = |text: &[u8]| {
            let mut digits = Scanner(text);
            digits.hex().filter(|_| digits.0.is_empty() && text.len() > 3)
        };
        let is_site =
            |text| address(text).is_some() || place::is_place(text) && text.contains(&b'+');
        let places: &[(&[u8], _)] = match split_once(inner, b" <- ") {
            Some((caller, function)) if place::is_place(caller) && place::is_place(function) => {
                &[(b"__probe_func", function), (b"__probe_ret_ip", caller)]
            }
            None if is_site(inner) => &[(b"__probe_ip", inner)],
            _ => return None,
        };
        for (key, text) in places {
            let address = address(text).unwrap_or_else(|| place::address(text, writer));
            self.push(key, FieldType::Address, address.into())?;
        }
        let is_in_user_space = address(places[0].1).is_some_and(|address| address >> 63 == 0);
        Some((if is_in_user_space { "uprobes" } else { "kprobes" }, rest))
    }
}

#[inline]
fn inferred(text: &[u8]) -> FieldValue<'_> {
    if let [b'"', inner @ .., b'"'] = text {
        return FieldValue::Text(inner);
    }
    // With this many digits, a leading zero means octal or hexadecimal.
    let is_padded = matches!(text, [b'0', b'0'..=b'9', _, _, ..]);
    let mut rest = Scanner(text);
    match (rest.integer(), rest.0) {
        (Some(number), b"" | b" [ns]") if !is_padded => FieldValue::Spelled(number, text),
        _ => FieldValue::Text(text),
    }
}
