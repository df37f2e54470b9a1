//! Rules for the code of V8, the JavaScript engine of node, on x86-64.
//!
//! V8 walks its own stacks by frame pointers, so a function that makes a call has a frame. The
//! innermost one may have none: small builtins never make one, and the others not at once. The frame
//! pointer is then the caller's, and following it would leave the caller out.

use super::generated::{Activation, Call};
use super::rule::Rule;
use super::{Arch, FramePc, Plan};
use crate::symbols::{self, Object};

/// How the names start that V8 writes into its map.
const NAMES: [&str; 5] = ["JS:", "LazyCompile:", "Function:", "Builtin:", "BytecodeHandler:"];
const BASELINE_PROLOGUE: &str = "BaselineOutOfLinePrologue";
/// An interpreter's frame has any size, so sizes could be learnt without end.
const MOST_CALLS_KEPT: usize = 1 << 18;

/// One of the functions that V8 brings along.
#[derive(Clone, Copy)]
pub(super) enum Builtin {
    Frameless,
    MayHaveFrame,
    /// Baseline code calls this to have its own frame made.
    MakesCallersFrame,
}

#[derive(Clone, Copy)]
pub(super) enum Code {
    Builtin(Builtin),
    /// Interpreted or baseline code, which fills every slot of its frame at once.
    Unoptimised,
    /// Compiled JavaScript, with the distance from its start if that is known.
    Compiled(Option<u64>),
}

impl Builtin {
    /// For an address that has no call frame information.
    pub(super) fn at(code: &symbols::Code, address: u64) -> Option<Self> {
        const ENTER: [u8; 4] = [0x55, 0x48, 0x89, 0xe5];
        const LEAVE: [u8; 4] = [0x48, 0x8b, 0xe5, 0x5d];
        let symbols = code.binary.symbols();
        let Some(function) = symbols.function_at(address) else {
            // A stripped library still exports V8's interface.
            let is_v8 = || symbols.named("_ZN2v87Isolate10GetCurrentEv").next().is_some();
            let is_builtin = *code.tables.holds_v8.get_or_init(is_v8) && !code.is_stub(address);
            return is_builtin.then_some(Self::MayHaveFrame);
        };
        if function.name.strip_prefix("Builtins_")? == BASELINE_PROLOGUE {
            return Some(Self::MakesCallersFrame);
        }
        let size = usize::try_from(function.size).ok()?;
        let mut windows = code.binary.elf().bytes_at(function.address)?.get(..size)?.windows(4);
        let has_frame = size == 0 || windows.any(|it| it == ENTER || it == LEAVE);
        Some(if has_frame { Self::MayHaveFrame } else { Self::Frameless })
    }
}

impl Code {
    /// Of generated code, by its name in the map.
    pub(super) fn named(function: Option<(&str, u64)>) -> Self {
        match function.and_then(|(name, _)| name.split_once(':')) {
            Some(("Builtin", BASELINE_PROLOGUE)) => Self::Builtin(Builtin::MakesCallersFrame),
            Some(("Builtin" | "BytecodeHandler", _)) => Self::Builtin(Builtin::MayHaveFrame),
            Some((_, name)) if name.starts_with(['~', '^']) => Self::Unoptimised,
            _ => Self::Compiled(function.map(|(_, position)| position)),
        }
    }
}

/// Whether generated code is V8's: by its name, or because its frames lead to a builtin.
pub(super) fn is_running(function: &Activation<'_>, name: Option<&str>) -> bool {
    if let Some(name) = name {
        return NAMES.iter().any(|kind| name.starts_with(kind));
    }
    let stack = function.stack;
    let outer = |&frame: &u64| stack.word(frame).filter(|&outer| outer > frame);
    let frames = std::iter::successors(Some(function.rbp), outer);
    let mut callers = frames.map_while(|frame| stack.word(frame.checked_add(8)?));
    let is_v8 = callers.any(|caller| is_builtin(function, caller));
    stack.was_exceeded.set(false);
    is_v8
}

