//! Finds where a time window starts in one CPU's data, by looking at few of its pages.

use super::{ChunkWalk, Data, Next, Scratch, is_held};
use crate::page::Page;

/// Tells from a page's timestamp that all events before that page are unwanted.
pub(in crate::read) type IsEarly = Box<dyn Fn(u64) -> bool + Send>;

impl Data {
    fn starts_early(&self, bytes: &[u8], is_early: &IsEarly) -> bool {
        Page::parse_cut(bytes, self.layout)
            .is_ok_and(|page| !page.is_empty() && is_early(page.timestamp()))
    }

    pub fn seek_page(&self, start: u64, end: u64, is_early: &IsEarly) -> u64 {
        gallop(start, |offset, pages| {
            let offset = offset.checked_add(pages.checked_mul(self.page_size as u64)?)?;
            let header = self.source.bytes_up_to(offset, 16);
            (offset < end && self.starts_early(&header, is_early)).then_some(offset)
        })
    }

    pub fn seek_chunk(
        &self,
        first: ChunkWalk,
        is_early: &IsEarly,
        scratch: &mut Scratch,
    ) -> ChunkWalk {
        let chunk_at = |walk: &ChunkWalk| match walk.peek(&self.source) {
            Next::Chunk(chunk) => Some(chunk),
            _ => None,
        };
        gallop(first, |mut walk, chunks| {
            for _ in 0..chunks {
                walk.pass(&chunk_at(&walk)?);
            }
            let plain = scratch.unpack_aside(self, &chunk_at(&walk).filter(is_held)?)?;
            self.starts_early(plain, is_early).then_some(walk)
        })
    }
}

/// The furthest place that `leap` accepts, found by leaps that double and then halve.
fn gallop<Place: Copy>(
    mut place: Place,
    mut leap: impl FnMut(Place, u64) -> Option<Place>,
) -> Place {
    let (mut length, mut is_growing) = (1, true);
    while length > 0 {
        match leap(place, length) {
            Some(further) => place = further,
            None => is_growing = false,
        }
        length = if is_growing { length * 2 } else { length / 2 };
    }
    place
}
