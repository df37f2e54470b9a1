//! `tcmd perf annotate`: the hot source lines and instructions of one function.

mod disassembly;
mod source;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use trace_perf::report::{self, Column, Count, StackCounts};
use trace_perf::{Profile, Site};

use super::Format;
use super::filter::FilterArgs;
use super::input::{self, DEFAULT_FILE, Detail, SymbolArgs};
use super::report::Tally;
use super::report::view::share;
use crate::console::{self, printable};
use crate::exit::Outcome;
use source::SourceFiles;

const HOT_LINES_SHOWN: usize = 10;

/// Show the hot source lines and instructions of a function
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  tcmd perf annotate crc32\n  tcmd perf annotate -k vmlinux --source ~/linux copy_page"
)]
pub struct Args {
    /// The function [default: the one with the most samples]
    symbol: Option<String>,
    /// The function, as perf takes it too
    #[arg(
        short = 's',
        long = "symbol",
        value_name = "SYMBOL",
        conflicts_with = "symbol",
        hide = true
    )]
    named_symbol: Option<String>,
    /// The file to read; - is stdin
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    input: PathBuf,
    /// Read a file of another owner, as always
    #[arg(short, long, hide = true)]
    force: bool,
    /// A folder to look for source files in
    #[arg(long, value_name = "DIR")]
    source: Option<PathBuf>,
    /// The disassembler [default: the objdump for the file's architecture, or llvm-objdump]
    #[arg(long, value_name = "PROGRAM")]
    objdump: Option<PathBuf>,
    /// Print text, as always
    #[arg(long, hide = true)]
    stdio: bool,
    /// Text, or one JSON object a function
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    symbols: SymbolArgs,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let mut profile = input::open(&args.input, &args.symbols, Detail::Functions)?;
    args.filter.check(profile.metadata())?;
    let mut tally = Tally::default();
    tally.take(&mut profile, &args.filter, false);
    let outcome = input::conclude(&profile);
    let wanted = args.symbol.as_deref().or(args.named_symbol.as_deref());
    let sources = Sources {
        folder: args.source.clone(),
        objdump: args.objdump.clone(),
        ..Sources::under(&args.symbols)
    };
    let mut out = console::stdout();
    let mut is_found = false;
    for (_, counts) in tally.sampled() {
        for site in functions(counts, wanted) {
            let annotation = Annotation::of(&profile, counts, &site, &sources)?;
            match args.format {
                Format::Text => {
                    annotation.lines().iter().try_for_each(|(_, line)| writeln!(out, "{line}"))?
                }
                Format::Json => writeln!(out, "{}", serde_json::to_string(&annotation)?)?,
            }
            is_found = true;
        }
    }
    if !is_found {
        bail!(
            "no sample hit {}\n  `tcmd perf report --no-children` lists the functions that were hit",
            wanted.unwrap_or("a named function")
        );
    }
    out.flush()?;
    Ok(outcome)
}

