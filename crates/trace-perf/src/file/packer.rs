//! Packs records into compressed ones, which are pieces of one zstd stream.

use std::io::{self, Write};

use zstd::stream::write::Encoder;

use crate::record::{kind, put_record};

/// Fits a record even if it does not shrink.
const PIECE: usize = 60 << 10;
/// perf unpacks each record into a buffer of the size that the header states.
pub(super) const LARGEST_UNPACKED: u32 = 64 << 10;

pub(super) struct Packer {
    encoder: Encoder<'static, Vec<u8>>,
    plain_bytes: u64,
    packed_bytes: u64,
}

impl Packer {
    pub(super) fn new(level: u32) -> io::Result<Self> {
        let encoder = Encoder::new(Vec::new(), level.cast_signed())?;
        Ok(Self { encoder, plain_bytes: 0, packed_bytes: 0 })
    }

    /// What is given back unpacks to all of `records`, so the file may end after it.
    pub(super) fn pack(&mut self, records: &[u8]) -> io::Result<Vec<u8>> {
        let mut out = Vec::new();
        for piece in records.chunks(PIECE) {
            self.encoder.write_all(piece)?;
            self.encoder.flush()?;
            put_record(&mut out, kind::COMPRESSED, 0, |out| out.append(self.encoder.get_mut()));
        }
        self.plain_bytes += records.len() as u64;
        self.packed_bytes += out.len() as u64;
        Ok(out)
    }

    pub(super) fn ratio(&self) -> u32 {
        (self.plain_bytes as f64 / self.packed_bytes.max(1) as f64).round() as u32
    }
}
