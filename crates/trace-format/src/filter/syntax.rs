//! Parses a filter's condition, before it is known which event it is for.

use kernel_tables::pattern::Pattern;

use super::{FilterError, events};

/// These two bound the stack that parsing and matching need.
const MAX_NESTING: usize = 64;
const MAX_OPERANDS: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Number {
    /// Wide enough for every signed and every unsigned field.
    Integer(i128),
    Float(f64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Arithmetic {
    Multiply,
    Divide,
    Remainder,
    Add,
    Subtract,
    ShiftLeft,
    ShiftRight,
    And,
    Xor,
    Or,
}

/// Which orders of its operands make a comparison true.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Comparison {
    pub less: bool,
    pub equal: bool,
    pub greater: bool,
}

#[derive(Debug)]
pub(super) enum Node {
    Number(Number),
    Text(String),
    Name(String),
    Arithmetic(Arithmetic, Box<[Node; 2]>),
    Compare(Comparison, Box<[Node; 2]>),
    /// The last part says whether a match is wanted.
    Match(Box<Node>, Pattern, bool),
    Not(Box<Node>),
    And(Box<[Node; 2]>),
    Or(Box<[Node; 2]>),
}

#[derive(Clone, Copy)]
enum Operator {
    Or,
    And,
    Compare(Comparison),
    Regex(bool),
    Glob,
    Arithmetic(Arithmetic),
}

const fn compare(less: bool, equal: bool, greater: bool) -> Operator {
    Operator::Compare(Comparison { less, equal, greater })
}

/// Longer signs first, each with its precedence. Unlike in C, `a & 1 == 1` tests a bit.
const OPERATORS: [(&str, u8, Operator); 21] = [
    ("||", 1, Operator::Or),
    ("&&", 2, Operator::And),
    ("<<", 7, Operator::Arithmetic(Arithmetic::ShiftLeft)),
    (">>", 7, Operator::Arithmetic(Arithmetic::ShiftRight)),
    ("==", 3, compare(false, true, false)),
    ("!=", 3, compare(true, false, true)),
    ("<=", 3, compare(true, true, false)),
    (">=", 3, compare(false, true, true)),
    ("=~", 3, Operator::Regex(true)),
    ("!~", 3, Operator::Regex(false)),
    ("<", 3, compare(true, false, false)),
    (">", 3, compare(false, false, true)),
    ("~", 3, Operator::Glob),
    ("|", 4, Operator::Arithmetic(Arithmetic::Or)),
    ("^", 5, Operator::Arithmetic(Arithmetic::Xor)),
    ("&", 6, Operator::Arithmetic(Arithmetic::And)),
    ("+", 8, Operator::Arithmetic(Arithmetic::Add)),
    ("-", 8, Operator::Arithmetic(Arithmetic::Subtract)),
    ("*", 9, Operator::Arithmetic(Arithmetic::Multiply)),
    ("/", 9, Operator::Arithmetic(Arithmetic::Divide)),
    ("%", 9, Operator::Arithmetic(Arithmetic::Remainder)),
];
/// `!` takes a whole comparison: `!a == 1` is `!(a == 1)`.
const NOT_PRECEDENCE: u8 = 3;
const SIGN_PRECEDENCE: u8 = 10;

impl Node {
    /// The distinct field names, in sorted order.
    pub fn names(&self) -> Vec<String> {
        let (mut names, mut pending) = (Vec::new(), vec![self]);
        while let Some(node) = pending.pop() {
            match node {
                Self::Name(name) => names.push(name.clone()),
                Self::Number(_) | Self::Text(_) => {}
                Self::Match(inner, ..) | Self::Not(inner) => pending.push(inner),
                Self::Arithmetic(_, both)
                | Self::Compare(_, both)
                | Self::And(both)
                | Self::Or(both) => {
                    pending.extend(both.iter());
                }
            }
        }
        names.sort();
        names.dedup();
        names
    }

    fn is_condition(&self) -> bool {
        matches!(
            self,
            Self::Compare(..) | Self::Match(..) | Self::Not(_) | Self::And(_) | Self::Or(_)
        )
    }
}

pub(super) fn parse(condition: &str) -> Result<Node, FilterError> {
    let mut parser = Parser { condition, rest: condition, operands: 0 };
    let node = parser.binary(1, 0)?;
    match parser.rest.trim_start() {
        "" => Ok(node),
        rest if rest.starts_with('=') => Err(parser.needs("== to compare")),
        _ => Err(parser.needs("an operator such as == or &&")),
    }
}

struct Parser<'a> {
    condition: &'a str,
    rest: &'a str,
    operands: usize,
}

