//! A type as it lies in memory.

mod paths;
mod read;

use std::rc::Rc;

pub(crate) use paths::CHARACTER_BIASES;
pub(crate) use read::{TypeId, Types};

/// Sizes and offsets are in bytes.
#[derive(Debug)]
pub struct DataType {
    pub name: String,
    pub size: u64,
    pub shape: Shape,
}

#[derive(Debug)]
pub enum Shape {
    Scalar,
    Pointer(Pointee),
    /// An array without a length runs on past the end of its struct.
    Array {
        element: Rc<DataType>,
        length: Option<u64>,
    },
    Struct(Vec<Member>),
    /// A union, or a Rust enum with a member for each variant.
    Union(Vec<Member>),
}

/// What a pointer leads to. It is read only when it is needed, since types form cycles.
#[derive(Clone, Copy, Debug)]
pub struct Pointee {
    /// The entry whose type it is.
    holder: Option<(usize, usize)>,
    /// Whether more of them are known to follow, as in a slice.
    pub(crate) is_array: bool,
}

#[derive(Debug)]
pub struct Member {
    /// Base classes and anonymous structs have none.
    pub name: Option<String>,
    /// As the source spells it.
    pub type_name: String,
    pub offset: u64,
    pub size: u64,
    /// The width of a bit field.
    pub bits: Option<u64>,
    pub data_type: Rc<DataType>,
}

impl DataType {
    pub fn members(&self) -> &[Member] {
        match &self.shape {
            Shape::Struct(members) | Shape::Union(members) => members,
            _ => &[],
        }
    }

    pub fn is_record(&self) -> bool {
        matches!(self.shape, Shape::Struct(_) | Shape::Union(_))
    }

    /// Whether `name` is its name, with or without its keyword, scopes and generic arguments.
    pub fn is_called(&self, name: &str) -> bool {
        let stem = self.name.split('<').next().unwrap_or_default();
        [self.name.as_str(), stem].into_iter().filter_map(|own| own.strip_suffix(name)).any(
            |before| ["", "struct ", "union ", "enum "].contains(&before) || before.ends_with("::"),
        )
    }

    /// Each compilation unit has its own copy of a type, and in C two types can share a name.
    pub fn is_same(&self, other: &Self) -> bool {
        let [own, others] = [self, other]
            .map(|it| it.members().iter().map(|member| (&member.name, member.offset, member.size)));
        self.size == other.size && self.name == other.name && own.eq(others)
    }
}

impl Member {
    /// Whether it is an array that runs on past the end of its struct.
    pub fn is_flexible(&self) -> bool {
        matches!(self.data_type.shape, Shape::Array { length: None, .. })
    }

    /// Whether it holds the byte at `offset` of its struct.
    pub fn holds(&self, offset: u64) -> bool {
        offset.checked_sub(self.offset).is_some_and(|into| into < self.size || self.is_flexible())
    }
}
