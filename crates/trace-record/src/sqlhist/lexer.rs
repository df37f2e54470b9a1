//! Cuts a statement into words.

use super::invalid;
use crate::{Error, Result};

/// Those of two characters come first.
const SIGNS: [&str; 17] =
    ["==", "!=", "<=", ">=", "&&", "||", "<", ">", "=", "&", "~", "!", "(", ")", ",", "+", "-"];
const KEYWORDS: [&str; 7] = ["select", "as", "from", "join", "on", "where", "cast"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Token<'a> {
    /// A sign, or a keyword in lower case.
    Fixed(&'static str),
    Name(&'a str),
    Number(&'a str),
    /// Without its quotes.
    Text(&'a str),
    End,
}

/// Each token with the place where it starts. The last is [`Token::End`].
pub(super) fn tokens(text: &str) -> Result<Vec<(usize, Token<'_>)>> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while !matches!(rest.trim_end(), "" | ";") {
        let place = text.len() - rest.len();
        let (token, length) = first_token(rest)
            .ok_or_else(|| error_at(text, place, "this is no word of the language"))?;
        tokens.push((place, token));
        rest = rest[length..].trim_start();
    }
    tokens.push((text.trim_end().len(), Token::End));
    Ok(tokens)
}

fn first_token(text: &str) -> Option<(Token<'_>, usize)> {
    if let Some(sign) = SIGNS.iter().find(|sign| text.starts_with(**sign)) {
        return Some((Token::Fixed(sign), sign.len()));
    }
    if let Some(quote) = text.chars().next().filter(|c| ['"', '\''].contains(c)) {
        let inner = text[1..].split_once(quote)?.0;
        let is_plain = !inner.contains(|c: char| c == '"' || c.is_control());
        return is_plain.then_some((Token::Text(inner), inner.len() + 2));
    }
    // A backslash makes a keyword a field's name.
    let start = usize::from(text.starts_with('\\'));
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '.';
    let word = text[start..].split(|c| !is_word(c)).next().filter(|word| !word.is_empty())?;
    let words = [("and", "&&"), ("or", "||"), ("not", "!")];
    let mut fixed = KEYWORDS.iter().map(|&keyword| (keyword, keyword)).chain(words);
    let token = match fixed.find(|(keyword, _)| start == 0 && word.eq_ignore_ascii_case(keyword)) {
        Some((_, meaning)) => Token::Fixed(meaning),
        None if word.starts_with(|c: char| c.is_ascii_digit()) => Token::Number(word),
        None => Token::Name(word),
    };
    Some((token, start + word.len()))
}

/// Quotes the line, and points at the place.
pub(super) fn error_at(text: &str, place: usize, problem: &str) -> Error {
    let start = text[..place].rfind('\n').map_or(0, |end| end + 1);
    let line = text[start..].lines().next().unwrap_or_default().replace('\t', " ");
    let indent = " ".repeat(text[start..place].chars().count());
    invalid(format!("bad statement: {problem}"), format!("{line}\n  {indent}^"))
}
