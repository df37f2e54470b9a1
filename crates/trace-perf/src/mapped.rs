//! Holds on to the code that processes map, while they still run.
//!
//! Afterwards a path may lead to another build or to nothing, and a container's files are gone.

mod files;
mod history;
mod maps;
mod notes;
mod roots;
mod sampled;

use linux_perf_event_reader::constants::{PERF_RECORD_MISC_COMM_EXEC, PERF_RECORD_MISC_FORK_EXEC};

use crate::cursor::{Cursor, NATIVE_BIG_ENDIAN};
use crate::record::{Layouts, Mmap, Record, kind};
pub use history::CodeHistory;
pub use notes::FileNotes;
pub use sampled::SampledFiles;

/// What a mapping holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Content {
    /// By its place in [`files::MappedFiles`].
    File(usize),
    /// Code that this process has generated.
    Generated(i32),
}

/// A record that changes what code a process has.
enum Change {
    Map(Mmap),
    /// The process and thread, then their parent's.
    Fork((i32, i32), (i32, i32)),
    Exec(i32),
    /// Of a thread.
    Exit(i32),
}

impl Change {
    fn of(record: &Record<'_>) -> Option<Self> {
        let mut body = record.body;
        Some(match record.kind {
            _ if record.maps_user_code() => Self::Map(Mmap::parse(record)?),
            kind::FORK if record.misc & PERF_RECORD_MISC_FORK_EXEC == 0 => {
                let (pid, parent_pid) = (body.i32()?, body.i32()?);
                Self::Fork((pid, body.i32()?), (parent_pid, body.i32()?))
            }
            kind::COMM if record.misc & PERF_RECORD_MISC_COMM_EXEC != 0 => Self::Exec(body.i32()?),
            kind::EXIT => Self::Exit(body.at(8)?.i32()?),
            _ => return None,
        })
    }
}

/// A round's records with their times. Those about what ran before the start have the time 0.
fn in_time_order<'a>(round: &'a [u8], layouts: &Layouts) -> Vec<(u64, Record<'a>)> {
    let mut cursor = Cursor::new(round, NATIVE_BIG_ENDIAN);
    let records = std::iter::from_fn(|| Record::parse(&mut cursor));
    let of_kernel = records.filter(|record| record.kind < kind::ATTR);
    let mut timed: Vec<_> =
        of_kernel.map(|record| (layouts.time_of(&record).unwrap_or(0), record)).collect();
    timed.sort_by_key(|(time, _)| *time);
    timed
}
