//! Finds where a time window starts in one CPU's data, by looking at few of its pages.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::{ChunkWalk, Data, Next, Scratch, is_held};
use crate::page::Page;

/// Tells from a page's timestamp that all events before that page are unwanted.
pub(in crate::read) type IsEarly = Box<dyn Fn(u64) -> bool + Send>;

/// The chunks of one CPU that have been looked at, by number: each one's place and first timestamp.
type Visited = BTreeMap<u64, (ChunkWalk, Option<u64>)>;

/// What earlier seeks found, by each CPU's first chunk. A file has no index of its chunks, so
/// without this every jump in a timeline would walk them from the start.
#[derive(Debug, Default)]
pub(crate) struct SeekCache(Mutex<FxHashMap<ChunkWalk, Visited>>);

impl SeekCache {
    fn lock(&self) -> MutexGuard<'_, FxHashMap<ChunkWalk, Visited>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Data {
    fn first_time(&self, bytes: &[u8]) -> Option<u64> {
        let page = Page::parse_cut(bytes, self.layout).ok()?;
        (!page.is_empty()).then(|| page.timestamp())
    }

    pub fn seek_page(&self, start: u64, end: u64, is_early: &IsEarly) -> u64 {
        gallop(start, |offset, pages| {
            let offset = offset.checked_add(pages.checked_mul(self.page_size as u64)?)?;
            let header = self.source.bytes_up_to(offset, 16);
            (offset < end && self.first_time(&header).is_some_and(is_early)).then_some(offset)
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
        // Taken out, so that other CPUs seek meanwhile.
        let mut visited = self.seek_cache.lock().remove(&first).unwrap_or_default();
        let mut visit = |wanted: u64| {
            let (mut number, mut walk) = match visited.range(..=wanted).next_back() {
                Some((&number, &known)) if number == wanted => return known,
                Some((&number, &(walk, _))) => (number, walk),
                None => (0, first),
            };
            while number < wanted
                && let Some(chunk) = chunk_at(&walk)
            {
                walk.pass(&chunk);
                number += 1;
            }
            // The place after the last chunk is remembered too, and has no time.
            let chunk = chunk_at(&walk).filter(is_held);
            let time = chunk.and_then(|chunk| self.first_time(scratch.unpack_aside(self, &chunk)?));
            visited.insert(number, (walk, time));
            (walk, time)
        };
        let (_, last_early) = gallop((0, first), |(number, _), chunks| {
            let (walk, time) = visit(number + chunks);
            is_early(time?).then_some((number + chunks, walk))
        });
        self.seek_cache.lock().entry(first).or_default().append(&mut visited);
        last_early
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
