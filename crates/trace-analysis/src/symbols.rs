//! One table of kernel symbols for traces that are merged.

use std::ops::Deref;
use std::sync::Arc;

use trace_format::format::SymbolTable;
use trace_format::{Metadata, RecordSource};

pub struct Symbols {
    files: Vec<Arc<Metadata>>,
    /// `None` for one file, whose own table serves.
    union: Option<SymbolTable>,
}

impl Symbols {
    pub fn of(source: &impl RecordSource) -> Self {
        let files = source.files();
        let all = files.clone();
        let join =
            move || Vec::from_iter(all.iter().map(|file| file.symbols().text())).join(&b'\n');
        Self { union: (files.len() != 1).then(|| SymbolTable::lazy(join)), files }
    }

    /// Whether the files come from different kernels or boots, so that a name may be the other's.
    pub fn conflict(&self) -> bool {
        // A file may keep only the symbols that it needs, so compare those that any kernel has once.
        let differs = |name: &&str| {
            let mut addresses =
                self.files.iter().filter_map(|file| file.symbols().address_of(name));
            addresses.next().is_some_and(|first| addresses.any(|other| other != first))
        };
        self.union.is_some()
            && ["_stext", "schedule", "try_to_wake_up", "_etext"].iter().any(differs)
    }
}

impl Deref for Symbols {
    type Target = SymbolTable;

    fn deref(&self) -> &SymbolTable {
        self.union.as_ref().unwrap_or_else(|| self.files[0].symbols())
    }
}
