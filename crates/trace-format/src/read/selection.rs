//! Which of a trace's events to read, and on what time scale.

use std::fmt;
use std::sync::Arc;

use crate::Metadata;
use crate::clock::{Clock, Scale, TimeOptions};

/// A part of one trace; by default, all of it. What is left out is skipped as early as it can be.
#[derive(Clone, Default)]
pub struct Selection {
    pub(super) since: u64,
    pub(super) until: Option<u64>,
    cpus: Option<Vec<u32>>,
    buffers: Option<Vec<usize>>,
    /// Indexed by event id.
    pub(super) ids: Option<Arc<[bool]>>,
    trailers: Vec<u16>,
    shift: i64,
    hertz: Option<u64>,
    pub(super) avoids_threads: bool,
    is_raw: bool,
    ignores_date: bool,
}

impl Selection {
    /// Leaves out what is before `timestamp`, without decompressing it.
    pub fn since(self, timestamp: u64) -> Self {
        Self { since: timestamp, ..self }
    }

    /// Leaves out what is after `timestamp`, without decompressing it.
    pub fn until(self, timestamp: u64) -> Self {
        Self { until: Some(timestamp), ..self }
    }

    /// Reads only these CPUs.
    pub fn cpus(self, cpus: impl IntoIterator<Item = u32>) -> Self {
        Self { cpus: Some(cpus.into_iter().collect()), ..self }
    }

    /// Reads only the buffers at these places in [`Trace::buffers`](crate::Trace::buffers).
    pub fn buffers(self, indexes: impl IntoIterator<Item = usize>) -> Self {
        Self { buffers: Some(indexes.into_iter().collect()), ..self }
    }

    /// Gives only events with these ids, and every loss.
    pub fn event_ids(self, ids: impl IntoIterator<Item = u16>) -> Self {
        let mut wanted = vec![false; 1 << 16];
        for id in ids {
            wanted[usize::from(id)] = true;
        }
        Self { ids: Some(wanted.into()), ..self }
    }

    /// Makes events with these ids, such as stacks, belong to the one before them on their CPU:
    /// they pass [`event_ids`](Self::event_ids) whenever that one does.
    pub fn trailers(self, ids: impl IntoIterator<Item = u16>) -> Self {
        Self { trailers: ids.into_iter().collect(), ..self }
    }

    /// Adds `nanoseconds` to every timestamp, before the window applies.
    pub fn shift(self, nanoseconds: i64) -> Self {
        Self { shift: nanoseconds, ..self }
    }

    /// Takes the clock to tick `hertz` times a second, and gives nanoseconds.
    pub fn frequency(self, hertz: u64) -> Self {
        Self { hertz: Some(hertz), ..self }
    }

    /// Ignores the file's date and offset.
    pub fn ignore_date(self) -> Self {
        Self { ignores_date: true, ..self }
    }

    /// Ignores all of the file's time options.
    pub fn raw_timestamps(self) -> Self {
        Self { is_raw: true, ..self }
    }

    /// Decompresses on the caller's thread, for a caller that keeps many streams open.
    #[doc(hidden)]
    pub fn without_threads(self) -> Self {
        Self { avoids_threads: true, ..self }
    }

    pub(super) fn takes(&self, buffer: usize, cpu: u32) -> bool {
        self.buffers.as_ref().is_none_or(|buffers| buffers.contains(&buffer))
            && self.cpus.as_ref().is_none_or(|cpus| cpus.contains(&cpu))
    }

    pub(super) fn takes_every_event(&self) -> bool {
        self.ids.is_none() && self.since == 0 && self.until.is_none()
    }

    /// `wants_trailers` keeps whether the CPU's latest event that is no trailer was listed.
    #[inline(always)]
    pub(super) fn takes_event(&self, id: u16, time: u64, wants_trailers: &mut bool) -> bool {
        let is_wanted = self.ids.as_ref().is_none_or(|ids| {
            let is_listed = ids[usize::from(id)];
            if !self.trailers.contains(&id) {
                *wants_trailers = is_listed;
            }
            is_listed || *wants_trailers
        });
        is_wanted && (self.since..=self.until.unwrap_or(u64::MAX)).contains(&time)
    }

    pub(super) fn clock(&self, metadata: &Metadata, cpu: u32) -> Clock {
        let mut time = if self.is_raw { TimeOptions::default() } else { metadata.time.clone() };
        time.scale = self.hertz.map(Scale::Hertz).or(time.scale);
        time.offset = if self.ignores_date { 0 } else { time.offset }.saturating_add(self.shift);
        time.of_cpu(cpu)
    }
}

impl fmt::Debug for Selection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Selection");
        fields.field("since", &self.since).field("until", &self.until).field("cpus", &self.cpus);
        fields.finish_non_exhaustive()
    }
}
