//! C's rules for types: promotions, conversions and pointer arithmetic. Constants are folded.

use crate::format::{Abi, Scalar};
use crate::print::expression::{Expr, Operator, Statement};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Type<'a> {
    Integer(Scalar),
    Bool,
    /// A pointer or an array. `element` is `None` for a structure, whose size is unknown.
    Pointer {
        element: Option<Scalar>,
        array_bytes: Option<usize>,
    },
    /// An array in braces, of integers or else of strings.
    List {
        element: Option<Scalar>,
        length: usize,
    },
    /// A structure of which one member is known, such as `(ktime_t){ .tv64 = x }`.
    Wrapper {
        member: &'a str,
        scalar: Scalar,
    },
    /// The size-zero structure with which `BUILD_BUG_ON_ZERO` checks a condition.
    Empty,
    /// A structure, or a typedef that is not known here.
    Opaque,
}

impl Type<'_> {
    pub const STRING: Self = Self::pointer_to(Some(Scalar::BYTE));

    pub const fn pointer_to(element: Option<Scalar>) -> Self {
        Self::Pointer { element, array_bytes: None }
    }

    /// The integer type that holds a value of this type.
    pub fn scalar(self, abi: Abi) -> Option<Scalar> {
        match self {
            Self::Integer(scalar) => Some(scalar),
            Self::Bool => Some(Scalar::BYTE),
            Self::Pointer { .. } => Some(Scalar::word(abi)),
            _ => None,
        }
    }

    pub fn size(self, abi: Abi) -> Option<usize> {
        match self {
            Self::Pointer { array_bytes: Some(bytes), .. } => Some(bytes),
            Self::List { element, length } => {
                Some(length * element.unwrap_or(Scalar::word(abi)).bytes())
            }
            Self::Empty => Some(0),
            _ => self.scalar(abi).map(Scalar::bytes),
        }
    }

    /// The type that it has in arithmetic.
    pub fn promoted(self, abi: Abi) -> Scalar {
        match self.scalar(abi) {
            Some(scalar) if scalar.size < 4 => Scalar::INT,
            Some(scalar) => scalar,
            None => Scalar::unsigned(8),
        }
    }

    /// The usual arithmetic conversions.
    fn common(self, other: Self, abi: Abi) -> Scalar {
        std::cmp::max_by_key(self.promoted(abi), other.promoted(abi), |scalar| {
            (scalar.size, !scalar.signed)
        })
    }

    pub fn is_pointer(self) -> bool {
        matches!(self, Self::Pointer { .. })
    }
}

#[derive(Debug, Clone)]
pub(super) struct Typed<'a> {
    pub expr: Expr,
    pub ty: Type<'a>,
    /// The own field that this is, casts aside.
    pub field: Option<usize>,
}

impl<'a> Typed<'a> {
    pub fn new(expr: Expr, ty: Type<'a>) -> Self {
        Self { expr, ty, field: None }
    }

    pub fn integer(expr: Expr, scalar: Scalar) -> Self {
        Self::new(expr, Type::Integer(scalar))
    }

    pub fn constant(value: u64, scalar: Scalar) -> Self {
        Self::integer(Expr::Constant(scalar.wrap(value)), scalar)
    }

    pub fn unknown() -> Self {
        Self::new(Expr::Unknown, Type::Opaque)
    }

    /// The value as an integer of type `to`; no node is added where none could change it.
    pub fn converted(self, to: Scalar, abi: Abi) -> Expr {
        let keeps_value = self.ty.scalar(abi).is_some_and(|from| {
            from == to || to.size == 8 || from.size < to.size && (to.signed || !from.signed)
        });
        match self.expr {
            Expr::Constant(value) => Expr::Constant(to.wrap(value)),
            Expr::Unknown => Expr::Unknown,
            expr if keeps_value => expr,
            expr => Expr::Convert(to, expr.into()),
        }
    }

    pub fn cast(self, ty: Type<'a>, abi: Abi) -> Self {
        let field = self.field;
        let expr = match (ty, self.ty) {
            (Type::Bool, _) => self.truth().expr,
            (Type::Integer(scalar), _) => self.converted(scalar, abi),
            (Type::Pointer { .. }, Type::Integer(_)) => self.converted(Scalar::word(abi), abi),
            (Type::Pointer { .. }, _) => self.expr,
            // An unknown typedef is taken to hold the value unchanged.
            _ => return self,
        };
        Self { expr, ty, field }
    }

    /// 1 or 0.
    pub fn truth(self) -> Self {
        let expr = match self.expr {
            Expr::Constant(value) => Expr::Constant((value != 0).into()),
            Expr::Unknown => Expr::Unknown,
            expr => Expr::Truth(expr.into()),
        };
        Self::integer(expr, Scalar::INT)
    }

