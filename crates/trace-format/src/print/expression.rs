//! A compiled argument: a tree in which every C type has been resolved.
//!
//! An integer is held in 64 bits, extended as its type asks (see [`Scalar::wrap`]).

use super::helper::Helper;
use super::program::Steps;
use crate::format::{Field, Scalar};

#[derive(Debug, Clone)]
pub(super) enum Expr {
    Constant(u64),
    /// An integer field at a fixed offset.
    Load(usize, Scalar),
    /// An integer field whose offset depends on the record.
    Field(Box<Field>),
    /// A pointer to a field's bytes.
    Bytes(Box<Field>),
    /// A pointer to one string of a probe's array of strings.
    Located(Box<Field>, usize),
    /// The number of bytes in a dynamic field.
    Length(Box<Field>),
    /// A pointer to the record.
    Record,
    String(Box<[u8]>),
    /// The address of a kernel symbol.
    Symbol(Box<str>),
    /// Something that only the running kernel knew.
    Unknown,
    Convert(Scalar, Box<Expr>),
    /// Both operands have the given type, but for a shift's count.
    Binary(Operator, Scalar, Box<[Expr; 2]>),
    /// Condition, then, else.
    Choose(Box<[Expr; 3]>),
    /// Whether an integer or pointer is not zero.
    Truth(Box<Expr>),
    /// A pointer and a number of bytes to add.
    Offset(Box<[Expr; 2]>),
    Dereference(Scalar, Box<Expr>),
    /// An array written out in braces.
    List(Box<[Expr]>),
    /// A list and an index.
    Element(Box<[Expr; 2]>),
    Function(fn(u64) -> u64, Box<Expr>),
    Local(usize),
    Assign(usize, Box<Expr>),
    /// Statements, then the value of the whole.
    Block(Box<[Statement]>, Box<Expr>),
    /// Text that one of the kernel's helpers makes.
    Text(Box<Helper>),
    /// `trace_seq_printf`, which prints at once.
    Printf(Box<Steps>),
}

#[derive(Debug, Clone)]
pub(super) enum Statement {
    Evaluate(Expr),
    /// A variable starts its life without a value.
    Declare(usize),
    If(Expr, Vec<Statement>, Vec<Statement>),
    Switch(Box<Switch>),
    Break,
}

#[derive(Debug, Clone)]
pub(super) struct Switch {
    pub value: Expr,
    /// Each label's values, and the place in `body` that it marks.
    pub cases: Vec<(std::ops::RangeInclusive<i64>, usize)>,
    pub default: Option<usize>,
    pub body: Vec<Statement>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Multiply,
    Divide,
    Remainder,
    Add,
    Subtract,
    ShiftLeft,
    ShiftRight,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    BitAnd,
    BitXor,
    BitOr,
    And,
    Or,
}

impl Operator {
    /// The operator and its precedence; higher binds tighter.
    pub fn parse(text: &str) -> Option<(Self, u8)> {
        Some(match text {
            "*" => (Self::Multiply, 10),
            "/" => (Self::Divide, 10),
            "%" => (Self::Remainder, 10),
            "+" => (Self::Add, 9),
            "-" => (Self::Subtract, 9),
            "<<" => (Self::ShiftLeft, 8),
            ">>" => (Self::ShiftRight, 8),
            "<" => (Self::Less, 7),
            "<=" => (Self::LessOrEqual, 7),
            ">" => (Self::Greater, 7),
            ">=" => (Self::GreaterOrEqual, 7),
            "==" => (Self::Equal, 6),
            "!=" => (Self::NotEqual, 6),
            "&" => (Self::BitAnd, 5),
            "^" => (Self::BitXor, 4),
            "|" => (Self::BitOr, 3),
            "&&" => (Self::And, 2),
            "||" => (Self::Or, 1),
            _ => return None,
        })
    }

    pub fn is_comparison(self) -> bool {
        use Operator::*;
        matches!(self, Less | LessOrEqual | Greater | GreaterOrEqual | Equal | NotEqual)
    }

    /// `None` where C gives no value: a division by zero, a shift by too much.
    #[inline]
    pub fn apply(self, scalar: Scalar, left: u64, right: u64) -> Option<u64> {
        let order =
            || if scalar.signed { (left as i64).cmp(&(right as i64)) } else { left.cmp(&right) };
        let count = || (right < 8 * u64::from(scalar.size)).then_some(right);
        Some(scalar.wrap(match self {
            Self::Multiply => left.wrapping_mul(right),
            Self::Divide if scalar.signed => (left as i64).checked_div(right as i64)? as u64,
            Self::Divide => left.checked_div(right)?,
            Self::Remainder if scalar.signed => (left as i64).checked_rem(right as i64)? as u64,
            Self::Remainder => left.checked_rem(right)?,
            Self::Add => left.wrapping_add(right),
            Self::Subtract => left.wrapping_sub(right),
            Self::ShiftLeft => left << count()?,
            Self::ShiftRight if scalar.signed => (left as i64 >> count()?) as u64,
            Self::ShiftRight => left >> count()?,
            Self::Less => order().is_lt().into(),
            Self::LessOrEqual => order().is_le().into(),
            Self::Greater => order().is_gt().into(),
            Self::GreaterOrEqual => order().is_ge().into(),
            Self::Equal => (left == right).into(),
            Self::NotEqual => (left != right).into(),
            Self::BitAnd => left & right,
            Self::BitXor => left ^ right,
            Self::BitOr => left | right,
            Self::And => (left != 0 && right != 0).into(),
            Self::Or => (left != 0 || right != 0).into(),
        }))
    }
}

impl Expr {
    pub fn constant(&self) -> Option<u64> {
        match *self {
            Self::Constant(value) => Some(value),
            _ => None,
        }
    }
}
