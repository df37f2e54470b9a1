//! One `field:` line of a format, split into its parts.

/// For example `field:char comm[16]; offset:8; size:16; signed:0;`.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Declaration<'a> {
    pub name: &'a str,
    /// All that stands before the name.
    pub type_text: &'a str,
    /// The brackets after the name; empty if there are none.
    pub dimensions: &'a str,
    pub offset: usize,
    pub size: usize,
    pub signed: Option<bool>,
}

impl<'a> Declaration<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (_, rest) = line.trim_start().strip_prefix("field")?.split_once(':')?;
        // A dimension can be any C expression, with semicolons of its own.
        let (declarator, attributes) = rest.split_at(rest.rfind("offset:")?);
        let declarator = declarator.trim().trim_end_matches(';').trim_end();
        let (head, dimensions) = declarator.split_at(dimensions_start(declarator)?);
        let head = head.trim_end();
        let type_text =
            head.trim_end_matches(|c: char| c.is_alphanumeric() || matches!(c, '_' | '.' | '$'));
        let name = &head[type_text.len()..];
        if name.is_empty() {
            return None;
        }
        Some(Self {
            name,
            type_text: type_text.trim(),
            dimensions,
            offset: attribute(attributes, "offset:")?,
            size: attribute(attributes, "size:")?,
            signed: attribute(attributes, "signed:").map(|signed| signed != 0),
        })
    }

    /// The number of elements, where it is written as a plain number.
    pub fn count(&self) -> Option<usize> {
        self.dimensions.strip_prefix('[')?.strip_suffix(']')?.trim().parse().ok()
    }
}

fn dimensions_start(declarator: &str) -> Option<usize> {
    let mut depth = 0usize;
    for (at, c) in declarator.char_indices().rev() {
        match c {
            ']' => depth += 1,
            '[' => depth = depth.checked_sub(1)?,
            _ if depth == 0 => return Some(at + c.len_utf8()),
            _ => {}
        }
    }
    None
}

fn attribute(attributes: &str, key: &str) -> Option<usize> {
    let (_, rest) = attributes.split_once(key)?;
    // Bounded, so that an offset plus a size cannot overflow on any host.
    let number: u32 = rest.split(';').next()?.trim().parse().ok()?;
    (number < 1 << 30).then_some(number as usize)
}
