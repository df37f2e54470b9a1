//! Reads a file in chunks on a thread of its own: copied stacks make it as slow to read as to unwind.

use std::io::{self, Read};
use std::sync::mpsc::{Receiver, sync_channel};

use bytes::Bytes;

/// Records are slices of chunks of this size, so none is copied.
pub(super) const CHUNK_SIZE: usize = 256 << 10;
/// Free room in front of each chunk, for the start of a record that the last one cut.
const HEADROOM: usize = 16 << 10;
const CHUNKS_AHEAD: usize = 32;

pub(super) struct ReadAhead(Receiver<io::Result<Vec<u8>>>);

impl ReadAhead {
    /// The thread ends with the input, or at its next chunk after a drop.
    pub(super) fn start(mut reader: impl Read + Send + 'static) -> io::Result<Self> {
        let (sender, receiver) = sync_channel(CHUNKS_AHEAD);
        std::thread::Builder::new().spawn(move || {
            loop {
                let mut chunk = Vec::with_capacity(HEADROOM + CHUNK_SIZE);
                chunk.extend_from_slice(&[0; HEADROOM]);
                let read = reader.by_ref().take(CHUNK_SIZE as u64).read_to_end(&mut chunk);
                if sender.send(Ok(chunk)).is_err() || !matches!(read, Ok(CHUNK_SIZE)) {
                    return read.err().map(|error| sender.send(Err(error)));
                }
            }
        })?;
        Ok(Self(receiver))
    }

    /// `unread` and what follows it, to at least `size` bytes unless the input ends before.
    pub(super) fn extend(&self, unread: &[u8], size: usize) -> io::Result<Bytes> {
        let mut joined = Vec::new();
        let mut front = unread;
        while front.len() < size {
            let Ok(chunk) = self.0.recv() else { break };
            let mut chunk = chunk?;
            if let Some(start) =
                HEADROOM.checked_sub(front.len()).filter(|start| chunk.len() - start >= size)
            {
                chunk[start..HEADROOM].copy_from_slice(front);
                return Ok(Bytes::from(chunk).slice(start..));
            }
            if joined.is_empty() {
                joined.extend_from_slice(unread);
            }
            joined.extend_from_slice(&chunk[HEADROOM..]);
            front = &joined;
        }
        Ok(if joined.is_empty() { Bytes::copy_from_slice(unread) } else { joined.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_any_size_come_out_whole_and_in_order() {
        let input: Vec<_> = (0..5 * CHUNK_SIZE + 77).map(|index| (index % 251) as u8).collect();
        for size in [1000, 60_000, 2 * CHUNK_SIZE + 1] {
            let ahead = ReadAhead::start(io::Cursor::new(input.clone())).unwrap();
            let mut unread = Bytes::new();
            for piece in input.chunks(size) {
                if unread.len() < size {
                    unread = ahead.extend(&unread, size).unwrap();
                }
                assert!(unread.split_to(size.min(unread.len())) == piece);
            }
            assert!(ahead.extend(&unread, 1).unwrap().is_empty());
        }
    }
}
