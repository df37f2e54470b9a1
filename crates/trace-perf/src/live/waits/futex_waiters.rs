//! A sample for each thread that is in `futex` already when a recording begins, as in a deadlock.

use linux_perf_event_reader::SampleFormat as Part;
use linux_perf_event_reader::constants::PERF_TYPE_SOFTWARE;

use super::sleepers::{self, Sleeper, Stamp};
use crate::attr::{Attr, DUMMY};
use crate::cursor::{Cursor, NATIVE_BIG_ENDIAN};
use crate::live::scope::Scope;
use crate::live::spec::EventSpec;
use crate::metadata::{Event, Metadata};
use crate::raw_sample::RawSample;
use crate::record::{Layouts, Record, kind};
use crate::sample::Sample;

const NAME: &str = "futex-waiter";
/// The second call that 32-bit machines have. No 64-bit machine uses the number.
const FUTEX_TIME64: u64 = 422;

#[doc(hidden)]
impl EventSpec {
    /// The kernel never fires it. See [`Sample::futex_call`].
    pub fn futex_waiters() -> Self {
        let mut event = Self::new(NAME, PERF_TYPE_SOFTWARE, DUMMY);
        event.attr.sample_type = Part::ADDR | Part::CPU | Part::PERIOD;
        event.at_every_hit()
    }
}

#[doc(hidden)]
impl Event {
    pub fn is_futex_waiter(&self) -> bool {
        self.name == NAME
    }
}

#[doc(hidden)]
impl Sample<'_> {
    /// For a futex waiter, the call's address, operation and value. The period holds the last two.
    pub fn futex_call(&self) -> (u64, u64, u64) {
        (self.data_address.unwrap_or(0), self.period >> 32, self.period & u64::from(u32::MAX))
    }
}

pub(super) struct FutexWaiters {
    attr: Attr,
    /// The events that begin a call, by index.
    entries: Vec<(usize, Attr)>,
    /// Each thread with its period and its record.
    waiters: Vec<(i32, u64, Vec<u8>)>,
}

impl FutexWaiters {
    pub(super) fn find(metadata: &Metadata, scope: &Scope) -> Option<Self> {
        let event = metadata.events.iter().find(|event| event.is_futex_waiter())?;
        let waiter = |sleeper: Sleeper| {
            let [number, address, operation, value, ..] = sleeper.call[..] else { return None };
            let is_futex = [libc::SYS_futex as u64, FUTEX_TIME64].contains(&number);
            let period = operation << 32 | value & u64::from(u32::MAX);
            is_futex.then(|| (sleeper.tid.cast_signed(), period, sleeper.sample(event, address)))
        };
        let events = metadata.events.iter().enumerate();
        let entries =
            events.filter(|(_, event)| event.name.starts_with("syscalls:sys_enter_futex"));
        Some(Self {
            attr: event.attr,
            entries: entries.map(|(index, event)| (index, event.attr)).collect(),
            waiters: sleepers::find(scope).into_iter().filter_map(waiter).collect(),
        })
    }

    /// Appends the samples, at the earliest time in the round. False if it has no time yet.
    pub(super) fn put(&mut self, out: &mut Vec<u8>, start: usize, layouts: &Layouts) -> bool {
        let (mut records, mut earliest) =
            (Cursor::new(&out[start..], NATIVE_BIG_ENDIAN), None::<u64>);
        while let Some(record) = Record::parse(&mut records) {
            earliest = earliest.into_iter().chain(layouts.time_of(&record)).min();
            let event = layouts.event_of(&record).filter(|_| record.kind == kind::SAMPLE);
            let entry = self.entries.iter().find(|(index, _)| Some(*index) == event);
            // The call that /proc showed may be this one, which the kernel has reported itself.
            if let Some(sample) = entry.and_then(|(_, attr)| RawSample::parse(record.body, attr)) {
                self.waiters.retain(|(tid, ..)| *tid != sample.tid);
            }
        }
        let Some(time) = earliest else { return false };
        for (_, period, mut sample) in self.waiters.drain(..) {
            Stamp { time, cpu: None, period }.apply(&mut sample, &self.attr);
            out.append(&mut sample);
        }
        true
    }
}
