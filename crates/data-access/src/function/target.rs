//! From what is known of an address to the one type that it surely lies in.

use std::rc::Rc;

use super::Analysis;
use crate::data_type::{CHARACTER_BIASES, DataType, Shape, TypeId};
use crate::instruction::{Arch, Flow, Step};
use crate::program::Callee;
use crate::state::{State, is_callers};
use crate::value::{Base, Term, Value};
use crate::variables::Fact;
use crate::{Access, Reason, Target};

/// Where x86-64 programs keep the stack protector's value, from the thread pointer.
const CANARY: i64 = 0x28;
/// The kernel replaces calls through this table with other instructions as it boots.
const PATCHED_CALLS: &str = "struct paravirt_patch_template";
/// From this size on an access is a vector's, and may span several elements.
const SMALLEST_VECTOR: u64 = 16;
/// How many elements before or after its pointer an access may lie.
const NEIGHBOURS: u64 = 8;

impl Analysis<'_, '_> {
    pub(super) fn target(&self, state: &State, index: usize) -> Target {
        let instruction = &self.instructions[index];
        // The kernel turns these calls into no-ops.
        if let Flow::Call(Some(callee)) = instruction.flow
            && matches!(self.program.callee(callee), Callee::Profiler { .. })
        {
            return Target::Unknown(Reason::NoMemoryOperand);
        }
        if instruction.moves_stack {
            return Target::StackOperation;
        }
        let Some(memory) = instruction.memory else {
            return Target::Unknown(Reason::NoMemoryOperand);
        };
        let address = state.evaluate(memory.address);
        if self.arch == Arch::X86_64 && address.offset_from(Base::Thread) == Some(CANARY) {
            return Target::StackCanary;
        }
        let is_saved = |slot: i64| {
            instruction.steps.iter().any(|step| match *step {
                Step::Store(from, _) => is_callers(state.get(from), self.arch),
                Step::Load(_, offset) => state
                    .slot(slot.wrapping_add(offset))
                    .is_some_and(|it| is_callers(it, self.arch)),
                _ => false,
            })
        };
        if !self.is_go && address.offset_from(Base::Frame).is_some_and(is_saved) {
            return Target::StackOperation;
        }
        self.target_at(state, index, &address)
    }

    pub(super) fn target_at(&self, state: &State, index: usize, address: &Value) -> Target {
        let size = self.instructions[index].memory.map_or(0, |memory| memory.size);
        match self.access(state, index, address, size) {
            Ok(access) if access.data_type.name == PATCHED_CALLS => {
                Target::Unknown(Reason::Undecodable)
            }
            Ok(access) => Target::Data(access),
            Err(reason) => Target::Unknown(reason),
        }
    }

    /// What `size` bytes at `address` are part of.
    pub(super) fn access(
        &self,
        state: &State,
        index: usize,
        address: &Value,
        size: u64,
    ) -> Result<Access, Reason> {
        let types = &self.program.types;
        let mut reason = Reason::NoVariable;
        let mut candidates = Vec::new();
        for term in self.program.absolute(address).iter().chain(&address.terms) {
            let found = match term.base {
                Base::Object(id) => Ok(vec![self.behind_pointer(id, term, address)]),
                Base::Image if self.may_index_later_table(term) => Err(Reason::BadOffset),
                Base::Image | Base::PerCpu => {
                    let variable = self.program.global(term).ok_or(Reason::UnnamedData);
                    variable
                        .map(|(id, at)| vec![Access::in_variable(types.get(id), at, term.stride)])
                }
                Base::Frame => self.on_stack(state, index, term),
                Base::Thread => Err(Reason::UnnamedData),
                Base::Zero => continue,
            };
            reason = found.as_ref().err().copied().unwrap_or(Reason::BadOffset);
            let found = found.into_iter().flatten().flatten();
            candidates.extend(found.filter(|it| it.admits(size, term, self.arch)));
        }
        if self.is_out_of_step(address) {
            return Err(Reason::Conflict);
        }
        // Rust allocates and copies everything through pointers to bytes.
        if self.is_rust && address.terms.iter().all(|it| it.stride == 0 && it.base != Base::Frame) {
            candidates.retain(|access| access.data_type.name != "u8");
        }
        if candidates.is_empty() {
            Err(reason)
        } else {
            choose(&candidates).ok_or(Reason::Conflict)
        }
    }

    /// Whether `address` steps through an array, and a variable puts it at another place in the
    /// element. LLVM at times forgets the offset that it has added to a loop's pointer.
    fn is_out_of_step(&self, address: &Value) -> bool {
        address.terms.iter().filter(|walk| walk.stride > 0).any(|walk| {
            let Base::Object(id) = walk.base else { return false };
            let size = self.program.types.get(id).size;
            let mut claims = address.terms.iter().filter(|it| {
                it.base == walk.base && it.stride == 0 && it.offset.cast_unsigned() < size
            });
            walk.stride.is_multiple_of(size)
                && claims.any(|it| !it.offset.abs_diff(walk.offset).is_multiple_of(size))
        })
    }

    /// Whether `term` could be `table[c - 'a']`, whose constant part lies in an earlier variable.
    fn may_index_later_table(&self, term: &Term) -> bool {
        let distances = CHARACTER_BIASES.iter().filter_map(|bias| bias.checked_mul(term.stride));
        distances.filter(|&distance| distance > 0).any(|distance| {
            self.program.global(&term.plus(distance.cast_signed(), 0)).is_some_and(|(id, at)| {
                at < distance && self.program.types.get(id).starts_array(at, term.stride, 0)
            })
        })
    }

