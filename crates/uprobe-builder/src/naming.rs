//! Names that the kernel accepts for groups, events and fields.

use std::path::Path;

pub(crate) const MAX_EVENT_NAME: usize = 63;
pub(crate) const MAX_FIELD_NAME: usize = 32;

const RESERVED_FIELDS: &[&str] = &[
    "common_type",
    "common_flags",
    "common_preempt_count",
    "common_pid",
    "common_tgid",
    "__probe_ip",
    "__probe_ret_ip",
    "__probe_func",
];

const OPERATOR_WORDS: &[(char, &str)] = &[
    ('<', "lt"),
    ('>', "gt"),
    ('=', "eq"),
    ('!', "not"),
    ('+', "plus"),
    ('-', "minus"),
    ('*', "mul"),
    ('/', "div"),
    ('%', "mod"),
    ('&', "and"),
    ('|', "or"),
    ('^', "xor"),
    ('~', "inv"),
    ('(', "call"),
    ('[', "index"),
    (',', "comma"),
];

pub(crate) fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_word_char)
}

/// perf's group for a program: its file name up to the first dot or dash.
pub(crate) fn program_group(path: &Path) -> String {
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    fit(
        &format!("probe_{}", file.split(|c| !is_word_char(c)).next().unwrap_or_default()),
        MAX_EVENT_NAME,
    )
}

/// Spells a source name as an identifier: `ns::operator<<` becomes `ns_operator_lt_lt`.
pub(crate) fn identifier(source_name: &str) -> String {
    let mut words: Vec<&str> = Vec::new();
    let mut in_operator = false;
    for piece in source_name.split_inclusive(|c| !is_word_char(c)) {
        let word = piece.trim_end_matches(|c| !is_word_char(c));
        if !word.is_empty() {
            in_operator = word == "operator";
            words.push(word);
        }
        match OPERATOR_WORDS.iter().find(|(symbol, _)| piece.ends_with(*symbol)) {
            Some((_, spelled)) if in_operator => words.push(spelled),
            Some(('~', _)) => words.push("destroy"),
            _ => {}
        }
    }
    let name = words.join("_");
    if is_identifier(&name) { name } else { format!("_{name}") }
}

pub(crate) fn event_name(stem: &str, number: u32, ending: &str) -> String {
    let tail = if number == 0 { ending.to_owned() } else { format!("_{number}{ending}") };
    fit(stem, MAX_EVENT_NAME - tail.len()) + &tail
}

/// A legal field name like `wanted` that is not `taken`.
pub(crate) fn field_name(wanted: &str, taken: impl Fn(&str) -> bool) -> String {
    let mut name = fit(wanted, MAX_FIELD_NAME);
    let mut number = 0;
    while taken(&name) || RESERVED_FIELDS.contains(&name.as_str()) {
        number += 1;
        name = fit(&format!("{wanted}_{number}"), MAX_FIELD_NAME);
    }
    name
}

/// Shortens an identifier; a hash of the whole keeps names with a common start apart.
pub(crate) fn fit(name: &str, limit: usize) -> String {
    if name.len() <= limit {
        return name.to_owned();
    }
    // FNV-1a, because a name must not change between releases or machines.
    let hash = name
        .bytes()
        .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{}_{hash:08x}", &name[..limit - 9])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn source_names_become_identifiers() {
        assert_eq!(identifier("drive::Gear::shift"), "drive_Gear_shift");
        assert_eq!(identifier("ns::operator<<"), "ns_operator_lt_lt");
        assert_eq!(identifier("Gear::~Gear"), "Gear_destroy_Gear");
        assert_eq!(identifier("larger<unsigned int>"), "larger_unsigned_int");
        assert_eq!(identifier("größe"), "gr_e");
    }

    #[test]
    fn groups_are_perfs() {
        assert_eq!(program_group("/lib/libc.so.6".as_ref()), "probe_libc");
        assert_eq!(program_group("crc_random".as_ref()), "probe_crc_random");
    }
}
