//! The syntax of one recorded value: `[NAME=]EXPRESSION[:TYPE][@user]`.

use super::parse_number;
use super::scan::tokens;
use crate::naming::{self, MAX_FIELD_NAME};

/// The kernel's limit on the length of an array field.
pub(crate) const MAX_ELEMENTS: u64 = 64;

const VALUES: &str =
    "a value is VAR, VAR.MEMBER, VAR->MEMBER, VAR[INDEX], *VAR, $retval, $params, $vars or %REG";
const TYPES: &str = "the types are u8 to u64, s8 to s64, x8 to x64, u, s, x, f32, f64, char, string, ustring, \
                     symbol, symstr, bWIDTH@OFFSET/SIZE and TYPE[1 to 64]";

#[derive(Clone, Debug)]
pub(crate) struct Argument {
    /// As written, without the name.
    pub text: String,
    pub name: Option<String>,
    pub expression: Expression,
    pub cast: Option<Cast>,
    /// Whether a kprobe is to read it from user memory.
    pub user: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Expression {
    Variable {
        name: String,
        steps: Vec<Step>,
    },
    ReturnValue {
        steps: Vec<Step>,
    },
    Parameters,
    Variables,
    /// In the kernel's own syntax.
    Raw(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Member(String),
    Index(i64),
    Dereference,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cast {
    /// As written.
    pub text: String,
    pub style: Style,
    /// In bytes.
    pub size: Option<u64>,
    pub elements: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    Signed,
    Unsigned,
    Hex,
    Float,
    String,
    /// One that only the kernel needs to understand.
    Kernel,
}

impl Argument {
    pub fn parse(word: &str) -> Result<Self, String> {
        let (name, text) = match word.split_once('=') {
            Some((name, text)) if !name.starts_with('\\') => (Some(name), text),
            _ => (None, word),
        };
        if let Some(bad) =
            name.filter(|name| !naming::is_identifier(name) || name.len() > MAX_FIELD_NAME)
        {
            return Err(format!(
                "`{bad}` cannot name a field: use up to {MAX_FIELD_NAME} letters, digits and _"
            ));
        }
        // `@user` may stand before or after the type.
        let user = text.ends_with("@user") && text != "@user" || text.contains("@user:");
        let plain = if user { text.replacen("@user", "", 1) } else { text.to_owned() };
        let (expression, cast) = match tokens(&plain).find(|token| token.text == ":") {
            Some(colon) => (&plain[..colon.at], Some(Cast::parse(&plain[colon.at + 1..])?)),
            None => (plain.as_str(), None),
        };
        let expression = Expression::parse(expression)
            .ok_or_else(|| format!("`{word}` is not a value: {VALUES}"))?;
        if matches!(expression, Expression::Parameters | Expression::Variables)
            && (name.is_some() || cast.is_some())
        {
            return Err(format!("`{word}` stands for several values, so it takes no name or type"));
        }
        Ok(Self { text: text.to_owned(), name: name.map(str::to_owned), expression, cast, user })
    }

    /// perf's name for the field; `position` counts from 0.
    pub fn field_name(&self, position: usize) -> String {
        if let Some(name) = &self.name {
            return name.clone();
        }
        let (root, steps) = match &self.expression {
            Expression::Variable { name, steps } => (name.rsplit("::").next(), steps.as_slice()),
            Expression::ReturnValue { steps } => (None, steps.as_slice()),
            _ => (None, [].as_slice()),
        };
        let member = steps.iter().rev().find_map(|step| match step {
            Step::Member(member) if !member.starts_with(|c: char| c.is_ascii_digit()) => {
                Some(member.as_str())
            }
            _ => None,
        });
        match (member.or(root), &self.cast) {
            (Some(name), Some(cast)) if steps.is_empty() => {
                naming::identifier(&format!("{name}_{}", cast.text))
            }
            (Some(name), _) => naming::identifier(name),
            (None, _) => format!("arg{}", position + 1),
        }
    }
}

impl Expression {
    fn parse(text: &str) -> Option<Self> {
        match text {
            "$params" => return Some(Self::Parameters),
            "$vars" => return Some(Self::Variables),
            _ => {}
        }
        let path = text.trim_start_matches('*');
        let dereferences = std::iter::repeat_n(Step::Dereference, text.len() - path.len());
        if let Some(rest) = path.strip_prefix("$retval") {
            return Some(Self::ReturnValue {
                steps: parse_steps(rest)?.into_iter().chain(dereferences).collect(),
            });
        }
        if text.starts_with(['%', '$', '@', '+', '-', '\\']) {
            // The kernel reads `#` as the start of a comment.
            return (text.len() > 1 && !text.contains('#')).then(|| Self::Raw(text.to_owned()));
        }
        let (name, rest) =
            path.split_at(path.find(|c| !is_name_char(c) && c != ':').unwrap_or(path.len()));
        let steps = parse_steps(rest)?.into_iter().chain(dereferences).collect();
        name.starts_with(|c: char| !c.is_ascii_digit())
            .then(|| Self::Variable { name: name.to_owned(), steps })
    }
}

fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

fn parse_steps(mut text: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !text.is_empty() {
        if let Some(rest) = text.strip_prefix('[') {
            let (index, rest) = rest.split_once(']')?;
            steps.push(Step::Index(
                index.parse().ok().or_else(|| parse_number(index)?.try_into().ok())?,
            ));
            text = rest;
        } else {
            let rest = text.strip_prefix("->").or_else(|| text.strip_prefix('.'))?;
            let (member, rest) =
                rest.split_at(rest.find(|c| !is_name_char(c)).unwrap_or(rest.len()));
            steps.push(Step::Member(Some(member).filter(|member| !member.is_empty())?.to_owned()));
            text = rest;
        }
    }
    Some(steps)
}

impl Cast {
    fn parse(text: &str) -> Result<Self, String> {
        Self::recognise(text).ok_or_else(|| format!("`{text}` is not a type: {TYPES}"))
    }

    fn recognise(text: &str) -> Option<Self> {
        let (element, elements) = match text.strip_suffix(']').and_then(|open| open.split_once('['))
        {
            Some((element, count)) => (
                element,
                Some(count.parse().ok().filter(|count| (1..=MAX_ELEMENTS).contains(count))?),
            ),
            None => (text, None),
        };
        let bytes = |bits: &str| {
            matches!(bits, "8" | "16" | "32" | "64")
                .then(|| bits.parse::<u64>().ok())?
                .map(|bits| bits / 8)
        };
        let (style, size) = match (element, element.split_at_checked(1)?) {
            ("string" | "ustring", _) => (Style::String, None),
            ("symbol" | "symstr" | "%pd" | "%pD", _) => (Style::Kernel, None),
            ("char", _) => (Style::Kernel, Some(1)),
            ("f32" | "f64", (_, bits)) if elements.is_none() => (Style::Float, bytes(bits)),
            (_, ("b", layout)) if layout.contains('@') => {
                (Style::Kernel, Some(bytes(layout.split_once('/')?.1)?))
            }
            (_, (letter, bits)) => {
                let style = match letter {
                    "s" => Style::Signed,
                    "u" => Style::Unsigned,
                    "x" => Style::Hex,
                    _ => return None,
                };
                (style, if bits.is_empty() { None } else { Some(bytes(bits)?) })
            }
        };
        Some(Self { text: text.to_owned(), style, size, elements })
    }

    /// The type without its array length.
    pub fn element(&self) -> &str {
        self.text.split('[').next().unwrap_or_default()
    }
}
