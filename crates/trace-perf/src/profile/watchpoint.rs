//! x86 reports a watched access at the next instruction, which often belongs to the next line.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Machine;
use crate::metadata::Metadata;
use crate::sample::{Frame, Site};

/// Sets these sites' numbers apart from those of all others.
const OWN_NUMBER: u32 = 1 << 31;

/// Sites that keep the reported address, and have the source of the instruction before it.
#[derive(Default)]
pub(super) struct LateAccesses(FxHashMap<u32, Rc<Site>>);

impl LateAccesses {
    /// `None` for a machine that reports the access itself.
    pub(super) fn on(metadata: &Metadata) -> Option<Self> {
        let arch = metadata.arch.as_deref()?;
        (arch.starts_with("x86") || arch.ends_with("86")).then(Self::default)
    }

    pub(super) fn move_back(
        &mut self,
        frame: &mut Frame,
        machine: &mut Machine,
        cpu_mode: u16,
        pid: i32,
    ) {
        // A call through the watched word has led to a function's start.
        if frame.site.symbol_offset == 0 {
            return;
        }
        let site = self.0.entry(frame.site.id).or_insert_with(|| {
            let before = machine.frame(cpu_mode, pid, frame.address, true).site;
            Rc::new(Site {
                id: frame.site.id | OWN_NUMBER,
                inlined: before.inlined.clone(),
                file: before.file.clone(),
                line: before.line,
                ..Site::clone(&frame.site)
            })
        });
        frame.site = site.clone();
    }
}
