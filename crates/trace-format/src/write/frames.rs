//! Files of checksummed frames, in which a write that was torn by a power cut can be told.
//!
//! A frame is its payload's length and CRC-32, as little-endian `u32`s, and then the payload.

use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::{Piece, invalid};

const HEADER_SIZE: u64 = 8;

pub(super) fn checksum(payload: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(payload);
    crc.sum()
}

/// Appends frames.
#[derive(Debug)]
pub(super) struct FrameWriter {
    pub file: File,
    pub size: u64,
}

impl FrameWriter {
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self { file: File::create_new(path)?, size: 0 })
    }

    /// Opens a file whose frames are whole up to `size`, and cuts off the rest.
    pub fn resume(path: &Path, size: u64) -> io::Result<Self> {
        let file = OpenOptions::new().write(true).open(path)?;
        file.set_len(size)?;
        Ok(Self { file, size })
    }

    /// Writes the whole frame or nothing, and gives its size.
    pub fn append(&mut self, payload: &[u8]) -> io::Result<u64> {
        if payload.len() > Piece::MAX_SIZE {
            return Err(invalid("a piece of the recording is over 64 MiB"));
        }
        let length = (payload.len() as u32).to_le_bytes();
        let frame = [&length, &checksum(payload).to_le_bytes(), payload].concat();
        if let Err(error) = self.file.write_all_at(&frame, self.size) {
            // Should this fail too, the next frame overwrites the torn one.
            let _ = self.file.set_len(self.size);
            return Err(error);
        }
        self.size += frame.len() as u64;
        Ok(frame.len() as u64)
    }
}

/// Reads frames, up to the first that is torn.
pub(super) struct FrameReader {
    file: File,
    size: u64,
    /// The end of the last whole frame.
    pub position: u64,
}

impl FrameReader {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self { size: file.metadata()?.len(), file, position: 0 })
    }

    pub fn next_piece(&mut self) -> io::Result<Option<Piece>> {
        if self.unread() < HEADER_SIZE {
            return Ok(None);
        }
        let mut header = [[0; 4]; 2];
        self.file.read_exact(header.as_flattened_mut())?;
        let [length, sum] = header.map(u32::from_le_bytes);
        let longest = (self.unread() - HEADER_SIZE).min(Piece::MAX_SIZE as u64);
        // A file system may leave zeros where a write never arrived.
        if !(1..=longest).contains(&length.into()) {
            return Ok(None);
        }
        let mut payload = vec![0; length as usize];
        self.file.read_exact(&mut payload)?;
        if checksum(&payload) != sum {
            return Ok(None);
        }
        self.position += HEADER_SIZE + u64::from(length);
        Piece::decode(&payload).map(Some)
    }

    /// After the last frame, the size of the torn tail.
    pub fn unread(&self) -> u64 {
        self.size - self.position
    }
}
