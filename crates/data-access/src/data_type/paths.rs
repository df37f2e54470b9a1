//! What lies at an offset of a type.

use std::rc::Rc;

use super::{DataType, Member, Pointee, Shape};

/// Nested unions can have very many.
const MOST_PATHS: usize = 256;
/// How many elements code commonly adds to an index, or takes from it.
const USUAL_BIAS: u64 = 2;
/// What code takes from a character to make an index of it.
pub(crate) const CHARACTER_BIASES: [u64; 3] = [b'0' as u64, b'A' as u64, b'a' as u64];
/// With this many elements, the first few are far from whatever follows.
const LONG_ARRAY: u64 = 16;

/// One of the types around a byte, with the byte's offset in it.
#[derive(Clone, Copy)]
struct Level<'t> {
    data_type: &'t DataType,
    offset: u64,
    member: Option<&'t Member>,
}

/// From a type down to a number or a pointer.
type Path<'t> = Vec<Level<'t>>;

impl DataType {
    /// The member at `offset`, such as `queue.slots[].key`. A union gives `{a|b}`.
    pub fn member_name(&self, offset: u64) -> String {
        let mut names: Vec<Vec<String>> = Vec::new();
        for path in self.paths(offset) {
            let named = path.iter().filter_map(|level| {
                let name = level.member?.name.as_ref()?;
                let is_array = matches!(level.data_type.shape, Shape::Array { .. });
                Some(if is_array { format!("{name}[]") } else { name.clone() })
            });
            names.push(named.collect());
        }
        let Some(first) = names.first() else { return String::new() };
        let is_shared = |&at: &usize| names.iter().all(|other| other.get(at) == Some(&first[at]));
        let mut parts = first[..(0..first.len()).take_while(is_shared).count()].to_vec();
        let mut choices: Vec<_> = names.iter().filter_map(|name| name.get(parts.len())).collect();
        choices.dedup();
        if !choices.is_empty() {
            let choices: Vec<_> = choices.into_iter().map(String::as_str).collect();
            parts.push(format!("{{{}}}", choices.join("|")));
        }
        parts.join(".")
    }

    /// Whether an access of `size` bytes at `offset` agrees with the members there. One that starts
    /// in a hole, or straddles the end of a member from its middle, is meant for another type.
    /// Within a word, compilers narrow an access to a byte, and seldom to more.
    pub(crate) fn admits(&self, offset: u64, size: u64, word_size: u64) -> bool {
        self.paths(offset).iter().filter_map(|path| path.last()).any(|leaf| {
            let own = leaf.data_type.size;
            leaf.offset == 0
                || leaf.offset.saturating_add(size) <= own && (size <= 1 || own > word_size)
                || leaf.member.is_some_and(|member| member.bits.is_some())
        })
    }

    /// Whether `offset` lies in an array of bytes, which may be the room for any other type.
    pub(crate) fn is_storage(&self, offset: u64) -> bool {
        self.paths(offset).iter().all(is_byte_array)
    }

    /// Whether the byte at `offset` is also the one at `inner_offset` of a member of type `inner`.
    pub(crate) fn encloses(&self, offset: u64, inner: &Self, inner_offset: u64) -> bool {
        self.paths(offset).iter().flatten().any(|level| {
            level.data_type.is_same(inner)
                && inner.in_first_elements(level.offset) == inner.in_first_elements(inner_offset)
        })
    }

    /// The pointer that starts at `offset`, as each member of a union sees it. It is empty unless
    /// they all see one.
    pub(crate) fn pointers_at(&self, offset: u64) -> Vec<Pointee> {
        let paths = self.paths(offset);
        let pointers = paths.iter().filter(|path| !is_byte_array(path) && !is_tag(path)).map(
            |path| match path.last().map(|leaf| (&leaf.data_type.shape, leaf.offset)) {
                Some((Shape::Pointer(pointee), 0)) => Some(*pointee),
                _ => None,
            },
        );
        pointers.collect::<Option<_>>().unwrap_or_default()
    }

    /// Whether `offset`, plus any multiple of `stride`, is an element of one array.
    ///
    /// The constant part of `b[i - 2]` lies in whatever comes before `b`, which may be an array too.
    pub(crate) fn is_indexed(&self, offset: u64, stride: u64) -> bool {
        self.paths(offset).iter().flatten().any(|level| {
            let Shape::Array { element, length } = &level.data_type.shape else { return false };
            let (size, step) = (level.data_type.size, level.offset / stride);
            let end = (offset - level.offset).saturating_add(size);
            // Nothing is known of what follows a variable.
            let is_own =
                match (matches!(self.shape, Shape::Array { .. }) && size == self.size, step) {
                    (true, 0) => size / stride > USUAL_BIAS,
                    (true, _) => step <= USUAL_BIAS && size / stride >= LONG_ARRAY,
                    (false, 0) if size / stride > USUAL_BIAS => {
                        !CHARACTER_BIASES.iter().any(|bias| {
                            let later = offset.saturating_add(bias.saturating_mul(stride));
                            self.starts_array(later, stride, end)
                        })
                    }
                    (false, _) => !self.has_array_from(end, stride),
                };
            stride.is_multiple_of(element.size) && (length.is_none() || stride < size && is_own)
        })
    }

