//! What DWARF says of a function's registers and stack, instruction by instruction.

use std::ops::Range;

use debug_info::DwarfReader;
use debug_info::dwarf::{Die, MAX_DEPTH, location_list};
use gimli::{Encoding, Expression, Operation, constants::*};

use crate::data_type::{Shape, TypeId, Types};
use crate::instruction::{Arch, Instruction, Register};

/// A register, or else the canonical frame address, plus an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub register: Option<Register>,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fact {
    /// The place is the address of an object of this type, or of the first of several.
    Points(Place, (TypeId, bool)),
    /// The word that is stored at the place is such an address.
    HoldsPointer(Place, (TypeId, bool)),
    /// A variable of this type has its home at the place.
    Variable(Place, TypeId),
    /// For now, the place holds a copy of the value of a variable of this type.
    Copy(Place, TypeId),
}

/// The facts before each instruction, those of outer scopes first.
pub(crate) struct Variables {
    facts: Vec<Fact>,
    homes: Vec<(Place, TypeId)>,
    by_instruction: Vec<Vec<u32>>,
}

/// Where a variable, or a piece of one, is.
#[derive(Clone, Copy)]
enum Location {
    Value(Place),
    Memory(Place),
    /// In memory, at the address that is stored at the place.
    Indirect(Place),
    Other,
}

struct Collector<'c, 'a> {
    variables: Variables,
    types: &'c Types<'a>,
    instructions: &'c [Instruction],
    arch: Arch,
    frame_base: Option<Place>,
}

impl Variables {
    pub fn of<'a>(
        function: &Die<'a>,
        instructions: &[Instruction],
        types: &Types<'a>,
        arch: Arch,
    ) -> Self {
        let variables = Self {
            facts: Vec::new(),
            homes: Vec::new(),
            by_instruction: vec![Vec::new(); instructions.len()],
        };
        let mut collector = Collector { variables, types, instructions, arch, frame_base: None };
        let base = function.own(DW_AT_frame_base).and_then(|value| value.exprloc_value());
        let base = base.map(|base| collector.pieces(base, function.unit.raw.encoding()));
        if let Some([(_, Location::Value(place) | Location::Memory(place))]) = base.as_deref() {
            collector.frame_base = Some(*place);
        }
        collector.scope(function, &function.ranges(), &[], 0);
        collector.variables
    }

    /// The homes of the variables of all scopes.
    pub fn homes(&self) -> impl Iterator<Item = (Place, TypeId)> {
        self.homes.iter().copied()
    }

    pub fn before(&self, instruction: usize) -> impl Iterator<Item = Fact> {
        self.by_instruction[instruction].iter().map(|&number| self.facts[number as usize])
    }
}

