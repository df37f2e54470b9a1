//! Works a function's frame out by following its instructions along any one path.
//!
//! Compiled code has the same frame at an address however it got there, so conditions do not
//! matter and each address is visited once.

use rustc_hash::FxHashSet;

use super::decode::{Instruction, Op};
use super::state::State;
use super::{LR, PC, SP};
use crate::unwind::rule::{Rule, Value};

const MOST_INSTRUCTIONS: usize = 8192;

type Code<'a> = &'a dyn Fn(u64) -> Option<Instruction>;

enum Reached {
    Address(u64),
    /// A return through that register.
    Return(u8),
    IndirectJump,
}

/// Follows the code from the function's `entry` to `pc`.
pub(super) fn from_entry(code: Code<'_>, entry: u64, pc: u64) -> Option<Rule> {
    explore(code, entry, State::start(), false, |reached, state| match reached {
        Reached::Address(address) if address == pc => state.rule_since_entry(),
        _ => None,
    })
}

/// Follows the code from `pc` to a return. This needs no symbol.
pub(super) fn to_return(code: Code<'_>, pc: u64, interrupted: bool) -> Option<Rule> {
    let mut start = State::start();
    if !interrupted {
        start.set(LR, Value::Unknown);
    }
    // An indirect jump may be a switch instead of a tail call, so any true return is better.
    let mut tail_call = None;
    let rule = explore(code, pc, start, true, |reached, state| match reached {
        Reached::Return(register) => state.rule_after_return(register),
        Reached::IndirectJump => {
            tail_call = tail_call.take().or_else(|| state.rule_after_return(LR));
            None
        }
        Reached::Address(_) => None,
    });
    rule.or(tail_call)
}

struct Path {
    address: u64,
    state: State,
    /// How many of the next instructions an `IT` makes conditional.
    conditional: u8,
    /// Whether the last instruction was a conditional move of the stack, and was passed over.
    skipped_stack_change: bool,
}

/// Visits every reachable instruction until `visit` has an answer. Unless it `leaves`, the walk
/// stays at or above `start`, and so out of most functions that are reached by a tail call.
fn explore(
    code: Code<'_>,
    start: u64,
    state: State,
    leaves: bool,
    mut visit: impl FnMut(Reached, &State) -> Option<Rule>,
) -> Option<Rule> {
    let mut seen = FxHashSet::default();
    let mut paths =
        vec![Path { address: start, state, conditional: 0, skipped_stack_change: false }];
    while let Some(mut path) = paths.pop() {
        if seen.len() == MOST_INSTRUCTIONS
            || (!leaves && path.address < start)
            || !seen.insert(path.address)
        {
            continue;
        }
        if let Some(rule) = visit(Reached::Address(path.address), &path.state) {
            return Some(rule);
        }
        let Some(Instruction { op, size, conditional }) = code(path.address) else { continue };
        let conditional = conditional || path.conditional > 0;
        if !(conditional && path.skipped_stack_change) {
            if let Some(rule) = leave(op, &path.state, &mut visit) {
                return Some(rule);
            }
            if let Op::Jump(address) = op {
                paths.push(Path {
                    address,
                    state: path.state.clone(),
                    conditional: 0,
                    skipped_stack_change: false,
                });
            }
        }
        path.address = path.address.wrapping_add(size.into());
        path.conditional = path.conditional.saturating_sub(1);
        if path.advance(op, conditional) {
            paths.push(path);
        }
    }
    None
}

/// Shows `visit` the state after `op`, if that leaves the function.
fn leave(
    op: Op,
    state: &State,
    visit: &mut impl FnMut(Reached, &State) -> Option<Rule>,
) -> Option<Rule> {
    match op {
        Op::Return => visit(Reached::Return(LR), state),
        Op::JumpIndirect => visit(Reached::IndirectJump, state),
        Op::Transfer { load: true, mask, offset, adjust } if mask >> PC == 1 => {
            let mut state = state.clone();
            state.transfer(true, mask, offset, adjust);
            visit(Reached::Return(PC), &state)
        }
        _ => None,
    }
}

impl Path {
    /// Executes `op`, or passes over it if it is conditional. False if the path ends there.
    fn advance(&mut self, op: Op, conditional: bool) -> bool {
        let moves_stack = matches!(op, Op::Add { to: SP, .. })
            || matches!(op, Op::Transfer { adjust, .. } if adjust != 0);
        self.skipped_stack_change = conditional && moves_stack;
        match op {
            Op::Call => self.state.set(LR, Value::Unknown),
            _ if conditional => {}
            Op::Other => {}
            Op::IfThen(count) => self.conditional = count,
            Op::Add { to, from, amount } => self.state.add(to, from, amount),
            Op::Clobber(register) => self.state.set(register, Value::Unknown),
            Op::Transfer { load: true, mask, .. } if mask >> PC == 1 => return false,
            Op::Transfer { load, mask, offset, adjust } => {
                self.state.transfer(load, mask, offset, adjust)
            }
            Op::Jump(_) | Op::Return | Op::JumpIndirect | Op::DeadEnd => return false,
        }
        true
    }
}
