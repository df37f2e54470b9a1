//! The ring buffers of a sampler's events.

use std::collections::BTreeMap;

use linux_perf_event_reader::AttrFlags;

use super::open::Opened;
use super::sys::Ring;
use crate::attr::Attr;
use crate::cursor::{Cursor, NATIVE_BIG_ENDIAN};
use crate::error::{Error, Result};
use crate::host;
use crate::metadata::Event;
use crate::record::Record;

/// What any user may lock for each CPU.
const SMALL_RING: usize = 512 << 10;
const LARGE_RING: usize = 8 << 20;
const ALL_RINGS: usize = 128 << 20;

pub(super) struct Buffers {
    /// Those that are read as they fill.
    pub drained: Vec<Ring>,
    /// Those in which the kernel overwrites the oldest records.
    pub overwritten: Vec<Ring>,
    /// The bytes in each buffer of samples.
    pub size: usize,
}

impl Buffers {
    /// Gives each CPU one buffer for all its events, or one of either kind. Unless a size is asked
    /// for, they shrink until the limit on locked memory is met.
    pub(super) fn map(events: &[Event], opened: &[Opened], asked: Option<usize>) -> Result<Self> {
        let mut sharers = BTreeMap::<_, Vec<_>>::new();
        for (event, opened) in events.iter().zip(opened) {
            let overwrites = event.attr.flags.contains(AttrFlags::WRITE_BACKWARD);
            for ((_, cpu), descriptor) in opened {
                sharers.entry((overwrites, cpu)).or_default().push(descriptor);
            }
        }
        let suitable =
            events.iter().map(|event| suitable_ring_size(&event.attr)).max().unwrap_or(0);
        let wanted = asked.unwrap_or(suitable.min(ALL_RINGS / sharers.len()).max(SMALL_RING));
        let mut size = wanted.clamp(host::page_size(), 1 << 30).next_power_of_two();
        let drained = sharers.keys().filter(|(overwrites, _)| !overwrites).count();
        let mut rings: Vec<_> = loop {
            // Beside buffers that are overwritten, the others hold only names and mappings.
            let usual =
                if drained < sharers.len() { size.clamp(SMALL_RING / 4, SMALL_RING) } else { size };
            let rings = sharers.iter().map(|(&(overwrites, _), events)| {
                Ring::map(events[0], if overwrites { size } else { usual }, overwrites)
            });
            match rings.collect() {
                Ok(rings) => break rings,
                Err(_) if asked.is_none() && size > SMALL_RING / 4 => size /= 2,
                Err(cause) => {
                    let remedy = format!(
                        "{} KiB for each CPU cannot be locked: use a smaller -m, or raise kernel.perf_event_mlock_kb",
                        size >> 10
                    );
                    return Err(Error::Refused { event: events[0].name.clone(), cause, remedy });
                }
            }
        };
        for events in sharers.values() {
            events[1..].iter().try_for_each(|event| event.share_ring_of(events[0]))?;
        }
        let overwritten = rings.split_off(drained);
        Ok(Self { overwritten, drained: rings, size })
    }
}

/// The whole records of a buffer that is overwritten, the oldest first.
pub(super) fn surviving_records(ring: &mut Ring, is_written: bool) -> Vec<u8> {
    let bytes = ring.newest_first(is_written);
    let mut cursor = Cursor::new(&bytes, NATIVE_BIG_ENDIAN);
    // The last may have been cut by the newest.
    let records = std::iter::from_fn(|| {
        let before = cursor.rest();
        Record::parse(&mut cursor).map(|_| &before[..before.len() - cursor.rest().len()])
    });
    let mut records = Vec::from_iter(records);
    records.reverse();
    records.concat()
}

/// Room for a quarter of a second of samples.
fn suitable_ring_size(attr: &Attr) -> usize {
    let sample_size = 512 + u64::from(attr.user_stack_size);
    let size = if attr.flags.contains(AttrFlags::FREQ) {
        attr.rate.saturating_mul(sample_size) / 4
    } else {
        LARGE_RING as u64 / 2
    };
    size.min(LARGE_RING as u64) as usize
}
