//! What is known of the value in a register or a stack slot.

use crate::data_type::{TypeId, Types};

const MOST_TERMS: usize = 8;
/// A number below this is no address.
const SMALL: u64 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Base {
    Zero,
    /// Where the file was loaded.
    Image,
    PerCpu,
    Thread,
    /// The stack pointer before the call that entered the function.
    Frame,
    /// The start of some object of this type.
    Object(TypeId),
}

/// `base + offset`, plus some multiple of `stride`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Term {
    pub base: Base,
    pub offset: i64,
    pub stride: u64,
}

/// Where an otherwise unknown value came into being. What is learnt of one copy of it holds for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// In this register, when the function was entered.
    Entry(u8),
    /// In this register, after the instruction of this index.
    Result(usize, u8),
    /// In this register, where paths meet before the instruction of this index.
    Merge(usize, u8),
}

/// `source * factor + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    pub source: Source,
    pub factor: i64,
    pub offset: i64,
}

/// Descriptions that are all true of one value, the earliest learnt first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Value {
    pub terms: Vec<Term>,
    pub identity: Option<Identity>,
}

impl Term {
    pub fn exact(base: Base, offset: i64) -> Self {
        Self { base, offset, stride: 0 }
    }

    pub fn plus(self, offset: i64, stride: u64) -> Self {
        Self { offset: self.offset.wrapping_add(offset), stride: gcd(self.stride, stride), ..self }
    }

    /// A term that covers both. Outside a loop, two different members have none in common.
    fn join(self, other: Self, is_loop: bool, types: &Types<'_>) -> Option<Self> {
        let distance = self.offset.abs_diff(other.offset);
        let is_one_array = || match self.base {
            Base::Zero => self.offset.unsigned_abs().max(distance) < SMALL,
            Base::Object(id) => {
                let data_type = types.get(id);
                let [first, second] = [self, other].map(|term| term.offset.cast_unsigned());
                distance.is_multiple_of(data_type.size) || data_type.is_same_array(first, second)
            }
            _ => false,
        };
        (self.base == other.base && (distance == 0 || is_loop || is_one_array()))
            .then(|| self.plus(0, gcd(other.stride, distance)))
    }
}

impl Value {
    pub fn exact(base: Base, offset: i64) -> Self {
        Self { terms: vec![Term::exact(base, offset)], identity: None }
    }

    /// A pointer to one object of a type, or to the first of several.
    pub fn pointer(types: &Types<'_>, (id, is_array): (TypeId, bool)) -> Self {
        let first = Term::exact(Base::Object(id), 0);
        let any = is_array.then(|| first.plus(0, types.get(id).size));
        Self { terms: [first].into_iter().chain(any).collect(), identity: None }
    }

    /// Gives it an identity, unless it has one.
    pub fn identify(&mut self, source: Source) {
        self.identity.get_or_insert(Identity { source, factor: 1, offset: 0 });
    }

    /// Its distance from `base`, if that is known exactly.
    pub fn offset_from(&self, base: Base) -> Option<i64> {
        self.term(base).filter(|term| term.stride == 0).map(|term| term.offset)
    }

    pub fn term(&self, base: Base) -> Option<Term> {
        self.terms.iter().find(|term| term.base == base).copied()
    }

    /// Whether `term` was news.
    pub fn learn(&mut self, term: Term) -> bool {
        if self.terms.contains(&term) {
            return false;
        }
        if self.terms.len() >= MOST_TERMS {
            // A pointer that is stepped through an array leaves a trail of these.
            let stale = self.terms.iter().position(|old| old.base == term.base && old.stride == 0);
            self.terms.remove(stale.unwrap_or(MOST_TERMS - 1));
        }
        self.terms.push(term);
        true
    }

    pub fn plus(mut self, constant: i64) -> Self {
        self.terms.iter_mut().for_each(|term| *term = term.plus(constant, 0));
        if let Some(identity) = &mut self.identity {
            identity.offset = identity.offset.wrapping_add(constant);
        }
        self
    }

    pub fn times(&self, factor: i64) -> Self {
        if factor == 1 {
            return self.clone();
        }
        let scaled = |term: Term| Term {
            base: Base::Zero,
            offset: term.offset.wrapping_mul(factor),
            stride: term.stride.checked_mul(factor.unsigned_abs()).unwrap_or(1),
        };
        let identity = self.identity.map(|it| Identity {
            factor: it.factor.wrapping_mul(factor),
            offset: it.offset.wrapping_mul(factor),
            ..it
        });
        Self { terms: vec![scaled(self.as_number())], identity }
    }

    /// What is left when only the low half is kept.
    pub fn narrowed(mut self) -> Self {
        let is_small = |term: &Term| term.stride > 0 || (0..1 << 31).contains(&term.offset);
        self.terms.retain(|term| term.base == Base::Zero && is_small(term));
        self
    }

