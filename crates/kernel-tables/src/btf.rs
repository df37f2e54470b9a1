//! The kernel's function prototypes, from the BTF that newer recorders store in a trace.

use std::fmt;
use std::ops::Range;

use rustc_hash::FxHashMap;

const MAGIC: u16 = 0xeb9f;
const TYPE_HEADER: usize = 12;
const SIGNED_ENCODING: u32 = 1 << 24;
/// More typedefs and qualifiers in a row than this are a loop.
const LONGEST_CHAIN: usize = 32;

// The kinds of type, as in the kernel's Documentation/bpf/btf.rst.
const INT: u32 = 1;
const ARRAY: u32 = 3;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const ENUM: u32 = 6;
const TYPEDEF: u32 = 8;
const RESTRICT: u32 = 11;
const FUNC: u32 = 12;
const FUNC_PROTO: u32 = 13;
const VAR: u32 = 14;
const DATASEC: u32 = 15;
const DECL_TAG: u32 = 17;
const TYPE_TAG: u32 = 18;
const ENUM64: u32 = 19;

/// How to read a register.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Void,
    Integer {
        bytes: u32,
        is_signed: bool,
    },
    /// A pointer, or anything else that is best shown as its bits.
    Word,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Prototype {
    pub parameters: Vec<(String, Type)>,
    pub result: Type,
}

pub struct Prototypes {
    btf: Vec<u8>,
    is_big_endian: bool,
    word_bytes: usize,
    strings: Range<usize>,
    /// Where each type starts, from id 1.
    types: Vec<usize>,
    /// The id of each function's prototype; `None` for a name that has two.
    functions: FxHashMap<Box<str>, Option<u32>>,
}

impl fmt::Debug for Prototypes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Prototypes").finish_non_exhaustive()
    }
}

struct Header {
    name: u32,
    kind: u32,
    members: usize,
    /// A size or another type's id, by the kind.
    operand: u32,
}

impl Prototypes {
    /// `None` if `btf` is damaged. A register of the kernel holds `word_bytes`.
    pub fn parse(btf: &[u8], word_bytes: usize) -> Option<Self> {
        let is_big_endian = btf.starts_with(&MAGIC.to_be_bytes());
        if !is_big_endian && !btf.starts_with(&MAGIC.to_le_bytes()) {
            return None;
        }
        let number = |offset| usize::try_from(u32_at(btf, offset, is_big_endian)?).ok();
        let section = |offset| {
            let start = number(4)?.checked_add(number(offset)?)?;
            Some(start..start.checked_add(number(offset + 4)?)?).filter(|all| all.end <= btf.len())
        };
        let (mut unread, strings) = (section(8)?, section(16)?);
        let (types, functions) = Default::default();
        let mut this =
            Self { btf: btf.to_vec(), is_big_endian, word_bytes, strings, types, functions };
        while !unread.is_empty() {
            let header = this.header_at(unread.start)?;
            this.types.push(unread.start);
            unread.start += TYPE_HEADER + header.size_of_members()?;
            if header.kind == FUNC {
                let name = this.string(header.name)?.into();
                let known = this.functions.entry(name).or_insert(Some(header.operand));
                known.take_if(|prototype| *prototype != header.operand);
            }
        }
        Some(this)
    }

    pub fn of(&self, function: &str) -> Option<Prototype> {
        let (start, header) = self.find((*self.functions.get(function)?)?)?;
        let parameter = |index: usize| {
            let member = |offset| self.u32_at(start + TYPE_HEADER + 8 * index + offset);
            Some((self.string(member(0)?)?.to_owned(), self.resolve(member(4)?)?))
        };
        let mut parameters = (0..header.members).map(parameter).collect::<Option<Vec<_>>>()?;
        // A last parameter without a type stands for `...`.
        parameters.pop_if(|(_, kind)| *kind == Type::Void);
        (header.kind == FUNC_PROTO)
            .then_some(Prototype { parameters, result: self.resolve(header.operand)? })
    }

    fn resolve(&self, mut id: u32) -> Option<Type> {
        for _ in 0..LONGEST_CHAIN {
            if id == 0 {
                return Some(Type::Void);
            }
            let (start, Header { kind, operand, .. }) = self.find(id)?;
            let is_signed = match kind {
                TYPEDEF..=RESTRICT | TYPE_TAG => {
                    id = operand;
                    continue;
                }
                INT => self.u32_at(start + TYPE_HEADER)? & SIGNED_ENCODING != 0,
                ENUM => true,
                _ => return Some(Type::Word),
            };
            let fits = (1..=self.word_bytes as u32).contains(&operand);
            return Some(if fits {
                Type::Integer { bytes: operand, is_signed }
            } else {
                Type::Word
            });
        }
        None
    }

    fn find(&self, id: u32) -> Option<(usize, Header)> {
        let start = *self.types.get(usize::try_from(id).ok()?.checked_sub(1)?)?;
        Some((start, self.header_at(start)?))
    }

    fn header_at(&self, start: usize) -> Option<Header> {
        let word = |index: usize| self.u32_at(start + 4 * index);
        let (kind, members) = (word(1)? >> 24 & 0x1f, usize::from(word(1)? as u16));
        Some(Header { name: word(0)?, kind, members, operand: word(2)? })
    }

    fn u32_at(&self, offset: usize) -> Option<u32> {
        u32_at(&self.btf, offset, self.is_big_endian)
    }

    fn string(&self, offset: u32) -> Option<&str> {
        let rest = self.btf[self.strings.clone()].get(usize::try_from(offset).ok()?..)?;
        // No name in a kernel is longer, and a damaged file may lack the NUL.
        let rest = &rest[..rest.len().min(512)];
        str::from_utf8(&rest[..memchr::memchr(0, rest)?]).ok()
    }
}

impl Header {
    /// `None` for a kind that is newer than this code.
    fn size_of_members(&self) -> Option<usize> {
        Some(match self.kind {
            INT | VAR | DECL_TAG => 4,
            ARRAY => 12,
            ENUM | FUNC_PROTO => 8 * self.members,
            STRUCT | UNION | DATASEC | ENUM64 => 12 * self.members,
            ..ENUM64 => 0,
            _ => return None,
        })
    }
}

fn u32_at(btf: &[u8], offset: usize, is_big_endian: bool) -> Option<u32> {
    let bytes = *btf.get(offset..)?.first_chunk()?;
    Some(if is_big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) })
}
