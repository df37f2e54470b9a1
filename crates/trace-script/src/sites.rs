//! Describes each site of a profile to the script, once, before the first sample that needs it.

use std::io;
use std::rc::Rc;

use kernel_tables::kallsyms::{self, SymbolTable};
use rustc_hash::{FxHashMap, FxHashSet};
use trace_perf::{Frame, Profile, SourceLines, UNKNOWN};

use crate::message::{Binding, Function, Message, Site};
use crate::runner::Runner;

#[derive(Default)]
pub struct Sites {
    known: FxHashSet<u32>,
    new: Vec<Rc<trace_perf::Site>>,
    lines: SourceLines,
    kallsyms: Option<Rc<SymbolTable>>,
    kernel_bindings: Option<FxHashMap<u64, Binding>>,
}

impl Sites {
    pub fn new(kallsyms: Option<Rc<SymbolTable>>) -> Self {
        Self { kallsyms, ..Self::default() }
    }

    pub fn number_of(&mut self, frame: &Frame) -> u32 {
        if self.known.insert(frame.site.id) {
            self.new.push(frame.site.clone());
        }
        frame.site.id
    }

    pub fn send_new(&mut self, profile: &Profile, runner: &mut Runner<'_>) -> io::Result<()> {
        let new = std::mem::take(&mut self.new);
        new.iter().try_for_each(|site| runner.send(&Message::Site(self.describe(site, profile))))
    }

    fn describe<'s>(&mut self, site: &'s trace_perf::Site, profile: &Profile) -> Site<'s> {
        let start = site.offset.wrapping_sub(site.symbol_offset);
        let function = name_of(site).map(|name| {
            let found = extent_in_file(site, profile)
                .or_else(|| site.kernel.then(|| self.extent_in_kallsyms(start, profile))?);
            let (size, binding) = found.unwrap_or((0, Binding::Global));
            Function { name, start, size, binding }
        });
        let lines = if site.inlined.is_empty() {
            vec![site.file.clone().zip(site.line)]
        } else {
            self.lines.at(site, profile)
        };
        Site {
            number: site.id,
            object: (&*site.object != UNKNOWN).then(|| (&*site.object).into()),
            build_id: profile.build_id_at(site).map(ToString::to_string).unwrap_or_default(),
            offset: site.offset,
            function,
            inlined: site.inlined.iter().map(|name| &**name).collect(),
            lines: lines
                .into_iter()
                .map(|line| line.map(|(file, line)| (file.to_string(), line)))
                .collect(),
        }
    }

    fn extent_in_kallsyms(&mut self, start: u64, profile: &Profile) -> Option<(u64, Binding)> {
        let list = self.kallsyms.as_deref()?;
        let start = start.wrapping_sub(profile.kallsyms_slide());
        let symbol = list.lookup(start).filter(|symbol| symbol.address == start)?;
        let bindings = self.kernel_bindings.get_or_insert_with(|| {
            let binding = |letter: u8| match letter {
                b'W' => Binding::Weak,
                b'A'..=b'Z' => Binding::Global,
                _ => Binding::Local,
            };
            let text = String::from_utf8_lossy(list.text());
            kallsyms::lines(&text).map(|line| (line.address, binding(line.kind))).collect()
        });
        Some((symbol.size, *bindings.get(&start)?))
    }
}

/// The function, unless tcmd made its name up.
pub fn name_of(site: &trace_perf::Site) -> Option<&str> {
    site.symbol.as_deref().filter(|_| !site.is_unnamed)
}

fn extent_in_file(site: &trace_perf::Site, profile: &Profile) -> Option<(u64, Binding)> {
    let (binary, address) = profile.code_at(site)?;
    let symbol = binary.symbols().function_at(address)?;
    let binding = match (symbol.weak, symbol.global) {
        (true, _) => Binding::Weak,
        (false, true) => Binding::Global,
        (false, false) => Binding::Local,
    };
    (address - symbol.address == site.symbol_offset).then_some((symbol.size, binding))
}
