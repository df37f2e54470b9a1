//! Splits a print format into its string and its arguments.

use super::lexer::{Token, tokenize, unescape};
use super::{PrintError, Template};

const MAX_SOURCE_BYTES: usize = 256 << 10;
/// How many quotes are tried as the end of the format string.
const MAX_ATTEMPTS: usize = 32;

pub(super) struct FormatText<'a> {
    pub template: Template,
    pub arguments: Vec<Vec<Token<'a>>>,
}

impl<'a> FormatText<'a> {
    /// The kernel does not escape the quotes in a tracepoint's format string,
    /// so the string ends at the quote that leaves the right number of arguments.
    pub fn split(text: &'a str) -> Result<Self, PrintError> {
        if text.len() > MAX_SOURCE_BYTES {
            return Err(PrintError::TooLarge { what: "bytes", limit: MAX_SOURCE_BYTES });
        }
        if !text.starts_with('"') {
            return Err(PrintError::NoFormatString);
        }
        let ends = text.match_indices('"').skip(1).map(|(at, _)| at + 1);
        let possible =
            |&end: &usize| text[end..].trim_start().chars().next().is_none_or(|next| next == ',');
        let mut first = None;
        for source in
            ends.filter(possible).take(MAX_ATTEMPTS).filter_map(|end| Self::split_at(text, end))
        {
            if source.arguments.len() == source.template.argument_count() {
                return Ok(source);
            }
            first.get_or_insert(source);
        }
        first.ok_or(PrintError::NoFormatString)
    }

    fn split_at(text: &'a str, end: usize) -> Option<Self> {
        let (string, rest) = text.split_at(end);
        let tokens = tokenize(rest)?;
        let mut depth = 0;
        let arguments = tokens.split(|&token| {
            depth += token.nesting();
            depth <= 0 && token == Token::Punctuation(",")
        });
        Some(Self {
            arguments: arguments
                .filter(|argument| !argument.is_empty())
                .map(<[_]>::to_vec)
                .collect(),
            template: Template::parse(&format_string(string)),
        })
    }
}

fn format_string(quoted: &str) -> Vec<u8> {
    let are_literals =
        |tokens: &Vec<Token<'_>>| tokens.iter().all(|token| matches!(token, Token::String(_)));
    let Some(literals) = tokenize(quoted).filter(are_literals) else {
        return quoted.as_bytes()[1..quoted.len() - 1].to_vec();
    };
    let mut string = Vec::new();
    for literal in literals {
        unescape(literal.text(), &mut string);
    }
    string
}
