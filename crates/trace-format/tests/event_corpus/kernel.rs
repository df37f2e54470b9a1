//! The kernel's own text gives the values; only the style of numbers and symbols may differ.

use regex::Regex;

use crate::bodies::{Body, Style, decode, differences, parse_report};

/// Each trace, its instance, the kernel's text of it, and whether that has hashed pointers.
const PAIRS: [(&str, &str, &str, bool); 8] = [
    ("x86_64-all-events", "", "x86_64-all-events", false),
    ("arm-events", "", "arm-events", true),
    ("s390x-events", "", "s390x-events", true),
    ("x86_64-overrun", "", "x86_64-overrun", false),
    ("x86_64-subbuf64k", "", "x86_64-subbuf64k", false),
    ("x86_64-instances", "", "x86_64-instances", false),
    ("x86_64-instances", "one", "x86_64-instances.one", false),
    ("x86_64-instances", "two", "x86_64-instances.two", false),
];

/// The events with a value that only the kernel's memory holds, and the name before that value.
const IN_KERNEL_MEMORY: [(&str, &str); 3] =
    [("mm_page_", "page"), ("mm_filemap_", "page"), ("writeback_", "age")];

#[test]
fn every_value_is_the_kernels() {
    let Some(folder) = test_corpus::corpus("recorded") else { return };
    let sizes_and_modules = Regex::new(r"(\+0x[0-9a-f]+)/0x[0-9a-f]+| \[trace_[a-z_]+\]").unwrap();
    let mut found = Vec::new();
    for (trace, instance, text, hashed) in PAIRS {
        let path = folder.join(format!("{trace}.dat"));
        let text = std::fs::read(folder.join(format!("{text}.kernel.txt"))).unwrap();
        let theirs =
            parse_report(&sizes_and_modules.replace_all(&String::from_utf8_lossy(&text), "$1"));
        let ours = decode(&path, Some(instance), Style::Formatted);
        found
            .extend(differences(&path, &ours, &theirs, |ours, theirs| agree(ours, theirs, hashed)));
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

fn agree(ours: &Body, theirs: &str, hashed: bool) -> bool {
    let is_syscall = ours.event.starts_with("sys_enter_") || ours.event.starts_with("sys_exit_");
    let (our_words, mut their_words) = (words(&ours.text), words(theirs));
    if is_syscall || their_words.first() == Some(&ours.event.as_str()) {
        their_words.remove(0);
    }
    let needs_memory = |at: usize| {
        let name = at.checked_sub(1).map_or("", |before| our_words[before]);
        IN_KERNEL_MEMORY
            .iter()
            .any(|&(event, value)| ours.event.starts_with(event) && value == name)
    };
    let is_hash = |word: &str| {
        hashed && (word.contains("ptrval") || matches!(word.len(), 8 | 16) && hex(word).is_some())
    };
    let same = |(at, (ours, theirs)): (usize, (&&str, &&str))| {
        ours == theirs
            || hex(ours).is_some_and(|value| hex(theirs) == Some(value))
            || is_syscall && hex(ours).is_some_and(|value| theirs.parse() == Ok(value))
            || ours.starts_with("0x") && is_hash(theirs)
            || *ours == "<unavailable>" && needs_memory(at)
    };
    our_words.len() == their_words.len() && our_words.iter().zip(&their_words).enumerate().all(same)
}

/// An `<unavailable…>` is one word.
fn words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for (index, part) in text.split("<unavailable").enumerate() {
        words.extend((index > 0).then_some("<unavailable>"));
        let rest = part.split_once('>').filter(|_| index > 0).map_or(part, |(_, rest)| rest);
        words.extend(
            rest.split([' ', '\t', '\n', '=', ',', ':', '(', ')', '[', ']'])
                .filter(|word| !matches!(*word, "" | "->")),
        );
    }
    words
}

fn hex(word: &str) -> Option<u64> {
    if word == "nil" {
        Some(0)
    } else {
        u64::from_str_radix(word.trim_start_matches("0x"), 16).ok()
    }
}
