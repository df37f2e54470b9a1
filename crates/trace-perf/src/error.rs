//! What can go wrong, from fatal to merely worth saying.

use std::io;
use std::path::PathBuf;

/// The result of this crate's fallible functions.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure that leaves nothing to work with.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Reading or writing failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The input does not start with perf.data's magic number.
    #[error("not a perf.data file\n  record one with `tcmd perf record`")]
    NotPerfData,
    /// The part that describes the events is unusable.
    #[error(
        "the file's {0} is cut or damaged, so no sample can be read\n  copy or record the file again"
    )]
    Header(&'static str),
    /// A file in the seekable layout came through a pipe.
    #[error(
        "this perf.data cannot be read from a pipe\n  name the file with -i, or record with `-o -`"
    )]
    NeedsSeeking,
    /// The file is the index of a `perf record --threads` folder.
    #[error(
        "the samples of `perf record --threads` lie in separate files, which are not read\n  record without --threads"
    )]
    Directory,
    /// An event's description cannot be understood.
    #[error("bad event '{event}': {reason}\n  `tcmd perf list` shows the events")]
    BadEvent {
        /// The description as typed.
        event: String,
        /// What is wrong with it.
        reason: String,
    },
    /// The kernel or the hardware lacks an event.
    #[error("this machine cannot count or sample '{0}'\n  `tcmd perf list` shows what it can")]
    Unsupported(String),
    /// The kernel refused an event.
    #[error("cannot open the event '{event}': {cause}\n  {remedy}")]
    Refused {
        /// The event's name.
        event: String,
        /// The kernel's answer.
        cause: io::Error,
        /// What would help.
        remedy: String,
    },
    /// A process to be sampled does not exist.
    #[error("there is no process {0}")]
    NoProcess(u32),
    /// A CPU to be sampled is not online.
    #[error("CPU {cpu} is not online\n  online CPUs: {online}")]
    NoCpu {
        /// The CPU asked for.
        cpu: u32,
        /// The kernel's list.
        online: String,
    },
    /// Too little room is left to store more samples and still finish the file.
    #[error("the disk is full")]
    DiskFull,
}

/// A part of a file that could not be read. The samples around it are good.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Damage {
    /// The file ends early.
    #[error("the file is cut short: its records end at byte {0}")]
    Cut(u64),
    /// The recorder died before it wrote the header.
    #[error("the recording was never finished: its header gives no size")]
    Unfinished,
    /// Sections behind the samples are missing or unreadable.
    #[error(
        "descriptions at the end of the file (event names, build ids, formats) are cut or damaged"
    )]
    Features,
    /// A record has an impossible header, so the next cannot be found.
    #[error("the record at byte {0} is damaged; the rest of the file is not read")]
    Framing(u64),
    /// Compressed records cannot be unpacked.
    #[error("the compressed data before byte {0} is damaged; the rest of the file is not read")]
    Compression(u64),
    /// Records were too short for their kind, or named no known event.
    #[error("{0} damaged records were skipped")]
    Records(u64),
    /// The gzip or zstd around the file is broken.
    #[error("{0}")]
    Wrapper(String),
    /// The device failed.
    #[error("reading failed at byte {0}: {1}")]
    Unreadable(u64, String),
}

/// Something that makes names or stacks less complete than they could be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Warning {
    /// A sampled program or library is not on this machine.
    #[error("{} was not found", .0.display())]
    Missing(PathBuf),
    /// A file exists but is of another build or machine, or is damaged.
    #[error("{0}\n  it is not used; give the recorded machine's files with --symfs or -k")]
    Rejected(String),
    /// Samples hit a kernel whose symbols are not at hand.
    #[error(
        "the recorded kernel's symbols are not available\n  give its vmlinux with -k, or its System.map or kallsyms with --kallsyms"
    )]
    NoKernelSymbols,
    /// The symbol list does not fit the recorded kernel's size.
    #[error(
        "the kernel symbol list seems to be of another build: its text is {listed} bytes, the recorded kernel's {recorded}\n  kernel names may be wrong"
    )]
    OtherKallsyms {
        /// From the start to `_etext` in the list.
        listed: u64,
        /// The size in the recording.
        recorded: u64,
    },
    /// The symbol list lacks the symbol by which the recording says where the kernel lay.
    #[error(
        "the kernel symbol list has no {0}, so it cannot be fitted to the recording\n  kernel names are wrong unless the list is of the same boot"
    )]
    UnanchoredKallsyms(String),
    /// The file holds a hardware trace.
    #[error("the file holds a hardware trace (Intel PT, CoreSight or SPE), which is not decoded")]
    HardwareTrace,
    /// The file holds these kinds of records and fields, which are passed over.
    #[error("the file holds {}, which tcmd does not decode\n  `perf script` shows them", .0.join(", "))]
    Undecoded(Vec<String>),
    /// The kernel's buffers were set to overwrite their oldest samples, which it does not count.
    #[error(
        "the file was recorded with --overwrite: each CPU holds only its latest samples\n  record without it to count them all"
    )]
    Overwritten,
    /// The file has several events, and its samples do not say whose they are.
    #[error(
        "the samples do not name their event, so all are counted for the first\n  record one event at a time"
    )]
    NoEventIds,
    /// Split DWARF files, of which this is the first, were needed and not found.
    #[error("{} was not found, so inlined functions are missing\n  put the .dwo files there, or a .dwp beside the program", .0.display())]
    MissingSplitDwarf(PathBuf),
    /// Stacks were copied on a machine of this name, whose code cannot be unwound.
    #[error("tcmd cannot unwind copied stacks of {0}\n  record with --call-graph fp")]
    NoUnwinder(String),
    /// This many stacks lack their outer callers, for one cause.
    #[doc(hidden)]
    #[error("{1}: {0}")]
    CutShort(crate::Cut, u64),
}
