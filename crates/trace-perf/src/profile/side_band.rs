//! Follows the records that are no samples: mappings, tasks, generated code and losses.

#![allow(missing_docs, reason = "only for the tcmd binary")]

use std::rc::Rc;

use debug_info::BuildId;
use linux_perf_event_reader::constants::{
    PERF_RECORD_MISC_COMM_EXEC, PERF_RECORD_MISC_FORK_EXEC, PERF_RECORD_MISC_KERNEL,
    PERF_RECORD_MISC_MMAP_DATA, PERF_RECORD_MISC_SWITCH_OUT, PERF_RECORD_MISC_SWITCH_OUT_PREEMPT,
};

use super::{Machine, Profile, StatRecord};
use crate::cursor::Cursor;
use crate::record::{Layouts, Mmap, Record, kind};
use crate::sample::Loss;

/// A record that is no sample.
#[derive(Clone, Debug)]
pub struct SideBand {
    /// `None` for what was there before the recording began.
    pub time_ns: Option<u64>,
    pub cpu: Option<u32>,
    /// The task that ran, or -1; 0 for what was there before.
    pub pid: i32,
    pub tid: i32,
    /// The name of the task that the record is about, once the record has been followed.
    pub comm: Rc<str>,
    pub event_index: usize,
    pub misc: u16,
    pub kind: SideBandKind,
}

#[derive(Clone, Debug)]
pub enum SideBandKind {
    Comm {
        pid: i32,
        tid: i32,
        name: String,
        exec: bool,
    },
    Fork {
        pid: i32,
        ppid: i32,
        tid: i32,
        ptid: i32,
    },
    Exit {
        pid: i32,
        ppid: i32,
        tid: i32,
        ptid: i32,
    },
    Mmap {
        pid: i32,
        tid: i32,
        start: u64,
        length: u64,
        file_offset: u64,
        path: String,
        is_data: bool,
        build_id: Option<BuildId>,
        /// The major and minor device, the inode and its generation, where there is no build id.
        inode: Option<(u32, u32, u64, u64)>,
        /// `mmap`'s protection and flags. The older kind of record lacks them.
        protection: Option<(u32, u32)>,
    },
    /// `other` is the process and the thread that come next, or ran before, if whole CPUs were watched.
    Switch {
        out: bool,
        preempted: bool,
        other: Option<(i32, i32)>,
    },
    Lost {
        count: u64,
    },
    Throttle {
        throttled: bool,
        id: u64,
        stream_id: u64,
    },
    Stat(StatRecord),
}

impl SideBandKind {
    /// The process and the thread that the record names.
    fn subject(&self) -> Option<(i32, i32)> {
        match *self {
            Self::Comm { pid, tid, .. }
            | Self::Fork { pid, tid, .. }
            | Self::Exit { pid, tid, .. }
            | Self::Mmap { pid, tid, .. } => Some((pid, tid)),
            _ => None,
        }
    }

    fn parse(record: &Record<'_>, layouts: &Layouts) -> Option<Self> {
        let (mut body, has) = (record.body, |bit: u16| record.misc & bit != 0);
        Some(match record.kind {
            kind::COMM => {
                let (pid, tid, name) = (body.i32()?, body.i32()?, body.c_string());
                Self::Comm { pid, tid, name, exec: has(PERF_RECORD_MISC_COMM_EXEC) }
            }
            kind::FORK | kind::EXIT => {
                let (pid, ppid, tid, ptid) = (body.i32()?, body.i32()?, body.i32()?, body.i32()?);
                match record.kind {
                    kind::FORK => Self::Fork { pid, ppid, tid, ptid },
                    _ => Self::Exit { pid, ppid, tid, ptid },
                }
            }
            kind::MMAP | kind::MMAP2 => {
                let Mmap { pid, start, length, file_offset, build_id, path, .. } =
                    Mmap::parse(record)?;
                let (tid, mut more) = (body.at(4)?.i32()?, body.at(32)?);
                let (mut inode, mut protection) = (None, None);
                if record.kind == kind::MMAP2 {
                    inode = Some((more.u32()?, more.u32()?, more.u64()?, more.u64()?))
                        .filter(|_| build_id.is_none());
                    protection = Some((more.u32()?, more.u32()?));
                }
                let is_data = has(PERF_RECORD_MISC_MMAP_DATA);
                Self::Mmap {
                    pid,
                    tid,
                    start,
                    length,
                    file_offset,
                    path,
                    is_data,
                    build_id,
                    inode,
                    protection,
                }
            }
            kind::SWITCH | kind::SWITCH_CPU_WIDE => Self::Switch {
                out: has(PERF_RECORD_MISC_SWITCH_OUT),
                preempted: has(PERF_RECORD_MISC_SWITCH_OUT_PREEMPT),
                other: body.i32().zip(body.i32()).filter(|_| record.kind != kind::SWITCH),
            },
            kind::LOST => Self::Lost { count: body.at(8)?.u64()? },
            kind::THROTTLE | kind::UNTHROTTLE => {
                let (_time, id, stream_id) = (body.u64()?, body.u64()?, body.u64()?);
                Self::Throttle { throttled: record.kind == kind::THROTTLE, id, stream_id }
            }
            _ => Self::Stat(StatRecord::parse(record, layouts)?),
        })
    }
}

impl Profile {
    /// The next record before the next sample. `None` once that sample, or the end, has been reached.
    #[doc(hidden)]
    pub fn next_side_band(&mut self) -> Option<SideBand> {
        self.forget_shown_losses();
        while self.pending.is_empty() {
            let bytes = self.replay_one()?;
            let record = Record::parse(&mut Cursor::new(&bytes, self.metadata().big_endian))?;
            let layouts = &self.records.layouts;
            let Some(kind) = SideBandKind::parse(&record, layouts) else { continue };
            let (pid, tid) = layouts.task_of(&record).unwrap_or((-1, -1));
            let subject = kind.subject().unwrap_or((pid, tid));
            return Some(SideBand {
                time_ns: layouts.time_of(&record),
                cpu: layouts.cpu_of(&record),
                pid,
                tid,
                comm: self.machine.tasks.name(subject.0, subject.1),
                event_index: layouts.event_of(&record).unwrap_or(0),
                misc: record.misc,
                kind,
            });
        }
        None
    }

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
