//! `tcmd perf script`: every sample, in perf's layout.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use trace_input::perf::{Detail, open_file};
use trace_perf::Profile;
use trace_print::perf::Payloads;
use trace_print::perf::script::{Field, Fields, Layout, write_as_json, write_header};

use super::Format;
use super::filter::FilterArgs;
use super::input::{self, DEFAULT_FILE, SymbolArgs};
use crate::console;
use crate::exit::Outcome;

/// Print every sample of a perf.data
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  tcmd perf script\n  tcmd perf script -F comm,pid,time,ip,sym --symfs /sysroot"
)]
pub struct Args {
    /// The file to read; - is stdin
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    input: PathBuf,
    /// Read a file of another owner, as always
    #[arg(short, long, hide = true)]
    force: bool,
    /// The fields to print, or +FIELD and -FIELD to change the usual ones: comm, pid, tid, cpu,
    /// time, period, event, trace, addr, ip, sym, symoff, dso, srcline
    #[arg(short = 'F', long, value_name = "FIELD,...", allow_hyphen_values = true)]
    fields: Option<Fields>,
    /// Print times with nine decimals
    #[arg(long)]
    ns: bool,
    /// Print no call stacks
    #[arg(short = 'G', long)]
    hide_call_graph: bool,
    /// Print at most this many frames of a stack
    #[arg(long, value_name = "N")]
    max_stack: Option<usize>,
    /// Describe the recording first
    #[arg(long)]
    header: bool,
    /// Text, or one JSON object a sample
    #[arg(long, value_enum, default_value_t, conflicts_with_all = ["fields", "header"])]
    format: Format,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    symbols: SymbolArgs,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let symbols = args.symbols.paths();
    symbols.check()?;
    let file = open_file(&args.input)?;
    let metadata = file.metadata();
    let filter = args.filter.for_file(metadata)?;
    let kallsyms = symbols.kallsyms(metadata)?;
    let fields = args.fields.clone().unwrap_or_default();
    let layout = Layout::new(metadata, &fields, !args.hide_call_graph, args.ns);
    let mut payloads = Payloads::new(metadata, kallsyms.clone());
    let wants_lines = args.format == Format::Json || layout.shows(Field::Srcline);
    let mut options = symbols.options(
        metadata,
        kallsyms,
        if wants_lines { Detail::Lines } else { Detail::Stacks },
    );
    options.stacks = !args.hide_call_graph;
    let mut out = console::stdout();
    if args.header {
        write_header(metadata, &mut out)?;
    }
    let mut profile = Profile::new(file, options);
    while let Some(mut sample) = profile.next_sample() {
        sample.stack =
            &sample.stack[..args.max_stack.unwrap_or(usize::MAX).min(sample.stack.len())];
        match args.format {
            _ if !filter.accepts(&sample) => {}
            Format::Text => layout.write(&sample, &mut payloads, &mut out)?,
            Format::Json => write_as_json(&sample, &mut payloads, &mut out)?,
        }
    }
    out.flush()?;
    Ok(input::conclude(&profile))
}
