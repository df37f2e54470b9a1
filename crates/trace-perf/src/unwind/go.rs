//! Rules from the frame sizes that a Go program carries for its own runtime.

use super::rule::{CFA, Rule, Value};
use super::{Arch, Plan};
use crate::symbols::Code;

/// `None` outside Go's own code.
pub(super) fn plan(code: &Code, arch: Arch, address: u64) -> Option<Plan> {
    let function = code.go_function_at(address)?;
    // These two leave the goroutine for good, and start afresh on the thread's stack.
    if function.is_outermost || matches!(function.name, "runtime.mcall" | "runtime.morestack") {
        return Some(Plan::Outermost);
    }
    if function.switches_stack {
        return Some(Plan::OtherStack);
    }
    let (size, word) = (i64::from(function.frame_size(address)?), i64::from(arch.word_size()));
    let stack_pointer = arch.stack_pointer();
    let (size, return_address) = match arch.link_register() {
        None => (size + word, Value::Stored(CFA, -word)),
        Some(link) if size == 0 => (0, Value::Register(link, 0)),
        Some(_) => (size, Value::Stored(stack_pointer, 0)),
    };
    let rule = Rule::inferred(Value::Register(stack_pointer, size), return_address, Vec::new());
    Some(Plan::Rules(vec![Rule { is_inferred: false, ..rule }]))
}
