//! The constant strings that records point to, from `printk_formats`.

use std::sync::OnceLock;

use crate::print::Template;

/// The strings of `trace_printk` and of tracepoints, by their address in the kernel.
#[derive(Debug, Clone, Default)]
pub struct PrintkTable {
    text: Vec<u8>,
    entries: OnceLock<Vec<Entry>>,
    kernel_release: Option<(u32, u32)>,
}

#[derive(Debug, Clone)]
struct Entry {
    address: u64,
    string: Box<[u8]>,
    template: OnceLock<Template>,
}

impl PrintkTable {
    /// A table of the text of `printk_formats`, which is parsed on first use.
    pub fn new(text: Vec<u8>) -> Self {
        Self::of_kernel(text, None)
    }

    /// The kernel's release tells how it packs a `trace_printk`'s arguments.
    pub(crate) fn of_kernel(text: Vec<u8>, kernel_release: Option<(u32, u32)>) -> Self {
        Self { text, entries: OnceLock::new(), kernel_release }
    }

    pub(crate) fn kernel_release(&self) -> Option<(u32, u32)> {
        self.kernel_release
    }

    /// The text as it was given.
    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// The string at `address`.
    pub fn get(&self, address: u64) -> Option<&[u8]> {
        self.entry(address).map(|entry| &*entry.string)
    }

    /// Every address with its string, in rising order.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.entries().iter().map(|entry| (entry.address, &*entry.string))
    }

    /// The string at `address`, parsed as a printf format.
    pub(crate) fn template(&self, address: u64) -> Option<&Template> {
        self.entry(address)
            .map(|entry| entry.template.get_or_init(|| Template::parse(&entry.string)))
    }

    fn entry(&self, address: u64) -> Option<&Entry> {
        let entries = self.entries();
        entries.binary_search_by_key(&address, |entry| entry.address).ok().map(|at| &entries[at])
    }

    fn entries(&self) -> &[Entry] {
        self.entries.get_or_init(|| {
            let mut entries: Vec<Entry> =
                self.text.split(|&byte| byte == b'\n').filter_map(parse_line).collect();
            entries.sort_by_key(|entry| entry.address);
            entries.dedup_by_key(|entry| entry.address);
            entries
        })
    }
}

/// `0xffffffff81bb3316 : "rcu_preempt"`
fn parse_line(line: &[u8]) -> Option<Entry> {
    let (address, string) = line.split_at(memchr::memchr(b':', line)?);
    let address = str::from_utf8(address).ok()?.trim().trim_start_matches("0x");
    let string = string[1..].trim_ascii();
    let string =
        string.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(string);
    Some(Entry {
        address: u64::from_str_radix(address, 16).ok()?,
        string: unescape(string).into(),
        template: OnceLock::new(),
    })
}

/// The kernel escapes newlines, tabs and quotes, but not the backslash itself.
fn unescape(mut escaped: &[u8]) -> Vec<u8> {
    let mut string = Vec::with_capacity(escaped.len());
    loop {
        let (byte, rest) = match escaped {
            [b'\\', b'n', rest @ ..] => (b'\n', rest),
            [b'\\', b't', rest @ ..] => (b'\t', rest),
            [b'\\', b'"', rest @ ..] => (b'"', rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => return string,
        };
        string.push(byte);
        escaped = rest;
    }
}