impl<'a> Collector<'_, 'a> {
    /// `rivals` are the structs of the neighbouring blocks that may have been merged into `scope`.
    fn scope(&mut self, scope: &Die<'a>, ranges: &[Range<u64>], rivals: &[TypeId], depth: usize) {
        let children = if depth < 4 * MAX_DEPTH { scope.children() } else { Vec::new() };
        for tag in [DW_TAG_formal_parameter, DW_TAG_variable] {
            for variable in children.iter().filter(|child| child.tag() == tag) {
                if !self.is_contested(variable, rivals) {
                    self.variable(variable, ranges);
                }
            }
        }
        let lost: Vec<_> = children.iter().flat_map(|child| self.lost_structs(child)).collect();
        for child in &children {
            match child.tag() {
                gimli::DW_TAG_GNU_formal_parameter_pack => {
                    self.scope(child, ranges, &[], depth + 1)
                }
                gimli::DW_TAG_lexical_block => self.scope(child, &child.ranges(), &lost, depth + 1),
                gimli::DW_TAG_inlined_subroutine => {
                    self.scope(child, &child.ranges(), &[], depth + 1)
                }
                _ => {}
            }
        }
    }

    /// What the variables of a block point to, if it has no code left. Where two branches have the
    /// same instructions, gcc keeps them once, with the variables of one.
    fn lost_structs(&self, block: &Die<'a>) -> Vec<TypeId> {
        let is_lost = block.tag() == DW_TAG_lexical_block
            && block.unit.compiler().is_gcc
            && block.ranges().is_empty();
        let variables = if is_lost { block.children() } else { Vec::new() };
        let lost = variables.iter().filter(|it| it.own(DW_AT_location).is_none());
        lost.filter_map(|variable| self.struct_behind(variable)).collect()
    }

    fn is_contested(&self, variable: &Die<'a>, rivals: &[TypeId]) -> bool {
        rivals.iter().any(|&rival| {
            let own = self.struct_behind(variable);
            own.is_some_and(|own| !self.types.get(own).is_same(&self.types.get(rival)))
        })
    }

    fn struct_behind(&self, variable: &Die<'a>) -> Option<TypeId> {
        (variable.tag() == DW_TAG_variable).then_some(())?;
        let pointer = self.types.get(self.types.of(variable)?);
        let (id, _) = self.types.pointee_at(&pointer, 0)?;
        (matches!(pointer.shape, Shape::Pointer(_)) && self.types.get(id).is_record()).then_some(id)
    }

    fn variable(&mut self, die: &Die<'a>, scope: &[Range<u64>]) -> Option<()> {
        let (location, encoding) = (die.own(DW_AT_location)?, die.unit.raw.encoding());
        let id = self.types.of(die)?;
        if let Some(expression) = location.exprloc_value() {
            for fact in self.facts(id, expression, encoding, true) {
                if let Fact::Variable(place, id) = fact {
                    self.variables.homes.push((place, id));
                }
                let start = self.settled(fact, scope);
                self.add(fact, scope.iter().map(|range| range.start.max(start)..range.end));
            }
        }
        for (range, expression) in location_list(die, DW_AT_location) {
            for fact in self.facts(id, expression, encoding, false) {
                self.add(fact, std::iter::once(range.start.address..range.end.address));
            }
        }
        Some(())
    }

    /// A variable with one register for its whole scope is not there before its last write.
    fn settled(&self, fact: Fact, scope: &[Range<u64>]) -> u64 {
        let Fact::Points(Place { register: register @ Some(_), .. }, _) = fact else { return 0 };
        let inside = scope.iter().flat_map(|range| &self.instructions[self.indices(range)]);
        let writers = inside.filter(|instruction| {
            !instruction.moves_stack && instruction.steps.iter().any(|it| it.written() == register)
        });
        writers.map(Instruction::end).max().unwrap_or(0)
    }

    fn indices(&self, range: &Range<u64>) -> Range<usize> {
        let index = |address| self.instructions.partition_point(|it| it.address < address);
        index(range.start)..index(range.end.max(range.start))
    }

    fn add(&mut self, fact: Fact, ranges: impl Iterator<Item = Range<u64>>) {
        let number = self.variables.facts.len() as u32;
        self.variables.facts.push(fact);
        for range in ranges {
            let indices = self.indices(&range);
            self.variables.by_instruction[indices].iter_mut().for_each(|facts| facts.push(number));
        }
    }

    fn facts(
        &self,
        id: TypeId,
        expression: Expression<DwarfReader<'a>>,
        encoding: Encoding,
        is_fixed: bool,
    ) -> Vec<Fact> {
        let (data_type, word) = (self.types.get(id), self.arch.word_size());
        let mut facts = Vec::new();
        for (piece, location) in self.pieces(expression, encoding) {
            let (offset, size) = piece.unwrap_or((0, data_type.size));
            let pointee = || self.types.pointee_at(&data_type, offset).filter(|_| size == word);
            match location {
                Location::Value(place) => facts.extend(pointee().map(|it| Fact::Points(place, it))),
                // gcc places a small variable wherever an equal value lies, be it in another type.
                Location::Memory(place) if piece.is_none() && (is_fixed || size > word) => {
                    facts.push(Fact::Variable(place, id));
                }
                Location::Memory(place) => {
                    facts.extend(pointee().map(|it| Fact::HoldsPointer(place, it)));
                    if piece.is_none() && !data_type.is_record() {
                        facts.push(Fact::Copy(place, id));
                    }
                }
                Location::Indirect(place) if piece.is_none() && (is_fixed || size > word) => {
                    facts.push(Fact::HoldsPointer(place, (id, false)));
                }
                _ => {}
            }
        }
        facts
    }

    /// Each piece's offset and size, unless it is the whole, and its location.
    fn pieces(
        &self,
        expression: Expression<DwarfReader<'a>>,
        encoding: Encoding,
    ) -> Vec<(Option<(u64, u64)>, Location)> {
        let at = |register: gimli::Register, offset| {
            let register = u8::try_from(register.0).ok();
            let register = register.filter(|number| self.arch.registers().contains(number));
            register.map(|register| Place { register: Some(register), offset })
        };
        let moved =
            |place: Place, by: i64| Place { offset: place.offset.wrapping_add(by), ..place };
        let memory = |place: Option<Place>| place.map_or(Location::Other, Location::Memory);
        let (mut pieces, mut start) = (Vec::new(), 0_u64);
        let (mut location, mut constant) = (None, None);
        let mut operations = expression.operations(encoding);
        loop {
            let operation = match operations.next() {
                Ok(Some(operation)) => operation,
                Ok(None) => break,
                Err(_) => return Vec::new(),
            };
            let next = match (operation, location, constant.take()) {
                (Operation::Piece { size_in_bits, bit_offset }, _, pending) => {
                    let is_plain =
                        start.is_multiple_of(8) && bit_offset.is_none() && pending.is_none();
                    let found = location.take().filter(|_| is_plain);
                    pieces.extend(found.map(|it| (Some((start / 8, size_in_bits / 8)), it)));
                    start = start.saturating_add(size_in_bits);
                    continue;
                }
                (Operation::Register { register }, None, None) => {
                    at(register, 0).map_or(Location::Other, Location::Value)
                }
                (Operation::RegisterOffset { register, offset, .. }, None, None) => {
                    memory(at(register, offset))
                }
                (Operation::FrameOffset { offset }, None, None) => {
                    memory(self.frame_base.map(|base| moved(base, offset)))
                }
                (Operation::CallFrameCFA, None, None) => {
                    Location::Memory(Place { register: None, offset: 0 })
                }
                (operation, Some(Location::Memory(place)), pending) => match (operation, pending) {
                    (Operation::UnsignedConstant { value }, None) => {
                        constant = Some(value.cast_signed());
                        continue;
                    }
                    (Operation::SignedConstant { value }, None) => {
                        constant = Some(value);
                        continue;
                    }
                    (Operation::PlusConstant { value }, None) => {
                        Location::Memory(moved(place, value.cast_signed()))
                    }
                    (Operation::Plus, Some(by)) => Location::Memory(moved(place, by)),
                    (Operation::Minus, Some(by)) => {
                        Location::Memory(moved(place, by.wrapping_neg()))
                    }
                    (Operation::StackValue, None) => Location::Value(place),
                    (Operation::Deref { size, .. }, None) if size == encoding.address_size => {
                        Location::Indirect(place)
                    }
                    _ => Location::Other,
                },
                _ => Location::Other,
            };
            location = Some(next);
        }
        pieces.extend(location.filter(|_| start == 0 && constant.is_none()).map(|it| (None, it)));
        pieces
    }
}
