//! Evaluates compiled arguments on one record.

use super::Tables;
use super::expression::{Expr, Statement, Switch};
use super::helper::Helper;
use super::program::MAX_TEXT_BYTES;
use crate::format::{EventFormat, Scalar};

/// How many variables can be alive at once.
pub(super) const MAX_LOCALS: usize = 32;

/// What an expression gives.
#[derive(Clone, Copy)]
pub(super) enum Operand<'a> {
    /// An integer, or a pointer into the kernel's memory.
    Integer(u64),
    /// A pointer to bytes that the trace has.
    Bytes(&'a [u8]),
    /// A helper's text, which is made only when it is printed.
    Text(&'a Helper),
    List(&'a [Expr]),
}

enum Flow {
    Next,
    Break,
}

/// Every method gives `None` for a value that the record does not settle.
pub(super) struct Machine<'a, 'run> {
    pub format: &'a EventFormat,
    pub data: &'a [u8],
    pub tables: Tables<'a>,
    pub locals: &'run mut [Option<Operand<'a>>],
    pub out: &'run mut Vec<u8>,
    /// The length of `out` at which the event's text is cut.
    limit: usize,
}

impl<'a, 'run> Machine<'a, 'run> {
    #[inline]
    pub fn new(
        format: &'a EventFormat,
        data: &'a [u8],
        tables: Tables<'a>,
        locals: &'run mut [Option<Operand<'a>>],
        out: &'run mut Vec<u8>,
    ) -> Self {
        Self { format, data, tables, locals, limit: out.len() + MAX_TEXT_BYTES, out }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.out.len() > self.limit
    }

    #[inline(always)]
    pub fn integer(&mut self, expr: &'a Expr) -> Option<u64> {
        match *expr {
            Expr::Constant(value) => Some(value),
            Expr::Load(offset, scalar) => scalar.read(self.format.abi(), self.data, offset),
            _ => self.compute(expr),
        }
    }

    pub fn count(&mut self, expr: &'a Expr) -> Option<usize> {
        self.integer(expr).map(|count| (count as i32).max(0) as usize)
    }

    pub fn bytes(&mut self, expr: &'a Expr) -> Option<&'a [u8]> {
        match self.operand(expr)? {
            Operand::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    fn compute(&mut self, expr: &'a Expr) -> Option<u64> {
        match expr {
            Expr::Binary(operator, scalar, operands) => {
                let left = self.integer(&operands[0])?;
                operator.apply(*scalar, left, self.integer(&operands[1])?)
            }
            Expr::Convert(scalar, inner) => self.integer(inner).map(|value| scalar.wrap(value)),
            _ => match self.operand(expr)? {
                Operand::Integer(value) => Some(value),
                _ => None,
            },
        }
    }

    #[inline]
    pub fn operand(&mut self, expr: &'a Expr) -> Option<Operand<'a>> {
        match expr {
            Expr::Load(..) => self.integer(expr).map(Operand::Integer),
            Expr::Bytes(field) => field.bytes(self.data).map(Operand::Bytes),
            _ => self.evaluate(expr),
        }
    }

    fn evaluate(&mut self, expr: &'a Expr) -> Option<Operand<'a>> {
        use Operand::{Bytes, Integer};
        match expr {
            Expr::Constant(_) | Expr::Load(..) | Expr::Binary(..) | Expr::Convert(..) => {
                self.integer(expr).map(Integer)
            }
            Expr::Field(field) => field.i64(self.data).map(|value| Integer(value as u64)),
            Expr::Bytes(field) => field.bytes(self.data).map(Bytes),
            Expr::Located(field, index) => field.located(self.data, *index).map(Bytes),
            Expr::Length(field) => field.bytes(self.data).map(|bytes| Integer(bytes.len() as u64)),
            Expr::Record => Some(Bytes(self.data)),
            Expr::String(string) => Some(Bytes(string)),
            Expr::Symbol(name) => self.tables.symbols.address_of(name).map(Integer),
            Expr::Unknown => None,
            Expr::Choose(parts) => {
                let branch = if self.integer(&parts[0])? != 0 { &parts[1] } else { &parts[2] };
                self.operand(branch)
            }
            Expr::Truth(inner) => {
                Some(Integer((!matches!(self.operand(inner)?, Integer(0))).into()))
            }
            Expr::Offset(parts) => self.offset(parts),
            Expr::Dereference(scalar, pointer) => {
                scalar.read(self.format.abi(), self.bytes(pointer)?, 0).map(Integer)
            }
            Expr::List(elements) => Some(Operand::List(elements)),
            Expr::Element(parts) => self.element(parts),
            Expr::Function(function, argument) => self.integer(argument).map(function).map(Integer),
            Expr::Local(slot) => *self.locals.get(*slot)?,
            Expr::Assign(slot, value) => {
                let value = self.operand(value)?;
                Some(*self.locals.get_mut(*slot)?.insert(value))
            }
            Expr::Block(statements, value) => {
                self.execute(statements).and_then(|_| self.operand(value))
            }
            Expr::Text(helper) => Some(Operand::Text(helper)),
            Expr::Printf(_) if self.is_full() => None,
            Expr::Printf(steps) => {
                steps.run(self);
                Some(Integer(0))
            }
        }
    }

    fn offset(&mut self, [pointer, bytes]: &'a [Expr; 2]) -> Option<Operand<'a>> {
        match (self.operand(pointer)?, self.integer(bytes)?) {
            (Operand::Bytes(target), bytes) => {
                target.get(usize::try_from(bytes).ok()?..).map(Operand::Bytes)
            }
            (Operand::Integer(address), bytes) => Some(Operand::Integer(
                Scalar::word(self.format.abi()).wrap(address.wrapping_add(bytes)),
            )),
            _ => None,
        }
    }

    fn element(&mut self, [list, index]: &'a [Expr; 2]) -> Option<Operand<'a>> {
        let Operand::List(elements) = self.operand(list)? else {
            return None;
        };
        let index = usize::try_from(self.integer(index)?).ok()?;
        // Only literals: an element that named its own list would never end.
        match elements.get(index)? {
            literal @ (Expr::Constant(_) | Expr::String(_)) => self.operand(literal),
            _ => None,
        }
    }

    fn execute(&mut self, statements: &'a [Statement]) -> Option<Flow> {
        for statement in statements {
            match statement {
                Statement::Evaluate(expr) => _ = self.operand(expr)?,
                Statement::Declare(slot) => *self.locals.get_mut(*slot)? = None,
                Statement::If(condition, then, otherwise) => {
                    let branch = if self.integer(condition)? != 0 { then } else { otherwise };
                    if let Flow::Break = self.execute(branch)? {
                        return Some(Flow::Break);
                    }
                }
                Statement::Switch(switch) => self.switch(switch)?,
                Statement::Break => return Some(Flow::Break),
            }
        }
        Some(Flow::Next)
    }

    fn switch(&mut self, switch: &'a Switch) -> Option<()> {
        let value = self.integer(&switch.value)? as i64;
        let case = switch.cases.iter().find(|(values, _)| values.contains(&value));
        if let Some(start) = case.map(|&(_, start)| start).or(switch.default) {
            self.execute(&switch.body[start..])?;
        }
        Some(())
    }
}
