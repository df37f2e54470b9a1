//! `tcmd perf diff`: the overheads of several profiles side by side.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use trace_input::name_of;
use trace_input::perf::{Detail, SampleFilter, TimeSpans, sample_times};
use trace_perf::Profile;
use trace_perf::report::diff::{Compute, DiffTable, counterpart};
use trace_perf::report::{Column, StackCounts};
use trace_print::perf::diff::View;
use trace_print::perf::report::parse_column;

use super::Format;
use super::input::{self, DEFAULT_FILE, SymbolArgs};
use super::target::CpuList;
use crate::console;
use crate::exit::{Outcome, UsageError};

const NO_BRANCHES: &str = "needs the cycle counts of branch records, which tcmd does not compare";

/// Show how the shares of samples differ between perf.data files
#[derive(Debug, clap::Args)]
#[command(after_help = "`tcmd diff` also tells change from noise.

Examples:
  tcmd perf diff
  tcmd perf diff -s sym -c ratio old.perf.data new.perf.data")]
pub struct Args {
    /// The baseline and the files to compare with it [default: perf.data.old perf.data]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// delta, delta-abs, ratio or wdiff:WEIGHT,WEIGHT
    #[arg(short, long, value_name = "METHOD", default_value = "delta-abs", value_parser = parse_compute)]
    compute: Compute,
    /// Show only the rows that the baseline and another file have
    #[arg(short, long)]
    baseline_only: bool,
    /// Show the periods
    #[arg(short, long)]
    period: bool,
    /// Show each result's formula
    #[arg(short = 'F', long)]
    formula: bool,
    /// The columns: comm, pid, tid, cpu, dso, sym, srcline
    #[arg(short, long, value_name = "KEY,...", value_delimiter = ',', default_value = "dso,sym", value_parser = parse_column)]
    sort: Vec<Column>,
    /// Sort by this file's column; 0 is the baseline
    #[arg(short, long, value_name = "N", default_value_t = 1)]
    order: usize,
    /// Put this between the columns, and no spaces
    #[arg(short = 't', long, value_name = "TEXT", value_parser = parse_separator)]
    field_separator: Option<String>,
    /// What filtered percentages are shares of: all samples, or those that pass
    #[arg(long, value_name = "BASE", value_parser = ["absolute", "relative"], default_value = "absolute")]
    percentage: String,
    /// Print no headings
    #[arg(short, long)]
    quiet: bool,
    /// List the files
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
    /// Text, or JSON with a table for each event
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Read a file of another owner, as always
    #[arg(short, long, hide = true)]
    force: bool,
    /// Name the functions of modules, as always
    #[arg(short, long, hide = true)]
    modules: bool,
    #[arg(long, hide = true)]
    stream: bool,
    #[arg(long, hide = true)]
    cycles_hist: bool,
    #[arg(short = 'D', long, hide = true)]
    dump_raw_trace: bool,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    symbols: SymbolArgs,
}

// The letters differ from `report`'s, as they do in perf.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Filters")]
struct FilterArgs {
    /// Only tasks with these names
    #[arg(short = 'C', long, value_name = "NAME,...", value_delimiter = ',')]
    comms: Vec<String>,
    /// Only samples that hit these programs or libraries
    #[arg(short, long, value_name = "NAME,...", value_delimiter = ',')]
    dsos: Vec<String>,
    /// Only samples that hit these functions
    #[arg(short = 'S', long, value_name = "NAME,...", value_delimiter = ',')]
    symbols: Vec<String>,
    /// Only these processes
    #[arg(long, value_name = "PID,...", value_delimiter = ',')]
    pid: Vec<u32>,
    /// Only these threads
    #[arg(long, value_name = "TID,...", value_delimiter = ',')]
    tid: Vec<u32>,
    /// Only these CPUs, such as 0,2-3
    #[arg(long, value_name = "LIST")]
    cpu: Option<CpuList>,
    /// Only this time, such as 10%/2 or START,END; colons part those of the files
    #[arg(long, value_name = "SPAN[:SPAN...]", value_delimiter = ':')]
    time: Vec<TimeSpans>,
}

struct File {
    profile: Profile,
    /// By event.
    counts: Vec<StackCounts>,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let paths = args.paths()?;
    let files = paths.iter().enumerate().map(|(index, path)| args.read(index, path));
    let files = files.collect::<Result<Vec<_>>>()?;
    let names = Vec::from_iter(paths.iter().map(|path| name_of(path)));
    let tables = args.tables(&files, &names);
    if tables.is_empty() {
        warn!("the files have no samples to compare");
    }
    let has_one = |column: &Column| match column {
        Column::Command => args.filter.comms.len() == 1,
        Column::Object => args.filter.dsos.len() == 1,
        Column::Symbol => args.filter.symbols.len() == 1,
        _ => false,
    };
    let mut elided = Vec::from_iter(args.sort.iter().copied().filter(has_one));
    elided.retain(|_| !args.sort.iter().all(has_one));
    let view = View {
        files: &names,
        columns: &args.sort,
        elided: &elided,
        compute: args.compute,
        shows_periods: args.period,
        shows_formulas: args.formula,
        lists_files: args.verbose > 0 || files.len() > 2 && !args.quiet,
        has_headings: !args.quiet,
        separator: args.field_separator.as_deref(),
    };
    let mut out = console::stdout();
    match args.format {
        Format::Text => view.write(&tables, &mut out)?,
        Format::Json => view.write_json(&tables, &mut out)?,
    }
    out.flush()?;
    let mut damage = Vec::new();
    for (name, file) in names.iter().zip(&files) {
        let summary = file.profile.summary();
        trace_input::perf::warnings(&summary).iter().for_each(|text| warn!("{name}: {text}"));
        damage.extend(summary.damage.iter().map(|damage| format!("{name}: {damage}")));
    }
    Ok(crate::input::partial_if(damage))
}

