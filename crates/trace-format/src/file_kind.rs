//! Names a file that is not a trace, so that its refusal can say what to do with it.

use std::fmt;

use memchr::memmem::find;

/// What a file is, when it is not a trace.dat.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileKind {
    /// A file of no bytes.
    Empty,
    /// A folder.
    Directory,
    /// Samples from perf.
    PerfData,
    /// A Common Trace Format trace, as LTTng writes.
    Ctf,
    /// A program, library or core dump.
    Elf,
    /// Events already printed by the kernel or by a report.
    EventText,
    /// JSON.
    Json,
    /// Any other text.
    Text,
    /// An archive or compressed file of the named type.
    Archive(&'static str),
    /// A file of the named type that has nothing to do with ftrace.
    Other(&'static str),
    /// Bytes that nothing here recognises.
    Unknown,
}

const MAGIC_NUMBERS: &[(&[u8], FileKind)] = &[
    (b"PERFILE2", FileKind::PerfData),
    (b"2ELIFREP", FileKind::PerfData),
    (b"PERFFILE", FileKind::PerfData),
    (b"\x7fELF", FileKind::Elf),
    (b"\xc1\x1f\xfc\xc1", FileKind::Ctf),
    (b"\xc1\xfc\x1f\xc1", FileKind::Ctf),
    (b"\x57\x1d\xd1\x75", FileKind::Ctf),
    (b"\x75\xd1\x1d\x57", FileKind::Ctf),
    (b"/* CTF ", FileKind::Ctf),
    (b"\xfd7zXZ\0", FileKind::Archive("xz")),
    (b"BZh", FileKind::Archive("bzip2")),
    (b"\x04\x22\x4d\x18", FileKind::Archive("lz4")),
    (b"PK\x03\x04", FileKind::Archive("zip")),
    (b"7z\xbc\xaf", FileKind::Archive("7z")),
    (b"\x1f\x8b", FileKind::Archive("gzip")),
    (b"\x28\xb5\x2f\xfd", FileKind::Archive("zstd")),
    (b"SQLite format 3", FileKind::Other("an SQLite database")),
    (b"PAR1", FileKind::Other("a Parquet file")),
    (b"\x89PNG", FileKind::Other("a PNG image")),
    (b"%PDF", FileKind::Other("a PDF document")),
    (b"version https://git-lfs", FileKind::Other("a Git LFS pointer")),
];

impl FileKind {
    #[doc(hidden)]
    pub const HTML: Self = Self::Other("an HTML page");

    /// Tells a file's kind from its first bytes.
    pub(crate) fn of(head: &[u8]) -> Self {
        if let Some((_, kind)) = MAGIC_NUMBERS.iter().find(|(magic, _)| head.starts_with(magic)) {
            return *kind;
        }
        let head = &head[..head.len().min(8192)];
        let has = |text: &str| find(head, text.as_bytes()).is_some();
        let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start();
        let starts = |start: &str| {
            text.get(..start.len()).is_some_and(|text| text.eq_ignore_ascii_case(start.as_bytes()))
        };
        if head.is_empty() {
            Self::Empty
        } else if starts("<!doctype html") || starts("<html") {
            Self::HTML
        } else if head.get(257..262) == Some(b"ustar") {
            Self::Archive("tar")
        } else if head.iter().any(|&byte| byte < 7) {
            Self::Unknown
        } else if has("# tracer:") || has("TASK-PID") || head.starts_with(b"cpus=") || has("] d..")
        {
            Self::EventText
        } else if [b"{\"", b"{\n", b"[{", b"[\n"].iter().any(|start| head.starts_with(*start)) {
            Self::Json
        } else {
            Self::Text
        }
    }

    /// Whether a file of this kind may be a log with a trace somewhere in it.
    #[doc(hidden)]
    pub fn may_be_text(self) -> bool {
        matches!(self, Self::Text | Self::EventText | Self::Json | Self::Unknown)
    }

    pub(crate) fn remedy(self) -> &'static str {
        match self {
            Self::Empty => "if its recording was killed, `tcmd recover` may bring it back",
            Self::Directory => "name a trace file",
            Self::PerfData => "read it with `tcmd perf report` or `tcmd flame`",
            Self::Ctf => "read it with babeltrace2",
            Self::EventText => "`tcmd convert` turns it into one",
            Self::Text => {
                "it has no line of a trace; give tracefs's `trace` file, \
                 a report, or a log with a dump of the buffer"
            }
            Self::Archive(_) => "unpack it first",
            _ => "give a file written by `tcmd record` or `trace-cmd record`",
        }
    }
}

impl fmt::Display for FileKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Empty => "an empty file",
            Self::Directory => "a folder",
            Self::PerfData => "a perf.data file",
            Self::Ctf => "a CTF (LTTng) trace",
            Self::Elf => "an ELF file",
            Self::EventText => "a text listing of trace events",
            Self::Json => "a JSON file",
            Self::Text => "a text file",
            Self::Archive(kind) => return write!(formatter, "an archive ({kind})"),
            Self::Other(name) => name,
            Self::Unknown => "binary data of an unknown kind",
        })
    }
}
