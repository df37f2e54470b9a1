//! Every field by name, as `trace-cmd report -R` prints them.

use super::expression::Expr;
use super::machine::{MAX_LOCALS, Machine};
use super::program::{Action, Literal, Program, Step, Steps};
use super::{Tables, Template, number};
use crate::format::{EventFormat, Field, FieldKind, until_nul};

#[derive(Debug, Clone)]
pub(super) struct RawProgram {
    steps: Steps,
    has_locals: bool,
}

impl RawProgram {
    /// A field that the print format prints as it is keeps that conversion.
    pub fn compile(format: &EventFormat, program: Option<&Program>) -> Self {
        let mut printed =
            program.map(|program| PrintedFields { steps: &program.steps, next: Some(0) });
        let steps = format.fields().iter().enumerate().map(|(index, field)| {
            let is_plain = field.is_scalar() && !field.is_retyped();
            let step =
                printed.as_mut().filter(|_| is_plain).and_then(|printed| printed.find(index));
            let (prefix, action) = match step {
                Some(step) if step.literal.bytes().ends_with(b"0x") => ("0x", step.action.clone()),
                Some(step) => ("", step.action.clone()),
                None => by_declaration(format, index, field),
            };
            let literal = Literal::new([" ", field.name(), "=", prefix].concat().as_bytes());
            Step { literal, action, field: Some(index), behind: [index].into() }
        });
        let steps: Vec<Step> = steps.collect();
        let has_locals = steps.iter().any(|step| matches!(step.action, Action::Starred(..)));
        Self { steps: Steps { steps, tail: Literal::new(b"") }, has_locals }
    }

    pub fn run(&self, format: &EventFormat, data: &[u8], tables: Tables<'_>, out: &mut Vec<u8>) {
        let locals: &mut [_] = if self.has_locals { &mut [None; MAX_LOCALS] } else { &mut [] };
        self.steps.run(&mut Machine::new(format, data, tables, locals, out));
    }
}

/// Searches as trace-cmd does: on from the last match, and no more once a match ended the format.
struct PrintedFields<'a> {
    steps: &'a Steps,
    next: Option<usize>,
}

impl<'a> PrintedFields<'a> {
    fn find(&mut self, field: usize) -> Option<&'a Step> {
        let (next, steps) = (self.next?, &self.steps.steps);
        let at = (next..steps.len()).chain(0..next).find(|&at| steps[at].field == Some(field))?;
        self.next = (at + 1 < steps.len() || !self.steps.tail.bytes().is_empty()).then_some(at + 1);
        Some(&steps[at])
    }
}

fn by_declaration(format: &EventFormat, index: usize, field: &Field) -> (&'static str, Action) {
    if field.is_retyped() || field.kind() == FieldKind::Strings {
        return ("", Action::Typed(index));
    }
    if !field.is_scalar() {
        return ("", Action::RawArray(index));
    }
    let is_long = field.type_name().contains("long");
    let (prefix, conversion) = match (field.is_signed(), field.size()) {
        _ if field.is_pointer() => ("0x", "%llx"),
        (true, 4) if is_long => ("0x", "%x"),
        (true, 2) => ("", "%2d"),
        (true, _) => ("", "%lld"),
        (false, _) if is_long => ("0x", "%llx"),
        (false, _) => ("", "%llu"),
    };
    let action = Template::parse(conversion.as_bytes()).pieces.pop().map_or(
        Action::Typed(index),
        |(_, spec)| {
            Action::Integer(spec, spec.operand(format.abi()), Expr::Field(field.clone().into()))
        },
    );
    (prefix, action)
}

pub(super) fn write_array(field: &Field, data: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let bytes = field.bytes(data)?;
    let text = until_nul(bytes);
    let is_printable = |byte: &u8| matches!(byte, b' '..=b'~' | b'\t'..=b'\r');
    let is_text = match field.kind() {
        FieldKind::String => {
            text.iter().all(|byte| is_printable(byte) || *byte >= 0x80)
                && str::from_utf8(text).is_ok()
        }
        // An array of bytes is text only if that hides none of them.
        FieldKind::Array if field.element_size() == 1 => {
            text.iter().all(is_printable) && bytes[text.len()..].iter().all(|&byte| byte == 0)
        }
        _ => false,
    };
    if is_text {
        out.extend_from_slice(text);
    } else {
        out.extend_from_slice(b"ARRAY[");
        number::hex_bytes(out, bytes, b", ");
        out.push(b']');
    }
    Some(())
}
