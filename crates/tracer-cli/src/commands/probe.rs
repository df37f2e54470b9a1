//! `tcmd probe`.

mod define;
mod defined;
mod explore;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use trace_record::probing::locate::{Locator, Use};
use uprobe_builder::{Options, Target};

use crate::console;
use crate::exit::{Outcome, UsageError};

/// Define events on functions, lines and variables
#[derive(Debug, clap::Args)]
#[command(
    arg_required_else_help = true,
    group = clap::ArgGroup::new("query").conflicts_with_all(["add", "delete", "definition"]),
    after_help = "A probe is [[GROUP:]EVENT=]PLACE [VALUE]...
  PLACE  FUNC  FUNC:LINE  FUNC+OFFSET  FUNC%return  FUNC@FILE  FILE:LINE  FUNC;PATTERN  %PROVIDER:MARKER
  VALUE  [NAME=]var  p->member  s.member  a[2]  *p  $retval  $params  $vars  %reg, each with an optional :TYPE

Examples:
  tcmd probe -x ./crc_random -L main
  tcmd probe -x ./crc_random main:35 crc
  tcmd probe -x ./app 'drive::Gear::shift $params'
  tcmd probe -k vmlinux do_sys_openat2 filename:string
  tcmd probe -d 'probe_crc_random:*'"
)]
pub struct Args {
    /// The words of one probe to define
    #[arg(value_name = "PROBE", conflicts_with = "query")]
    words: Vec<String>,

    /// Define this probe; can be repeated
    #[arg(short, long, value_name = "PROBE")]
    add: Vec<String>,

    /// Remove the probes that match
    #[arg(short, long = "del", value_name = "[GROUP:]EVENT")]
    delete: Vec<String>,

    /// Print a probe in the kernel's syntax, for this or another machine, and define nothing
    #[arg(short = 'D', long, value_name = "PROBE", conflicts_with_all = ["add", "delete"])]
    definition: Vec<String>,

    /// With -D FUNC, print the probes with which `tcmd time` times it
    #[arg(long, requires_all = ["definition", "program"])]
    timing: bool,

    /// List the defined probes, or those that match
    #[arg(short, long, group = "query", value_name = "[GROUP:]EVENT", num_args = 0..=1, default_missing_value = "*")]
    list: Option<String>,

    /// Show the lines that can be probed: FUNC or FILE, then :FIRST-LAST or :FIRST+COUNT
    #[arg(short = 'L', long = "line", group = "query", value_name = "LINES")]
    lines: Option<String>,

    /// Show the variables at a place
    #[arg(short = 'V', long = "vars", group = "query", value_name = "PLACE")]
    variables: Option<String>,

    /// List the functions, or those that match [default: all that do not start with _]
    #[arg(short = 'F', long = "funcs", group = "query", value_name = "FILTER", num_args = 0..=1)]
    functions: Option<Option<String>>,

    /// List a program's USDT markers
    #[arg(long, group = "query", requires = "program")]
    markers: bool,

    /// Probe this program or library
    #[arg(short = 'x', long = "exec", value_name = "FILE", conflicts_with_all = ["module", "vmlinux"])]
    program: Option<PathBuf>,

    /// The kernel with its debug information
    #[arg(short = 'k', long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,

    /// Probe this kernel module
    #[arg(short, long, value_name = "NAME|FILE")]
    module: Option<PathBuf>,

    /// Look for source files in this folder
    #[arg(short, long, value_name = "DIR")]
    source: Option<PathBuf>,

    /// Look for programs and separate debug files in this copy of the target's root folder
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,

    /// If the event's name is taken, add it as NAME_1
    #[arg(short, long)]
    force: bool,

    /// Say what would be defined or removed, and change nothing
    #[arg(short = 'n', long)]
    dry_run: bool,

    /// Leave out the copies of a function that are inlined into others
    #[arg(long)]
    no_inlines: bool,

    /// The most sites that one probe may have
    #[arg(long, value_name = "COUNT", default_value_t = Options::default().max_sites)]
    max_probes: usize,

    /// With -V, also show the file's global variables
    #[arg(long, requires = "variables")]
    externs: bool,

    /// With -V or -F, show only these names: globs joined by !, & and |
    #[arg(long, value_name = "FILTER")]
    filter: Option<String>,

    /// With -F, show source names (the default)
    #[arg(long, overrides_with = "no_demangle")]
    demangle: bool,

    /// With -F, show symbols as they are in the file
    #[arg(long)]
    no_demangle: bool,

    /// Print nothing but errors when defining or removing
    #[arg(short, long, conflicts_with = "verbose")]
    quiet: bool,

    /// Also print the definitions that the kernel is given
    #[arg(short, long)]
    verbose: bool,
}

pub fn run(mut args: Args) -> Result<Outcome> {
    args.take_words();
    let mut out = console::stdout();
    let result = dispatch(&args, &mut out);
    out.flush()?;
    result.map(|()| Outcome::Done)
}

fn dispatch(args: &Args, out: &mut impl Write) -> Result<()> {
    if let Some(pattern) = &args.list {
        defined::list(pattern, out)
    } else if let Some(range) = &args.lines {
        explore::lines(args, range, out)
    } else if let Some(place) = &args.variables {
        explore::variables(args, place, out)
    } else if let Some(filter) = &args.functions {
        explore::functions(args, filter.as_deref(), out)
    } else if args.markers {
        explore::markers(args, out)
    } else if !args.definition.is_empty() {
        define::print(args, out)
    } else if !args.add.is_empty() {
        define::add(args, out)
    } else if !args.delete.is_empty() {
        defined::delete(args, out)
    } else {
        Err(UsageError::new(
            "there is nothing to do\n  give a probe, or look for one with -F, -L FUNC or -V PLACE",
        )
        .into())
    }
}

impl Args {
    /// As with perf, loose words make one probe, and a leading absolute path is its program.
    fn take_words(&mut self) {
        let is_file = |word: &String| word.starts_with('/') && Path::new(word).is_file();
        if self.words.len() > 1
            && is_file(&self.words[0])
            && self.program.is_none()
            && self.module.is_none()
        {
            let path = self.words.remove(0);
            let flag = if path.ends_with(".ko") { &mut self.module } else { &mut self.program };
            *flag = Some(path.into());
        }
        let words = self.words.join(" ");
        match self.definition.last_mut() {
            _ if self.words.is_empty() => {}
            Some(definition) => *definition += &format!(" {words}"),
            None => self.add.push(words),
        }
    }

    fn target(&self, purpose: Use) -> Result<Target> {
        let locator = Locator::new(self.symfs.clone(), purpose, &crate::console::notifier());
        Ok(match (&self.program, &self.module) {
            (Some(program), _) => locator.program(program),
            (None, Some(module)) => locator.module(module),
            (None, None) => locator.kernel(self.vmlinux.as_deref()),
        }?)
    }

    fn options(&self) -> Options {
        let mut options = Options::default();
        (options.source, options.no_inlines, options.max_sites) =
            (self.source.clone(), self.no_inlines, self.max_probes);
        options
    }
}

/// Writes a line that may hold text from a probed file.
fn print_line(out: &mut impl Write, line: &str) -> Result<()> {
    Ok(writeln!(out, "{}", console::printable(line.trim_end()))?)
}