    pub fn add(&self, other: &Self) -> Self {
        for (first, second) in [(self, other), (other, self)] {
            if let Some(constant) = second.offset_from(Base::Zero) {
                return first.clone().plus(constant);
            }
            if let Some(area) = second.offset_from(Base::PerCpu) {
                return first.on_this_cpu().plus(area);
            }
        }
        let (address, index) = match (self.is_address(), other.is_address()) {
            (true, true) => return Self::default(),
            (true, false) => (self, other.as_number()),
            (false, true) => (other, self.as_number()),
            (false, false) => return self.add_numbers(other),
        };
        let terms = address.terms.iter().map(|term| term.plus(index.offset, index.stride));
        Self { terms: terms.collect(), identity: None }
    }

    /// What is true whichever of the two it is.
    pub fn join(&self, other: &Self, is_loop: bool, types: &Types<'_>) -> Self {
        if self == other {
            return self.clone();
        }
        // A null pointer is never followed.
        for (null, pointer) in [(self, other), (other, self)] {
            if null.offset_from(Base::Zero) == Some(0) && pointer.term(Base::Zero).is_none() {
                let objects = pointer.terms.iter().filter(|it| matches!(it.base, Base::Object(_)));
                let terms: Vec<_> = objects.copied().collect();
                if !terms.is_empty() {
                    return Self { terms, identity: None };
                }
            }
        }
        let mut joined = Self::default();
        for &term in &self.terms {
            let mut others = other.terms.iter();
            let common = match other.terms.contains(&term) {
                true => Some(term),
                false => others.find_map(|&other| term.join(other, is_loop, types)),
            };
            if let Some(common) = common {
                joined.learn(common);
            }
        }
        // `&node->left` and `&node->right` still lead to the same type.
        if joined.objects().next().is_none() {
            let mut pairs = self.objects().flat_map(|own| other.objects().map(move |it| (own, it)));
            if let Some((id, offset)) = pairs.find_map(|(own, other)| types.common(own, other)) {
                joined.learn(Term::exact(Base::Object(id), offset.cast_signed()));
            }
        }
        Self { identity: self.identity.filter(|&own| Some(own) == other.identity), ..joined }
    }

    /// The closest description of it as an offset from zero.
    pub fn as_number(&self) -> Term {
        let by_identity =
            self.identity.map_or(Term { base: Base::Zero, offset: 0, stride: 1 }, |it| Term {
                base: Base::Zero,
                offset: it.offset,
                stride: it.factor.unsigned_abs(),
            });
        let is_closer = |term: &Term| {
            term.stride == 0 || (by_identity.stride > 0 && term.stride >= by_identity.stride)
        };
        self.term(Base::Zero).filter(is_closer).unwrap_or(by_identity)
    }

    /// Whether it was counted up from a small constant, whatever a variable's location claims.
    /// LLVM at times describes a loop's offset as the pointer that it has replaced.
    pub fn is_counter(&self) -> bool {
        self.term(Base::Zero).is_some_and(|it| it.stride != 1 && it.offset.unsigned_abs() < SMALL)
    }

    /// The types that it points into at a known offset.
    fn objects(&self) -> impl Iterator<Item = (TypeId, u64)> {
        self.terms.iter().filter_map(|term| match *term {
            Term { base: Base::Object(id), offset: offset @ 0.., stride: 0 } => {
                Some((id, offset.cast_unsigned()))
            }
            _ => None,
        })
    }

    fn is_address(&self) -> bool {
        self.terms.iter().any(|term| term.base != Base::Zero)
    }

    fn add_numbers(&self, other: &Self) -> Self {
        let second = other.as_number();
        let mut sum = self.as_number().plus(second.offset, second.stride);
        let identity = self.identity.zip(other.identity).filter(|(a, b)| a.source == b.source);
        let identity = identity.map(|(a, b)| Identity {
            source: a.source,
            factor: a.factor.wrapping_add(b.factor),
            offset: a.offset.wrapping_add(b.offset),
        });
        // Compilers multiply by adding: i * 4 + i moves in steps of 5, not of 1.
        if let (Some(whole), Some(part)) = (identity, self.identity)
            && part.factor != 0
        {
            let step = (self.as_number().stride / part.factor.unsigned_abs()).max(1);
            sum.stride = step.checked_mul(whole.factor.unsigned_abs()).unwrap_or(1);
        }
        Self { terms: vec![sum], identity }
    }

    /// A per-CPU pointer has the type of what it leads to once this CPU's offset is added.
    fn on_this_cpu(&self) -> Self {
        let moved = |term: &Term| match term.base {
            Base::Object(_) => Some(*term),
            Base::Image | Base::Zero => Some(Term { base: Base::PerCpu, ..*term }),
            _ => None,
        };
        Self { terms: self.terms.iter().filter_map(moved).collect(), identity: None }
    }
}

fn gcd(mut first: u64, mut second: u64) -> u64 {
    while second != 0 {
        (first, second) = (second, first % second);
    }
    first
}
