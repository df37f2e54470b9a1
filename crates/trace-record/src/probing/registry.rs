//! What tcmd knows of its probes beyond the kernel's definitions, kept for later runs.
//!
//! There is one file for each event, under `/run`, so it lasts as long as the probe can. A record
//! counts only while the kernel still lists the lines that it was made for.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use debug_info::ElfFile;
use serde::{Deserialize, Serialize};
use trace_format::format::{FieldMeaning, FieldNote, ProbeNote};
use tracefs::{DynamicEvent, EventName, Tracefs};
use uprobe_builder::{Availability, Event, Field, Meaning, ProbeKind, Target};

use super::install::lines_of;
use crate::error::Context;
use crate::{Error, Result};

const FOLDER: &str = "/run/tcmd/probes";
const LINKS: &str = "/run/tcmd/programs";
const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    /// As the kernel lists them.
    definitions: Vec<String>,
    /// Each definition's place in source terms.
    pub sites: Vec<String>,
    /// Whether a recording defined it, and will remove it.
    pub is_temporary: bool,
    note: ProbeNote,
    program: Option<Stamp>,
}

/// Which build of a program a probe's offsets are for.
#[derive(Debug, Serialize, Deserialize)]
struct Stamp {
    path: PathBuf,
    /// The device and inode, to which the kernel ties the probe.
    file: (u64, u64),
    /// The size and the time of the last change.
    contents: (u64, i64, i64),
    build_id: Option<String>,
}

impl Stamp {
    fn of(elf: &ElfFile) -> Option<Self> {
        let file = elf.path().metadata().ok()?;
        Some(Self {
            path: elf.path().to_str()?.into(),
            file: (file.dev(), file.ino()),
            contents: (file.size(), file.mtime(), file.mtime_nsec()),
            build_id: elf.build_id().map(ToString::to_string),
        })
    }

    fn is_current(&self) -> bool {
        let now = ElfFile::open(&self.path).ok().as_ref().and_then(Self::of);
        now.is_some_and(|now| {
            let only_touched = now.contents.0 == self.contents.0 && now.build_id.is_some();
            now.file == self.file
                && now.build_id == self.build_id
                && (now.contents == self.contents || only_touched)
        })
    }
}

impl Record {
    pub fn new(
        target: &Target,
        event: &Event,
        is_temporary: bool,
        definitions: Vec<String>,
    ) -> Self {
        let program = target
            .binary()
            .filter(|_| event.kind == ProbeKind::Uprobe)
            .and_then(|binary| Stamp::of(binary.elf()));
        let sites = event.sites.iter().map(describe).collect();
        Self { version: VERSION, definitions, sites, is_temporary, note: note(event), program }
    }

    /// The record of `event`, if tcmd made it as `defined` has it now.
    pub fn load(defined: &[DynamicEvent], event: &EventName) -> Option<Self> {
        Self::read(&path_of(event)).filter(|record| record.is_live(defined))
    }

    fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(path).ok()?)
            .ok()
            .filter(|record: &Self| record.version == VERSION)
    }

    fn event(&self) -> EventName {
        EventName::new(&self.note.system, &self.note.event)
    }

    fn is_live(&self, defined: &[DynamicEvent]) -> bool {
        self.definitions == lines_of(defined, &self.event())
    }

    pub fn save(&self) -> Result<()> {
        let path = path_of(&self.event());
        let draft = path.with_added_extension(std::process::id().to_string());
        let write = || {
            fs::create_dir_all(FOLDER)?;
            fs::write(&draft, serde_json::to_vec(self)?)?;
            fs::rename(&draft, &path)
        };
        write().with_context(|| format!("cannot write {}\n  /run must be writable", path.display()))
    }

    pub fn program(&self) -> Option<&Path> {
        self.program.as_ref().map(|stamp| stamp.path.as_path())
    }

    /// Whether its program has been rebuilt, replaced or removed since.
    pub fn is_stale(&self) -> bool {
        self.program.as_ref().is_some_and(|stamp| !stamp.is_current())
    }
}

/// A site as `main:35 at crc_random.c:68`.
pub fn describe(site: &uprobe_builder::Site) -> String {
    match &site.source {
        Some((file, line)) => {
            format!("{} at {}:{line}", site.description, file.rsplit('/').next().unwrap_or(file))
        }
        None => site.description.clone(),
    }
}

