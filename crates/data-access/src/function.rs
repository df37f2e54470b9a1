//! Follows values through a function until nothing more changes.

mod execute;
mod target;

use std::cell::RefCell;
use std::ops::Range;

use debug_info::dwarf::{Cfa, Die};
use gimli::{AttributeValue, constants::*};
use rustc_hash::FxHashSet;

use crate::data_type::TypeId;
use crate::graph::{self, Block};
use crate::instruction::{self, Arch, Flow, Instruction};
use crate::program::Program;
use crate::state::State;
use crate::value::{Base, Source, Term, Value};
use crate::variables::{Fact, Variables};
use crate::{Finding, Reason, Target};

/// Most code settles within ten rounds. After these, a loop's head forgets whatever still changes.
const PATIENT_ROUNDS: usize = 24;
const MOST_ROUNDS: usize = 64;

/// What each instruction of a function touches.
pub(crate) struct Function {
    /// By address.
    pub instructions: Vec<Instruction>,
    targets: Vec<Target>,
}

struct Analysis<'p, 'a> {
    program: &'p Program<'a>,
    arch: Arch,
    instructions: &'p [Instruction],
    variables: Variables,
    frames: Vec<(Range<u64>, Option<Cfa>)>,
    entry: u64,
    /// Go's calls keep no register.
    is_go: bool,
    is_rust: bool,
    is_gcc: bool,
    /// The types that the function is seen to step through an array of.
    walked_arrays: RefCell<FxHashSet<TypeId>>,
}

impl Function {
    pub fn analyse<'a>(program: &Program<'a>, die: &Die<'a>) -> Result<Self, Reason> {
        let (binary, arch) = (program.binary, program.arch);
        let mut ranges = die.ranges();
        let entry = ranges.first().ok_or(Reason::NoDebugInfo)?.start;
        ranges.sort_by_key(|range| range.start);
        let instructions = instruction::decode(binary, arch, &ranges).ok_or(Reason::Undecodable)?;
        let language = die.unit.root().and_then(|root| root.own(DW_AT_language));
        let analysis = Analysis {
            program,
            arch,
            instructions: &instructions,
            variables: Variables::of(die, &instructions, &program.types, arch),
            frames: ranges.iter().flat_map(|range| program.frames.table(range.start)).collect(),
            entry,
            is_go: matches!(language, Some(AttributeValue::Language(gimli::DW_LANG_Go))),
            is_rust: die.unit.compiler().is_rust,
            is_gcc: die.unit.compiler().is_gcc,
            walked_arrays: RefCell::default(),
        };
        let blocks = graph::blocks(&instructions, entry, binary.elf(), arch);
        let mut targets = vec![Target::Unknown(Reason::NoMemoryOperand); instructions.len()];
        let states = analysis.settle(&blocks).ok_or(Reason::NoVariable)?;
        let mut name_all = || {
            for (block, state) in blocks.iter().zip(&states) {
                analysis.name_targets(block, state.clone(), &mut targets);
            }
        };
        name_all();
        // The access that shows an array may come after one to its next element.
        if !analysis.walked_arrays.borrow().is_empty() {
            name_all();
        }
        // x86 runs a comparison and its jump as one, and samples of that name the jump.
        for last in
            blocks.iter().filter(|it| it.instructions.len() > 1).map(|it| it.instructions.end - 1)
        {
            let compares = ["cmp", "test"].contains(&&*instructions[last - 1].mnemonic);
            if arch == Arch::X86_64 && compares && instructions[last].conditional {
                targets[last] = targets[last - 1].clone();
            }
        }
        if program.is_shared(die, entry) {
            let typed = targets.iter_mut().filter(|target| matches!(target, Target::Data(_)));
            typed.for_each(|target| *target = Target::Unknown(Reason::SharedCode));
        }
        Ok(Self { instructions, targets })
    }

    pub fn finding(&self, index: usize) -> Finding {
        let instruction = &self.instructions[index];
        Finding {
            address: instruction.address,
            mnemonic: Some(instruction.mnemonic.to_string()),
            writes: instruction.memory.map(|memory| memory.writes),
            target: self.targets[index].clone(),
        }
    }
}

impl Analysis<'_, '_> {
    /// The state at the start of each block.
    fn settle(&self, blocks: &[Block]) -> Option<Vec<State>> {
        let (mut starts, mut ends) = (Vec::<State>::new(), Vec::<State>::new());
        for round in 0..MOST_ROUNDS {
            let mut has_changed = false;
            for (place, block) in blocks.iter().enumerate() {
                let start = self.merge(place, block, &ends, starts.get(place), round);
                if starts.get(place) == Some(&start) {
                    continue;
                }
                let mut end = start.clone();
                for index in block.instructions.clone() {
                    self.take_facts(&mut end, index);
                    self.execute(&mut end, index);
                }
                has_changed = true;
                if place < starts.len() {
                    (starts[place], ends[place]) = (start, end);
                } else {
                    starts.push(start);
                    ends.push(end);
                }
            }
            if !has_changed {
                return Some(starts);
            }
        }
        None
    }

