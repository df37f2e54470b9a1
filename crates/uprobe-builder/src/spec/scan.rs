//! Finds the ends of names, which in C++ and Rust hold spaces and punctuation.

use crate::naming::is_word_char;

/// Longer ones first.
const OPERATORS: &[&str] = &[
    " delete[]",
    " delete",
    " new[]",
    " new",
    " bool",
    "<<=",
    ">>=",
    "<=>",
    "->*",
    "()",
    "[]",
    "<<",
    ">>",
    "<=",
    ">=",
    "==",
    "!=",
    "&&",
    "||",
    "++",
    "--",
    "->",
    "+=",
    "-=",
    "*=",
    "/=",
    "%=",
    "&=",
    "|=",
    "^=",
    "+",
    "-",
    "*",
    "/",
    "%",
    "&",
    "|",
    "^",
    "~",
    "!",
    "=",
    "<",
    ">",
    ",",
];

/// A stretch of a name, and whether it is outside all brackets and so may be a separator.
pub(super) struct Token<'a> {
    pub at: usize,
    pub text: &'a str,
    pub outside: bool,
}

/// Splits a name into words, operator names, escapes, `::` and single characters.
pub(super) fn tokens(name: &str) -> impl Iterator<Item = Token<'_>> {
    let (mut at, mut depth) = (0, 0_usize);
    std::iter::from_fn(move || {
        let text = first_token(&name[at..])?;
        let token = Token { at, text, outside: depth == 0 };
        match text {
            "<" | "(" | "[" | "{" => depth += 1,
            ">" | ")" | "]" | "}" => depth = depth.saturating_sub(1),
            _ => {}
        }
        at += text.len();
        Some(token)
    })
}

fn first_token(text: &str) -> Option<&str> {
    let first = text.chars().next()?;
    let length = match text.find(|c| !is_word_char(c)).unwrap_or(text.len()) {
        8 if text.starts_with("operator") => {
            8 + OPERATORS
                .iter()
                .find(|symbol| text[8..].starts_with(*symbol))
                .map_or(0, |symbol| symbol.len())
        }
        0 if text.starts_with("::") || text.starts_with("->") => 2,
        0 if first == '\\' => 1 + text[1..].chars().next().map_or(0, char::len_utf8),
        0 => first.len_utf8(),
        word => word,
    };
    Some(&text[..length])
}

pub(super) fn ends_in_operator(text: &str) -> bool {
    tokens(text).last().is_some_and(|token| is_operator(token.text))
}

pub(super) fn is_operator(name: &str) -> bool {
    name.strip_prefix("operator").is_some_and(|rest| !rest.starts_with(is_word_char))
}

/// Reads `NAME[@FILE]`, and returns both with the text that follows.
pub(super) fn subject(text: &str) -> Result<(String, Option<String>, &str), String> {
    let (name, rest) = unescaped_name(text);
    if name.is_empty() {
        return Err("it names no function or file".to_owned());
    }
    let (version, after) = unescaped_name(rest.trim_start_matches('@'));
    if rest.starts_with("@@") && !version.is_empty()
        || rest.starts_with('@') && is_version(&version)
    {
        return Ok((format!("{name}@{version}"), None, after));
    }
    match rest.strip_prefix('@').map(unescaped_name) {
        Some((file, _)) if file.is_empty() => Err("a file name must follow @".to_owned()),
        Some((file, rest)) => Ok((name, Some(file), rest)),
        None => Ok((name, None, rest)),
    }
}

/// Whether `text` is like `GLIBC_2.2.5`, and not like a source file.
fn is_version(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_uppercase()) && !is_file_name(text)
}

fn unescaped_name(text: &str) -> (String, &str) {
    let mut name = String::new();
    for token in tokens(text) {
        if token.outside
            && (matches!(token.text, ":" | "+" | "%" | "@" | ";") || token.text.trim().is_empty())
        {
            return (name, &text[token.at..]);
        }
        name += token.text.strip_prefix('\\').unwrap_or(token.text);
    }
    (name, "")
}

/// Whether `name` has a file's extension; a compiler's clones (`f.isra.0`) end in a number.
pub(super) fn is_file_name(name: &str) -> bool {
    let extension = name.rsplit_once('.').map(|(_, extension)| extension);
    extension.is_some_and(|extension| extension.starts_with(char::is_alphabetic))
        || (name.contains('/') && !name.contains("operator"))
}
