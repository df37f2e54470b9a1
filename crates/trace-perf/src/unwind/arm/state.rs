//! Registers and stack slots as formulas of the registers at some starting point.

use super::{LR, PC, SP};
use crate::unwind::rule::{CFA, Rule, Value};

/// The registers that a function must preserve, and which its caller may keep its frame in.
const PRESERVED: std::ops::RangeInclusive<u8> = 4..=11;
const FRAME_POINTERS: [u8; 2] = [7, 11];

#[derive(Clone)]
pub(super) struct State {
    registers: [Value; 16],
    /// What has been stored since the start: base register, offset and value.
    slots: Vec<(u8, i64, Value)>,
}

impl State {
    pub(super) fn start() -> Self {
        Self {
            registers: std::array::from_fn(|number| Value::Register(number as u8, 0)),
            slots: Vec::new(),
        }
    }

    pub(super) fn get(&self, register: u8) -> &Value {
        &self.registers[usize::from(register & 15)]
    }

    pub(super) fn set(&mut self, register: u8, value: Value) {
        self.registers[usize::from(register & 15)] = value;
    }

    pub(super) fn add(&mut self, to: u8, from: u8, amount: i64) {
        let sum = match self.get(from) {
            Value::Register(base, offset) => Value::Register(*base, offset.wrapping_add(amount)),
            same if amount == 0 => same.clone(),
            _ => Value::Unknown,
        };
        self.set(to, sum);
    }

    /// Loads or stores the registers in `mask` from `offset` above the stack pointer, which then
    /// moves by `adjust`.
    pub(super) fn transfer(&mut self, load: bool, mask: u16, offset: i64, adjust: i64) {
        let top = match self.get(SP) {
            Value::Register(base, top) => Some((*base, top.wrapping_add(offset))),
            _ => None,
        };
        self.add(SP, SP, adjust);
        for (index, register) in (0..16).filter(|register| mask >> register & 1 == 1).enumerate() {
            let slot = top.map(|(base, top)| (base, top.wrapping_add(4 * index as i64)));
            let written =
                self.slots.iter().position(|(base, offset, _)| Some((*base, *offset)) == slot);
            match (load, slot, written) {
                (true, _, Some(written)) => self.set(register, self.slots[written].2.clone()),
                (true, Some((base, offset)), None) => {
                    self.set(register, Value::Stored(base, offset))
                }
                (true, None, None) => self.set(register, Value::Unknown),
                (false, _, Some(written)) => self.slots[written].2 = self.get(register).clone(),
                (false, Some((base, offset)), None) => {
                    self.slots.push((base, offset, self.get(register).clone()))
                }
                (false, None, None) => {}
            }
        }
    }

    /// The rule for the starting point, if the function has now returned through `register`.
    pub(super) fn rule_after_return(&self, register: u8) -> Option<Rule> {
        let (cfa, return_address) = (self.get(SP).clone(), self.get(register).clone());
        if cfa == Value::Unknown
            || !matches!(return_address, Value::Stored(..) | Value::Register(LR, 0))
        {
            return None;
        }
        let popped =
            (0..PC).filter(|&number| number != SP && matches!(self.get(number), Value::Stored(..)));
        Some(Rule::inferred(
            cfa,
            return_address,
            popped.map(|number| (number, self.get(number).clone())).collect(),
        ))
    }

    /// The rule for the present point, if the start was the function's entry.
    pub(super) fn rule_since_entry(&self) -> Option<Rule> {
        let depth = |register| match self.get(register) {
            Value::Register(SP, offset) => Some((register, -offset)),
            _ => None,
        };
        let (base, size) = depth(SP).or_else(|| FRAME_POINTERS.into_iter().find_map(depth))?;
        let lowest = if base == SP { -size } else { i64::MIN };
        let saved = |register| {
            let holds = |slot: &&(u8, i64, Value)| {
                slot.0 == SP && slot.1 >= lowest && slot.2 == Value::Register(register, 0)
            };
            self.slots.iter().find(holds).map(|slot| Value::Stored(CFA, slot.1))
        };
        let return_address = saved(LR).or_else(|| {
            Some(self.get(LR).clone()).filter(|link| *link == Value::Register(LR, 0))
        })?;
        let restored =
            PRESERVED.filter_map(|register| Some((register, saved(register)?))).collect();
        Some(Rule::inferred(Value::Register(base, size), return_address, restored))
    }
}