    /// An integer that is zero when this is.
    pub fn condition(self) -> Expr {
        if matches!(self.ty, Type::Integer(_)) { self.expr } else { self.truth().expr }
    }

    pub fn combine(self, operator: Operator, right: Self, abi: Abi) -> Self {
        let int = |value| Self::constant(value, Scalar::INT);
        match (operator, self.ty.is_pointer(), right.ty.is_pointer()) {
            (Operator::And, ..) => self.choose(right.truth(), int(0), abi),
            (Operator::Or, ..) => self.choose(int(1), right.truth(), abi),
            (Operator::Add, true, false) => self.advance(right, 1, abi),
            (Operator::Add, false, true) => right.advance(self, 1, abi),
            (Operator::Subtract, true, false) => self.advance(right, -1, abi),
            (Operator::Subtract, true, true) => self.distance(right, abi),
            (Operator::Equal | Operator::NotEqual, true, _) if right.expr.constant() == Some(0) => {
                self.truth().arithmetic(operator, int(0), abi)
            }
            _ => self.arithmetic(operator, right, abi),
        }
    }

    fn arithmetic(self, operator: Operator, right: Self, abi: Abi) -> Self {
        let is_shift = matches!(operator, Operator::ShiftLeft | Operator::ShiftRight);
        let scalar = if is_shift { self.ty.promoted(abi) } else { self.ty.common(right.ty, abi) };
        let right = if is_shift { right.expr } else { right.converted(scalar, abi) };
        let expr = match [self.converted(scalar, abi), right] {
            [Expr::Constant(left), Expr::Constant(right)] => {
                operator.apply(scalar, left, right).map_or(Expr::Unknown, Expr::Constant)
            }
            [Expr::Unknown, _] | [_, Expr::Unknown] => Expr::Unknown,
            operands => Expr::Binary(operator, scalar, operands.into()),
        };
        Self::integer(expr, if operator.is_comparison() { Scalar::INT } else { scalar })
    }

    fn advance(self, count: Self, direction: i64, abi: Abi) -> Self {
        let Type::Pointer { element: Some(element), .. } = self.ty else {
            return Self::new(Expr::Unknown, self.ty);
        };
        let stride =
            Self::constant((direction * i64::from(element.size)) as u64, Scalar::signed(8));
        let expr = match count.arithmetic(Operator::Multiply, stride, abi).expr {
            Expr::Constant(0) => self.expr,
            bytes => Expr::Offset([self.expr, bytes].into()),
        };
        Self::new(expr, Type::pointer_to(Some(element)))
    }

    fn distance(self, from: Self, abi: Abi) -> Self {
        let Type::Pointer { element: Some(element), .. } = self.ty else {
            return Self::unknown();
        };
        let long = Scalar::signed(Scalar::word(abi).size);
        let bytes = self.arithmetic(Operator::Subtract, from, abi).cast(Type::Integer(long), abi);
        bytes.arithmetic(Operator::Divide, Self::constant(element.size.into(), long), abi)
    }

    pub fn index(self, index: Self, abi: Abi) -> Self {
        match self.ty {
            Type::Pointer { element: Some(element), .. } => Self::integer(
                Expr::Dereference(element, self.advance(index, 1, abi).expr.into()),
                element,
            ),
            Type::List { element, .. } => Self::new(
                Expr::Element([self.expr, index.expr].into()),
                element.map_or(Type::STRING, Type::Integer),
            ),
            _ => Self::unknown(),
        }
    }

    /// `self ? then : otherwise`
    pub fn choose(self, then: Self, otherwise: Self, abi: Abi) -> Self {
        let (ty, then, otherwise) = match (then.ty, otherwise.ty) {
            (Type::Pointer { element, .. }, _) | (_, Type::Pointer { element, .. }) => {
                (Type::pointer_to(element), then.expr, otherwise.expr)
            }
            (Type::Opaque, ty) | (ty, Type::Opaque) => (ty, then.expr, otherwise.expr),
            (left, right) => {
                let scalar = left.common(right, abi);
                (
                    Type::Integer(scalar),
                    then.converted(scalar, abi),
                    otherwise.converted(scalar, abi),
                )
            }
        };
        let expr = match self.condition() {
            Expr::Constant(0) => otherwise,
            Expr::Constant(_) => then,
            condition => Expr::Choose([condition, then, otherwise].into()),
        };
        Self::new(expr, ty)
    }

    pub fn assigned_to(self, slot: usize, ty: Type<'a>, abi: Abi) -> Self {
        Self::new(Expr::Assign(slot, self.cast(ty, abi).expr.into()), ty)
    }

    /// This value, once `statements` have run.
    pub fn after(self, statements: Vec<Statement>) -> Self {
        if statements.is_empty() {
            self
        } else {
            Self::new(Expr::Block(statements.into(), self.expr.into()), self.ty)
        }
    }
}
