//! From what is known of an address to the one type that it surely lies in.

use std::rc::Rc;

use super::Analysis;
use crate::data_type::{DataType, Shape};
use crate::instruction::{Arch, Step};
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

impl Analysis<'_, '_> {
    pub(super) fn target(&self, state: &State, index: usize) -> Target {
        let instruction = &self.instructions[index];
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
        // Running on into the next element is only assumed where no other type explains the address.
        let is_inside = |term: &Term| matches!(term.base, Base::Object(id) if term.offset.cast_unsigned() < types.get(id).size);
        let absolute = self.program.absolute(address);
        for term in absolute.iter().chain(&address.terms) {
            let mut offer = |found: Option<Access>| match found.filter(|it| it.admits(size, term)) {
                Some(access) => candidates.push(access),
                None => reason = Reason::BadOffset,
            };
            match term.base {
                Base::Object(id)
                    if !is_inside(term)
                        && address
                            .terms
                            .iter()
                            .any(|other| other.base != term.base && is_inside(other)) =>
                {
                    offer(in_flexible_array(&types.get(id), term));
                }
                Base::Object(id) => offer(behind_pointer(types.get(id), term, self.arch)),
                Base::Image | Base::PerCpu => match self.program.global(term) {
                    Some((id, offset)) => {
                        offer(Access::in_variable(types.get(id), offset, term.stride))
                    }
                    None => reason = Reason::UnnamedData,
                },
                Base::Frame => {
                    let mut is_named = false;
                    for fact in self.variables.before(index) {
                        if let Fact::Variable(place, id) | Fact::Copy(place, id) = fact
                            && let Some(start) = state.frame_offset(place)
                            && let offset = term.offset.wrapping_sub(start).cast_unsigned()
                            && offset < types.get(id).size
                        {
                            is_named = true;
                            offer(Access::in_variable(types.get(id), offset, term.stride));
                        }
                    }
                    if !is_named {
                        reason = Reason::UnnamedSlot;
                    }
                }
                Base::Thread => reason = Reason::UnnamedData,
                Base::Zero => {}
            }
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
}

/// The earliest candidate, if the others agree with it. A later one that encloses it comes from a
/// downcast, which code often makes before it has checked that it may.
fn choose(candidates: &[Access]) -> Option<Access> {
    let best = candidates.iter().map(Access::weight).max()?;
    let mut rivals = candidates.iter().filter(|access| access.weight() == best);
    let first = rivals.next()?;
    let encloses = |outer: &Access, inner: &Access| {
        outer.data_type.encloses(outer.offset, &inner.data_type, inner.offset)
    };
    let agrees = |other: &Access| {
        let is_pointer = |it: &Access| matches!(it.data_type.shape, Shape::Pointer(_));
        encloses(first, other) || encloses(other, first) || (is_pointer(first) && is_pointer(other))
    };
    rivals.all(agrees).then(|| first.clone())
}

fn in_flexible_array(data_type: &Rc<DataType>, term: &Term) -> Option<Access> {
    let offset = u64::try_from(term.offset).ok().filter(|&it| data_type.is_flexible_at(it))?;
    (term.stride == 0 || data_type.is_indexed(offset, term.stride)).then(|| Access {
        data_type: data_type.clone(),
        offset: data_type.in_first_elements(offset),
    })
}

fn behind_pointer(data_type: Rc<DataType>, term: &Term, arch: Arch) -> Option<Access> {
    let offset = term.offset.cast_unsigned();
    if term.offset >= 0 && data_type.is_flexible_at(offset) {
        return in_flexible_array(&data_type, term);
    }
    let is_inside = offset < data_type.size;
    // The words around a one-word header look just like more headers.
    let may_run_on = (!data_type.is_record() || data_type.size > arch.word_size())
        && term.offset.unsigned_abs() / 8 <= term.stride;
    if term.stride > 0 && term.stride.is_multiple_of(data_type.size) && (is_inside || may_run_on) {
        let offset = term.offset.rem_euclid(data_type.size.try_into().ok()?);
        return Access::in_variable(data_type, offset.cast_unsigned(), 0);
    }
    Access::in_variable(data_type, Some(offset).filter(|_| is_inside)?, term.stride)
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

    fn admits(&self, size: u64, term: &Term) -> bool {
        let own = self.data_type.size;
        // An offset of unknown alignment, as in `(char *)base + n`, may lead anywhere.
        if term.stride == 1 && size != 1 {
            return false;
        }
        match self.data_type.is_record() {
            true => self.data_type.admits(self.offset, size),
            false if size == 0 => own > 1 && self.offset == 0,
            false if size >= SMALLEST_VECTOR && size > own => own > 1 && term.stride > 0,
            false => self.offset + size <= own,
        }
    }
}
