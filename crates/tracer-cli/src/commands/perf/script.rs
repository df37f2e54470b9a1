//! `tcmd perf script`: every sample, in perf's layout.

mod fields;
mod text;

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use trace_perf::{Frame, Metadata, Profile, Sample};

use super::Format;
use super::filter::FilterArgs;
use super::input::{self, DEFAULT_FILE, Detail, SymbolArgs};
use super::payload::Payloads;
use crate::console::{self, printable};
use crate::exit::Outcome;
use fields::{Field, FieldChoice};
use text::Layout;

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
    fields: Option<FieldChoice>,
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
    args.symbols.check()?;
    let file = input::open_file(&args.input)?;
    let metadata = file.metadata();
    args.filter.check(metadata)?;
    let kallsyms = args.symbols.kallsyms(metadata)?;
    let layout = Layout::new(metadata, args);
    let mut payloads = Payloads::new(metadata, kallsyms.clone());
    let wants_lines = args.format == Format::Json || layout.shows(Field::Srcline);
    let mut options = args.symbols.options(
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
            _ if !args.filter.accepts(&sample) => {}
            Format::Text => layout.write(&sample, &mut payloads, &mut out)?,
            Format::Json => writeln!(out, "{}", to_json(&sample, &mut payloads))?,
        }
    }
    out.flush()?;
    Ok(input::conclude(&profile))
}

fn write_header(metadata: &Metadata, out: &mut impl Write) -> Result<()> {
    let facts = [
        ("hostname", metadata.hostname.clone()),
        ("os release", metadata.os_release.clone()),
        ("perf version", metadata.recorder_version.clone()),
        ("arch", metadata.arch.clone()),
        ("nrcpus online", metadata.cpus.map(|(_, online)| online.to_string())),
        ("cmdline", Some(metadata.command_line.join(" "))),
    ];
    let events =
        metadata.events.iter().map(|event| ("event", Some(format!("name = {}", event.name))));
    writeln!(out, "# ========")?;
    for (name, value) in facts.into_iter().chain(events) {
        writeln!(out, "# {name} : {}", printable(&value.unwrap_or_default()))?;
    }
    Ok(writeln!(out, "# ========\n#")?)
}

fn to_json(sample: &Sample<'_>, payloads: &mut Payloads) -> serde_json::Value {
    let frame = |frame: &Frame| {
        let site = &frame.site;
        json!({
            "address": format!("{:#x}", frame.address),
            "symbol": site.symbol.as_deref(),
            "inlined": Vec::from_iter(site.inlined.iter().map(|name| &**name)),
            "object": &*site.object,
            "kernel": site.kernel,
            "file": site.file.as_deref(),
            "line": site.line,
        })
    };
    json!({
        "ts": sample.time_ns,
        "cpu": sample.cpu,
        "pid": sample.pid,
        "tid": sample.tid,
        "comm": sample.comm,
        "event": sample.event.name,
        "period": sample.period,
        "trace": sample.event.is_tracepoint().then(|| payloads.text(sample)),
        "stack": Vec::from_iter(sample.stack.iter().map(frame)),
        "cut_short": sample.cut_short,
    })
}
