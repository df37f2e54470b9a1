//! From a path to the bytes of a trace: through pipes, gzip and zstd.

use std::fs::File;
use std::io::{self, BufReader, IsTerminal, Read, Seek, Write};
use std::os::fd::AsFd;
use std::path::Path;

use crate::codec::ZSTD_MAGIC;
use crate::container::MAGIC;
use crate::damage::DamageLog;
use crate::latency::looks_like_latency_text;
use crate::source::Source;
use crate::{Error, FileKind};

/// How far into a text file a latency tracer's header is looked for.
const HEAD_SIZE: usize = 1 << 20;
const MOST_WRAPPERS: usize = 3;
/// A wrapped file may grow this many times, and by `FREE_GROWTH` bytes more.
const MOST_GROWTH: u64 = 2000;
const FREE_GROWTH: u64 = 256 << 20;

pub(crate) enum Input {
    TraceDat(Source),
    LatencyText(Source),
}

#[derive(Clone, Copy)]
enum Content {
    TraceDat,
    LatencyText,
    Gzip,
    Zstd,
}

/// Opens `path`, or standard input for `-`.
pub(crate) fn open(path: &Path) -> Result<Source, Error> {
    let mut file = if path == Path::new("-") {
        File::from(io::stdin().as_fd().try_clone_to_owned()?)
    } else {
        File::open(path)?
    };
    let found = file.metadata()?;
    if found.is_dir() {
        return Err(Error::NotATrace(folder_kind(path)));
    }
    if file.is_terminal() {
        return Err(Error::NotATrace(FileKind::Other("a terminal")));
    }
    // The files of tracefs claim to be empty.
    if found.is_file() && found.len() > 0 && file.stream_position()? == 0 {
        return Ok(Source::from_file(file)?);
    }
    match spill(file)? {
        (source, None) => Ok(source),
        (_, Some(error)) => Err(error.into()),
    }
}

fn folder_kind(path: &Path) -> FileKind {
    let is_ctf = ["metadata", "ust", "kernel/metadata"].iter().any(|name| path.join(name).exists());
    if is_ctf { FileKind::Ctf } else { FileKind::Directory }
}

/// Takes off the wrappers, and says what is inside.
pub(crate) fn unwrap(mut source: Source, damage: &DamageLog) -> Result<Input, Error> {
    for _ in 0..=MOST_WRAPPERS {
        let packed = BufReader::with_capacity(1 << 16, source.reader(0..source.len()));
        let content = by_magic(&source.bytes_up_to(0, MAGIC.len()))
            .map_or_else(|| identify(&source.bytes_up_to(0, HEAD_SIZE)), Ok)?;
        let (name, unpacked): (_, Box<dyn Read>) = match content {
            Content::TraceDat => return Ok(Input::TraceDat(source)),
            Content::LatencyText => return Ok(Input::LatencyText(source)),
            Content::Gzip => ("gzip", Box::new(flate2::bufread::MultiGzDecoder::new(packed))),
            Content::Zstd => ("zstd", Box::new(zstd::Decoder::with_buffer(packed)?)),
        };
        let limit = source.len().saturating_mul(MOST_GROWTH).saturating_add(FREE_GROWTH);
        let (inner, failure) = spill(unpacked.take(limit))?;
        if inner.len() == limit {
            return Err(Error::Damaged(format!("it unpacks to over {MOST_GROWTH} times its size")));
        }
        if let Some(error) = failure {
            let sentence =
                format!("its {name} wrapper breaks after {} bytes: {error}", inner.len());
            if inner.len() == 0 {
                return Err(Error::Damaged(sentence));
            }
            damage.note(sentence);
        }
        source = inner;
    }
    Err(Error::NotATrace(FileKind::Archive("compressed again and again")))
}

fn by_magic(head: &[u8]) -> Option<Content> {
    // pzstd starts its files with a skippable frame.
    let is_skippable_frame = matches!(head, [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]);
    if !head.is_empty() && (head.starts_with(MAGIC) || MAGIC.starts_with(head)) {
        Some(Content::TraceDat)
    } else if head.starts_with(b"\x1f\x8b") {
        Some(Content::Gzip)
    } else if head.starts_with(ZSTD_MAGIC) || is_skippable_frame {
        Some(Content::Zstd)
    } else {
        None
    }
}

fn identify(head: &[u8]) -> Result<Content, Error> {
    match (by_magic(head), FileKind::of(head)) {
        (Some(content), _) => Ok(content),
        (None, FileKind::Text | FileKind::EventText | FileKind::Json | FileKind::Unknown)
            if looks_like_latency_text(head) =>
        {
            Ok(Content::LatencyText)
        }
        (None, kind) => Err(Error::NotATrace(kind)),
    }
}

/// Copies a stream to a nameless temporary file, unless its start shows that it is no trace. A
/// failure to read comes back beside what was read before it.
fn spill(mut stream: impl Read) -> Result<(Source, Option<io::Error>), Error> {
    let mut piece = Vec::new();
    let mut read_piece = |piece: &mut Vec<u8>| {
        piece.clear();
        stream.by_ref().take(HEAD_SIZE as u64).read_to_end(piece).err()
    };
    let mut failure = read_piece(&mut piece);
    if failure.is_some() || piece.len() < HEAD_SIZE {
        return Ok((Source::from_bytes(piece), failure));
    }
    identify(&piece)?;
    let mut file = tempfile::tempfile().map_err(Error::Unpacking)?;
    loop {
        file.write_all(&piece).map_err(Error::Unpacking)?;
        if failure.is_some() || piece.len() < HEAD_SIZE {
            return Ok((Source::from_file(file)?, failure));
        }
        failure = read_piece(&mut piece);
    }
}
