//! The parts of a recording as bytes, for a spool's files and for a socket.
//!
//! A piece is a `u16` version, a `u16` kind, and its fields; numbers are little-endian.

use std::io;

use super::packer::MAX_CHUNK_SIZE;
use super::{Addition, Chunk, Head, invalid};
use crate::format::ByteOrder;
use crate::wire::{Composer, Parser};

const VERSION: u16 = 1;
const HEAD: u16 = 1;
const ADDITION: u16 = 2;
const CHUNK: u16 = 3;

/// One part of a recording. The head comes first, and each CPU's chunks come in order.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Piece {
    /// For [`Spool::create`](super::Spool::create).
    Head(Head),
    /// For [`Spool::add`](super::Spool::add).
    Addition(Addition),
    /// For [`CpuSpool::write_chunk`](super::CpuSpool::write_chunk).
    Chunk {
        /// The buffer's place in the head.
        buffer: usize,
        /// The CPU.
        cpu: u32,
        /// Its next pages.
        chunk: Chunk,
    },
}

impl Piece {
    /// The size of the largest piece that is decoded.
    pub(crate) const MAX_SIZE: usize = 64 << 20;

    /// The piece as bytes, which do not state their own length.
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Head(head) => encode_head(head),
            Self::Addition(addition) => encode_addition(addition),
            Self::Chunk { buffer, cpu, chunk } => encode_chunk(*buffer, *cpu, chunk),
        }
    }

    /// Reads a piece from bytes that may be anything.
    pub fn decode(bytes: &[u8]) -> io::Result<Self> {
        let broken = || invalid("a piece of the recording is broken");
        let mut fields = Parser::new(bytes, ByteOrder::Little);
        let version = fields.u16().filter(|_| bytes.len() <= Self::MAX_SIZE).ok_or_else(broken)?;
        if version != VERSION {
            return Err(invalid(format!(
                "a piece of the recording has the unknown version {version}"
            )));
        }
        match fields.u16() {
            Some(HEAD) => Head::decode(fields).ok_or_else(broken)?.map(Self::Head),
            Some(ADDITION) => Addition::decode(fields).map(Self::Addition).ok_or_else(broken),
            Some(CHUNK) => decode_chunk(fields).ok_or_else(broken),
            _ => Err(broken()),
        }
    }
}

fn start(kind: u16) -> Composer {
    let mut out = Composer::new(ByteOrder::Little);
    out.u16(VERSION).u16(kind);
    out
}

pub(super) fn encode_head(head: &Head) -> Vec<u8> {
    let mut out = start(HEAD);
    head.encode(&mut out);
    out.bytes
}

pub(super) fn encode_addition(addition: &Addition) -> Vec<u8> {
    let mut out = start(ADDITION);
    addition.encode(&mut out);
    out.bytes
}

pub(super) fn encode_chunk(buffer: usize, cpu: u32, chunk: &Chunk) -> Vec<u8> {
    let mut out = start(CHUNK);
    out.u32(buffer as u32).u32(cpu).u32(chunk.plain_size).raw(&chunk.bytes);
    out.bytes
}

fn decode_chunk(mut fields: Parser<'_>) -> Option<Piece> {
    let (buffer, cpu) = (fields.u32()? as usize, fields.u32()?);
    let plain_size = fields.u32().filter(|&size| size as usize <= MAX_CHUNK_SIZE)?;
    Some(Piece::Chunk { buffer, cpu, chunk: Chunk { plain_size, bytes: fields.rest.to_vec() } })
}
