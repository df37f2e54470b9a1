//! Parses one argument of a print format, and types and folds it on the way, as a C compiler does.

mod calls;
mod operands;
mod statements;
mod type_names;
mod typed;

use super::PrintError;
use super::expression::{Expr, Operator, Statement};
use super::lexer::Token;
use super::program::{Argument, fields_named};
use crate::format::{Abi, EventFormat, Scalar};
use typed::{Type, Typed};

/// These two bound the stack that parsing and evaluation need.
const MAX_NESTING: usize = 160;
const MAX_OPERATORS: usize = 1024;

type Parsed<T> = Result<T, PrintError>;

/// What the arguments of one format need, and what they lack.
#[derive(Debug, Clone, Default)]
pub(super) struct Findings {
    pub errors: Vec<PrintError>,
    pub unknown_names: Vec<String>,
    pub has_locals: bool,
}

pub(super) struct Parser<'a> {
    format: &'a EventFormat,
    abi: Abi,
    tokens: &'a [Token<'a>],
    at: usize,
    findings: &'a mut Findings,
    /// The variables in scope; each one's place is its slot.
    locals: Vec<(&'a str, Type<'a>)>,
    nesting: usize,
    operators: usize,
    /// How many calls are open.
    calls: usize,
}

impl<'a> Parser<'a> {
    pub fn new(
        format: &'a EventFormat,
        tokens: &'a [Token<'a>],
        findings: &'a mut Findings,
    ) -> Self {
        Self {
            format,
            abi: format.abi(),
            tokens,
            at: 0,
            findings,
            locals: Vec::new(),
            nesting: 0,
            operators: 0,
            calls: 0,
        }
    }

    pub fn whole_argument(mut self) -> Parsed<Argument> {
        let argument = self.argument()?;
        match self.peek() {
            None => Ok(argument),
            Some(_) => Err(self.unexpected("the end of the argument")),
        }
    }

    fn argument(&mut self) -> Parsed<Argument> {
        let start = self.at;
        let Typed { expr, field, .. } = self.assignment()?;
        Ok(Argument {
            expr,
            field,
            behind: fields_named(self.format, &self.tokens[start..self.at]),
        })
    }

    fn expression(&mut self) -> Parsed<Typed<'a>> {
        let mut earlier = Vec::new();
        let mut value = self.assignment()?;
        while self.eat(",") {
            earlier.push(Statement::Evaluate(value.expr));
            value = self.assignment()?;
        }
        Ok(value.after(earlier))
    }

    fn assignment(&mut self) -> Parsed<Typed<'a>> {
        if let (Some(Token::Name(name)), Some(Token::Punctuation(sign))) =
            (self.peek(), self.peek_at(1))
            && let Some(operator) =
                sign.strip_suffix('=').filter(|_| !matches!(sign, "==" | "!=" | "<=" | ">="))
            && let Some(slot) = self.slot_of(name)
        {
            return self.assign(slot, operator);
        }
        self.conditional()
    }

    fn assign(&mut self, slot: usize, operator: &str) -> Parsed<Typed<'a>> {
        self.at += 2;
        let ty = self.locals[slot].1;
        let mut value = self.nested(Self::assignment)?;
        if let Some((operator, _)) = Operator::parse(operator) {
            value = Typed::new(Expr::Local(slot), ty).combine(operator, value, self.abi);
        }
        Ok(value.assigned_to(slot, ty, self.abi))
    }

    fn conditional(&mut self) -> Parsed<Typed<'a>> {
        let condition = self.binary(1)?;
        if self.eat("?") { self.nested(|parser| parser.branches(condition)) } else { Ok(condition) }
    }

    fn branches(&mut self, condition: Typed<'a>) -> Parsed<Typed<'a>> {
        let taken = condition.expr.constant().map(|value| value != 0);
        let then = if self.next_is(":") {
            // GNU C's `a ?: b` repeats `a`, which doubles the tree at each level.
            self.count_operators(MAX_OPERATORS / 4)?;
            condition.clone()
        } else {
            self.unless_dead(taken == Some(false), Self::expression)?
        };
        self.expect(":")?;
        let otherwise = self.unless_dead(taken == Some(true), Self::conditional)?;
        Ok(condition.choose(then, otherwise, self.abi))
    }

    fn binary(&mut self, least_precedence: u8) -> Parsed<Typed<'a>> {
        let mut left = self.nested(Self::unary)?;
        while let Some(Token::Punctuation(text)) = self.peek()
            && let Some((operator, precedence)) = Operator::parse(text)
            && precedence >= least_precedence
        {
            self.at += 1;
            let right = self.nested(|parser| parser.binary(precedence + 1))?;
            left = left.combine(operator, right, self.abi);
            self.count_operators(usize::from(!matches!(
                left.expr,
                Expr::Constant(_) | Expr::Unknown
            )))?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed<Typed<'a>> {
        match self.peek() {
            Some(Token::Punctuation(sign @ ("-" | "+" | "~" | "!" | "*" | "&"))) => {
                self.prefixed(sign)
            }
            Some(Token::Name("sizeof")) => self.size_of(),
            _ if self.starts_cast() => self.cast(),
            _ => {
                let operand = self.primary()?;
                self.postfix(operand)
            }
        }
    }

    fn prefixed(&mut self, sign: &str) -> Parsed<Typed<'a>> {
        self.at += 1;
        let operand = self.nested(Self::unary)?;
        let int = |value: i64| Typed::constant(value as u64, Scalar::INT);
        Ok(match sign {
            "-" => int(0).combine(Operator::Subtract, operand, self.abi),
            "+" => int(0).combine(Operator::Add, operand, self.abi),
            "~" => operand.combine(Operator::BitXor, int(-1), self.abi),
            "!" => operand.truth().combine(Operator::Equal, int(0), self.abi),
            "*" => operand.index(int(0), self.abi),
            _ => self.address_of(operand),
        })
    }

    fn cast(&mut self) -> Parsed<Typed<'a>> {
        let discards =
            self.tokens[self.at + 1..].starts_with(&[Token::Name("void"), Token::Punctuation(")")]);
        let ty = self.type_in_parentheses()?;
        if self.next_is("{") {
            let literal = self.initializer(ty)?;
            return self.postfix(literal);
        }
        let errors = self.findings.errors.len();
        let operand = self.nested(Self::unary)?;
        // `min` and `max` check their types with `(void)(&a == &b)`, which needs no value.
        if discards && matches!(operand.expr, Expr::Unknown) && self.findings.errors.len() == errors
        {
            return Ok(Typed::constant(0, Scalar::INT));
        }
        Ok(operand.cast(ty, self.abi))
    }

    fn size_of(&mut self) -> Parsed<Typed<'a>> {
        self.at += 1;
        let is_type = self.next_is("(") && self.is_type_at(1);
        let ty = if is_type { self.type_in_parentheses()? } else { self.nested(Self::unary)?.ty };
        Ok(match ty.size(self.abi) {
            Some(size) => Typed::constant(size as u64, Scalar::word(self.abi)),
            None => self.unknown_name("sizeof"),
        })
    }

    /// Parses code that never runs without holding its gaps against the format.
    fn unless_dead<T>(
        &mut self,
        is_dead: bool,
        parse: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<T> {
        let (errors, names) = (self.findings.errors.len(), self.findings.unknown_names.len());
        let parsed = parse(self)?;
        if is_dead {
            self.findings.errors.truncate(errors);
            self.findings.unknown_names.truncate(names);
        }
        Ok(parsed)
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting == MAX_NESTING {
            return Err(PrintError::TooLarge { what: "levels of nesting", limit: MAX_NESTING });
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    fn count_operators(&mut self, more: usize) -> Parsed<()> {
        self.operators += more;
        if self.operators > MAX_OPERATORS {
            return Err(PrintError::TooLarge {
                what: "operators in one argument",
                limit: MAX_OPERATORS,
            });
        }
        Ok(())
    }

    fn unknown_name(&mut self, name: &str) -> Typed<'a> {
        self.findings.unknown_names.push(name.to_owned());
        Typed::unknown()
    }

    fn failed(&mut self, error: PrintError) -> Typed<'a> {
        self.findings.errors.push(error);
        Typed::unknown()
    }

    fn slot_of(&self, name: &str) -> Option<usize> {
        self.locals.iter().rposition(|(local, _)| *local == name)
    }

    fn peek(&self) -> Option<Token<'a>> {
        self.peek_at(0)
    }

    fn peek_at(&self, ahead: usize) -> Option<Token<'a>> {
        self.tokens.get(self.at + ahead).copied()
    }

    /// Whether the next token is this keyword or punctuation.
    fn next_is(&self, text: &str) -> bool {
        matches!(self.peek(), Some(Token::Punctuation(next) | Token::Name(next)) if next == text)
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.next_is(text);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, text: &'static str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(text)) }
    }

    fn name(&mut self) -> Parsed<&'a str> {
        let Some(Token::Name(name)) = self.peek() else {
            return Err(self.unexpected("a name"));
        };
        self.at += 1;
        Ok(name)
    }

    /// Passes an opening bracket and all up to its partner, and gives those tokens.
    fn skip_brackets(&mut self) -> Parsed<&'a [Token<'a>]> {
        let (start, mut depth) = (self.at, 0);
        while let Some(token) = self.peek() {
            self.at += 1;
            depth += token.nesting();
            if depth <= 0 {
                return Ok(&self.tokens[start..self.at]);
            }
        }
        Err(self.unexpected("a closing bracket"))
    }

    fn unexpected(&self, expected: &'static str) -> PrintError {
        let quote = |token: Token<'_>| format!("`{:.40}`", token.text());
        PrintError::Syntax {
            expected,
            found: self.peek().map_or_else(|| "nothing".to_owned(), quote),
        }
    }
}
