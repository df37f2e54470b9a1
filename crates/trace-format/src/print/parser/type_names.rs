//! The names of types, in casts, `sizeof` and declarations.

use super::typed::Type;
use super::{Parsed, Parser};
use crate::format::Scalar;
use crate::print::lexer::Token;

const QUALIFIERS: [&str; 12] = [
    "const",
    "volatile",
    "static",
    "register",
    "restrict",
    "__force",
    "__user",
    "__iomem",
    "__rcu",
    "__percpu",
    "__bitwise",
    "__maybe_unused",
];
const INTEGER_WORDS: [&str; 7] =
    ["unsigned", "signed", "__signed__", "char", "short", "int", "long"];
const TYPE_KEYWORDS: [&str; 9] = [
    "void",
    "struct",
    "union",
    "enum",
    "typeof",
    "__typeof__",
    "__typeof",
    "__auto_type",
    "__attribute__",
];

impl<'a> Parser<'a> {
    /// Whether the token is known to start a type.
    pub(super) fn is_type_at(&self, ahead: usize) -> bool {
        let Some(Token::Name(name)) = self.peek_at(ahead) else {
            return false;
        };
        let is_keyword = QUALIFIERS.contains(&name) || TYPE_KEYWORDS.contains(&name);
        let is_typedef =
            || name.ends_with("_t") && self.peek_at(ahead + 1) != Some(Token::Punctuation("("));
        self.slot_of(name).is_none()
            && (is_keyword || Scalar::named(name, self.abi).is_some() || is_typedef())
    }

    /// A typedef that is not known here shows by what follows it.
    pub(super) fn starts_cast(&self) -> bool {
        use Token::{Name, Punctuation};
        match self.tokens[self.at..] {
            [Punctuation("("), ..] if self.is_type_at(1) => true,
            [Punctuation("("), Name(_), Punctuation("*"), Punctuation(")" | "*"), ..] => true,
            [Punctuation("("), Name(name), Punctuation(")"), next, ..]
                if self.slot_of(name).is_none() =>
            {
                !matches!(next, Punctuation(sign) if !matches!(sign, "(" | "~" | "!" | "{"))
            }
            _ => false,
        }
    }

    pub(super) fn type_in_parentheses(&mut self) -> Parsed<Type<'a>> {
        self.expect("(")?;
        let ty = self.type_name()?;
        self.expect(")")?;
        Ok(ty)
    }

    pub(super) fn type_name(&mut self) -> Parsed<Type<'a>> {
        let base = self.base_type()?;
        let ty = self.pointers(base)?;
        self.dimensions(ty)
    }

    /// What a declaration says before its first `*` or name. `void` counts as a byte, as in GNU C.
    pub(super) fn base_type(&mut self) -> Parsed<Type<'a>> {
        let mut words = String::new();
        self.skip_qualifiers()?;
        while let Some(Token::Name(word)) = self.peek()
            && INTEGER_WORDS.contains(&word)
        {
            words.extend([word, " "]);
            self.at += 1;
            self.skip_qualifiers()?;
        }
        if let Some(scalar) = Scalar::named(&words, self.abi) {
            return Ok(Type::Integer(scalar));
        }
        let ty = match self.name()? {
            "void" => Type::Integer(Scalar::BYTE),
            "bool" | "_Bool" => Type::Bool,
            "enum" => self.name().map(|_| Type::Integer(Scalar::unsigned(4)))?,
            "struct" | "union" if self.next_is("{") => self.skip_brackets().map(|_| Type::Empty)?,
            "struct" | "union" => self.name().map(|_| Type::Opaque)?,
            "typeof" | "__typeof__" | "__typeof" => self.nested(Self::type_of)?,
            name => Scalar::named(name, self.abi).map_or(Type::Opaque, Type::Integer),
        };
        self.skip_qualifiers()?;
        Ok(ty)
    }

    fn type_of(&mut self) -> Parsed<Type<'a>> {
        if self.is_type_at(1) {
            return self.type_in_parentheses();
        }
        self.expect("(")?;
        let ty = self.unless_dead(true, Self::expression)?.ty;
        self.expect(")")?;
        Ok(ty)
    }

    pub(super) fn pointers(&mut self, mut ty: Type<'a>) -> Parsed<Type<'a>> {
        while self.eat("*") {
            ty = Type::pointer_to(ty.scalar(self.abi));
            self.skip_qualifiers()?;
        }
        Ok(ty)
    }

    pub(super) fn dimensions(&mut self, ty: Type<'a>) -> Parsed<Type<'a>> {
        if !self.eat("[") {
            return Ok(ty);
        }
        let length = if self.next_is("]") { None } else { self.conditional()?.expr.constant() };
        self.expect("]")?;
        let element = ty.scalar(self.abi).filter(|_| !ty.is_pointer());
        Ok(Type::List { element, length: length.map_or(0, |length| usize::from(length as u16)) })
    }

    pub(super) fn skip_qualifiers(&mut self) -> Parsed<()> {
        while let Some(Token::Name(name)) = self.peek() {
            if self.eat("__attribute__") {
                self.skip_brackets()?;
            } else if !QUALIFIERS.contains(&name) || !self.eat(name) {
                break;
            }
        }
        Ok(())
    }
}
