//! `tcmd view`: a trace as a timeline in one HTML file.

use std::io::{BufWriter, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use trace_analysis::subject::Subject;
use trace_export::timeline::draw::{DrawError, Drawn, draw};

use crate::exit::Outcome;
use crate::input::{self, DEFAULT_TRACE, SubjectArgs};
use crate::output_file::{OutputFile, check_is_no_input, is_among};
use crate::units::format_bytes;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  tcmd view
  tcmd view -i trace.dat --since 18.5 --until 19 -o trace.html")]
pub struct Args {
    /// The trace to draw, or - for stdin; several are merged by time
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_TRACE)]
    input: Vec<PathBuf>,

    /// The page to write [default: the trace's name with .html, opened in the browser]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    subject: SubjectArgs,
}

pub fn run(args: Args) -> Result<Outcome> {
    let input = input::open_paths(&args.input, args.subject.select())?;
    let (subject, symbols) =
        (input::subject_of(&input, Subject::default())?, input::symbols_of(&input));
    let name = Path::new(
        args.input[0].file_name().filter(|name| *name != "-").unwrap_or("trace".as_ref()),
    );
    // A systrace page is itself called NAME.html.
    let page = Some(name.with_extension("html")).filter(|page| !is_among(page, &args.input));
    let path = args.output.clone().or(page).unwrap_or_else(|| name.with_extension("timeline.html"));
    check_is_no_input(&path, &args.input)?;
    let mut output = OutputFile::create_derived(&path)?;

    let Drawn { mut timeline, section_damage } =
        draw(&input, subject, &symbols).inspect_err(|error| {
            if matches!(error, DrawError::Empty(_)) {
                input::finish(&input);
            }
        })?;
    timeline.title = name.display().to_string();
    let section_outcome = input::partial_if(section_damage);

    let summary = timeline.summary.clone();
    let mut out = BufWriter::new(output.file());
    let written = timeline.write_html(&mut out).and_then(|()| out.flush());
    written.with_context(|| format!("cannot write {}", path.display()))?;
    let size = out.get_ref().metadata()?.len();
    drop(out);
    output.commit()?;
    note!("{}: {}, {summary}", path.display(), format_bytes(size));
    if args.output.is_none() {
        open_in_browser(&path);
    }
    Ok(if input::finish(&input) == Outcome::Done { section_outcome } else { Outcome::Partial })
}

fn open_in_browser(page: &Path) {
    let is_set = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let has_display = is_set("DISPLAY").or_else(|| is_set("WAYLAND_DISPLAY")).is_some();
    let browser = is_set("BROWSER").or(has_display.then(|| "xdg-open".into()));
    // An absolute path cannot be taken for a flag or an address.
    let opened = browser.zip(std::path::absolute(page).ok()).is_some_and(|(browser, page)| {
        let mut command = Command::new(browser);
        command.arg(page).process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().is_ok()
    });
    if !opened {
        note!("no browser here: copy the page to a machine that has one");
    }
}
