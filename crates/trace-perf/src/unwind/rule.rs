//! How to get from a function's registers to its caller's.

use std::cell::Cell;

use gimli::{EvaluationResult, Location, RunTimeEndian};

use super::Arch;
use crate::cursor::Cursor;

/// A made-up register that holds the canonical frame address: the caller's stack pointer.
pub(super) const CFA: u8 = 33;
const LONGEST_EXPRESSION: u32 = 256;

/// Values by DWARF register number, as far as they are known.
#[derive(Clone)]
pub(super) struct Registers {
    values: [u64; CFA as usize + 1],
    known: u64,
}

impl Default for Registers {
    fn default() -> Self {
        Self { values: [0; CFA as usize + 1], known: 0 }
    }
}

impl Registers {
    pub(super) fn get(&self, number: u8) -> Option<u64> {
        self.values.get(usize::from(number)).copied().filter(|_| self.known >> number & 1 == 1)
    }

    pub(super) fn set(&mut self, number: u8, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(number)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << number) | u64::from(value.is_some()) << number;
        }
    }
}

/// The copied top of a stack.
pub(super) struct Stack<'a> {
    pub start: u64,
    pub dump: Cursor<'a>,
    pub arch: Arch,
    /// The bits of a return address that are an address.
    pub address_mask: u64,
    /// Whether a word was asked for that lies further up the stack than the copy reaches.
    pub was_exceeded: Cell<bool>,
}

impl Stack<'_> {
    pub(super) fn word(&self, address: u64) -> Option<u64> {
        const LARGEST_STACK: u64 = 64 << 20;
        let depth = address.checked_sub(self.start)?;
        let word = self.dump.at(depth).and_then(|mut word| {
            if self.arch.word_size() == 8 { word.u64() } else { word.u32().map(u64::from) }
        });
        if word.is_none() && depth < LARGEST_STACK {
            self.was_exceeded.set(true);
        }
        word
    }
}

/// A value in terms of the called function's registers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Value {
    Unknown,
    /// A register plus a constant.
    Register(u8, i64),
    /// The word at a register plus a constant.
    Stored(u8, i64),
    /// The result of a DWARF expression.
    Computed(Box<[u8]>),
    /// The word at the result of a DWARF expression.
    StoredAtComputed(Box<[u8]>),
}

impl Value {
    fn evaluate(&self, registers: &Registers, stack: &Stack<'_>) -> Option<u64> {
        match self {
            Self::Unknown => None,
            Self::Register(base, offset) => {
                Some(registers.get(*base)?.wrapping_add_signed(*offset))
            }
            Self::Stored(base, offset) => {
                stack.word(registers.get(*base)?.wrapping_add_signed(*offset))
            }
            Self::Computed(expression) => compute(expression, registers, stack),
            Self::StoredAtComputed(expression) => {
                stack.word(compute(expression, registers, stack)?)
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Rule {
    pub cfa: Value,
    pub return_address: Value,
    /// The registers that the function has changed. The others are the caller's still.
    pub restored: Vec<(u8, Value)>,
    /// Whether the "caller" is the code that a signal interrupted.
    pub returns_from_signal: bool,
    /// Whether the rule was worked out from instructions, so that its result needs checking.
    pub is_inferred: bool,
}

impl Rule {
    pub(super) fn inferred(cfa: Value, return_address: Value, restored: Vec<(u8, Value)>) -> Self {
        Self { cfa, return_address, restored, returns_from_signal: false, is_inferred: true }
    }

    /// The caller's registers and program counter.
    pub(super) fn apply(
        &self,
        callee: &mut Registers,
        stack: &Stack<'_>,
    ) -> Option<(Registers, u64)> {
        let arch = stack.arch;
        callee.set(CFA, None);
        let cfa = self.cfa.evaluate(callee, stack)?;
        callee.set(CFA, Some(cfa));
        let pc = self.return_address.evaluate(callee, stack)? & stack.address_mask;
        let mut caller = callee.clone();
        caller.set(arch.stack_pointer(), Some(cfa));
        for (number, value) in &self.restored {
            // An epilogue has already popped what lies below the stack pointer, but compilers
            // leave its old place in the tables.
            let is_popped = matches!(value, Value::Stored(CFA, offset) if cfa.wrapping_add_signed(*offset) < stack.start);
            if !is_popped {
                caller.set(*number, value.evaluate(callee, stack));
            }
        }
        caller.set(arch.program_counter(), Some(pc));
        if let Some(link) = arch.link_register().filter(|_| !self.returns_from_signal) {
            caller.set(link, None);
        }
        Some((caller, pc))
    }
}

fn compute(expression: &[u8], registers: &Registers, stack: &Stack<'_>) -> Option<u64> {
    let endian =
        if stack.dump.is_big_endian() { RunTimeEndian::Big } else { RunTimeEndian::Little };
    let encoding = gimli::Encoding {
        address_size: stack.arch.word_size(),
        format: gimli::Format::Dwarf32,
        version: 4,
    };
    let mut evaluation =
        gimli::Evaluation::new(gimli::EndianSlice::new(expression, endian), encoding);
    evaluation.set_max_iterations(LONGEST_EXPRESSION);
    if let Some(cfa) = registers.get(CFA) {
        evaluation.set_initial_value(cfa);
    }
    let mut state = evaluation.evaluate().ok()?;
    loop {
        let next = match state {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresMemory { address, .. } => {
                evaluation.resume_with_memory(gimli::Value::Generic(stack.word(address)?))
            }
            EvaluationResult::RequiresRegister { register, .. } => evaluation.resume_with_register(
                gimli::Value::Generic(registers.get(register.0.try_into().ok()?)?),
            ),
            _ => return None,
        };
        state = next.ok()?;
    }
    match evaluation.as_result().first()?.location {
        Location::Address { address } => Some(address),
        _ => None,
    }
}
