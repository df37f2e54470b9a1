//! C source as tokens.

use crate::format::{Abi, Scalar};

const LONG_PUNCTUATION: [&str; 22] = [
    "<<=", ">>=", "...", "->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=", "-=", "*=",
    "/=", "%=", "&=", "|=", "^=", "++", "--",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Token<'a> {
    Name(&'a str),
    Number(&'a str),
    /// The text between the quotes, still escaped.
    String(&'a str),
    Character(&'a str),
    Punctuation(&'a str),
}

impl<'a> Token<'a> {
    pub fn text(self) -> &'a str {
        let (Self::Name(text)
        | Self::Number(text)
        | Self::String(text)
        | Self::Character(text)
        | Self::Punctuation(text)) = self;
        text
    }

    /// How the token changes the depth of brackets.
    pub fn nesting(self) -> isize {
        match self {
            Self::Punctuation("(" | "[" | "{") => 1,
            Self::Punctuation(")" | "]" | "}") => -1,
            _ => 0,
        }
    }
}

/// `None` if a quote is left open.
pub(super) fn tokenize(source: &str) -> Option<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    let mut rest = source.trim_start();
    while let Some(first) = rest.chars().next() {
        let word = || {
            &rest[..rest
                .find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                .unwrap_or(rest.len())]
        };
        let (token, quotes) = match first {
            '"' => (Token::String(quoted(rest)?), 2),
            '\'' => (Token::Character(quoted(rest)?), 2),
            '0'..='9' => (Token::Number(word()), 0),
            'a'..='z' | 'A'..='Z' | '_' => (Token::Name(word()), 0),
            '(' | ')' | ',' => (Token::Punctuation(&rest[..1]), 0),
            _ => {
                let long = LONG_PUNCTUATION.into_iter().find(|long| rest.starts_with(long));
                (Token::Punctuation(long.unwrap_or(&rest[..first.len_utf8()])), 0)
            }
        };
        rest = rest[token.text().len() + quotes..].trim_start();
        tokens.push(token);
    }
    Some(tokens)
}

fn quoted(source: &str) -> Option<&str> {
    let bytes = source.as_bytes();
    let mut at = 1;
    while *bytes.get(at)? != bytes[0] {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    Some(&source[1..at])
}

/// Appends the bytes that the inside of a C string literal stands for.
pub(super) fn unescape(escaped: &str, out: &mut Vec<u8>) {
    let mut rest = escaped.as_bytes();
    loop {
        let (byte, length) = match rest {
            [] => return,
            [b'\\', b'0'..=b'7', ..] => digits(rest, 1, 3, 8),
            [b'\\', b'x', digit, ..] if digit.is_ascii_hexdigit() => digits(rest, 2, 2, 16),
            [b'\\', letter, ..] => {
                let known = b"ntrabfve".iter().position(|known| known == letter);
                (known.map_or(*letter, |at| b"\n\t\r\x07\x08\x0c\x0b\x1b"[at]), 2)
            }
            [byte, ..] => (*byte, 1),
        };
        out.push(byte);
        rest = &rest[length..];
    }
}

fn digits(escape: &[u8], prefix: usize, most: usize, radix: u32) -> (u8, usize) {
    let digits =
        escape[prefix..].iter().take(most).map_while(|&digit| char::from(digit).to_digit(radix));
    let (value, length) =
        digits.fold((0, prefix), |(value, length), digit| (value * radix + digit, length + 1));
    (value as u8, length)
}

/// An integer literal's value, and the first type that C allows for it and that holds it.
pub(super) fn integer_literal(text: &str, abi: Abi) -> Option<(u64, Scalar)> {
    let text = text.to_ascii_lowercase();
    let number = text.trim_end_matches(['u', 'l']);
    let suffix = &text[number.len()..];
    let (digits, radix) = match number.as_bytes() {
        [b'0', b'x', ..] => (&number[2..], 16),
        [b'0', b'b', ..] => (&number[2..], 2),
        [b'0', ..] => (number, 8),
        _ => (number, 10),
    };
    let value = u64::from_str_radix(digits, radix).ok()?;
    let least = [4, Scalar::word(abi).size, 8][suffix.matches('l').count().min(2)];
    let allowed = |scalar: &Scalar| {
        if suffix.contains('u') { !scalar.signed } else { scalar.signed || radix != 10 }
    };
    let holds =
        |scalar: &Scalar| scalar.size >= least && scalar.wrap(value) == value && value as i64 >= 0;
    let types = [Scalar::INT, Scalar::unsigned(4), Scalar::signed(8)];
    Some((value, types.into_iter().filter(allowed).find(holds).unwrap_or(Scalar::unsigned(8))))
}