    /// Whether `offset` lies in the first step through an array that starts at `lowest` or later.
    pub(crate) fn starts_array(&self, offset: u64, stride: u64, lowest: u64) -> bool {
        self.paths(offset).iter().flatten().any(|level| {
            let Shape::Array { element, .. } = &level.data_type.shape else { return false };
            stride.is_multiple_of(element.size)
                && level.offset < stride
                && offset - level.offset >= lowest
        })
    }

    /// Whether an array that `stride` could step through starts at `offset` or later.
    fn has_array_from(&self, offset: u64, stride: u64) -> bool {
        if let Shape::Array { element, .. } = &self.shape {
            return offset == 0 && stride.is_multiple_of(element.size)
                || offset < element.size && element.has_array_from(offset, stride);
        }
        self.members().iter().any(|member| {
            (member.offset >= offset || member.holds(offset))
                && member.data_type.has_array_from(offset.saturating_sub(member.offset), stride)
        })
    }

    /// Whether two offsets are the same place in two elements of one array.
    pub(crate) fn is_same_array(&self, first: u64, second: u64) -> bool {
        !self.paths(first).is_empty()
            && self.in_first_elements(first) == self.in_first_elements(second)
    }

    /// The types of the members and elements around `offset`, outermost first, with the offset in
    /// each. A union ends them.
    pub(crate) fn inner_types(&self, offset: u64) -> impl Iterator<Item = (&Rc<Self>, u64)> {
        fn inner(outer: &DataType, offset: u64) -> Option<(&Rc<DataType>, u64)> {
            match &outer.shape {
                Shape::Array { element, .. } => Some((element, offset.checked_rem(element.size)?)),
                Shape::Struct(members) => {
                    let holders = members.iter().filter(|member| member.holds(offset));
                    // An empty base class shares its place with a real member.
                    let member = holders.max_by_key(|member| member.size)?;
                    Some((&member.data_type, offset - member.offset))
                }
                _ => None,
            }
        }
        std::iter::successors(inner(self, offset), |&(outer, offset)| inner(outer, offset))
    }

    /// `offset`, with every array index set to 0.
    pub(crate) fn in_first_elements(&self, offset: u64) -> u64 {
        let skipped = |level: &Level<'_>| match &level.data_type.shape {
            Shape::Array { element, .. } => level.offset - level.offset % element.size,
            _ => 0,
        };
        // The members of a union may disagree, and the smallest step is true of the most.
        let paths = self.paths(offset);
        let typed = paths.iter().filter(|path| !is_byte_array(path)).collect::<Vec<_>>();
        let chosen = if typed.is_empty() { paths.iter().collect() } else { typed };
        offset - chosen.iter().map(|path| path.iter().map(skipped).sum()).min().unwrap_or(0)
    }

    /// Whether `offset` lies in an array that runs on past the end.
    pub(crate) fn is_flexible_at(&self, offset: u64) -> bool {
        self.members().iter().any(|member| member.is_flexible() && member.holds(offset))
    }

    fn paths(&self, offset: u64) -> Vec<Path<'_>> {
        let (mut paths, mut budget) = (Vec::new(), 16 * MOST_PATHS);
        let top = Level { data_type: self, offset, member: None };
        descend(&mut vec![top], &mut paths, &mut budget);
        paths
    }
}

fn descend<'t>(path: &mut Path<'t>, paths: &mut Vec<Path<'t>>, budget: &mut usize) {
    let Some(&Level { data_type, offset, .. }) = path.last() else { return };
    if paths.len() >= MOST_PATHS || *budget == 0 {
        return;
    }
    *budget -= 1;
    let mut enter = |level| {
        path.push(level);
        descend(path, paths, budget);
        path.pop();
    };
    match &data_type.shape {
        Shape::Array { element, length }
            if element.size > 0 && (length.is_none() || offset < data_type.size) =>
        {
            enter(Level { data_type: element, offset: offset % element.size, member: None });
        }
        Shape::Struct(members) | Shape::Union(members) => {
            for member in members.iter().filter(|member| member.holds(offset)) {
                let offset = offset - member.offset;
                enter(Level { data_type: &member.data_type, offset, member: Some(member) });
            }
        }
        _ if offset < data_type.size => paths.push(path.clone()),
        _ => {}
    }
}

fn is_byte_array(path: &Path<'_>) -> bool {
    let array = path.iter().rev().find_map(|level| match &level.data_type.shape {
        Shape::Array { element, .. } => Some(element.size),
        _ => None,
    });
    array == Some(1)
}

/// Rust often keeps an enum's tag in a value that the pointer of one variant cannot have.
fn is_tag(path: &Path<'_>) -> bool {
    let name = path.last().and_then(|leaf| leaf.member?.name.as_deref());
    name == Some(super::read::TAG)
}
