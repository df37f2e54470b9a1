//! Tells a lock from the other things that are built on futexes, and its user from its library.

use super::events::operation::{LOCK_PI, LOCK_PI2, WAIT, WAIT_BITSET, WAIT_REQUEUE_PI};
use crate::causes::Name;

/// A library's own frames are among this many, inlined ones included.
const LIBRARY_FRAMES: usize = 8;
/// What a mutex of glibc or Rust holds while it has waiters.
const CONTENDED: u32 = 2;
/// Below this, a shared futex's value is more likely a state than a thread's id.
const LOWEST_THREAD_ID: u32 = 4;

/// Parts of the names of the functions that wait, in the libraries of C, C++, Rust and Go.
const SIGNS: &[(&str, LockKind)] = &[
    ("pthread_cond_", LockKind::Condition),
    ("Condvar", LockKind::Condition),
    ("condition_variable", LockKind::Condition),
    ("pthread_join", LockKind::Join),
    ("join_np", LockKind::Join),
    ("pthread_clockjoin", LockKind::Join),
    ("thread::join", LockKind::Join),
    ("Thread::join", LockKind::Join),
    ("sem_wait", LockKind::Semaphore),
    ("sem_timedwait", LockKind::Semaphore),
    ("sem_clockwait", LockKind::Semaphore),
    ("pthread_barrier", LockKind::Barrier),
    // A parked thread waits on a futex of its own, whatever it waits for.
    ("Parker", LockKind::Futex),
    ("pthread_rwlock", LockKind::RwLock),
    ("RwLock", LockKind::RwLock),
    ("lll_lock_wait", LockKind::Mutex),
    ("pthread_mutex", LockKind::Mutex),
    ("Mutex", LockKind::Mutex),
    ("runtime.lock2", LockKind::Mutex),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LockKind {
    Mutex,
    RwLock,
    /// A mutex with priority inheritance.
    PiMutex,
    Condition,
    Semaphore,
    Barrier,
    Join,
    /// Nothing tells what the futex is for.
    Futex,
    /// With the kernel's word for it.
    Kernel(&'static str),
}

impl LockKind {
    /// Whether a wait means that another thread is in the way, rather than that there is no work.
    pub fn is_lock(self) -> bool {
        matches!(self, Self::Mutex | Self::RwLock | Self::PiMutex | Self::Kernel(_))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Mutex => "mutex",
            Self::RwLock => "rwlock",
            Self::PiMutex => "PI mutex",
            Self::Condition => "condition",
            Self::Semaphore => "semaphore",
            Self::Barrier => "barrier",
            Self::Join => "join",
            Self::Futex => "futex",
            Self::Kernel(name) => name,
        }
    }
}

/// What the event that begins a wait says of the lock.
#[derive(Clone, Copy)]
pub(super) enum Clues {
    Futex { operation: u64, value: u32, is_private: bool },
    Kernel { flags: u64 },
}

impl Clues {
    pub(super) fn is_kernel(self) -> bool {
        matches!(self, Self::Kernel { .. })
    }

    /// `functions` are the waiter's, innermost first.
    pub(super) fn kind(self, functions: &[Name]) -> LockKind {
        let (operation, value, is_private) = match self {
            Self::Futex { operation, value, is_private } => (operation, value, is_private),
            Self::Kernel { flags } => return LockKind::Kernel(kernel_kind(flags)),
        };
        let sign = |function: &Name| SIGNS.iter().find(|(part, _)| function.contains(part));
        let named = functions.iter().take(LIBRARY_FRAMES).find_map(sign).map(|&(_, kind)| kind);
        match (operation, named) {
            (LOCK_PI | LOCK_PI2, _) => LockKind::PiMutex,
            (WAIT_REQUEUE_PI, _) => LockKind::Condition,
            // A waiter for a condition takes its mutex again, in a function that glibc does not export.
            (WAIT, None | Some(LockKind::Condition)) if value == CONTENDED => LockKind::Mutex,
            (_, Some(kind)) => kind,
            // The kernel clears a thread's id when it ends, and wakes that futex as a shared one.
            (WAIT_BITSET, None) if !is_private && value >= LOWEST_THREAD_ID => LockKind::Join,
            _ => LockKind::Futex,
        }
    }
}

/// The innermost function that is not part of locking itself.
pub fn user_of_lock<'a>(functions: impl IntoIterator<Item = &'a Name>) -> Option<&'a str> {
    const STARTS: &[&str] = &[
        "[",
        "0x",
        "std::",
        "core::",
        "runtime.",
        "sync.",
        "syscall",
        "down",
        "up_",
        "rt_",
        "raw_",
        "queued_",
        "percpu_",
        "try_to_wake",
        "wake_",
        "default_wake",
    ];
    const PARTS: &[&str] = &[
        "futex", "pthread", "gthread", "lll_", "mutex", "Mutex", "rwsem", "spin_", "sem_wait",
        "cancel",
    ];
    const ROOTS: &[&str] = &["start_thread", "clone", "clone3", "_start"];
    let is_locking = |name: &str| {
        let name = name.trim_start_matches(['_', '<']);
        name == "up"
            || STARTS.iter().any(|start| name.starts_with(start))
            || PARTS.iter().any(|part| name.contains(part))
    };
    let is_root = |name: &str| ROOTS.contains(&name) || name.starts_with("__libc_start");
    functions
        .into_iter()
        .map(|name| &**name)
        .find(|name| !is_locking(name))
        .filter(|name| !is_root(name))
}

/// By the flags `LCB_F_*`.
fn kernel_kind(flags: u64) -> &'static str {
    let [spins, reads, writes, is_real_time, is_per_cpu, is_mutex] =
        [0, 1, 2, 3, 4, 5].map(|bit| flags >> bit & 1 == 1);
    match () {
        () if is_mutex => "kernel mutex",
        () if is_per_cpu => "kernel percpu-rwsem",
        () if spins && (reads || writes) => "kernel rwlock",
        () if spins => "kernel spinlock",
        () if reads || writes => "kernel rwsem",
        () if is_real_time => "kernel rt-mutex",
        () => "kernel semaphore",
    }
}