impl Args {
    fn paths(&self) -> Result<Vec<PathBuf>, UsageError> {
        let old = PathBuf::from(format!("{DEFAULT_FILE}.old"));
        let paths = match self.files.as_slice() {
            [] => vec![old, DEFAULT_FILE.into()],
            [new] => vec![old, new.clone()],
            all => all.to_vec(),
        };
        let problem = match () {
            () if self.stream => format!("--stream {NO_BRANCHES}"),
            () if self.cycles_hist => format!("--cycles-hist {NO_BRANCHES}"),
            () if self.dump_raw_trace => {
                "tcmd has no -D\n  `tcmd perf script` lists the samples".into()
            }
            () if self.order >= paths.len() => format!("-o takes 0 to {}", paths.len() - 1),
            () if self.filter.time.len() > paths.len() => "--time has more parts than files".into(),
            () if paths.iter().filter(|path| *path == Path::new("-")).count() > 1 => {
                "the standard input can be read only once".into()
            }
            () => return Ok(paths),
        };
        Err(UsageError(problem))
    }

    fn read(&self, index: usize, path: &Path) -> Result<File> {
        let has_lines = self.sort.contains(&Column::SourceLine);
        let mut profile = input::open(
            path,
            &self.symbols,
            if has_lines { Detail::Lines } else { Detail::Stacks },
        )?;
        let (flags, metadata) = (&self.filter, profile.metadata());
        let time = if flags.time.len() == 1 { flags.time.first() } else { flags.time.get(index) };
        let spans = time.map(|time| time.resolve(|| sample_times(metadata, Some(path))));
        // As in perf, the samples of other times and CPUs are in no total.
        let scope = SampleFilter {
            spans: spans.transpose()?.unwrap_or_default(),
            cpus: flags.cpu.clone().map(|list| list.0),
            ..SampleFilter::default()
        };
        scope.check(metadata)?;
        let filter = SampleFilter {
            pids: flags.pid.clone(),
            tids: flags.tid.clone(),
            comms: flags.comms.clone(),
            dsos: flags.dsos.clone(),
            symbols: flags.symbols.clone(),
            ..SampleFilter::default()
        };
        let mut counts = Vec::new();
        while let Some(sample) = profile.next_sample() {
            counts.resize_with(counts.len().max(sample.event_index + 1), StackCounts::default);
            match (scope.accepts(&sample), filter.accepts(&sample)) {
                (true, true) => counts[sample.event_index].add(&sample),
                (true, false) if self.percentage == "absolute" => {
                    counts[sample.event_index].add_hidden(&sample);
                }
                _ => {}
            }
        }
        counts.resize_with(profile.metadata().events.len(), StackCounts::default);
        Ok(File { profile, counts })
    }

    /// A table for each event of the baseline that has rows.
    fn tables<'a>(&self, files: &'a [File], names: &[String]) -> Vec<(&'a str, DiffTable)> {
        let events = |file: &'a File| file.profile.metadata().events.as_slice();
        for (file, name) in files.iter().zip(names).skip(1) {
            let sampled =
                events(file).iter().zip(&file.counts).filter(|it| it.1.total().samples > 0);
            for (event, _) in sampled.filter(|it| counterpart(it.0, events(&files[0])).is_none()) {
                warn!("{} of {name} is left out, since the baseline lacks it", event.name);
            }
        }
        let table = |(event, base): (&'a trace_perf::Event, &'a StackCounts)| {
            let others =
                files[1..].iter().map(|file| file.counts.get(counterpart(event, events(file))?));
            let all = Vec::from_iter([Some(base)].into_iter().chain(others));
            let mut table = DiffTable::join(&all, &self.sort);
            if self.baseline_only {
                table.keep_matched();
            }
            table.sort(self.compute, self.order);
            (!table.rows.is_empty()).then_some((event.name.as_str(), table))
        };
        events(&files[0]).iter().zip(&files[0].counts).filter_map(table).collect()
    }
}

fn parse_compute(text: &str) -> Result<Compute, String> {
    let weight = |text: &str| text.trim().parse().ok().filter(|&weight: &i64| weight != 0);
    match text.split_once(':').unwrap_or((text, "")) {
        ("delta", "") => Ok(Compute::Delta),
        ("delta-abs", "") => Ok(Compute::DeltaAbs),
        ("ratio", "") => Ok(Compute::Ratio),
        ("wdiff", weights) => (weights.split_once(','))
            .and_then(|(old, new)| Some(Compute::WeightedDiff(weight(old)?, weight(new)?)))
            .ok_or_else(|| "wdiff takes two weights other than 0, as in wdiff:1,2".to_owned()),
        ("cycles", _) => Err(format!("cycles {NO_BRANCHES}")),
        _ => Err("the methods are delta, delta-abs, ratio and wdiff:WEIGHT,WEIGHT".to_owned()),
    }
}

fn parse_separator(text: &str) -> Result<String, &'static str> {
    let is_usable = !text.is_empty() && text != ".";
    is_usable
        .then(|| text.to_owned())
        .ok_or("a dot stands for the separator within a cell, so choose another")
}
