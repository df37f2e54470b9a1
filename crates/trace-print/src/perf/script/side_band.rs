//! The records that are no samples, as `--show-task-events` and its kin print them.

use std::io::{self, Write};

use trace_perf::SideBandKind;

use crate::safe::printable;

/// Which of them are printed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Shown {
    pub tasks: bool,
    pub mappings: bool,
    pub switches: bool,
    pub losses: bool,
}

impl Shown {
    pub fn includes(self, kind: &SideBandKind) -> bool {
        match kind {
            SideBandKind::Comm { .. } | SideBandKind::Fork { .. } | SideBandKind::Exit { .. } => {
                self.tasks
            }
            SideBandKind::Mmap { .. } => self.mappings,
            SideBandKind::Switch { .. } => self.switches,
            SideBandKind::Lost { .. } => self.losses,
            _ => false,
        }
    }
}

/// What follows the columns of the task and the time.
pub fn write_body(kind: &SideBandKind, out: &mut impl Write) -> io::Result<()> {
    write!(out, "PERF_RECORD_")?;
    match kind {
        SideBandKind::Comm { pid, tid, name, exec } => {
            let cause = if *exec { " exec" } else { "" };
            writeln!(out, "COMM{cause}: {}:{pid}/{tid}", printable(name))
        }
        SideBandKind::Fork { pid, ppid, tid, ptid } => {
            writeln!(out, "FORK({pid}:{tid}):({ppid}:{ptid})")
        }
        SideBandKind::Exit { pid, ppid, tid, ptid } => {
            writeln!(out, "EXIT({pid}:{tid}):({ppid}:{ptid})")
        }
        SideBandKind::Mmap {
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
        } => {
            let name = if protection.is_some() { "MMAP2" } else { "MMAP" };
            let [start, length, offset] = [*start, *length, *file_offset].map(hex);
            write!(out, "{name} {pid}/{tid}: [{start}({length}) @ {offset}")?;
            if let Some(id) = build_id {
                write!(out, " <{id}>")?;
            } else if let Some((major, minor, inode, generation)) = inode {
                write!(out, " {major:02x}:{minor:02x} {inode} {generation}")?;
            }
            let access = protection.map_or_else(|| if *is_data { "r" } else { "x" }.into(), access);
            writeln!(out, "]: {access} {}", printable(path))
        }
        SideBandKind::Switch { out: leaves, preempted, other } => {
            let (way, side) = match (leaves, preempted) {
                (false, _) => ("IN", "prev"),
                (true, false) => ("OUT", "next"),
                (true, true) => ("OUT preempt", "next"),
            };
            match other {
                Some((pid, tid)) => {
                    writeln!(out, "SWITCH_CPU_WIDE {way:11}  {side} pid/tid: {pid:5}/{tid:<5}")
                }
                None => writeln!(out, "SWITCH {way:11}"),
            }
        }
        SideBandKind::Lost { count } => writeln!(out, "LOST lost {count}"),
        _ => writeln!(out, "UNKNOWN"),
    }
}

/// As C's `%#x`, which gives 0 no prefix.
fn hex(value: u64) -> String {
    if value == 0 { "0".into() } else { format!("{value:#x}") }
}

/// As in `/proc/PID/maps`.
fn access((protection, flags): (u32, u32)) -> String {
    const MAP_SHARED: u32 = 1;
    let letters = [(1, 'r'), (2, 'w'), (4, 'x')];
    let allowed = letters.map(|(bit, letter)| if protection & bit == 0 { '-' } else { letter });
    allowed.into_iter().chain([if flags & MAP_SHARED == 0 { 'p' } else { 's' }]).collect()
}
