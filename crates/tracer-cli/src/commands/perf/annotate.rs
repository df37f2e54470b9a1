//! `tcmd perf annotate`: the hot source lines and instructions of one function.

mod data_types;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};
use trace_input::perf::Detail;
use trace_perf::Sample;
use trace_perf::annotate::{Annotation, Options, functions};
use trace_perf::report::EventCounts;
use trace_print::perf::annotate;

use super::Format;
use super::filter::FilterArgs;
use super::input::{self, DEFAULT_FILE, SymbolArgs};
use crate::console;
use crate::exit::Outcome;

/// Show the hot source lines and instructions of a function, or the hot members of types
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  tcmd perf annotate crc32\n  tcmd perf annotate -k vmlinux --source ~/linux copy_page\n  tcmd perf annotate --data-type=node"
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
    /// Options for the disassembler, such as intel
    #[arg(short = 'M', long, value_name = "STYLE")]
    disassembler_style: Option<String>,
    /// Start with a summary of the hot lines, and name each hot instruction's line
    #[arg(short = 'l', long)]
    print_line: bool,
    /// Show jumps as arrows and offsets, in place of addresses
    #[arg(long)]
    stdio2: bool,
    /// Text, or one JSON object a function or type
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    types: data_types::Args,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    symbols: SymbolArgs,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let mut profile = input::open(&args.input, &args.symbols, Detail::Functions)?;
    let filter = args.filter.for_file(profile.metadata())?;
    let wanted = args.symbol.as_deref().or(args.named_symbol.as_deref());
    if args.types.is_asked_for() {
        let accepts = |sample: &Sample<'_>| {
            filter.accepts(sample)
                && wanted.is_none_or(|name| sample.frame.site.symbol.as_deref() == Some(name))
        };
        return data_types::run(&args.types, &mut profile, accepts, args.format);
    }
    let mut events = EventCounts::default();
    events.take(&mut profile, |sample| filter.accepts(sample), false);
    let outcome = input::conclude(&profile);
    let options = Options {
        symfs: args.symbols.paths().symfs,
        source_folder: args.source.clone(),
        objdump: args.objdump.clone(),
        style: args.disassembler_style.clone(),
    };
    let mut out = console::stdout();
    let mut is_found = false;
    for (event, counts) in events.sampled() {
        for site in functions(counts, wanted) {
            let annotation = Annotation::of(&profile, counts, &site, &options)?;
            match args.format {
                Format::Text => {
                    if args.print_line {
                        annotate::write_summary(&annotation, &mut out)?;
                    }
                    if args.stdio2 {
                        let event = &profile.metadata().events[event].name;
                        annotate::write_compact(&annotation, event, args.print_line, &mut out)?;
                    } else {
                        annotate::write_text(&annotation, args.print_line, &mut out)?;
                    }
                }
                Format::Json => annotate::write_as_json(&annotation, &mut out)?,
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