    /// The access in each variable around a place in the frame, unless its stride does not fit.
    fn on_stack(
        &self,
        state: &State,
        index: usize,
        term: &Term,
    ) -> Result<Vec<Option<Access>>, Reason> {
        let types = &self.program.types;
        let around = |place, id| {
            let offset = term.offset.wrapping_sub(state.frame_offset(place)?).cast_unsigned();
            (offset < types.get(id).size)
                .then(|| Access::in_variable(types.get(id), offset, term.stride))
        };
        let in_scope = self.variables.before(index).filter_map(|fact| match fact {
            Fact::Variable(place, id) | Fact::Copy(place, id) => around(place, id),
            _ => None,
        });
        let found: Vec<_> = in_scope.collect();
        let first = found.first().ok_or(Reason::UnnamedSlot)?;
        // Where gcc merges the code of two scopes whose variables share a slot, it keeps one scope.
        let mut others = self
            .variables
            .homes()
            .filter(|_| self.is_gcc)
            .filter_map(|(place, id)| around(place, id)?);
        match first {
            Some(first) if others.any(|other| !agree(first, &other)) => Err(Reason::Conflict),
            _ => Ok(found),
        }
    }

    /// `term` is one of the descriptions of `address`, and starts from a pointer to `id`.
    fn behind_pointer(&self, id: TypeId, term: &Term, address: &Value) -> Option<Access> {
        let types = &self.program.types;
        let (data_type, offset) = (types.get(id), term.offset.cast_unsigned());
        let is_inside = |term: &Term| match term.base {
            Base::Object(id) => term.offset.cast_unsigned() < types.get(id).size,
            _ => false,
        };
        if term.offset >= 0 && data_type.is_flexible_at(offset) {
            let is_element = term.stride == 0 || data_type.is_indexed(offset, term.stride);
            return is_element
                .then(|| Access { offset: data_type.in_first_elements(offset), data_type });
        }
        if is_inside(term) {
            if term.stride == data_type.size {
                self.walked_arrays.borrow_mut().insert(id);
            }
            let stride = if term.stride.is_multiple_of(data_type.size) { 0 } else { term.stride };
            return Access::in_variable(data_type, offset, stride);
        }
        // `p[i + 1]` looks just like a payload behind a header, or a member of an outer struct.
        let is_neighbour = term.stride == data_type.size
            && term.offset.unsigned_abs() / NEIGHBOURS <= term.stride
            && self.walked_arrays.borrow().contains(&id)
            && !address.terms.iter().any(|other| other.base != term.base && is_inside(other));
        let size = i64::try_from(data_type.size).ok().filter(|_| is_neighbour)?;
        Access::in_variable(data_type, term.offset.checked_rem_euclid(size)?.cast_unsigned(), 0)
    }
}

/// The earliest candidate, if the others agree with it. A later one that encloses it comes from a
/// downcast, which code often makes before it has checked that it may.
fn choose(candidates: &[Access]) -> Option<Access> {
    let best = candidates.iter().map(Access::weight).max()?;
    let mut rivals = candidates.iter().filter(|access| access.weight() == best);
    let first = rivals.next()?;
    rivals.all(|other| agree(first, other)).then(|| first.clone())
}

/// Whether both can be true of one byte.
fn agree(first: &Access, second: &Access) -> bool {
    let encloses = |outer: &Access, inner: &Access| {
        outer.data_type.encloses(outer.offset, &inner.data_type, inner.offset)
    };
    let is_pointer = |it: &Access| matches!(it.data_type.shape, Shape::Pointer(_));
    encloses(first, second) || encloses(second, first) || (is_pointer(first) && is_pointer(second))
}

impl Access {
    /// The access at `offset` plus some multiple of `stride`. An array stands for its elements.
    pub(crate) fn in_variable(
        mut data_type: Rc<DataType>,
        offset: u64,
        stride: u64,
    ) -> Option<Self> {
        let mut offset = match stride {
            0 => offset,
            _ if data_type.is_indexed(offset, stride) => data_type.in_first_elements(offset),
            _ => return None,
        };
        while let Shape::Array { element, .. } = &data_type.shape {
            offset = offset.checked_rem(element.size)?;
            data_type = element.clone();
        }
        Some(Self { data_type, offset })
    }

    /// How much it says: a struct's member more than its spare bytes, and those more than a number.
    pub fn weight(&self) -> u8 {
        match self.data_type.is_record() {
            true if self.data_type.is_storage(self.offset) => 1,
            true => 2,
            false => 0,
        }
    }

    fn admits(&self, size: u64, term: &Term, arch: Arch) -> bool {
        let own = self.data_type.size;
        // An offset of unknown alignment, as in `(char *)base + n`, may lead anywhere.
        if term.stride == 1 && size != 1 {
            return false;
        }
        match self.data_type.is_record() {
            true => self.data_type.admits(self.offset, size, arch.word_size()),
            false if size == 0 => own > 1 && self.offset == 0,
            false if size >= SMALLEST_VECTOR && size > own => own > 1 && term.stride > 0,
            false => self.offset + size <= own,
        }
    }
}
