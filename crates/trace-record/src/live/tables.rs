//! Keeps a live view's symbols and `trace_printk` formats in step with the loaded modules.

use std::collections::BTreeSet;

use trace_format::Description;
use tracefs::Tracefs;

use crate::symbols::Symbols;
use crate::{Notifier, Result};

pub struct LiveTables {
    tracefs: Tracefs,
    symbols: Symbols,
    /// The lines of kallsyms that no module changes, and then those that were read last.
    kernel_lines: Vec<u8>,
    module_lines: Vec<u8>,
    /// Each module's name, state and address.
    modules: BTreeSet<String>,
}

impl LiveTables {
    /// This is slow under a tracer, so it comes before the set-up.
    pub fn new(tracefs: &Tracefs, notifier: &Notifier) -> Self {
        let (mut symbols, modules) = (Symbols::new(notifier), loaded_modules());
        let (kernel_lines, module_lines) = (symbols.kernel_lines(), symbols.module_lines());
        Self { tracefs: tracefs.clone(), symbols, kernel_lines, module_lines, modules }
    }

    /// Reads the modules' symbols again if one has come. An unloaded one's stay until then.
    pub fn has_new_module(&mut self) -> bool {
        let before = std::mem::replace(&mut self.modules, loaded_modules());
        let has_new = !self.modules.is_subset(&before);
        if has_new {
            self.module_lines = self.symbols.module_lines();
        } else {
            self.symbols.approach_modules();
        }
        has_new
    }

    pub fn fill(&self, description: &mut Description) -> Result<()> {
        description.kallsyms = [&self.kernel_lines[..], &self.module_lines].concat();
        description.printk_formats = self.tracefs.printk_formats()?;
        Ok(())
    }
}

fn loaded_modules() -> BTreeSet<String> {
    let list = std::fs::read_to_string("/proc/modules").unwrap_or_default();
    let identify = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [name, _, _, _, state @ ("Loading" | "Live"), base, ..] => {
            Some(format!("{name} {state} {base}"))
        }
        _ => None,
    };
    list.lines().filter_map(identify).collect()
}
