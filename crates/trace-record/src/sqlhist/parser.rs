//! Reads `SELECT ... FROM ... [JOIN ... ON ...] [WHERE ...]`.

use super::lexer::{Token, error_at, tokens};
use crate::{Error, Result};

/// Bounds the recursion. No filter that a person writes comes near it.
const DEEPEST: usize = 64;

/// A statement whose names have not been looked up yet.
#[derive(Debug)]
pub struct Statement {
    pub(super) selected: Vec<Selected>,
    /// One event, or the two of a join.
    pub(super) sources: Vec<Source>,
    /// The fields that must be equal.
    pub(super) matches: Vec<[String; 2]>,
    /// All of these must hold.
    pub(super) conditions: Vec<Vec<Piece>>,
}

#[derive(Debug)]
pub(super) struct Selected {
    pub expression: Expression,
    pub label: Option<String>,
}

#[derive(Debug)]
pub(super) enum Expression {
    Field(String),
    Cast(String, String),
    /// Two fields, and the `+` or `-` between them.
    Sum(String, &'static str, String),
}

#[derive(Debug)]
pub(super) struct Source {
    pub event: String,
    pub alias: Option<String>,
}

/// A condition is kept as the pieces of its text, since the kernel's syntax is nearly the same.
#[derive(Debug)]
pub(super) enum Piece {
    Sign(&'static str),
    Test { field: String, operator: &'static str, value: String, is_text: bool },
}

impl Statement {
    pub fn parse(text: &str) -> Result<Self> {
        Parser { text, tokens: tokens(text)?, next: 0 }.statement()
    }

    pub fn is_join(&self) -> bool {
        self.sources.len() == 2
    }
}

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(usize, Token<'a>)>,
    next: usize,
}

impl Parser<'_> {
    fn statement(mut self) -> Result<Statement> {
        self.expect("select")?;
        let selected = self.list(&[","], Self::selected)?;
        self.expect("from")?;
        let (mut sources, mut matches, mut conditions) = (vec![self.source()?], vec![], vec![]);
        if self.take(&["join"]).is_some() {
            sources.push(self.source()?);
            self.expect("on")?;
            matches = self.list(&[",", "&&"], Self::equality)?;
        }
        if self.take(&["where"]).is_some() {
            // As in trace-cmd, the outermost && parts the conditions, and so binds less than ||.
            conditions = self.list(&[",", "&&"], |parser| parser.condition(&["||"], 0))?;
        }
        match self.tokens[self.next].1 {
            Token::End => Ok(Statement { selected, sources, matches, conditions }),
            _ => Err(self.expected("the statement's end")),
        }
    }

    fn selected(&mut self) -> Result<Selected> {
        let expression = if self.take(&["cast"]).is_some() {
            self.expect("(")?;
            let field = self.name("a field")?;
            self.expect("as")?;
            let mut cast = self.name("a type")?;
            if self.take(&["-"]).is_some() {
                cast = format!("{cast}-{}", self.name("the rest of sym-offset")?);
            } else if self.take(&["="]).is_some() {
                cast = format!("{cast}={}", self.number()?);
            }
            self.expect(")")?;
            Expression::Cast(field, cast)
        } else {
            let is_enclosed = self.take(&["("]).is_some();
            let field = self.name("a field")?;
            let expression = match self.take(&["+", "-"]) {
                Some(sign) => Expression::Sum(field, sign, self.name("a field")?),
                None => Expression::Field(field),
            };
            if is_enclosed {
                self.expect(")")?;
            }
            expression
        };
        Ok(Selected { expression, label: self.label()? })
    }

    fn source(&mut self) -> Result<Source> {
        Ok(Source { event: self.name("an event")?, alias: self.label()? })
    }

    fn label(&mut self) -> Result<Option<String>> {
        let is_given =
            self.take(&["as"]).is_some() || matches!(self.tokens[self.next].1, Token::Name(_));
        is_given.then(|| self.name("a name")).transpose()
    }

    fn equality(&mut self) -> Result<[String; 2]> {
        let first = self.name("a field")?;
        self.take(&["=", "=="]).ok_or_else(|| self.expected("="))?;
        Ok([first, self.name("a field")?])
    }

    fn condition(&mut self, joints: &[&str], depth: usize) -> Result<Vec<Piece>> {
        let mut pieces = self.term(depth)?;
        while let Some(joint) = self.take(joints) {
            pieces.push(Piece::Sign(if joint == "&&" { " && " } else { " || " }));
            pieces.append(&mut self.term(depth)?);
        }
        Ok(pieces)
    }

    fn term(&mut self, depth: usize) -> Result<Vec<Piece>> {
        if depth == DEEPEST {
            return Err(self.expected("fewer parentheses"));
        }
        let enclosed = |opening, inner: Vec<Piece>| {
            Ok([Piece::Sign(opening)].into_iter().chain(inner).chain([Piece::Sign(")")]).collect())
        };
        match self.take(&["!", "("]) {
            Some("!") => enclosed("!(", self.term(depth + 1)?),
            Some(_) => {
                let inner = self.condition(&["&&", "||"], depth + 1)?;
                self.expect(")")?;
                enclosed("(", inner)
            }
            None => Ok(vec![self.test()?]),
        }
    }

    fn test(&mut self) -> Result<Piece> {
        let field = self.name("a field")?;
        let operator = self.take(&["==", "=", "!=", "<", "<=", ">", ">=", "&", "~"]);
        let operator = operator.ok_or_else(|| self.expected("a comparison"))?;
        let operator = if operator == "=" { "==" } else { operator };
        if let Token::Text(text) = self.tokens[self.next].1 {
            self.next += 1;
            return Ok(Piece::Test {
                field,
                operator,
                value: format!("\"{text}\""),
                is_text: true,
            });
        }
        let sign = self.take(&["-"]).unwrap_or_default();
        let value = format!("{sign}{}", self.number()?);
        Ok(Piece::Test { field, operator, value, is_text: false })
    }

    fn list<T>(
        &mut self,
        separators: &[&str],
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take(separators).is_some() {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn name(&mut self, what: &str) -> Result<String> {
        let Token::Name(name) = self.tokens[self.next].1 else { return Err(self.expected(what)) };
        self.next += 1;
        Ok(name.to_owned())
    }

    fn number(&mut self) -> Result<u64> {
        let number = match self.tokens[self.next].1 {
            Token::Number(digits) => match digits.to_ascii_lowercase().strip_prefix("0x") {
                Some(digits) => u64::from_str_radix(digits, 16).ok(),
                None if digits.starts_with('0') => u64::from_str_radix(digits, 8).ok(),
                None => digits.parse().ok(),
            },
            _ => None,
        };
        let number = number.ok_or_else(|| self.expected("a number, or a text in quotes"))?;
        self.next += 1;
        Ok(number)
    }

    fn take(&mut self, wanted: &[&str]) -> Option<&'static str> {
        let Token::Fixed(word) = self.tokens[self.next].1 else { return None };
        wanted.contains(&word).then(|| self.next += 1).map(|()| word)
    }

    fn expect(&mut self, word: &str) -> Result<()> {
        self.take(&[word]).map(drop).ok_or_else(|| self.expected(&word.to_uppercase()))
    }

    fn expected(&self, what: &str) -> Error {
        error_at(self.text, self.tokens[self.next].0, &format!("expected {what}"))
    }
}
