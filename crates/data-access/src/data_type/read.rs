//! Builds [`DataType`]s from DWARF, each on first use.

use std::cell::RefCell;
use std::rc::Rc;

use debug_info::dwarf::{self, Die, Index, MAX_DEPTH, Type};
use gimli::{UnitOffset, constants::*};
use rustc_hash::FxHashMap;

use super::{DataType, Member, Pointee, Shape};

/// The name that a Rust enum's discriminant is given.
pub(super) const TAG: &str = "(tag)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TypeId(usize);

type DieId = (usize, usize);

pub(crate) struct Types<'a> {
    index: &'a Index<'a>,
    all: RefCell<Vec<Rc<DataType>>>,
    ids: RefCell<FxHashMap<*const DataType, TypeId>>,
    by_die: RefCell<FxHashMap<DieId, Option<TypeId>>>,
    by_holder: RefCell<FxHashMap<DieId, Option<TypeId>>>,
    /// Finding the definition of a declared class means a search of the whole file.
    definitions: RefCell<FxHashMap<String, Option<Die<'a>>>>,
}

impl<'a> Types<'a> {
    pub fn new(index: &'a Index<'a>) -> Self {
        let (all, ids, by_die, by_holder, definitions) = Default::default();
        Self { index, all, ids, by_die, by_holder, definitions }
    }

    pub fn get(&self, id: TypeId) -> Rc<DataType> {
        self.all.borrow()[id.0].clone()
    }

    /// The outermost type in which two places are the same place, and their offset in it.
    pub fn common(&self, first: (TypeId, u64), second: (TypeId, u64)) -> Option<(TypeId, u64)> {
        let [own, others] = [first, second].map(|(id, offset)| {
            let outer = self.get(id);
            let inner = outer.inner_types(offset).map(|(inner, offset)| (inner.clone(), offset));
            [(outer.clone(), offset)].into_iter().chain(inner).collect::<Vec<_>>()
        });
        let (shared, offset) = own.into_iter().find(|(own, offset)| {
            *offset < own.size
                && others.iter().any(|(other, at)| at == offset && other.is_same(own))
        })?;
        Some((self.id_of(shared), offset))
    }

    fn id_of(&self, data_type: Rc<DataType>) -> TypeId {
        *self.ids.borrow_mut().entry(Rc::as_ptr(&data_type)).or_insert_with(|| {
            let mut all = self.all.borrow_mut();
            all.push(data_type);
            TypeId(all.len() - 1)
        })
    }

    /// The type of a variable, or what a function returns.
    pub fn of(&self, holder: &Die<'a>) -> Option<TypeId> {
        self.read(holder, 0)
    }

    /// What the pointer at `offset` of `data_type` leads to, and whether to an array of them.
    pub fn pointee_at(&self, data_type: &DataType, offset: u64) -> Option<(TypeId, bool)> {
        let pointers = data_type.pointers_at(offset);
        let (first, others) = pointers.split_first()?;
        let id = self.pointee(first)?;
        let agrees =
            |other| self.pointee(other).is_some_and(|it| self.get(it).is_same(&self.get(id)));
        others.iter().all(agrees).then_some((id, pointers.iter().all(|pointer| pointer.is_array)))
    }

    fn pointee(&self, pointee: &Pointee) -> Option<TypeId> {
        let holder = pointee.holder?;
        if let Some(&known) = self.by_holder.borrow().get(&holder) {
            return known;
        }
        let (unit, offset) = holder;
        let id = self.of(&self.index.unit(unit)?.die(UnitOffset(offset))?);
        self.by_holder.borrow_mut().insert(holder, id);
        id
    }

    fn read(&self, holder: &Die<'a>, depth: usize) -> Option<TypeId> {
        let kind = Type::of(holder);
        let die = match &kind {
            Type::Record(die) => self.definition(die)?,
            Type::Enum(die) | Type::Pointer { die, .. } | Type::Array { die, .. } => die.clone(),
            Type::Void => return None,
            _ => std::iter::successors(holder.reference(DW_AT_type), |die| {
                die.reference(DW_AT_type).filter(|_| die.tag() != DW_TAG_subroutine_type)
            })
            .take(MAX_DEPTH)
            .last()?,
        };
        if let Some(&known) = self.by_die.borrow().get(&die.id()) {
            return known;
        }
        // In a damaged file a type can hold itself.
        self.by_die.borrow_mut().insert(die.id(), None);
        let built = (depth < MAX_DEPTH).then(|| self.build(holder, &die, &kind, depth + 1))??;
        let id = self.id_of(Rc::new(built));
        self.by_die.borrow_mut().insert(die.id(), Some(id));
        Some(id)
    }

