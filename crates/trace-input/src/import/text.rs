//! Imports events from text: the kernel's `trace` and `trace_pipe`, the dump after an oops, and
//! the output of `trace-cmd report`, `tcmd report`, atrace and systrace.

mod annotation;
mod body;
mod columns;
mod graph;
mod importer;
mod known;
mod named;
mod pairs;
mod place;
mod scan;
mod tally;
mod template;

use trace_format::saved_text::{Advance, LONGEST_LINE, Line, Lines};
use trace_format::{Content, FileKind, Trace};

use super::{ImportError, refusal};
use importer::Importer;
use scan::contains;

/// How far into a log the first event is looked for, and into what does not look like text.
const LATEST_START: u64 = 256 << 20;
const LATEST_START_IN_BINARY: u64 = 4 << 20;

/// Where in a systrace page a line is. Its viewer's code comes first, in lines of any length.
#[derive(PartialEq)]
enum Page {
    None,
    BeforeTrace,
    InTrace,
}

pub(super) fn import(content: Content) -> Result<Trace, ImportError> {
    let (kind, wrapper_damage) = (content.kind(), content.damage());
    let latest_start =
        if kind == FileKind::Unknown { LATEST_START_IN_BINARY } else { LATEST_START };
    let mut page = if kind == FileKind::HTML { Page::BeforeTrace } else { Page::None };
    let (mut lines, mut importer, mut size) = (Lines::new(content), Importer::new(), 0);
    while size < latest_start || importer.has_events() {
        let found = lines.advance()?;
        let mut line = lines.current();
        size += if found == Advance::TooLong { LONGEST_LINE } else { line.text.len() + 1 } as u64;
        match found {
            Advance::End => break,
            Advance::TooLong if page == Page::BeforeTrace => {}
            Advance::TooLong if !importer.has_events() && kind == FileKind::Unknown => break,
            Advance::TooLong => {
                let reason =
                    format!("line {} is longer than {} MiB", line.number, LONGEST_LINE >> 20);
                if !importer.has_events() {
                    return Err(ImportError::unreadable(
                        reason,
                        "a trace has one event on each line",
                    ));
                }
                importer.note_damage(format!("{reason}, so the text is read only up to there"));
                break;
            }
            Advance::Line if page == Page::None => importer.take(&line)?,
            Advance::Line => {
                // Before 2015 the trace was a string in a script.
                line = Line { text: line.text.strip_suffix(br"\n\").unwrap_or(line.text), ..line };
                if page == Page::BeforeTrace && annotation::tracer_in(line.text).is_some() {
                    page = Page::InTrace;
                }
                match page {
                    Page::InTrace
                        if contains(line.text, b"</script>")
                            && !annotation::resembles_event(line.text) =>
                    {
                        break;
                    }
                    Page::InTrace => importer.take(&line)?,
                    _ => {}
                }
            }
        }
    }
    wrapper_damage().into_iter().for_each(|damage| importer.note_damage(damage.to_string()));
    importer.finish()?.ok_or_else(|| refusal(kind))
}
