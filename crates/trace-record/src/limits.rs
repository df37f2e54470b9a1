//! What the recorder asks of the system for itself: descriptors, memory and priority.

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};

use crate::error::Context;
use crate::ring_buffers::RingBuffers;
use crate::{Error, Result};

/// A reader, the two ends of its pipe, and a spool file.
const DESCRIPTORS_PER_STREAM: usize = 4;
const OTHER_DESCRIPTORS: usize = 32;

/// Raises the limit on open files to what reading `rings` takes.
pub fn allow_descriptors(rings: &RingBuffers) -> Result<()> {
    let streams = rings.cpus.len() * rings.binary.len();
    let needed = (streams * DESCRIPTORS_PER_STREAM + OTHER_DESCRIPTORS) as rlim_t;
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    if soft < needed && setrlimit(Resource::RLIMIT_NOFILE, needed, hard.max(needed)).is_err() {
        return Err(Error::Refused(format!(
            "reading {streams} per-CPU buffers takes {needed} open files, and the limit is {hard}\n  \
             raise it with `ulimit -n {needed}`"
        )));
    }
    Ok(())
}

/// The machine's memory.
pub fn memory_kb() -> u64 {
    nix::sys::sysinfo::sysinfo().map_or(0, |system| system.ram_total() / 1024)
}

/// Gives the calling thread a `SCHED_FIFO` priority.
#[allow(unsafe_code, reason = "nix has no call that sets a thread's policy")]
pub fn run_in_real_time(priority: u8) -> Result<()> {
    // SAFETY: `sched_param` holds only integers, and it outlives the call that reads it.
    let errno = unsafe {
        let mut parameters: libc::sched_param = std::mem::zeroed();
        parameters.sched_priority = priority.into();
        libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_FIFO, &parameters)
    };
    let outcome = if errno == 0 { Ok(()) } else { Err(Errno::from_raw(errno)) };
    outcome.with_context(|| {
        format!(
            "cannot read at real-time priority {priority}\n  leave out -r, or raise `ulimit -r`"
        )
    })
}
