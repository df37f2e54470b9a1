//! Appends a spool's lines to the symbols or the printk formats. The kernel's symbols may be 15 MB,
//! so they are read twice, once for their size and once to be compressed, rather than held.

use std::hash::BuildHasher;
use std::io;

use rustc_hash::{FxBuildHasher, FxHashSet};

use super::frames::checksum;
use super::{Addition, Spool};
use crate::table::{Table, TableSet};

/// Remembers texts by their fingerprints.
#[derive(Default, Clone)]
struct Seen(FxHashSet<(u32, u32)>);

impl Seen {
    /// Two hashes, since on a 32-bit machine either alone would mistake some symbols for others.
    fn is_new(&mut self, text: &[u8]) -> bool {
        self.0.insert((checksum(text), FxBuildHasher.hash_one(text) as u32))
    }

    /// Gives `keep` the stretches of `text` that are not repeats, each ending in a newline.
    fn sift(
        &mut self,
        table: Table,
        text: &[u8],
        keep: &mut dyn FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        if text.last().is_some_and(|&last| last != b'\n') {
            return self.sift(table, &[text, b"\n"].concat(), keep);
        }
        // Only modules come and go, so the kernel's own symbols need no look.
        let ending: &[u8] = if table == Table::Symbols { b"]\n" } else { b"\n" };
        let mut kept_from = 0;
        for found in memchr::memmem::find_iter(text, ending) {
            let start = memchr::memrchr(b'\n', &text[..found]).map_or(0, |newline| newline + 1);
            let end = found + ending.len();
            if !self.is_new(&text[start..end]) {
                keep(&text[kept_from..start])?;
                kept_from = end;
            }
        }
        keep(&text[kept_from..])
    }
}

impl Spool {
    pub(super) fn add_lines(&self, tables: &mut TableSet, table: Table) -> io::Result<()> {
        let old = tables.text(table);
        let pass = |keep: &mut dyn FnMut(&[u8]) -> io::Result<()>| {
            let (mut lines, mut pieces) = (Seen::default(), Seen::default());
            lines.sift(table, &old, keep)?;
            self.each_addition(|addition| match (addition, table) {
                (Addition::Symbols(text), Table::Symbols)
                | (Addition::PrintkFormats(text), Table::Printk)
                    if pieces.is_new(&text) =>
                {
                    lines.sift(table, &text, keep)
                }
                _ => Ok(()),
            })
        };
        let mut size = 0;
        pass(&mut |text| {
            size += text.len() as u64;
            Ok(())
        })?;
        let compression = self.head().encoding().codec();
        tables.pack_text(table, compression, size, |out| pass(&mut |text| out.write_all(text)))
    }
}