    fn merge(
        &self,
        place: usize,
        block: &Block,
        ends: &[State],
        old: Option<&State>,
        round: usize,
    ) -> State {
        let (first, types) = (block.instructions.start, &self.program.types);
        let mut merged = block.is_entry.then(|| self.on_entry(first));
        for &from in &block.predecessors {
            match (&mut merged, ends.get(from)) {
                (Some(merged), Some(end)) => merged.join(end, from >= place, types),
                (None, end) => merged = end.cloned(),
                (_, None) => {}
            }
        }
        let mut merged = merged.unwrap_or_else(State::new);
        // A loop's head only ever forgets, which is what makes the rounds end.
        if let Some(old) = old.filter(|_| block.predecessors.last() >= Some(&place)) {
            merged.join(old, true, types);
            if round >= PATIENT_ROUNDS {
                merged.forget_changes(old);
            }
        }
        // A loop that calls `alloca` leaves the stack pointer anywhere.
        let stack_pointer = self.arch.stack_pointer();
        if merged.get(stack_pointer).offset_from(Base::Frame).is_none() {
            merged.set(stack_pointer, Value::default());
        }
        for register in self.arch.registers() {
            merged.identify(register, Source::Merge(first, register));
        }
        merged
    }

    fn on_entry(&self, index: usize) -> State {
        let mut state = State::new();
        if self.instructions[index].address != self.entry {
            state.expose(&Value::exact(Base::Frame, i64::MIN));
            return state;
        }
        let pushed = if self.arch == Arch::X86_64 { 8 } else { 0 };
        state.set(self.arch.stack_pointer(), Value::exact(Base::Frame, -pushed));
        self.arch
            .registers()
            .for_each(|register| state.identify(register, Source::Entry(register)));
        state
    }

    /// Adds what the debug information says before an instruction.
    fn take_facts(&self, state: &mut State, index: usize) {
        let (address, types) = (self.instructions[index].address, &self.program.types);
        let row = self.frames.partition_point(|(range, _)| range.end <= address);
        // Only a last resort: some compilers do not describe their epilogues.
        if let Some((range, Some(cfa))) = self.frames.get(row)
            && range.contains(&address)
            && let Some(register) =
                self.arch.registers().find(|&it| u16::from(it) == cfa.register.0)
            && state.get(register).offset_from(Base::Frame).is_none()
        {
            state.set(register, Value::exact(Base::Frame, cfa.offset.wrapping_neg()));
        }
        for fact in self.variables.before(index) {
            let (place, pointee) = match fact {
                Fact::Points(place, pointee) => (place, pointee),
                Fact::Variable(place, id) if state.frame_offset(place).is_none() => {
                    (place, (id, false))
                }
                _ => continue,
            };
            let is_frame = |register| {
                register == self.arch.stack_pointer()
                    || self.arch.is_frame_pointer(register)
                        && place.offset != 0
                        && (matches!(fact, Fact::Variable(..))
                            || state.frame_offset(place).is_some())
            };
            if let Some(register) = place.register.filter(|&register| !is_frame(register)) {
                for term in Value::pointer(types, pointee).terms {
                    state.learn(register, term.plus(place.offset.wrapping_neg(), 0));
                }
            }
        }
    }

    fn name_targets(&self, block: &Block, mut state: State, targets: &mut [Target]) {
        // A constructor's first stores come before any variable names what the allocator returned.
        let mut early: Vec<(usize, Value)> = Vec::new();
        for index in block.instructions.clone() {
            self.take_facts(&mut state, index);
            early.retain(|(store, address)| match self.with_hindsight(&state, address) {
                Some(address) => {
                    targets[*store] = self.target_at(&state, *store, &address);
                    !matches!(targets[*store], Target::Data(_))
                }
                None => true,
            });
            let instruction = &self.instructions[index];
            targets[index] = self.target(&state, index);
            if let Some(memory) = instruction.memory.filter(|memory| memory.writes)
                && matches!(targets[index], Target::Unknown(Reason::NoVariable))
            {
                early.push((index, state.evaluate(memory.address)));
            }
            if matches!(instruction.flow, Flow::Call(_)) {
                early.clear();
            }
            self.execute(&mut state, index);
        }
    }

    /// `address`, if it lies in what a call returned, with the types that this has by now.
    fn with_hindsight(&self, state: &State, address: &Value) -> Option<Value> {
        let own = address.identity.filter(|own| own.factor == 1)?;
        let Source::Result(call, _) = own.source else { return None };
        matches!(self.instructions[call].flow, Flow::Call(_)).then_some(())?;
        self.arch.registers().map(|register| state.get(register)).find_map(|value| {
            let other = value.identity.filter(|it| it.source == own.source && it.factor == 1)?;
            let is_typed = |term: &Term| matches!(term.base, Base::Object(_));
            (value.terms.iter().any(is_typed))
                .then(|| value.clone().plus(own.offset.wrapping_sub(other.offset)))
        })
    }
}
