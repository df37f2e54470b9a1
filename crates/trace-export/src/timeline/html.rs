//! Fills in `web/timeline/page.html`. In one file each part is gzipped and in base64, which no text
//! of the trace can break out of. `web/timeline/embedded.js` reads them.

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;

use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderWriter;
use flate2::{Compression, write::GzEncoder};

use super::Timeline;
use super::lane::{LaneKind, kind_is};
use super::lull::Lull;
use super::rows::Block;
use super::store::Request;
use crate::markup::Escaped;

macro_rules! sources {
    ($($name:literal),*) => { [$(include_str!(concat!("../../web/timeline/", $name, ".js"))),*] };
}

const TEMPLATE: &str = include_str!("../../web/timeline/page.html");
const STYLE: &str = include_str!("../../web/timeline/page.css");
/// `main` runs the others, so it comes last.
const MODULES: &[&str] = &sources![
    "address",
    "bars",
    "blocks",
    "colours",
    "condition",
    "controls",
    "details",
    "dom",
    "embedded",
    "filter",
    "filters",
    "findings",
    "hover",
    "lanes",
    "overlay",
    "panes",
    "pieces",
    "query",
    "range",
    "ruler",
    "scene",
    "served",
    "table",
    "trace",
    "tracks",
    "view",
    "words",
    "main"
];

impl Timeline<'_> {
    /// Writes the page with all of its parts.
    pub fn write_html(&self, out: &mut impl Write) -> io::Result<()> {
        self.write_page(true, out)
    }

    pub(super) fn write_page(&self, has_parts: bool, out: &mut impl Write) -> io::Result<()> {
        for part in TEMPLATE.split("{{") {
            let (slot, text) = part.split_once("}}").unwrap_or(("", part));
            match slot {
                "title" => write!(out, "{}", Escaped(&self.title))?,
                "source" => write!(out, "{}", if has_parts { "embedded" } else { "served" })?,
                "connect" => write!(out, "{}", if has_parts { "'none'" } else { "'self'" })?,
                "style" => out.write_all(STYLE.as_bytes())?,
                "script" => write_script(out)?,
                "parts" if has_parts => self.write_parts(out)?,
                _ => {}
            }
            out.write_all(text.as_bytes())?;
        }
        Ok(())
    }

    fn write_parts(&self, out: &mut impl Write) -> io::Result<()> {
        let (contents, store) = (&self.index.contents, &self.index.store);
        embed(out, "overview", |out| Ok(serde_json::to_writer(out, &contents.overview)?))?;
        embed(out, "findings", |out| {
            Ok(serde_json::to_writer(out, self.findings(&Lull::default()))?)
        })?;
        // The page has every event, and so makes their ticks itself.
        let lanes = contents.overview.lanes.iter().filter(|&&it| !kind_is(it, LaneKind::Events));
        let all =
            Request { lanes: lanes.copied().collect(), start: 0, end: u64::MAX, grain: Some(0) };
        embed(out, "pieces", |mut out| store.answer(&all, contents.origin, &mut out))?;

        let (mut number, mut written) = (0, Ok(()));
        let read = self.read_blocks(0, |block| {
            written = Block::PARTS.iter().try_for_each(|part| {
                embed(out, &format!("{part}/{number}"), |out| out.write_all(&block.json(part)?))
            });
            number += 1;
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        read.map_err(io::Error::other).and(written)
    }
}

fn embed(
    out: &mut impl Write,
    name: &str,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    write!(out, r#"<script type="application/gzip" id="part-{name}">"#)?;
    let base64 = EncoderWriter::new(&mut *out, &BASE64_STANDARD);
    let mut packer = BufWriter::new(GzEncoder::new(base64, Compression::new(3)));
    write(&mut packer)?;
    packer.into_inner()?.finish()?.finish()?;
    writeln!(out, "</script>")
}

/// Joins the modules into one, so that building needs no Node.js. For this, each import stands on
/// one line, and no two modules have a top-level name in common.
fn write_script(out: &mut impl Write) -> io::Result<()> {
    let lines = MODULES.iter().flat_map(|module| module.lines());
    lines.filter(|line| !line.starts_with("import ")).try_for_each(|line| writeln!(out, "{line}"))
}
