//! `tcmd export`: a trace in another tool's format.

mod samples;
mod stacks;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use trace_export::formats::stacks::Viewer;
use trace_export::formats::{self, Format, Origin};
use trace_format::Record;
use trace_input::Input;
use trace_input::file::InputFile;
use trace_input::perf::Opened;
use trace_input::request::{FileRequest, Request};
use trace_print::words::counted;

use crate::commands::perf::input::{DEFAULT_FILE, SymbolArgs};
use crate::exit::{Outcome, UsageError};
use crate::input::{self, InputArgs, SelectArgs};
use crate::output_file::{OutputFile, Scratch, folder_of};

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    /// A file for ui.perfetto.dev
    Perfetto,
    /// A CTF 1.8 folder for babeltrace2 and Trace Compass
    Ctf,
    /// A database with a table for each event, or with a perf.data's samples
    Sqlite,
    /// A folder with EVENT.parquet for each event
    Parquet,
    /// Call stacks for `go tool pprof`
    Pprof,
    /// Call stacks over time for profiler.firefox.com; gzipped if the name ends in .gz
    Firefox,
}

enum Target {
    Events(Format),
    Stacks(Viewer),
}

impl Kind {
    fn target(self, output: &Path) -> Target {
        let is_gzipped = output.extension().is_some_and(|extension| extension == "gz");
        match self {
            Self::Perfetto => Target::Events(Format::Perfetto),
            Self::Ctf => Target::Events(Format::Ctf),
            Self::Sqlite => Target::Events(Format::Sqlite),
            Self::Parquet => Target::Events(Format::Parquet),
            Self::Pprof => Target::Stacks(Viewer::Pprof),
            Self::Firefox => Target::Stacks(Viewer::Firefox { is_gzipped }),
        }
    }
}

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  tcmd export --format perfetto -o trace.pftrace
  tcmd export --format sqlite -F sched_switch -o trace.db
  tcmd export --format sqlite -i perf.data -o perf.db
  tcmd export --format pprof -i perf.data -o cpu.pb.gz
  tcmd export --format parquet -i board1.dat -i board2.dat -o fleet")]
pub struct Args {
    /// What to write
    #[arg(long, value_name = "KIND")]
    format: Kind,

    /// The file to write, or for ctf and parquet a new folder
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,

    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    select: SelectArgs,

    #[command(flatten)]
    symbols: SymbolArgs,
}

pub fn run(args: Args) -> Result<Outcome> {
    if args.output == Path::new("-") {
        return Err(UsageError::new(
            "export writes a file or folder, not stdout\n  name one with -o",
        )
        .into());
    }
    let symbols = args.symbols.paths();
    symbols.check()?;
    let mut request = Request { select: args.select.select()?, ..args.input.request()? };
    let target = args.format.target(&args.output);
    if matches!(target, Target::Stacks(_))
        && args.input.is_default()
        && Path::new(DEFAULT_FILE).exists()
    {
        request.files = vec![FileRequest::new(DEFAULT_FILE)];
    }
    let paths = Vec::from_iter(request.files.iter().map(|file| file.path.clone()));
    crate::output_file::check_is_no_input(&args.output, &paths)?;
    let opened = Opened::all(&request.files).map_err(input::usage_if_selection)?;
    let profiles = opened.iter().filter(|opened| matches!(opened, Opened::PerfData(_))).count();
    if profiles == 0 && symbols.names_files() {
        return Err(UsageError::new(
            "--symfs, -k and --kallsyms are for a perf.data\n  a trace.dat has its own symbols",
        )
        .into());
    }
    let format = match target {
        Target::Events(format) => format,
        Target::Stacks(viewer) => {
            return stacks::export(opened, &request, &symbols, viewer, &args.output);
        }
    };
    if format == Format::Sqlite && profiles == opened.len() {
        return samples::export(opened, &request, &symbols, &args.output);
    }
    for (file, opened) in request.files.iter_mut().zip(opened) {
        file.opened = Some(opened.into_trace(&file.path, &symbols)?);
    }
    let input = input::open_request(request)?;
    for file in input.files().iter().filter(|file| file.trace.has_latency_text()) {
        let (shown, remedy) = (file.path.display(), "`tcmd report` and `tcmd view` show it");
        ensure!(
            file.has_events(),
            "{shown} holds a latency tracer's section, and no events\n  {remedy}"
        );
        warn!("the latency section of {shown} is not exported\n  {remedy}");
    }
    export_events(&input, format, &args.output)?;
    Ok(input::finish(&input))
}

fn export_events(input: &Input, format: Format, output: &Path) -> Result<()> {
    let origin = |file: &InputFile| Origin {
        name: file.path.display().to_string(),
        metadata: file.trace.metadata().clone(),
    };
    let origins: Vec<_> = input.files().iter().map(origin).collect();
    if origins.len() > 1 && matches!(format, Format::Perfetto | Format::Ctf) {
        warn!(
            "the traces become one machine's, with the same CPUs\n  export those of different machines one by one"
        );
    }
    let mut events = 0;
    let write = |draft: &Path| {
        let written = formats::write(format, draft, &origins, |exporter| {
            input.try_for_each_named(|record, comm| match record {
                Record::Event(event) => {
                    events += 1;
                    exporter.event(event, comm)
                }
                Record::Lost(loss) => exporter.loss(&loss),
            })?;
            let files = input.files().iter().enumerate();
            let mut damaged = files.filter(|(_, file)| !file.trace.damage().is_empty());
            damaged.try_for_each(|(index, _)| exporter.damage(index))
        });
        written.with_context(|| format!("cannot write {}", output.display()))
    };
    let compromises =
        if format.is_folder() { into_folder(output, write) } else { into_file(output, write) }?;
    note!("{}: {}", output.display(), counted(events, "event"));
    if compromises.delayed_events > 0 {
        let delayed = counted(compromises.delayed_events, "event");
        warn!(
            "the trace's clock steps back, which CTF forbids: {delayed} got the time of the one before"
        );
    }
    Ok(())
}

fn into_file<T>(target: &Path, write: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let file = OutputFile::create_derived(target)?;
    let written = write(file.draft_path())?;
    file.commit().map(|()| written)
}

/// A folder that holds anything is never replaced: it could be any of the user's.
fn into_folder<T>(target: &Path, write: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let shown = target.display();
    let is_free =
        !target.exists() || target.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    ensure!(is_free, "{shown} exists already\n  remove it, or name a new folder with -o");
    let cannot = || format!("cannot make the folder {shown}\n  choose another with -o");
    let target = target.canonicalize().unwrap_or_else(|_| target.to_owned());
    let mut builder = tempfile::Builder::new();
    builder.prefix(".tcmd-").suffix(".part").permissions(Permissions::from_mode(0o777));
    let draft = Scratch::new(|| builder.tempdir_in(folder_of(&target)), |draft| Some(draft.path()))
        .with_context(cannot)?;
    let written = write(draft.item.path())?;
    draft.finish(|draft| fs::rename(draft.path(), &target)).with_context(cannot)?;
    Ok(written)
}
