//! The samples of one function, by instruction and by source line.

#![allow(missing_docs, reason = "only for tcmd's own crates")]

mod disassembly;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::rc::Rc;

use crate::report::{self, Column, Count, StackCounts, percent};
use crate::{Profile, Site};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this address lies in no known function")]
    NoFunction,
    #[error("the code of {symbol} in {object} is not at hand\n  {remedy}")]
    NoCode { symbol: String, object: String, remedy: &'static str },
    #[error(
        "only the addresses that were hit are listed, since {} is missing or cannot read {}\n  install it, or name another with --objdump",
        .program.display(), .file.display()
    )]
    NoDisassembler { program: PathBuf, file: PathBuf },
    #[error(transparent)]
    Dwarf(#[from] debug_info::Error),
}

/// Where source text and instructions come from.
#[derive(Debug, Default)]
pub struct Options {
    pub symfs: Option<PathBuf>,
    pub source_folder: Option<PathBuf>,
    pub objdump: Option<PathBuf>,
    /// The disassembler's own options, such as `intel`.
    pub style: Option<String>,
}

pub struct Annotation {
    pub symbol: String,
    pub object: String,
    pub samples: u64,
    pub period: u64,
    /// The function's first address.
    pub start: u64,
    /// The hottest first.
    pub source_lines: Vec<SourceLine>,
    pub instructions: Vec<Instruction>,
    /// Why instructions have no text.
    pub disassembly_error: Option<Error>,
}

#[derive(Clone)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
    pub text: Option<String>,
    pub percent: f64,
}

pub struct Instruction {
    pub address: u64,
    pub text: String,
    pub percent: f64,
    pub source: Option<SourceLine>,
}

/// A site in each function of that name, or in the hottest function.
pub fn functions(counts: &StackCounts, name: Option<&str>) -> Vec<Rc<Site>> {
    let mut sites: Vec<Rc<Site>> = Vec::new();
    let hottest = || {
        report::rows(counts, &[Column::Symbol], false)
            .into_iter()
            .find_map(|row| row.site.symbol.clone())
    };
    let Some(name) = name.map(Rc::from).or_else(hottest) else { return sites };
    for stack in counts.stacks().iter().filter(|stack| stack.site.symbol.as_ref() == Some(&name)) {
        if !sites.iter().any(|known| is_same_function(known, &stack.site)) {
            sites.push(stack.site.clone());
        }
    }
    sites
}

fn is_same_function(a: &Site, b: &Site) -> bool {
    let start = |site: &Site| site.offset.wrapping_sub(site.symbol_offset);
    a.symbol == b.symbol && a.object == b.object && start(a) == start(b)
}

impl Annotation {
    /// Annotates the function in which `site` lies.
    pub fn of(
        profile: &Profile,
        counts: &StackCounts,
        site: &Site,
        options: &Options,
    ) -> Result<Self, Error> {
        let symbol = site.symbol.as_deref().ok_or(Error::NoFunction)?.to_owned();
        let object = site.object.to_string();
        let Some((binary, address)) = profile.code_at(site) else {
            let remedy = if site.kernel {
                "give the kernel's vmlinux with -k"
            } else {
                "give its folder with --symfs"
            };
            return Err(Error::NoCode { symbol, object, remedy });
        };
        let start = address.wrapping_sub(site.symbol_offset);
        let (mut hits, mut total) = (BTreeMap::<u64, Count>::new(), Count::default());
        for stack in counts.stacks().iter().filter(|stack| is_same_function(site, &stack.site)) {
            *hits.entry(start.wrapping_add(stack.site.symbol_offset)).or_default() += stack.count;
            total += stack.count;
        }
        let of_symbol = || Some(binary.symbols().function_at(start)?.size);
        let size = site.function_size.or_else(of_symbol).unwrap_or(0);
        let end =
            hits.keys().fold(start.saturating_add(size), |end, hit| end.max(hit.saturating_add(1)));
        let (mut texts, disassembly_error) = match disassembly::of(binary, start..end, options) {
            Ok(texts) => (texts, None),
            Err(error) => (BTreeMap::new(), Some(error)),
        };
        for &hit in hits.keys() {
            texts.entry(hit).or_default();
        }
        let (dwarf, mut files) =
            (binary.symbolizer()?, SourceFiles { options, read: HashMap::new() });
        let instructions = texts.into_iter().map(|(address, text)| {
            let frame = dwarf.frames(address).into_iter().next();
            let source = frame.and_then(|frame| Some(files.line(frame.file?, frame.line?)));
            let period = hits.get(&address).map_or(0, |count| count.period);
            Instruction { address, text, percent: percent(period, total.period), source }
        });
        let instructions: Vec<_> = instructions.collect();
        Ok(Self {
            symbol,
            object,
            samples: total.samples,
            period: total.period,
            start,
            source_lines: hot_lines(&instructions),
            instructions,
            disassembly_error,
        })
    }
}

struct SourceFiles<'a> {
    options: &'a Options,
    /// No lines for a file that was not found.
    read: HashMap<String, Vec<String>>,
}

impl SourceFiles<'_> {
    fn line(&mut self, file: String, line: u32) -> SourceLine {
        let Options { symfs, source_folder, .. } = self.options;
        let lines = self.read.entry(file.clone()).or_insert_with(|| {
            let found = debug_info::read_source(&file, source_folder.as_deref(), symfs.as_deref());
            found.map(|(_, lines)| lines).unwrap_or_default()
        });
        let text = line.checked_sub(1).and_then(|index| lines.get(index as usize));
        SourceLine { text: text.map(|text| text.trim().to_owned()), file, line, percent: 0.0 }
    }
}

fn hot_lines(instructions: &[Instruction]) -> Vec<SourceLine> {
    let mut lines = BTreeMap::new();
    for instruction in instructions.iter().filter(|instruction| instruction.percent > 0.0) {
        if let Some(source) = &instruction.source {
            lines.entry((&source.file, source.line)).or_insert_with(|| source.clone()).percent +=
                instruction.percent;
        }
    }
    let mut lines: Vec<_> = lines.into_values().collect();
    lines.sort_by(|a, b| b.percent.total_cmp(&a.percent));
    lines
}
