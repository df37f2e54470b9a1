//! The registers and the stack slots at one point of a function.

use std::collections::BTreeMap;

use crate::data_type::Types;
use crate::instruction::{Arch, Origin, Register, Sum, ZERO};
use crate::value::{Base, Identity, Source, Term, Value};
use crate::variables::Place;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct State {
    registers: Vec<Value>,
    /// The words that the function has stored, by their offset in its frame.
    slots: BTreeMap<i64, Value>,
    /// The lowest offset in the frame whose address other code may have.
    exposed: i64,
}

impl State {
    /// A state in which nothing is known.
    pub fn new() -> Self {
        let mut registers = vec![Value::default(); usize::from(ZERO)];
        registers.push(Value::exact(Base::Zero, 0));
        Self { registers, slots: BTreeMap::new(), exposed: i64::MAX }
    }

    pub fn get(&self, register: Register) -> &Value {
        &self.registers[usize::from(register)]
    }

    pub fn set(&mut self, register: Register, value: Value) {
        if register != ZERO {
            self.registers[usize::from(register)] = value;
        }
    }

    pub fn identify(&mut self, register: Register, source: Source) {
        if register != ZERO {
            self.registers[usize::from(register)].identify(source);
        }
    }

    pub fn evaluate(&self, sum: Sum) -> Value {
        let mut value = self.get(sum.base).clone();
        if sum.index != ZERO {
            let index = self.get(sum.index).times(sum.factor);
            value = if sum.base == ZERO { index } else { value.add(&index) };
            // That is room for an array of variable length, and no element of one in the frame.
            value.terms.retain(|it| it.base != Base::Frame || it.stride == 0 || sum.factor > 0);
        }
        match sum.origin {
            Origin::Zero => value.plus(sum.constant),
            Origin::Image => value.add(&Value::exact(Base::Image, sum.constant)),
            Origin::PerCpu => value.add(&Value::exact(Base::PerCpu, sum.constant)),
            Origin::Thread => value.add(&Value::exact(Base::Thread, sum.constant)),
        }
    }

    /// Where in the frame a place is.
    pub fn frame_offset(&self, place: Place) -> Option<i64> {
        let base = place.register.map_or(Some(0), |it| self.get(it).offset_from(Base::Frame))?;
        Some(base.wrapping_add(place.offset))
    }

    /// Notes that `term` describes `register`, and so every other copy of its value.
    pub fn learn(&mut self, register: Register, term: Term) {
        let value = &mut self.registers[usize::from(register)];
        if value.is_counter() {
            return;
        }
        let (true, Some(own @ Identity { factor: 1, .. })) = (value.learn(term), value.identity)
        else {
            return;
        };
        // The stack's bytes get other types as scopes end.
        if value.term(Base::Frame).is_some() {
            return;
        }
        for other in self.registers.iter_mut().chain(self.slots.values_mut()) {
            if let Some(Identity { source, factor: 1, offset }) = other.identity
                && source == own.source
            {
                other.learn(term.plus(offset.wrapping_sub(own.offset), 0));
            }
        }
    }

    pub fn slot(&self, offset: i64) -> Option<&Value> {
        self.slots.get(&offset)
    }

    pub fn store(&mut self, offset: i64, value: Value) {
        self.slots.insert(offset, value);
    }

    /// Notes that other code may now write through `address`.
    pub fn expose(&mut self, address: &Value) {
        if let Some(term) = address.term(Base::Frame) {
            self.exposed = self.exposed.min(term.offset);
        }
    }

    /// Forgets the slots that a store of `size` bytes, or of an unknown size, may have changed.
    pub fn overwrite(&mut self, address: &Value, size: u64, arch: Arch) {
        let word = arch.word_size().cast_signed();
        match address.term(Base::Frame) {
            Some(Term { offset, stride: 0, .. }) if size > 0 => {
                let touched = offset.saturating_sub(word - 1)..offset.saturating_add_unsigned(size);
                self.slots.retain(|slot, _| !touched.contains(slot));
            }
            Some(term) => self.forget_from(term.offset.saturating_sub(word - 1), arch),
            None => self.forget_from(self.exposed, arch),
        }
    }

    fn forget_from(&mut self, lowest: i64, arch: Arch) {
        self.slots.retain(|&slot, value| slot < lowest || is_callers(value, arch));
    }

    /// Keeps only the descriptions that `old` has too, in its order.
    pub fn forget_changes(&mut self, old: &Self) {
        let forget = |own: &mut Value, old: &Value| {
            own.terms = old.terms.iter().copied().filter(|it| own.terms.contains(it)).collect();
        };
        self.registers.iter_mut().zip(&old.registers).for_each(|(own, old)| forget(own, old));
        for (offset, own) in &mut self.slots {
            forget(own, old.slot(*offset).unwrap_or(&Value::default()));
        }
    }

    pub fn join(&mut self, other: &Self, is_loop: bool, types: &Types<'_>) {
        for (own, other) in self.registers.iter_mut().zip(&other.registers) {
            if own != other {
                *own = own.join(other, is_loop, types);
            }
        }
        self.slots.retain(|offset, own| {
            *own = other.slot(*offset).map(|it| own.join(it, is_loop, types)).unwrap_or_default();
            *own != Value::default()
        });
        self.exposed = self.exposed.min(other.exposed);
    }
}

/// Whether it is a register of the caller's, which the function saves and restores.
pub(crate) fn is_callers(value: &Value, arch: Arch) -> bool {
    matches!(
        value.identity,
        Some(Identity { source: Source::Entry(register), factor: 1, offset: 0 })
            if register != arch.stack_pointer()
                && (arch.survives_calls(register) || arch.is_link_register(register))
    )
}
