//! Counts the events in sub-buffers as they pass, and notes their tasks.

use rustc_hash::FxHashSet;
use trace_format::page::{Page, PageLayout};

/// What one buffer has yielded.
#[derive(Default, Clone)]
pub struct Tally {
    /// By event id.
    hits: Vec<u64>,
    pub events: u64,
    /// The size of the sub-buffers.
    pub bytes: u64,
}

impl Tally {
    /// Counts whole sub-buffers, and adds the pids of their events to `tasks`.
    pub fn count(
        &mut self,
        sub_buffers: &[u8],
        subbuf_size: usize,
        layout: PageLayout,
        tasks: &mut FxHashSet<i32>,
    ) {
        self.bytes += sub_buffers.len() as u64;
        let mut last_pid = 0;
        for bytes in sub_buffers.chunks(subbuf_size) {
            let Ok(page) = Page::parse(bytes, layout) else { continue };
            for (_, data) in page.events() {
                self.events += 1;
                // Every kernel begins a record with its type, two bytes of flags and the pid.
                let Some(&[t0, t1, _, _, p0, p1, p2, p3]) = data.first_chunk() else { continue };
                *self.counter(u16::from_ne_bytes([t0, t1]).into()) += 1;
                let pid = i32::from_ne_bytes([p0, p1, p2, p3]);
                if pid != last_pid && pid != 0 {
                    tasks.insert(pid);
                    last_pid = pid;
                }
            }
        }
    }

    pub fn count_one(&mut self, id: u16) {
        self.events += 1;
        *self.counter(id.into()) += 1;
    }

    pub fn merge(&mut self, other: &Self) {
        for (id, hits) in other.hits() {
            *self.counter(id.into()) += hits;
        }
        self.events += other.events;
        self.bytes += other.bytes;
    }

    /// Each event id that occurred, and how often.
    pub fn hits(&self) -> impl Iterator<Item = (u16, u64)> {
        (0..=u16::MAX).zip(self.hits.iter().copied()).filter(|(_, hits)| *hits > 0)
    }

    fn counter(&mut self, id: usize) -> &mut u64 {
        if id >= self.hits.len() {
            self.hits.resize(id + 1, 0);
        }
        &mut self.hits[id]
    }
}

#[cfg(test)]
mod tests {
    use trace_format::page::PageBuilder;

    use super::*;

    #[test]
    fn hits_are_counted_by_id_across_sub_buffers() {
        let layout = PageLayout::new(cfg!(target_endian = "big"), 8);
        let mut pages = PageBuilder::new(layout, 4096);
        for n in 0..900u16 {
            let (id, pid) = (300 + n % 3, i32::from(n % 2) * 77);
            pages.push(n.into(), &[&id.to_ne_bytes()[..], &[0, 0], &pid.to_ne_bytes()].concat());
        }
        let (mut tally, mut tasks) = (Tally::default(), FxHashSet::default());
        tally.count(&pages.finish(), 4096, layout, &mut tasks);
        assert_eq!(tally.hits().collect::<Vec<_>>(), [(300, 300), (301, 300), (302, 300)]);
        assert_eq!(tasks.into_iter().collect::<Vec<_>>(), [77]);
    }
}
