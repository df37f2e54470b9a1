//! Follows the records that are no samples: mappings, tasks, generated code and losses.

use linux_perf_event_reader::constants::{PERF_RECORD_MISC_FORK_EXEC, PERF_RECORD_MISC_KERNEL};

use super::{Machine, Profile};
use crate::record::{Mmap, Record, kind};
use crate::sample::Loss;

impl Profile {
    /// Follows a record that is not a sample; `None` if it is too short.
    pub(super) fn apply(&mut self, record: &Record<'_>) -> Option<()> {
        const FILTERED_BY_BPF: u16 = 1 << 15;
        const UNREGISTER: u16 = 1;
        let Machine { tasks, symbols } = &mut self.machine;
        let metadata = &self.records.metadata;
        let mut body = record.body;
        match record.kind {
            kind::MMAP | kind::MMAP2 => {
                let mmap = Mmap::parse(record)?;
                match record.cpu_mode() {
                    PERF_RECORD_MISC_KERNEL => symbols.map_kernel(mmap, metadata),
                    _ if record.maps_user_code() => {
                        tasks.map(mmap.pid, symbols.mapping(mmap, metadata))
                    }
                    _ => {}
                }
            }
            kind::COMM => tasks.rename(body.i32()?, body.i32()?, body.c_string().into()),
            kind::FORK => {
                let (pid, parent_pid, tid, parent_tid) =
                    (body.i32()?, body.i32()?, body.i32()?, body.i32()?);
                tasks.fork(
                    (pid, tid),
                    (parent_pid, parent_tid),
                    record.misc & PERF_RECORD_MISC_FORK_EXEC == 0,
                );
            }
            kind::EXIT => tasks.exit(body.at(8)?.i32()?),
            kind::LOST => match (body.u64()?, body.u64()?) {
                (cpu, 0) => self.miss_cpu(cpu.try_into().ok()?),
                (_, count) => self.lose(record, count),
            },
            kind::LOST_SAMPLES if record.misc & FILTERED_BY_BPF != 0 => {}
            kind::LOST_SAMPLES if self.records.layouts.time_of(record).is_none() => {
                self.restated_losses = self.restated_losses.saturating_add(body.u64()?)
            }
            kind::LOST_SAMPLES => self.lose(record, body.u64()?),
            kind::THROTTLE => self.counts.throttled += 1,
            kind::KSYMBOL => {
                let (start, length, _kind, flags) =
                    (body.u64()?, body.u32()?, body.u16()?, body.u16()?);
                let length = if flags & UNREGISTER == 0 { length } else { 0 };
                symbols.add_kernel_symbol(start, length, body.c_string())
            }
            _ => {}
        }
        Some(())
    }

    fn lose(&mut self, record: &Record<'_>, count: u64) {
        self.counts.lost = self.counts.lost.saturating_add(count);
        self.losses.push(Loss { cpu: self.records.layouts.cpu_of(record), count: Some(count) });
    }

    /// The kernel never reports a loss of 0. A [`Sampler`](crate::Sampler) does, with a CPU for id.
    fn miss_cpu(&mut self, cpu: u32) {
        if !self.counts.missed_cpus.contains(&cpu) {
            self.counts.missed_cpus.push(cpu);
        }
        self.losses.push(Loss { cpu: Some(cpu), count: None });
    }
}
