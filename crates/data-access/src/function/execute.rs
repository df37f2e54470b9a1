//! What one instruction does to the state.

use super::Analysis;
use crate::instruction::{Arch, Flow, Register, SCRATCH, Step};
use crate::program::Callee;
use crate::state::State;
use crate::value::{Base, Source, Term, Value};
use crate::variables::Fact;

/// After `alloca` or a realignment the stack pointer lies at an unknown distance from the frame's
/// start. A multiple of this, for each such instruction, keeps the parts of the stack apart.
const FAR_BELOW: i64 = -1 << 32;

impl Analysis<'_, '_> {
    pub(super) fn execute(&self, state: &mut State, index: usize) {
        let instruction = &self.instructions[index];
        let has_effect = !instruction.steps.is_empty() || matches!(instruction.flow, Flow::Call(_));
        // A conditional return changes nothing for the instruction after it.
        if instruction.conditional && instruction.flow == Flow::End {
            return;
        }
        let skipped = (instruction.conditional && has_effect).then(|| state.clone());
        let address = instruction.memory.map(|it| state.evaluate(it.address)).unwrap_or_default();
        // Loads see the variables of before the instruction, whose steps may move the stack.
        let loads = instruction.steps.iter().filter_map(|step| match *step {
            Step::Load(_, offset) => Some(self.load(state, index, &address.clone().plus(offset))),
            _ => None,
        });
        let mut loads = loads.collect::<Vec<_>>().into_iter();
        if let Some(memory) = instruction.memory.filter(|memory| memory.writes) {
            state.overwrite(&address, memory.size, self.arch);
        }
        for &step in &instruction.steps {
            let value = match step {
                Step::Load(..) => loads.next().unwrap_or_default(),
                Step::Store(from, offset) => {
                    state.expose(&state.get(from).clone());
                    if let Some(slot) = address.offset_from(Base::Frame) {
                        self.store(state, index, from, slot.wrapping_add(offset));
                    }
                    continue;
                }
                _ => self.compute(state, step),
            };
            if let Some(to) = step.written() {
                self.write(state, index, to, value);
            }
        }
        state.set(SCRATCH, Value::default());
        if let Flow::Call(target) = instruction.flow {
            self.call(state, target);
        }
        if let Some(skipped) = skipped {
            state.join(&skipped, false, &self.program.types);
        }
        for register in self.arch.registers() {
            state.identify(register, Source::Result(index, register));
        }
    }

    fn write(&self, state: &mut State, index: usize, to: Register, mut value: Value) {
        if to == self.arch.stack_pointer() && value.offset_from(Base::Frame).is_none() {
            value = Value::exact(Base::Frame, FAR_BELOW.wrapping_mul(index as i64 + 1));
        }
        if self.arch == Arch::Arm {
            for term in value.terms.iter_mut().filter(|term| term.base != Base::Frame) {
                term.offset = (term.offset as i32).into();
            }
        }
        if ![SCRATCH, self.arch.stack_pointer()].contains(&to) && !self.arch.is_frame_pointer(to) {
            state.expose(&value);
        }
        state.set(to, value);
    }

    fn compute(&self, state: &State, step: Step) -> Value {
        let constant = |register| state.get(register).offset_from(Base::Zero);
        match step {
            Step::Set(_, sum) => state.evaluate(sum),
            Step::Narrow(register) => state.get(register).clone().narrowed(),
            Step::Multiply(_, [first, second]) => match (constant(first), constant(second)) {
                (_, Some(factor)) => state.get(first).times(factor),
                (Some(factor), _) => state.get(second).times(factor),
                _ => Value::default(),
            },
            Step::Mask(_, mask @ 1..) => {
                let term = Term { base: Base::Zero, offset: 0, stride: 1 << mask.trailing_zeros() };
                Value { terms: vec![term], identity: None }
            }
            Step::Insert(to, shift, half) => constant(to).map_or_else(Value::default, |old| {
                Value::exact(Base::Zero, old & !(0xffff << shift) | i64::from(half) << shift)
            }),
            Step::Choose(_, [first, second]) => {
                state.get(first).join(state.get(second), false, &self.program.types)
            }
            _ => Value::default(),
        }
    }

    /// What is stored in a variable has the variable's type. Unoptimised Rust goes on to use the
    /// register, and starts the variable's scope only once all its words are stored.
    fn store(&self, state: &mut State, index: usize, from: Register, slot: i64) {
        let types = &self.program.types;
        let following =
            self.instructions[index..].iter().take(2).take_while(|it| it.flow == Flow::Next);
        let last = (index + following.count()).min(self.instructions.len() - 1);
        let facts = [index, last].into_iter().flat_map(|index| self.variables.before(index));
        let pointee = facts.filter(|_| self.is_rust).find_map(|fact| match fact {
            Fact::Variable(place, id) => {
                let offset = u64::try_from(slot.wrapping_sub(state.frame_offset(place)?)).ok()?;
                types.pointee_at(&types.get(id), offset)
            }
            Fact::HoldsPointer(place, pointee) => {
                (state.frame_offset(place)? == slot).then_some(pointee)
            }
            _ => None,
        });
        for term in pointee.map(|it| Value::pointer(types, it)).unwrap_or_default().terms {
            state.learn(from, term);
        }
        state.store(slot, state.get(from).clone());
    }

    /// The word at `address`.
    fn load(&self, state: &State, index: usize, address: &Value) -> Value {
        let types = &self.program.types;
        if let Some(value) = self.program.fixed_word(address) {
            return value;
        }
        let slot = address.offset_from(Base::Frame);
        let mut value = slot.and_then(|slot| state.slot(slot)).cloned().unwrap_or_default();
        let declared = self.variables.before(index).filter_map(|fact| match fact {
            Fact::HoldsPointer(place, pointee) if slot.is_some() => {
                (state.frame_offset(place) == slot).then_some(pointee)
            }
            _ => None,
        });
        let found = self.access(state, index, address, self.arch.word_size()).ok();
        let member = found.and_then(|found| types.pointee_at(&found.data_type, found.offset));
        for pointee in member.into_iter().chain(declared) {
            Value::pointer(types, pointee).terms.into_iter().for_each(|term| _ = value.learn(term));
        }
        value
    }

    fn call(&self, state: &mut State, target: Option<u64>) {
        let stack_pointer = self.arch.stack_pointer();
        let callee = target.map_or(Callee::Returns(None), |it| self.program.callee(it));
        let returned = match callee {
            Callee::Returns(pointee) => pointee.filter(|_| !self.is_go),
            Callee::Profiler { pops } => {
                state.set(stack_pointer, state.get(stack_pointer).clone().plus(pops));
                let lost = self.arch.registers().filter(|&it| self.arch.is_link_register(it));
                return lost.for_each(|register| state.set(register, Value::default()));
            }
        };
        state.overwrite(&Value::default(), 0, self.arch);
        for register in self.arch.registers() {
            if register != stack_pointer && (self.is_go || !self.arch.survives_calls(register)) {
                state.set(register, Value::default());
            }
        }
        if let Some(pointee) = returned {
            state.set(0, Value::pointer(&self.program.types, pointee));
        }
    }
}
