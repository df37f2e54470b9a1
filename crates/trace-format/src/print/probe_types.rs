//! Changes a probe's compiled format, so that its values print with their true types.

use super::program::{Action, Literal, Step, Steps};
use crate::format::{EventFormat, Field, FieldKind, FieldMeaning, Value};

pub(super) fn apply(steps: &mut Steps, format: &EventFormat) {
    let fields = format.fields();
    for step in &mut steps.steps {
        match step.field {
            Some(index) => retype(step, index, format),
            None => hide_guard(step, format.guards()),
        }
    }
    let is_absent = |field: &&Field| field.kind() == FieldKind::Unavailable && field.size() == 0;
    for field in fields.iter().filter(is_absent) {
        let parts = [steps.tail.bytes(), b" ", field.name().as_bytes(), b"=", Value::UNAVAILABLE];
        steps.tail = Literal::new(&parts.concat());
    }
}

fn retype(step: &mut Step, index: usize, format: &EventFormat) {
    let field = &format.fields()[index];
    let mut notes = format.probe_note().into_iter().flat_map(|note| &note.fields);
    let before_prefix = step.literal.bytes().strip_suffix(b"0x").map(Literal::new);
    if field.is_retyped() {
        step.action = Action::Typed(index);
    } else if notes.any(|note| note.name == field.name() && note.meaning == FieldMeaning::Size) {
        step.action = Action::Size(index);
    } else if field.is_dynamic() && field.kind() == FieldKind::String {
        step.action = Action::ProbedString(index);
    } else if field.is_guarded() && before_prefix.is_some() {
        step.action = Action::Prefixed(step.action.clone().into());
    } else {
        return;
    }
    if let Some(literal) = before_prefix {
        step.literal = literal;
    }
}

fn hide_guard(step: &mut Step, guards: &[Field]) {
    let literal = step.literal.bytes();
    let label = literal.strip_suffix(b"0x").unwrap_or(literal).strip_suffix(b"=");
    let before = |guard: &Field| label?.strip_suffix(guard.name().as_bytes())?.strip_suffix(b" ");
    if let Some(before) = guards.iter().find_map(before) {
        (step.literal, step.action) = (Literal::new(before), Action::Hidden);
    }
}
