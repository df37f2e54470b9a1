//! Rules for code that a runtime has generated. The recording has neither its instructions nor
//! unwind tables, so a rule rests on what the runtime is known to do, or on what the stack shows.

use std::cell::{Cell, RefCell};

use rustc_hash::FxHashSet;

use super::frame_pointer::{framed, frameless};
use super::rule::{CFA, Registers, Rule, Stack, Value};
use super::{Arch, FramePc, Plan, Unwinder, v8};
use crate::symbols::Object;

pub(super) const RBP: u8 = 6;
/// What else an x86-64 function must keep for its caller. Where generated code puts them is unknown.
const PRESERVED: [u8; 5] = [3, 12, 13, 14, 15];

/// What the stacks so far have shown of an object's generated code.
#[derive(Default)]
pub(crate) struct Runtime {
    pub(super) is_v8: Cell<bool>,
    /// Return addresses, each with the size that its function's frame had at that call.
    pub(super) calls: RefCell<FxHashSet<(u64, u64)>>,
}

/// An x86-64 function without unwind tables, as it stands on the stack.
pub(super) struct Activation<'a> {
    pub unwinder: &'a Unwinder<'a>,
    pub registers: &'a Registers,
    pub stack: &'a Stack<'a>,
    pub place: FramePc,
    pub sp: u64,
    pub rbp: u64,
}

/// What kind of instruction a return address follows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Call {
    Direct,
    Indirect,
    /// The address is inside generated code, which cannot be read.
    Generated,
}

/// `plan` is that of one of V8's builtins, or `None` outside any file.
pub(super) fn rule(
    unwinder: &Unwinder<'_>,
    plan: Option<&Plan>,
    registers: &Registers,
    stack: &Stack<'_>,
    place: FramePc,
) -> Option<Rule> {
    let (arch, inside) = (stack.arch, place.inside(stack.arch));
    let object = &unwinder.space?.find(inside)?.object;
    let activation = || {
        let (sp, rbp) = (registers.get(arch.stack_pointer())?, registers.get(RBP)?);
        (arch == Arch::X86_64).then_some(Activation { unwinder, registers, stack, place, sp, rbp })
    };
    if let Some(Plan::Builtin(builtin)) = plan {
        return v8::rule(&activation()?, object, v8::Code::Builtin(*builtin));
    }
    let function = object.generated(unwinder.finder)?.find(inside);
    if let Some((function, position)) = function.filter(|(it, _)| it.name.starts_with("py::")) {
        return python(registers, arch, place.interrupted.then_some(position), function.size);
    }
    let (activation, is_v8) = (activation()?, &object.runtime.is_v8);
    let function = function.map(|(function, position)| (&*function.name, position));
    is_v8.set(is_v8.get() || v8::is_running(&activation, function.map(|(name, _)| name)));
    if is_v8.get() {
        return v8::rule(&activation, object, v8::Code::named(function));
    }
    unknown_runtime(&activation, function.map(|(_, position)| position))
}

/// CPython's trampoline takes 16 bytes of stack, calls the interpreter and returns.
fn python(registers: &Registers, arch: Arch, stopped_at: Option<u64>, size: u64) -> Option<Rule> {
    const X29: u8 = 29;
    let stack_pointer = arch.stack_pointer();
    // Its size tells whether it begins with a landing pad, or signs its return address.
    let (first, last) = match (arch, size) {
        (Arch::X86_64, 8 | 11) => (0, size - 1),
        (Arch::X86_64, 12 | 15) => (4, size - 1),
        (Arch::Arm64, 20) => (0, 16),
        (Arch::Arm64, 28) => (4, 20),
        (Arch::X86_64 | Arch::Arm64, _) if stopped_at.is_none() => (0, 0),
        _ => return None,
    };
    if stopped_at.is_some_and(|position| position <= first || position >= last) {
        return frameless(arch);
    }
    if arch == Arch::Arm64 {
        return framed(stack_pointer, 16, X29);
    }
    // Some versions push the frame pointer, and the others leave the word empty.
    if registers.get(RBP) == registers.get(stack_pointer) {
        return framed(stack_pointer, 16, RBP);
    }
    Some(Rule::inferred(Value::Register(stack_pointer, 16), Value::Stored(CFA, -8), Vec::new()))
}

/// If the frame pointer were a caller's, a return address would lie between it and the top.
fn unknown_runtime(function: &Activation<'_>, position: Option<u64>) -> Option<Rule> {
    const LARGEST_FRAME: u64 = 4096;
    let Activation { stack, place, sp, rbp, .. } = *function;
    if place.interrupted {
        // Code in a file has no other way to call generated code.
        let is_leaf = function.call_before(stack.word(sp)?) == Some(Call::Indirect);
        if is_leaf || position == Some(0) {
            return function.return_from(0);
        }
    }
    rbp.checked_sub(sp).filter(|&size| size < LARGEST_FRAME)?;
    for slot in (sp..rbp).step_by(8) {
        if function.call_before(stack.word(slot)?).is_some() {
            return None;
        }
    }
    function.call_before(stack.word(rbp.checked_add(8)?)?)?;
    function.by_frame_pointer()
}

impl Activation<'_> {
    /// `None` if no function could return to `address`.
    pub(super) fn call_before(&self, address: u64) -> Option<Call> {
        let caller = FramePc { pc: address, interrupted: false };
        if let Some(names) = self.object_at(address)?.generated(self.unwinder.finder) {
            let is_inside = names.is_empty() || names.find(address).is_some_and(|(_, at)| at > 0);
            return is_inside.then_some(Call::Generated);
        }
        let (code, caller) = self.unwinder.locate(Arch::X86_64, caller)?;
        call_ending(code.binary.elf().bytes_at(caller.pc.checked_sub(7)?)?.first_chunk()?)
    }

    pub(super) fn object_at(&self, address: u64) -> Option<&Object> {
        Some(&self.unwinder.space?.find(address)?.object)
    }

    /// For a function that has pushed `depth` bytes, and has left the frame pointer alone.
    pub(super) fn return_from(&self, depth: u64) -> Option<Rule> {
        let cfa = Value::Register(Arch::X86_64.stack_pointer(), i64::try_from(depth).ok()? + 8);
        Some(Rule::inferred(cfa, Value::Stored(CFA, -8), Vec::new()))
    }

    pub(super) fn by_frame_pointer(&self) -> Option<Rule> {
        let mut rule = framed(RBP, 16, RBP)?;
        rule.restored.extend(PRESERVED.map(|register| (register, Value::Unknown)));
        Some(rule)
    }
}

/// The call with which these bytes end.
fn call_ending(bytes: &[u8; 7]) -> Option<Call> {
    let is_indirect = |size: usize| {
        let &[0xff, operand, ref rest @ ..] = &bytes[7 - size..] else { return false };
        let (mode, base) = (operand >> 6, operand & 7);
        let has_index = mode != 3 && base == 4;
        let displacement = match mode {
            0 if base == 5 || (has_index && rest.first().is_some_and(|it| it & 7 == 5)) => 4,
            1 => 1,
            2 => 4,
            _ => 0,
        };
        operand >> 3 & 7 == 2 && rest.len() == usize::from(has_index) + displacement
    };
    if bytes[2] == 0xe8 {
        return Some(Call::Direct);
    }
    (2..=7).any(is_indirect).then_some(Call::Indirect)
}