    fn definition(&self, record: &Die<'a>) -> Option<Die<'a>> {
        // C code cannot reach into a struct that its own unit only declares.
        if !record.is_declaration() || record.unit.compiler().is_c {
            return Some(record.clone()).filter(|record| !record.is_declaration());
        }
        let mut definitions = self.definitions.borrow_mut();
        definitions
            .entry(record.qualified_name()?)
            .or_insert_with(|| dwarf::definition(record))
            .clone()
    }

    fn build(
        &self,
        holder: &Die<'a>,
        die: &Die<'a>,
        kind: &Type<'a>,
        depth: usize,
    ) -> Option<DataType> {
        let size = || die.number(DW_AT_byte_size).or_else(|| kind.size());
        let (name, shape) = match kind {
            Type::Record(_) => (name(holder, die), self.record(die, depth)),
            Type::Pointer { .. } => {
                let spelt = || format!("{}*", Type::spell(die).trim_start_matches("const "));
                let pointee = Pointee { holder: Some(die.id()), is_array: false };
                (die.name().map_or_else(spelt, str::to_owned), Shape::Pointer(pointee))
            }
            Type::Array { .. } => return self.array(die, kind, depth),
            _ => (name(holder, die), Shape::Scalar),
        };
        Some(DataType { name, size: size()?, shape })
    }

    fn array(&self, die: &Die<'a>, kind: &Type<'a>, depth: usize) -> Option<DataType> {
        let (inner, length) = kind.elements()?;
        let element = match &inner {
            Type::Array { indexed: 1..MAX_DEPTH, .. } => Rc::new(self.array(die, &inner, depth)?),
            _ => self.get(self.read(die, depth)?),
        };
        let length = length.filter(|&length| length > 0 || die.unit.compiler().is_rust);
        Some(DataType {
            name: format!("{}[]", element.name),
            size: element.size.checked_mul(length.unwrap_or(0))?,
            shape: Shape::Array { element, length },
        })
    }

    fn record(&self, die: &Die<'a>, depth: usize) -> Shape {
        let children = die.children();
        if let Some(part) = children.iter().find(|child| child.tag() == DW_TAG_variant_part) {
            let tag = self.members(part, depth).into_iter();
            let variants = part.children().into_iter().filter(|it| it.tag() == DW_TAG_variant);
            let members = tag
                .map(|tag| Member { name: Some(TAG.to_owned()), ..tag })
                .chain(variants.flat_map(|variant| self.members(&variant, depth)));
            return Shape::Union(members.collect());
        }
        let mut members = self.members(die, depth);
        if die.tag() == DW_TAG_union_type {
            return Shape::Union(members);
        }
        members.sort_by_key(|member| member.offset);
        // Empty arrays in the middle of a struct only mark a place.
        let last = members.len().saturating_sub(1);
        for member in members[..last].iter_mut().filter(|member| member.is_flexible()) {
            let name = member.data_type.name.clone();
            member.data_type = Rc::new(DataType { name, size: 0, shape: Shape::Scalar });
        }
        for member in &mut members {
            if let Some(pointee) = elements(die, &children, member) {
                member.data_type = repointed(&member.data_type, pointee);
            }
        }
        Shape::Struct(members)
    }

    fn members(&self, record: &Die<'a>, depth: usize) -> Vec<Member> {
        let member = |member: dwarf::Member<'a>| {
            let data_type = self.get(self.read(&member.die, depth)?);
            let (first_bit, bits) = (member.offset?, member.bits);
            Some(Member {
                name: member.name.map(str::to_owned),
                type_name: Type::spell(&member.die),
                offset: first_bit / 8,
                size: bits
                    .map_or(data_type.size, |bits| bits.saturating_add(first_bit % 8).div_ceil(8)),
                bits,
                data_type,
            })
        };
        Type::members(record).unwrap_or_default().into_iter().filter_map(member).collect()
    }
}

fn name(holder: &Die<'_>, die: &Die<'_>) -> String {
    let keyword = match die.tag() {
        _ if !die.unit.compiler().is_c => "",
        gimli::DW_TAG_structure_type => "struct ",
        gimli::DW_TAG_union_type => "union ",
        gimli::DW_TAG_enumeration_type => "enum ",
        _ => "",
    };
    match die.qualified_name() {
        Some(name) => format!("{keyword}{name}"),
        None => {
            let file = die.declared_file().and_then(|path| path.rsplit('/').next());
            let place =
                file.zip(die.declared_line()).map(|(file, line)| format!(" at {file}:{line}"));
            let unnamed = format!("(unnamed{})", place.unwrap_or_default());
            Type::spell(holder).trim_start_matches("const ").replace("{...}", &unnamed)
        }
    }
}

/// The elements that a member of a standard container points to. Rust's own debug information
/// calls those of a `Vec` bytes, and the functions of a trait object numbers.
fn elements(record: &Die<'_>, children: &[Die<'_>], member: &Member) -> Option<Pointee> {
    let holder = match (member.name.as_deref()?, &member.data_type.shape) {
        ("data_ptr" | "_M_start" | "__begin_", Shape::Pointer(pointee)) => pointee.holder,
        ("inner", _) if record.name()?.starts_with("RawVec<") => {
            Some(children.iter().find(|child| child.tag() == DW_TAG_template_type_parameter)?.id())
        }
        ("vtable", _)
            if record.unit.compiler().is_rust && member.type_name.starts_with("&[usize;") =>
        {
            None
        }
        _ => return None,
    };
    Some(Pointee { holder, is_array: true })
}

/// A copy of `data_type` whose pointers lead to `pointee`.
fn repointed(data_type: &Rc<DataType>, pointee: Pointee) -> Rc<DataType> {
    let copy = |member: &Member| Member {
        name: member.name.clone(),
        type_name: member.type_name.clone(),
        data_type: repointed(&member.data_type, pointee),
        ..*member
    };
    let shape = match &data_type.shape {
        Shape::Pointer(_) => Shape::Pointer(pointee),
        Shape::Struct(members) => Shape::Struct(members.iter().map(copy).collect()),
        _ => return data_type.clone(),
    };
    Rc::new(DataType { name: data_type.name.clone(), size: data_type.size, shape })
}
