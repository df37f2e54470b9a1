//! A recording's way to another tcmd: compressed here, and spooled there.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use trace_format::Encoding;
use trace_format::write::{Addition, Chunk, Head, Packer, Piece};
use trace_record::destination::{CpuSink, Delivered, Destination, Store};
use trace_record::{Context, Error, Result};

use crate::PATIENCE;
use crate::frame::Kind;
use crate::link::Link;

/// The slowest disk, in bytes a second, that the PC is given time to assemble the file on.
const SLOWEST_DISK: u64 = 2 << 20;

pub struct Sender {
    /// `None` once the recording has started.
    link: Option<Arc<Link>>,
    encoding: Encoding,
}

impl Sender {
    pub fn new(link: Arc<Link>, encoding: Encoding) -> Self {
        Self { link: Some(link), encoding }
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        if let Some(link) = &self.link {
            let _ = link.send(Kind::Abandon, &[]);
        }
    }
}

impl Destination for Sender {
    fn encoding(&self) -> Encoding {
        self.encoding
    }

    fn open(mut self: Box<Self>, head: Head, _capacity: u64) -> Result<Box<dyn Store>> {
        let link = self.link.take().context("the recording has started already")?;
        let sent = link.send(Kind::Piece, &Piece::Head(head.clone()).encode());
        sent.with_context(|| format!("cannot send the recording to {}", link.peer))?;
        link.await_ready()?;
        Ok(Box::new(Sending { link, head }))
    }
}

struct Sending {
    link: Arc<Link>,
    head: Head,
}

impl Sending {
    fn lost(&self, reason: impl std::fmt::Display) -> Error {
        Error::Peer(format!(
            "the recording did not reach {} whole: {reason}\n  \
             what had arrived is kept there; if tcmd itself was killed there, `tcmd recover FILE` finishes it",
            self.link.peer
        ))
    }
}

impl Store for Sending {
    fn cpu_sink(&self, buffer: usize, cpu: u32) -> io::Result<Box<dyn CpuSink>> {
        let outlet = Outlet { link: Arc::clone(&self.link), buffer, cpu };
        Ok(Box::new(CpuSender { packer: self.head.packer(buffer)?, outlet }))
    }

    fn add(&self, addition: &Addition) -> io::Result<()> {
        let piece = Piece::Addition(addition.clone()).encode();
        self.link.send(Kind::PackedPiece, &zstd::bulk::compress(&piece, 1)?)
    }

    fn sync(&self) -> io::Result<()> {
        self.link.beat()
    }

    fn size(&self) -> u64 {
        self.link.bytes_sent()
    }

    fn trouble(&self) -> Option<Error> {
        self.link.failure().map(|reason| self.lost(reason))
    }

    fn finish(self: Box<Self>) -> Result<Delivered> {
        let patience = PATIENCE + Duration::from_secs(self.size() / SLOWEST_DISK);
        let sent = self.link.send(Kind::Finish, &[]);
        let stored = sent.and_then(|()| self.link.await_answer(Kind::Stored, patience));
        let stored = stored.map_err(|error| self.lost(error))?;
        let (size, name) =
            stored.split_first_chunk().ok_or_else(|| self.lost("its receipt is broken"))?;
        let place = format!("{} on {}", String::from_utf8_lossy(name), self.link.peer);
        Ok(Delivered { place, size: u64::from_be_bytes(*size), trimmed: false })
    }

    fn discard(self: Box<Self>) {
        let _ = self.link.send(Kind::Abandon, &[]);
    }
}

struct CpuSender {
    packer: Packer,
    outlet: Outlet,
}

struct Outlet {
    link: Arc<Link>,
    buffer: usize,
    cpu: u32,
}

impl Outlet {
    fn send(&self, chunk: Chunk) -> io::Result<()> {
        self.link
            .send(Kind::Piece, &Piece::Chunk { buffer: self.buffer, cpu: self.cpu, chunk }.encode())
    }
}

impl CpuSink for CpuSender {
    fn write(&mut self, sub_buffers: &[u8]) -> io::Result<()> {
        self.packer.push(sub_buffers, |chunk| self.outlet.send(chunk))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.packer.flush(|chunk| self.outlet.send(chunk))
    }
}