/// A site in each function of that name, or in the hottest function.
fn functions(counts: &StackCounts, name: Option<&str>) -> Vec<Rc<Site>> {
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

/// Where source text and instructions come from.
pub struct Sources {
    symfs: Option<PathBuf>,
    folder: Option<PathBuf>,
    objdump: Option<PathBuf>,
}

impl Sources {
    pub fn under(symbols: &SymbolArgs) -> Self {
        Self { symfs: symbols.symfs.clone(), folder: None, objdump: None }
    }
}

#[derive(Serialize)]
pub struct Annotation {
    symbol: String,
    object: String,
    samples: u64,
    /// The hottest first.
    source_lines: Vec<SourceLine>,
    instructions: Vec<Instruction>,
    /// Why instructions have no text.
    #[serde(skip_serializing_if = "Option::is_none")]
    disassembly_error: Option<String>,
}

#[derive(Clone, Serialize)]
struct SourceLine {
    file: String,
    line: u32,
    text: Option<String>,
    percent: f64,
}

#[derive(Serialize)]
struct Instruction {
    #[serde(serialize_with = "as_hex")]
    address: u64,
    text: String,
    percent: f64,
    #[serde(skip)]
    source: Option<SourceLine>,
}

fn as_hex<S: serde::Serializer>(address: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{address:#x}"))
}

impl Annotation {
    /// Annotates the function in which `site` lies.
    pub fn of(
        profile: &Profile,
        counts: &StackCounts,
        site: &Site,
        sources: &Sources,
    ) -> Result<Self> {
        let symbol = site.symbol.as_deref().context("this address lies in no known function")?;
        let remedy = if site.kernel {
            "give the kernel's vmlinux with -k"
        } else {
            "give its folder with --symfs"
        };
        let (binary, address) = profile.code_at(site).with_context(|| {
            format!("the code of {symbol} in {} is not at hand\n  {remedy}", site.object)
        })?;
        let start = address.wrapping_sub(site.symbol_offset);
        let (mut hits, mut total) = (BTreeMap::<u64, Count>::new(), Count::default());
        for stack in counts.stacks().iter().filter(|stack| is_same_function(site, &stack.site)) {
            *hits.entry(start.wrapping_add(stack.site.symbol_offset)).or_default() += stack.count;
            total += stack.count;
        }
        let size = binary.symbols().function_at(start).map_or(0, |function| function.size);
        let end =
            hits.keys().fold(start.saturating_add(size), |end, hit| end.max(hit.saturating_add(1)));
        let disassembled = disassembly::of(binary.elf(), start..end, sources.objdump.as_deref());
        let disassembly_error = disassembled.as_ref().err().map(crate::exit::describe);
        let mut texts = disassembled.unwrap_or_default();
        for &hit in hits.keys() {
            texts.entry(hit).or_default();
        }
        let (dwarf, mut files) = (binary.symbolizer()?, SourceFiles::new(sources));
        let instructions = texts.into_iter().map(|(address, text)| {
            let place = dwarf
                .frames(address)
                .into_iter()
                .next()
                .and_then(|frame| frame.file.zip(frame.line));
            let source = place.map(|(file, line)| SourceLine {
                text: files.line(&file, line),
                file,
                line,
                percent: 0.0,
            });
            Instruction {
                address,
                text,
                percent: share(hits.get(&address).map_or(0, |count| count.period), total.period),
                source,
            }
        });
        let instructions: Vec<_> = instructions.collect();
        let (symbol, object) = (symbol.to_owned(), site.object.to_string());
        Ok(Self {
            symbol,
            object,
            samples: total.samples,
            source_lines: hot_lines(&instructions),
            instructions,
            disassembly_error,
        })
    }

    /// The listing, each line with the percentage that it stands for.
    pub fn lines(&self) -> Vec<(f64, String)> {
        let mut lines =
            vec![(0.0, format!("{} in {}: {} samples", self.symbol, self.object, self.samples))];
        let heading = |text: &str, lines: &mut Vec<_>| {
            lines.extend([(0.0, String::new()), (0.0, text.to_owned())])
        };
        heading(
            if self.source_lines.is_empty() {
                "No source lines: no sample hit code that was built with -g"
            } else {
                "Hot source lines"
            },
            &mut lines,
        );
        let hot = self.source_lines.iter().take(HOT_LINES_SHOWN);
        lines.extend(
            hot.map(|line| (line.percent, format!("{:7.2}%  {}", line.percent, line.label()))),
        );
        heading("Instructions", &mut lines);
        lines.extend(
            self.disassembly_error
                .iter()
                .flat_map(|error| error.lines())
                .map(|line| (0.0, line.to_owned())),
        );
        let mut last_label = None;
        for Instruction { address, text, percent, source } in &self.instructions {
            let label = source.as_ref().map(SourceLine::label);
            if label != last_label {
                lines.extend(label.as_ref().map(|label| (0.0, format!("{:10}{label}", ""))));
            }
            last_label = label;
            let shown = if *percent > 0.0 { format!("{percent:7.2}%") } else { String::new() };
            lines.push((*percent, format!("{shown:8}  {address:8x}:  {text}")));
        }
        lines.push((0.0, String::new()));
        lines
            .into_iter()
            .map(|(percent, line)| (percent, printable(&line.replace('\t', " ")).into_owned()))
            .collect()
    }
}

impl SourceLine {
    fn label(&self) -> String {
        let name = self.file.rsplit('/').next().unwrap_or_default();
        format!("{name}:{}  {}", self.line, self.text.as_deref().unwrap_or_default())
            .trim_end()
            .to_owned()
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
