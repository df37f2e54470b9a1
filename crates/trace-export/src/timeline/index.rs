//! What one pass has learnt of a trace, and the file that keeps it.
//!
//! The file is a magic line, the offset of its contents, the lanes' chunks, and the contents as
//! JSON. The findings take passes of their own, and are appended when they are known.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use trace_print::units::format_nanos;
use trace_print::words::counted;

use super::findings::{self, Findings};
use super::lane::Lane;
use super::lull::Lull;
use super::rows::Anchor;
use super::store::{Chunk, Store};
use super::{Error, Scope, Timeline, draw};

const MAGIC: &[u8; 16] = b"tcmd view index\n";
pub(super) const CHUNKS_START: u64 = MAGIC.len() as u64 + 8;

/// The page's first part. Its times count from `origin`, since a script's numbers have 53 bits.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Overview {
    /// A timestamp, in seconds with nine decimals.
    pub origin: String,
    pub length: u64,
    pub summary: String,
    pub events: u64,
    /// The events, and the marks of losses.
    pub rows: u64,
    /// The time of each block's first row.
    pub block_times: Vec<u64>,
    pub labels: Vec<Box<str>>,
    pub kinds: Vec<Kind>,
    pub tasks: Vec<Task>,
    pub lanes: Vec<Lane>,
    /// What the reader must know before trusting the picture.
    pub warnings: Vec<String>,
    /// Those that drawing has met: losses, and a latency tracer's section.
    pub findings: Vec<Findings>,
}

/// A type of event.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Kind {
    pub id: u32,
    pub system: String,
    pub name: String,
    /// Each field's name and, if it is an unsigned integer, its bits.
    pub fields: Vec<(String, usize)>,
    /// A probe or a marker, which is also drawn on its task's track.
    pub is_notable: bool,
    pub count: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Task {
    pub pid: i32,
    /// The one by which every command calls it, and then any others that it had.
    pub names: Vec<String>,
    pub process: Option<i32>,
    /// The time in which it ran, or was in a call.
    pub busy: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Contents {
    /// The timestamp from which the page counts.
    pub origin: u64,
    pub overview: Overview,
    pub anchors: Vec<Anchor>,
    /// The rows are a latency section's entries, since the trace has no events.
    pub lists_section: bool,
    pub section_damage: Option<String>,
    pub section_warning: Option<String>,
}

pub struct Index {
    pub(super) contents: Contents,
    pub(super) store: Store,
    findings: OnceLock<Vec<Findings>>,
    is_saved: bool,
}

impl Index {
    /// Draws the trace into `file`, which must be readable too.
    pub fn build(scope: Scope<'_>, file: File) -> Result<Self, Error> {
        file.write_all_at(MAGIC, 0)?;
        let (mut contents, store) = draw::draw(scope, &Arc::new(file))?;
        let Overview { events, length, .. } = contents.overview;
        contents.overview.summary =
            format!("{} in {}", counted(events, "event"), format_nanos(length));
        Ok(Self { contents, store, findings: OnceLock::new(), is_saved: false })
    }

    /// Completes the file, so that [`Index::open`] takes it for the same `stamp`.
    pub fn save(&mut self, stamp: &str) -> io::Result<()> {
        let offset = self.append(&stamp)?;
        self.append(&(&self.contents, &self.store.chunks))?;
        self.is_saved = true;
        self.store.file.write_all_at(&offset.to_le_bytes(), MAGIC.len() as u64)
    }

    /// Whether `file` is an index, of whatever trace.
    pub fn is_in(file: &File) -> bool {
        let mut magic = [0; MAGIC.len()];
        file.read_exact_at(&mut magic, 0).is_ok() && magic == *MAGIC
    }

    /// The index in `file`, if it is whole and was saved with `stamp`.
    pub fn open(file: File, stamp: &str) -> Option<Self> {
        let (mut reader, mut offset) = (BufReader::new(&file), [0; 8]);
        reader.seek(SeekFrom::Start(MAGIC.len() as u64)).ok()?;
        reader.read_exact(&mut offset).ok()?;
        reader.seek(SeekFrom::Start(u64::from_le_bytes(offset))).ok()?;
        let mut json = serde_json::Deserializer::from_reader(reader);
        String::deserialize(&mut json).ok().filter(|saved| saved == stamp)?;
        let (contents, chunks) = <(Contents, Vec<Chunk>)>::deserialize(&mut json).ok()?;
        let findings =
            Vec::<Findings>::deserialize(&mut json).map(OnceLock::from).unwrap_or_default();
        let store = Store { file: Arc::new(file), chunks };
        Some(Self { contents, store, findings, is_saved: true })
    }

    /// Such as `5 events in 2.000 s`.
    pub fn summary(&self) -> &str {
        &self.contents.overview.summary
    }

    /// All that the page warns of.
    pub fn warnings(&self) -> &[String] {
        &self.contents.overview.warnings
    }

    /// What is wrong with the text of a latency tracer's section.
    pub fn section_damage(&self) -> Option<&str> {
        self.contents.section_damage.as_deref()
    }

    /// Why such a section is not drawn as it was asked for.
    pub fn section_warning(&self) -> Option<&str> {
        self.contents.section_warning.as_deref()
    }

    /// Gives the offset at which `value` begins.
    fn append(&self, value: &impl Serialize) -> io::Result<u64> {
        let mut out = BufWriter::new(&*self.store.file);
        let offset = out.seek(SeekFrom::End(0))?;
        serde_json::to_writer(&mut out, value)?;
        out.flush().map(|()| offset)
    }
}

impl Timeline<'_> {
    /// The analyses' findings. The first call finds them, and any other waits for it.
    pub(super) fn findings(&self, lull: &Lull) -> &[Findings] {
        let index = &self.index;
        index.findings.get_or_init(|| {
            let mut found = findings::find(self.scope, lull);
            found.iter_mut().for_each(|findings| findings.count_from(index.contents.origin));
            if index.is_saved {
                // If this fails, the next run only has to find them again.
                let _ = index.append(&found);
            }
            found
        })
    }
}
