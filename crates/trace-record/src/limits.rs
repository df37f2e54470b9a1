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
pub fn run_in_real_time(priority: u8) -> Result<()> {
    set_policy(0, libc::SCHED_FIFO, priority).with_context(|| {
        format!(
            "cannot read at real-time priority {priority}\n  leave out -r, or raise `ulimit -r`"
        )
    })
}

/// Lets `thread` run only on a CPU that nothing else wants, or as usual again.
pub fn run_when_idle(thread: i32, only_when_idle: bool) {
    // It works at either policy, so a refusal costs nothing.
    let _ =
        set_policy(thread, if only_when_idle { libc::SCHED_IDLE } else { libc::SCHED_OTHER }, 0);
}

#[allow(unsafe_code, reason = "nix has no call that sets a thread's policy")]
fn set_policy(thread: i32, policy: i32, priority: u8) -> nix::Result<()> {
    // The kernel's `sched_param` is the priority alone. Unlike glibc, musl does not wrap this call.
    let priority = libc::c_int::from(priority);
    // SAFETY: the kernel only reads the integer, which outlives the call.
    let result = unsafe { libc::syscall(libc::SYS_sched_setscheduler, thread, policy, &priority) };
    Errno::result(result).map(drop)
}

/// Gives freed memory back to the system. glibc would keep the most that each thread ever used.
#[allow(unsafe_code, reason = "nix has no call for it")]
pub fn return_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and releases only pages that hold no allocation.
    unsafe {
        libc::malloc_trim(0);
    }
}
