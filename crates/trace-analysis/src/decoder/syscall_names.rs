//! Names for the numbers in `raw_syscalls`, of the calls in which a thread commonly waits.

use trace_format::Metadata;
use trace_format::format::WordSize;

const NONE: u16 = u16::MAX;
const NUMBERS: u16 = 1024;

/// Each call's number on x86-64, arm64 and RISC-V, 32-bit ARM, and i386.
const CALLS: &[(&str, [u16; 4])] = &[
    ("read", [0, 63, 3, 3]),
    ("write", [1, 64, 4, 4]),
    ("openat", [257, 56, 322, 295]),
    ("close", [3, 57, 6, 6]),
    ("poll", [7, NONE, 168, 168]),
    ("ppoll", [271, 73, 336, 309]),
    ("select", [23, NONE, NONE, 82]),
    ("pselect6", [270, 72, 335, 308]),
    ("ioctl", [16, 29, 54, 54]),
    ("pread64", [17, 67, 180, 180]),
    ("pwrite64", [18, 68, 181, 181]),
    ("readv", [19, 65, 145, 145]),
    ("writev", [20, 66, 146, 146]),
    ("mmap", [9, 222, NONE, 90]),
    ("munmap", [11, 215, 91, 91]),
    ("msync", [26, 227, 144, 144]),
    ("sched_yield", [24, 124, 158, 158]),
    ("pause", [34, NONE, 29, 29]),
    ("nanosleep", [35, 101, 162, 162]),
    ("clock_nanosleep", [230, 115, 265, 267]),
    ("clock_nanosleep_time64", [NONE, NONE, 407, 407]),
    ("futex", [202, 98, 240, 240]),
    ("futex_time64", [NONE, NONE, 422, 422]),
    ("futex_waitv", [449, 449, 449, 449]),
    ("connect", [42, 203, 283, 362]),
    ("accept", [43, 202, 285, NONE]),
    ("accept4", [288, 242, 366, 364]),
    ("sendto", [44, 206, 290, 369]),
    ("recvfrom", [45, 207, 292, 371]),
    ("sendmsg", [46, 211, 296, 370]),
    ("recvmsg", [47, 212, 297, 372]),
    ("clone", [56, 220, 120, 120]),
    ("execve", [59, 221, 11, 11]),
    ("wait4", [61, 260, 114, 114]),
    ("waitid", [247, 95, 280, 284]),
    ("flock", [73, 32, 143, 143]),
    ("fcntl", [72, 25, 55, 55]),
    ("fsync", [74, 82, 118, 118]),
    ("fdatasync", [75, 83, 148, 148]),
    ("sync", [162, 81, 36, 36]),
    ("epoll_wait", [232, NONE, 252, 256]),
    ("epoll_pwait", [281, 22, 346, 319]),
    ("rt_sigtimedwait", [128, 137, 177, 177]),
    ("rt_sigsuspend", [130, 133, 179, 179]),
    ("semop", [65, 193, 298, NONE]),
    ("msgrcv", [70, 188, 302, 401]),
    ("mq_timedreceive", [243, 183, 277, 280]),
    ("io_getevents", [208, 4, 245, 247]),
    ("io_uring_enter", [426, 426, 426, 426]),
    ("getrandom", [318, 278, 384, 355]),
    ("splice", [275, 76, 340, 313]),
];

/// The name of each number on the traced machine: `read`, or `syscall 39`.
pub(super) fn table(metadata: &Metadata) -> Vec<String> {
    let mut names: Vec<_> = (0..NUMBERS).map(|number| format!("syscall {number}")).collect();
    let Some(column) = column(metadata) else { return names };
    for (name, numbers) in CALLS {
        if let Some(slot) = names.get_mut(usize::from(numbers[column])) {
            *slot = (*name).to_owned();
        }
    }
    names
}

/// Older files do not say what machine recorded them, but its symbols do.
fn column(metadata: &Metadata) -> Option<usize> {
    let machine = metadata.uname().and_then(|uname| uname.split_whitespace().last()).unwrap_or("");
    let is = |prefixes: &[&str], symbol| {
        prefixes.iter().any(|prefix| machine.starts_with(prefix))
            || metadata.symbols().address_of(symbol).is_some()
    };
    match metadata.abi().word_size {
        WordSize::Bits64 if is(&["x86_64"], "entry_SYSCALL_64") => Some(0),
        WordSize::Bits64 if is(&["aarch64", "riscv64"], "el0_svc") => Some(1),
        WordSize::Bits32 if is(&["arm"], "vector_swi") => Some(2),
        WordSize::Bits32 if is(&["i386", "i686"], "entry_INT80_32") => Some(3),
        _ => None,
    }
}
