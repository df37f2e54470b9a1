//! `tcmd perf archive`.

use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use trace_input::perf::{Detail, archive};
use trace_print::safe::printable;
use trace_print::words::counted;

use super::input::{DEFAULT_FILE, SymbolArgs};
use crate::exit::{Outcome, UsageError};
use crate::output_file::{OutputFile, check_is_no_input};

/// Pack the programs and libraries that a perf.data needs, to read it on another machine
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  tcmd perf archive                              # writes perf.data.tar.bz2
  tcmd perf archive --unpack perf.data.tar.bz2   # on the other machine")]
pub struct Args {
    /// The recording, or the archive to unpack [default: perf.data, or perf.data.tar.bz2]
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,
    /// The same as FILE
    #[arg(short, long, value_name = "FILE", conflicts_with = "file")]
    input: Option<PathBuf>,
    /// The archive to write [default: FILE.tar.bz2]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Unpack an archive into the build-id cache, ~/.debug or $PERF_BUILDID_DIR
    #[arg(long, conflicts_with_all = ["output", "symfs", "vmlinux", "kallsyms"])]
    unpack: bool,
    #[arg(long, hide = true)]
    all: bool,
    #[command(flatten)]
    symbols: SymbolArgs,
}

pub fn run(args: &Args) -> Result<Outcome> {
    if args.all {
        let refusal = "--all is not supported\n  copy the perf.data along with the archive";
        return Err(UsageError::new(refusal).into());
    }
    let given = args.file.as_ref().or(args.input.as_ref());
    let archive_of = |file: &Path| file.with_added_extension("tar.bz2");
    if args.unpack {
        return unpack(&given.cloned().unwrap_or_else(|| archive_of(DEFAULT_FILE.as_ref())));
    }
    let input = given.cloned().unwrap_or_else(|| DEFAULT_FILE.into());
    let named_after = if input == Path::new("-") { Path::new(DEFAULT_FILE) } else { &input };
    let path = args.output.clone().unwrap_or_else(|| archive_of(named_after));
    check_is_no_input(&path, std::slice::from_ref(&input))?;
    pack(&input, &path, &args.symbols)
}

fn pack(input: &Path, path: &Path, symbols: &SymbolArgs) -> Result<Outcome> {
    let mut profile = super::input::open(input, symbols, Detail::Stacks)?;
    let mut output = OutputFile::create_derived(path)?;
    while profile.next_sample().is_some() {}
    let paths = symbols.paths();
    let kallsyms = paths.kallsyms(profile.metadata())?;
    let file = BufWriter::new(output.file());
    let packed = archive::pack(&profile, kallsyms.as_deref(), paths.vmlinux.is_some(), file)
        .with_context(|| format!("cannot write {}", path.display()))?;
    let outcome = super::input::conclude(&profile);
    for file in &packed.without_id {
        warn!("{} has no build id, and is left out\n  copy it, and use --symfs", printable(file));
    }
    ensure!(packed.builds > 0, "none of the sampled files is at hand with its build id");
    output.commit()?;
    note!(
        "wrote {}, with {}\n  unpack it where the profile is read, with `tcmd perf archive --unpack`",
        path.display(),
        counted(packed.builds as u64, "build")
    );
    Ok(outcome)
}

fn unpack(path: &Path) -> Result<Outcome> {
    let failure = || format!("cannot unpack {}\n  give a file of `perf archive`", path.display());
    let file = BufReader::new(File::open(path).with_context(failure)?);
    let (cache, builds) = archive::unpack(file).with_context(failure)?;
    if builds == 0 {
        bail!("{} holds no build ids\n  give a file of `perf archive`", path.display());
    }
    note!("unpacked {} into {}", counted(builds as u64, "build"), cache.folder().display());
    Ok(Outcome::Done)
}
