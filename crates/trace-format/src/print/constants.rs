//! Enumerators that kernels leave as bare names in their print formats.
//!
//! Only names whose value is the same in every kernel belong here: a wrong
//! name is worse than the number that shows without one.

/// Names that count up from the given value.
const SEQUENCES: &[(i64, &str)] = &[
    (0, "false true"),
    (
        0,
        "HI_SOFTIRQ TIMER_SOFTIRQ NET_TX_SOFTIRQ NET_RX_SOFTIRQ BLOCK_SOFTIRQ IRQ_POLL_SOFTIRQ TASKLET_SOFTIRQ \
         SCHED_SOFTIRQ HRTIMER_SOFTIRQ RCU_SOFTIRQ",
    ),
    (5, "BLOCK_IOPOLL_SOFTIRQ"),
    (0, "HRTIMER_NORESTART HRTIMER_RESTART"),
    (
        0,
        "HRTIMER_MODE_ABS HRTIMER_MODE_REL HRTIMER_MODE_ABS_PINNED HRTIMER_MODE_REL_PINNED HRTIMER_MODE_ABS_SOFT \
         HRTIMER_MODE_REL_SOFT HRTIMER_MODE_ABS_PINNED_SOFT HRTIMER_MODE_REL_PINNED_SOFT HRTIMER_MODE_ABS_HARD \
         HRTIMER_MODE_REL_HARD HRTIMER_MODE_ABS_PINNED_HARD HRTIMER_MODE_REL_PINNED_HARD",
    ),
    (0, "IOPRIO_CLASS_NONE IOPRIO_CLASS_RT IOPRIO_CLASS_BE IOPRIO_CLASS_IDLE"),
    (7, "IOPRIO_CLASS_INVALID"),
    (0, "DUMP_PREFIX_NONE DUMP_PREFIX_ADDRESS DUMP_PREFIX_OFFSET"),
];

/// The error numbers from 1 on that all architectures share.
const ERRORS: &str = "EPERM ENOENT ESRCH EINTR EIO ENXIO E2BIG ENOEXEC EBADF ECHILD EAGAIN ENOMEM EACCES EFAULT \
    ENOTBLK EBUSY EEXIST EXDEV ENODEV ENOTDIR EISDIR EINVAL ENFILE EMFILE ENOTTY ETXTBSY EFBIG ENOSPC ESPIPE EROFS \
    EMLINK EPIPE EDOM ERANGE";

pub(super) fn value_of(name: &str) -> Option<i64> {
    SEQUENCES.iter().find_map(|(first, names)| {
        names.split_ascii_whitespace().position(|known| known == name).map(|at| first + at as i64)
    })
}

pub(super) fn errno_name(errno: u64) -> Option<&'static str> {
    ERRORS.split_ascii_whitespace().nth(usize::try_from(errno).ok()?.checked_sub(1)?)
}
