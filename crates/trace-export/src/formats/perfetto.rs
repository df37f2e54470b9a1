//! A Perfetto trace. Scheduler and interrupt events are native ftrace events; the rest are slices,
//! counters and instants on tracks.

mod ftrace;
mod kernel;
mod message;
mod roles;
mod tracks;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use self::ftrace::{Bundles, Native};
use self::kernel::States;
use self::message::Message;
use self::roles::Role;
use self::tracks::Tracks;
use super::{Compromises, Error, Origin, Row, Sink, slot};

const WRITE_SIZE: usize = 256 * 1024;

enum Shape {
    Native(Native),
    OnTrack(Role),
}

pub struct Writer {
    file: BufWriter<File>,
    /// The trace's next packets.
    out: Message,
    shapes: Vec<Option<Shape>>,
    bundles: Bundles,
    tracks: Tracks,
}

impl Writer {
    pub fn create(path: &Path, origins: &[Origin]) -> Result<Self, Error> {
        let file = BufWriter::with_capacity(WRITE_SIZE, File::options().write(true).open(path)?);
        let (mut out, shapes, tracks) = Default::default();
        let expected = kernel::describe(origins.first().map(|origin| &*origin.metadata), &mut out);
        let recorded = origins.iter().map(|origin| States::recorded(&origin.metadata));
        let bundles = Bundles::new(recorded.collect(), expected);
        Ok(Self { file, out, shapes, bundles, tracks })
    }

    fn write_out(&mut self) -> Result<(), Error> {
        self.file.write_all(&self.out.0)?;
        self.out.0.clear();
        Ok(())
    }
}

impl Sink for Writer {
    fn add(&mut self, row: &Row<'_>) -> Result<(), Error> {
        let shape = || {
            Ok(Native::of(row.table).map_or_else(|| Shape::OnTrack(Role::of(row)), Shape::Native))
        };
        match slot(&mut self.shapes, row.table.index, shape)? {
            Shape::Native(native) => self.bundles.add(native, row, &mut self.out),
            Shape::OnTrack(role) => self.tracks.add(role.action(row), row, &mut self.out),
        }
        self.write_out()
    }

    fn add_loss(&mut self, row: &Row<'_>) -> Result<(), Error> {
        self.bundles.lose(row.place.stream.cpu, &mut self.out);
        self.tracks.lose(row, &mut self.out);
        self.write_out()
    }

    fn finish(mut self: Box<Self>) -> Result<Compromises, Error> {
        self.bundles.finish(&mut self.out);
        self.write_out()?;
        self.file.flush()?;
        Ok(Compromises::default())
    }
}