pub(super) fn rule(function: &Activation<'_>, object: &Object, code: Code) -> Option<Rule> {
    let Activation { stack, place, sp, rbp, .. } = *function;
    let size = rbp.checked_sub(sp);
    if !place.interrupted {
        let mut calls = object.runtime.calls.borrow_mut();
        if calls.len() < MOST_CALLS_KEPT {
            calls.insert((place.pc, size?));
        }
        return function.by_frame_pointer();
    }
    let top = stack.word(sp)?;
    if top == rbp && is_return_address(function, stack.word(sp.checked_add(8)?)?) {
        return function.return_from(8);
    }
    let may_return = size != Some(0) && is_return_address(function, top);
    let seen = |depth| size.is_some_and(|size| was_seen(function, size, depth));
    let pushed = || (0..256).step_by(8).find(|&depth| seen(depth));
    match code {
        Code::Builtin(Builtin::MakesCallersFrame) => {
            // Until that frame is made, the caller stands as if it had been interrupted on entry.
            let is_early = is_return_address(function, stack.word(sp.checked_add(8)?)?);
            let rule = function.return_from(0).filter(|_| may_return)?;
            Some(Rule { returns_from_signal: is_early, ..rule })
        }
        Code::Builtin(Builtin::Frameless) => {
            function.return_from(if may_return { 0 } else { pushed()? })
        }
        _ if seen(0) && matches!(code, Code::Builtin(_) | Code::Compiled(None)) => {
            function.return_from(0)
        }
        Code::Builtin(_) => {
            // A builtin's frame begins with its kind, and JavaScript's with a tagged pointer.
            let is_own = size? < 8 || stack.word(rbp - 8)? & 1 == 0;
            match (is_own, may_return) {
                (true, _) => function.by_frame_pointer(),
                (false, true) => function.return_from(0),
                (false, false) => match pushed() {
                    Some(depth) => function.return_from(depth),
                    None => function.by_frame_pointer(),
                },
            }
        }
        Code::Compiled(position) if may_return => compiled(function, position, seen(0)),
        Code::Unoptimised if may_return => function.return_from(0),
        Code::Compiled(_) | Code::Unoptimised => function.by_frame_pointer(),
    }
}

/// A return address tops the stack. It is either the function's own, or was left in a slot that the
/// function has yet to use.
fn compiled(function: &Activation<'_>, position: Option<u64>, was_seen: bool) -> Option<Rule> {
    /// No slots are set aside this early.
    const PROLOGUE_SIZE: u64 = 0x1c;
    /// Holds the number of arguments while the function returns.
    const RCX: u8 = 2;
    const MOST_ARGUMENTS: u64 = 32;
    if position.is_some_and(|position| position < PROLOGUE_SIZE) {
        return function.return_from(0);
    }
    let may_be_leaving = (1..=MOST_ARGUMENTS).contains(&function.registers.get(RCX)?);
    match (may_be_leaving, was_seen) {
        (false, _) => function.by_frame_pointer(),
        (true, true) => function.return_from(0),
        (true, false) => None,
    }
}

/// Whether the word at `depth` is the return address of a call that an earlier stack showed, with
/// the frame that it had then.
fn was_seen(function: &Activation<'_>, size: u64, depth: u64) -> bool {
    let seen = || {
        let callers_size = size.checked_sub(depth + 8)?;
        let address = function.stack.word(function.sp + depth)?;
        Some(function.object_at(address)?.runtime.calls.borrow().contains(&(address, callers_size)))
    };
    seen() == Some(true)
}

/// Only V8's own code calls V8's code, so a return address in C++ is a leftover.
fn is_return_address(function: &Activation<'_>, address: u64) -> bool {
    let call = function.call_before(address);
    call == Some(Call::Generated) || (call.is_some() && is_builtin(function, address))
}

fn is_builtin(function: &Activation<'_>, return_address: u64) -> bool {
    let caller = FramePc { pc: return_address, interrupted: false };
    matches!(function.unwinder.plan(Arch::X86_64, caller).as_deref(), Some(Plan::Builtin(_)))
}