fn path_of(event: &EventName) -> PathBuf {
    Path::new(FOLDER).join(format!("{}.{}.json", event.system, event.name))
}

fn note(event: &Event) -> ProbeNote {
    let mut note = ProbeNote::new(&event.group, &event.name);
    let source = event.sites.first().and_then(|site| site.source.clone());
    (note.file, note.line) = source
        .filter(|source| event.sites.iter().all(|site| site.source.as_ref() == Some(source)))
        .unzip();
    note.fields = event.fields.iter().flat_map(field_notes).collect();
    note
}

fn field_notes(field: &Field) -> impl Iterator<Item = FieldNote> {
    let meaning = match &field.meaning {
        Meaning::Float => Some(FieldMeaning::Float),
        Meaning::Bool => Some(FieldMeaning::Bool),
        Meaning::Enum(values) => Some(FieldMeaning::Enum(values.clone())),
        Meaning::SignedBits(bits) => Some(FieldMeaning::SignedBits(*bits)),
        Meaning::MaxLength(length) => Some(FieldMeaning::MaxLength(*length)),
        Meaning::Size => Some(FieldMeaning::Size),
        _ => None,
    };
    let availability = match &field.availability {
        Availability::Unless(flag) => Some(FieldMeaning::UnavailableIf(flag.clone())),
        Availability::Never => Some(FieldMeaning::Unavailable),
        _ => None,
    };
    meaning.into_iter().chain(availability).map(|meaning| FieldNote::new(&field.name, meaning))
}

/// Every record, with its file and whether its probe still exists.
fn records() -> Vec<(PathBuf, Record, bool)> {
    let files = fs::read_dir(FOLDER).into_iter().flatten().flatten().map(|entry| entry.path());
    let files = files.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
    let found: Vec<_> = files.filter_map(|path| Some((Record::read(&path)?, path))).collect();
    let defined =
        (!found.is_empty()).then(|| Tracefs::locate().ok()?.dynamic_events().ok()).flatten();
    let Some(defined) = defined else { return Vec::new() };
    let judge = |(record, path): (Record, PathBuf)| {
        let is_live = record.is_live(&defined);
        (path, record, is_live)
    };
    found.into_iter().map(judge).collect()
}

/// Forgets the probes that the kernel no longer has.
pub fn prune() {
    for (path, ..) in records().into_iter().filter(|(_, _, is_live)| !is_live) {
        // One that stays is still not taken for a live probe's.
        let _ = fs::remove_file(path);
    }
}

/// The notes of every probe that tcmd defined, for a trace file.
pub fn notes() -> Vec<ProbeNote> {
    records()
        .into_iter()
        .filter(|(_, _, is_live)| *is_live)
        .map(|(_, record, _)| record.note)
        .collect()
}

/// Fails if one of `events` is a probe on a program that has changed since. Enabled, it would
/// never fire, or would put a breakpoint in the middle of an instruction.
pub fn check_unchanged<'a>(events: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<()> {
    let stale: Vec<_> = records()
        .into_iter()
        .filter(|(_, record, is_live)| *is_live && record.is_stale())
        .collect();
    for (system, name) in events {
        if let Some((_, record, _)) = stale
            .iter()
            .find(|(_, record, _)| record.note.system == system && record.note.event == name)
        {
            return Err(Error::Refused(format!(
                "{} was rebuilt or replaced after {system}:{name} was defined\n  the probe is for the old file\n  run its `tcmd probe` command again, or remove it with `tcmd probe -d {system}:{name}`",
                record.program().unwrap_or(Path::new("the program")).display()
            )));
        }
    }
    Ok(())
}

/// A link to `program` whose path the kernel's syntax can spell.
pub fn link_to(program: &Path) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    program.hash(&mut hasher);
    let name = program
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .replace(|c: char| !c.is_ascii_graphic() || c == '#', "-");
    let folder = Path::new(LINKS).join(format!("{:016x}", hasher.finish()));
    let link = folder.join(name);
    if fs::read_link(&link).is_err() {
        let made = fs::create_dir_all(&folder).and_then(|()| symlink(program, &link));
        made.with_context(|| format!("cannot make the link {}\n  run as root, or move the program to a path without spaces", link.display()))?;
    }
    Ok(link)
}
