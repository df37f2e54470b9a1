//! Fills in `web/timeline/page.html`. Track labels and findings are plain text in it.

use std::io::{self, Write};

use super::{Lane, Page, Track, columns};
use crate::markup::Escaped;

macro_rules! sources {
    ($($name:literal),*) => { [$(include_str!(concat!("../../web/timeline/", $name))),*] };
}

const TEMPLATE: &str = include_str!("../../web/timeline/page.html");
const STYLE: &str = include_str!("../../web/timeline/page.css");
/// `main.js` runs the others, so it comes last.
const MODULES: &[&str] = &sources![
    "colours.js",
    "controls.js",
    "dom.js",
    "filter.js",
    "hover.js",
    "lanes.js",
    "panel.js",
    "ruler.js",
    "table.js",
    "trace.js",
    "tracks.js",
    "view.js",
    "words.js",
    "main.js"
];

/// A flame chart is tall, so only the first few start open.
const OPEN_FLAME_CHARTS: usize = 2;

pub fn write(page: &Page<'_>, out: &mut impl Write) -> io::Result<()> {
    for part in TEMPLATE.split("{{") {
        let (slot, text) = part.split_once("}}").unwrap_or(("", part));
        match slot {
            "title" => write!(out, "{}", Escaped(&page.timeline.title))?,
            "summary" => write!(out, "{}", Escaped(&page.timeline.summary))?,
            "style" => out.write_all(STYLE.as_bytes())?,
            "tracks" => write_tracks(page, out)?,
            "findings" => write_findings(page, out)?,
            "columns" => columns::write(page, out)?,
            "script" => write_script(out)?,
            _ => {}
        }
        out.write_all(text.as_bytes())?;
    }
    Ok(())
}

/// Joins the modules into one, so that building needs no Node.js. For this, each import stands on
/// one line, and no two modules have a top-level name in common.
fn write_script(out: &mut impl Write) -> io::Result<()> {
    let lines = MODULES.iter().flat_map(|module| module.lines());
    lines.filter(|line| !line.starts_with("import ")).try_for_each(|line| writeln!(out, "{line}"))
}

fn write_tracks(page: &Page<'_>, out: &mut impl Write) -> io::Result<()> {
    let timeline = page.timeline;
    let mut flame_charts = 0;
    for track in &page.order {
        let (class, label) = match *track {
            Track::Cpu(cpu) => ("cpu", format!("CPU {cpu}")),
            Track::Frequency(cpu) => ("counter", format!("CPU {cpu} frequency")),
            Track::Idle(cpu) => ("counter", format!("CPU {cpu} idle")),
            Track::Task(pid) => {
                ("task", timeline.task_label(pid, timeline.task_names.get(&pid).copied()))
            }
        };
        let label = Escaped(&label);
        let depths = timeline.tracks[track].keys().filter(|lane| matches!(lane, Lane::Calls(_)));
        write!(out, r#"<li class="{class}">"#)?;
        if depths.count() > 1 {
            flame_charts += usize::from(class == "task");
            let open = class == "task" && flame_charts <= OPEN_FLAME_CHARTS;
            writeln!(out, r#"<button type="button" aria-expanded="{open}">{label}</button></li>"#)?;
        } else {
            writeln!(out, "<span>{label}</span></li>")?;
        }
    }
    Ok(())
}

fn write_findings(page: &Page<'_>, out: &mut impl Write) -> io::Result<()> {
    for warning in &page.timeline.warnings {
        writeln!(out, r#"<p class="warning">{}</p>"#, Escaped(warning))?;
    }
    for findings in &page.timeline.findings {
        writeln!(out, "<h2>{}</h2>", Escaped(&findings.heading))?;
        if !findings.answer.is_empty() {
            writeln!(out, "<p>{}</p>", Escaped(&findings.answer))?;
        }
        for place in &findings.places {
            let (start, end) = (page.time(place.time.start), page.time(place.time.end));
            let track = page.order.iter().position(|track| *track == place.track);
            let track = track.unwrap_or(page.order.len());
            write!(
                out,
                r#"<button type="button" data-start="{start}" data-end="{end}" data-track="{track}">"#
            )?;
            writeln!(
                out,
                "<b>{}</b> <span>{}</span></button>",
                Escaped(&place.figure),
                Escaped(&place.text)
            )?;
        }
    }
    Ok(())
}