impl Parser<'_> {
    fn binary(&mut self, least: u8, depth: usize) -> Result<Node, FilterError> {
        let mut left = self.operand(depth)?;
        while let Some((sign, precedence, operator)) =
            self.next_operator().filter(|found| found.1 >= least)
        {
            if left.is_condition() && !matches!(operator, Operator::And | Operator::Or) {
                return Err(self.needs("&& or ||"));
            }
            self.eat(sign);
            left = match operator {
                Operator::Or => Node::Or([left, self.binary(precedence + 1, depth)?].into()),
                Operator::And => Node::And([left, self.binary(precedence + 1, depth)?].into()),
                Operator::Compare(how) => {
                    Node::Compare(how, [left, self.value(precedence + 1, depth)?].into())
                }
                Operator::Arithmetic(how) => {
                    Node::Arithmetic(how, [left, self.value(precedence + 1, depth)?].into())
                }
                Operator::Regex(wanted) => Node::Match(
                    left.into(),
                    Pattern::regex(&self.string()?).map_err(events::bad_pattern)?,
                    wanted,
                ),
                Operator::Glob => Node::Match(
                    left.into(),
                    Pattern::glob(&self.string()?).map_err(events::bad_pattern)?,
                    true,
                ),
            };
        }
        Ok(left)
    }

    fn next_operator(&self) -> Option<(&'static str, u8, Operator)> {
        OPERATORS.into_iter().find(|(sign, ..)| self.rest.trim_start().starts_with(sign))
    }

    fn value(&mut self, least: u8, depth: usize) -> Result<Node, FilterError> {
        let start = self.rest;
        let node = self.binary(least, depth)?;
        if node.is_condition() {
            self.rest = start;
            return Err(self.needs("a value, not a condition,"));
        }
        Ok(node)
    }

    fn operand(&mut self, depth: usize) -> Result<Node, FilterError> {
        self.operands += 1;
        if depth > MAX_NESTING {
            return Err(FilterError::TooLarge { what: "levels of nesting", limit: MAX_NESTING });
        } else if self.operands > MAX_OPERANDS {
            return Err(FilterError::TooLarge { what: "operands", limit: MAX_OPERANDS });
        }
        let constant = |value| Node::Number(Number::Integer(value));
        if self.eat("(") {
            let inner = self.binary(1, depth + 1)?;
            if self.eat(")") { Ok(inner) } else { Err(self.needs("a closing parenthesis")) }
        } else if self.eat("!") {
            Ok(Node::Not(self.binary(NOT_PRECEDENCE, depth + 1)?.into()))
        } else if self.eat("-") {
            Ok(Node::Arithmetic(
                Arithmetic::Subtract,
                [constant(0), self.value(SIGN_PRECEDENCE, depth + 1)?].into(),
            ))
        } else if self.eat("~") {
            Ok(Node::Arithmetic(
                Arithmetic::Xor,
                [constant(-1), self.value(SIGN_PRECEDENCE, depth + 1)?].into(),
            ))
        } else if self.rest.starts_with(['"', '\'']) {
            self.string().map(Node::Text)
        } else {
            self.word()
        }
    }

    fn word(&mut self) -> Result<Node, FilterError> {
        let after = self
            .rest
            .trim_start_matches(|c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.'));
        let word = &self.rest[..self.rest.len() - after.len()];
        let node = match word.as_bytes() {
            [] => return Err(self.needs("a field, a number or quoted text")),
            [b'0'..=b'9', ..] => {
                Node::Number(number(word).ok_or_else(|| self.needs("a number of at most 64 bits"))?)
            }
            b"true" | b"false" => Node::Number(Number::Integer((word == "true").into())),
            _ => Node::Name(word.to_owned()),
        };
        self.rest = after;
        Ok(node)
    }

    /// Only the quote itself can be escaped, so that a regular expression keeps its backslashes.
    fn string(&mut self) -> Result<String, FilterError> {
        self.rest = self.rest.trim_start();
        let mut characters = self.rest.chars();
        let quote = characters
            .next()
            .filter(|c| matches!(c, '"' | '\''))
            .ok_or_else(|| self.needs("quoted text"))?;
        let mut text = String::new();
        loop {
            match characters
                .next()
                .ok_or_else(|| self.needs("a closing quote for the text that starts"))?
            {
                '\\' if characters.as_str().starts_with(quote) => text.extend(characters.next()),
                c if c == quote => break,
                c => text.push(c),
            }
        }
        self.rest = characters.as_str();
        Ok(text)
    }

    fn eat(&mut self, sign: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn needs(&self, expected: &'static str) -> FilterError {
        let before = &self.condition[..self.condition.len() - self.rest.trim_start().len()];
        // The column becomes a width for `format!`, which takes no more than 16 bits.
        let column = before.chars().count().min(usize::from(u16::MAX - 1));
        FilterError::Syntax { expected, condition: self.condition.to_owned(), column }
    }
}

fn number(word: &str) -> Option<Number> {
    let integer = match word.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&word[2..], 16),
        _ if word.contains('.') => return word.parse().ok().map(Number::Float),
        [b'0', ..] => u64::from_str_radix(word, 8),
        _ => word.parse(),
    };
    integer.ok().map(|integer| Number::Integer(integer.into()))
}
