//! What two tcmds say to each other: a kind byte, a big-endian `u32` length, and that many bytes.

use std::io::{self, Read};

use bytes::Bytes;

pub const HEADER_SIZE: usize = 5;
/// Room for the formats of every event, uncompressed.
pub const MAX_PAYLOAD: usize = 8 << 20;
/// How many parts of a board's stdout may wait on the PC for a slow reader.
pub const MOST_UNPRINTED: usize = 16;

/// The numbers go over the wire, and never change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// Either way: "still here". The PC sends one in answer to the board's, and while it makes the
    /// file.
    Heartbeat = 1,
    /// Either way: this end can begin.
    Ready = 2,
    /// From the board: a `trace_format::write::Piece`.
    Piece = 3,
    /// From the board: a piece that is text, so compressed with zstd.
    PackedPiece = 4,
    /// From the board: the recording is complete.
    Finish = 5,
    /// From the board: the recording never started.
    Abandon = 6,
    /// From the PC: the file is whole. Its size as a big-endian `u64`, then its name. For an
    /// incident, the rank that the next must beat, if there is one.
    Stored = 7,
    /// From the PC: why it takes no more.
    Refused = 8,
    /// From the PC, over ssh: the command line, each word ended by NUL.
    Run = 9,
    /// From the PC, over ssh: Ctrl-C.
    Stop = 10,
    /// Over ssh, from the board: part of its stdout. From the PC, empty: one part is printed.
    Output = 11,
    /// From the board, over ssh: part of a finished file. An empty part ends it.
    FilePart = 12,
    /// From the board, over ssh: its exit status.
    Exit = 13,
    /// From the board, over ssh: where its file is until it has been sent.
    Folder = 14,
    /// From a watching board: its counts of breaches and of blind spells, each a big-endian `u64`.
    Tally = 15,
    /// From the PC, to a watching board: save the last moments.
    Request = 16,
}

const KINDS: [Kind; 16] = [
    Kind::Heartbeat,
    Kind::Ready,
    Kind::Piece,
    Kind::PackedPiece,
    Kind::Finish,
    Kind::Abandon,
    Kind::Stored,
    Kind::Refused,
    Kind::Run,
    Kind::Stop,
    Kind::Output,
    Kind::FilePart,
    Kind::Exit,
    Kind::Folder,
    Kind::Tally,
    Kind::Request,
];

#[derive(Debug)]
pub struct Frame {
    pub kind: Kind,
    pub payload: Bytes,
}

impl Kind {
    /// A frame of this kind, as it is sent.
    pub fn with(self, payload: &[u8]) -> Bytes {
        [&[self as u8][..], &(payload.len() as u32).to_be_bytes(), payload].concat().into()
    }
}

/// A frame's kind and the length of its payload.
pub fn parse_header(header: [u8; HEADER_SIZE]) -> io::Result<(Kind, usize)> {
    let [number, length @ ..] = header;
    let kind = KINDS.into_iter().find(|kind| *kind as u8 == number);
    let kind =
        kind.ok_or_else(|| io::Error::other(format!("a frame has the unknown kind {number}")))?;
    let length = u32::from_be_bytes(length) as usize;
    check_length(length)?;
    Ok((kind, length))
}

pub fn check_length(length: usize) -> io::Result<()> {
    if length > MAX_PAYLOAD {
        let limit = MAX_PAYLOAD >> 20;
        return Err(io::Error::other(format!(
            "a frame of {length} bytes is over the limit of {limit} MiB"
        )));
    }
    Ok(())
}

impl Frame {
    pub fn read(source: &mut impl Read) -> io::Result<Self> {
        let mut header = [0; HEADER_SIZE];
        source.read_exact(&mut header).map_err(in_plain_words)?;
        let (kind, length) = parse_header(header)?;
        let mut payload = vec![0; length];
        source.read_exact(&mut payload).map_err(in_plain_words)?;
        Ok(Self { kind, payload: payload.into() })
    }
}

/// "early eof" and "failed to fill whole buffer" mean that the other end has gone.
pub fn in_plain_words(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::UnexpectedEof {
        io::Error::other("the connection was closed")
    } else {
        error
    }
}
