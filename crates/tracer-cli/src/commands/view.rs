//! `tcmd view`: a trace as a timeline in one HTML file.

mod findings;
mod section;
mod tracks;

use std::io::{BufWriter, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use trace_analysis::Decoder;
use trace_export::timeline::{Lane, Timeline, Track};
use trace_format::Record;

use self::findings::Analyses;
use self::tracks::Tracks;
use crate::answers::words::counted;
use crate::exit::Outcome;
use crate::input::DEFAULT_TRACE;
use crate::input::{Input, InputArgs, WindowArgs};
use crate::output_file::OutputFile;
use crate::units::{format_bytes, format_nanos};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  tcmd view
  tcmd view -i trace.dat --since 18.5 --until 19 -o trace.html")]
pub struct Args {
    /// The trace to draw, or - for stdin
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_TRACE)]
    input: PathBuf,

    /// The page to write [default: the trace's name with .html, opened in the browser]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    window: WindowArgs,
}

pub fn run(args: Args) -> Result<Outcome> {
    let input = Input::open(&InputArgs::single(&args.input), &args.window.into())?;
    let name =
        Path::new(args.input.file_name().filter(|name| *name != "-").unwrap_or("trace".as_ref()));
    let path = args.output.clone().unwrap_or_else(|| name.with_extension("html"));
    let mut output = OutputFile::create_derived(&path)?;

    let mut timeline = Timeline::default();
    timeline.title = name.display().to_string();
    draw_events(&input, &mut timeline)?;
    let section_outcome = section::draw(&input.files()[0].trace, &mut timeline)?;
    describe(&input, &mut timeline)?;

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
    Ok(if input.finish() == Outcome::Done { section_outcome } else { Outcome::Partial })
}

fn draw_events(input: &Input, timeline: &mut Timeline) -> Result<()> {
    let metadata = input.files()[0].trace.metadata();
    let decoder = Decoder::new(metadata);
    let survey = tracks::survey(input, &decoder)?;
    for (cpu, time) in survey.doubtful_ends {
        timeline.span(
            Track::Cpu(cpu),
            Lane::Lost,
            time,
            "the file is damaged, and events may be missing",
        );
    }
    let mut losses = survey.losses.replay();
    let mut analyses = Analyses::new(metadata);
    let mut tracks = Tracks::new(metadata, timeline);
    input.for_each(|record| {
        while let Some(edge) = losses.next_before(record.timestamp()) {
            tracks.draw(&edge, &mut analyses);
        }
        match record {
            Record::Lost(loss) => tracks.draw_loss(&loss),
            Record::Event(event) => {
                let seen = decoder.decode(&record);
                tracks.draw(&seen, &mut analyses);
                analyses.note_hit(event, &seen);
                tracks.list(event, &analyses)?;
            }
        }
        Ok(())
    })?;
    tracks.finish(&analyses);
    timeline.findings = analyses.findings();
    Ok(())
}

/// Writes the page's summary and warnings.
fn describe(input: &Input, timeline: &mut Timeline) -> Result<()> {
    let file = &input.files()[0];
    let (events, extent) = (timeline.event_count(), timeline.extent());
    if events == 0 && extent.is_empty() {
        input.finish();
        bail!(
            "{} has no events to draw\n  `tcmd report --summary` shows what it holds, and when",
            file.path.display()
        );
    }
    let length = format_nanos(extent.end - extent.start);
    timeline.summary = format!("{} in {length}", counted(events as u64, "event"));
    let damage = file.trace.damage();
    timeline.warnings.extend(damage.iter().map(|damage| format!("The file is damaged: {damage}")));
    if file.counts_ticks(0) {
        let warning = "The trace's clock does not count time: each tick is drawn as a nanosecond.";
        timeline.warnings.push(warning.to_owned());
    }
    Ok(())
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
