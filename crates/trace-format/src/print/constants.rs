//! Enumerators that kernels leave as bare names in their print formats.
//!
//! Only names whose value is the same in every kernel belong here: a wrong
//! name is worse than the number that shows without one.

/// Names that count up from the given value.
#[rustfmt::skip]
const SEQUENCES: &[(i64, &str)] = &[
    (0, "false true"),
    (0, "HI_SOFTIRQ TIMER_SOFTIRQ NET_TX_SOFTIRQ NET_RX_SOFTIRQ BLOCK_SOFTIRQ IRQ_POLL_SOFTIRQ \
         TASKLET_SOFTIRQ SCHED_SOFTIRQ HRTIMER_SOFTIRQ RCU_SOFTIRQ"),
    (5, "BLOCK_IOPOLL_SOFTIRQ"),
    (0, "HRTIMER_NORESTART HRTIMER_RESTART"),
    (0, "IOPRIO_CLASS_NONE IOPRIO_CLASS_RT IOPRIO_CLASS_BE IOPRIO_CLASS_IDLE"),
    (7, "IOPRIO_CLASS_INVALID"),
    (0, "DUMP_PREFIX_NONE DUMP_PREFIX_ADDRESS DUMP_PREFIX_OFFSET"),
    (0, "ES_WRITTEN_B ES_UNWRITTEN_B ES_DELAYED_B ES_HOLE_B ES_REFERENCED_B"),
    (0, "MIGRATE_ASYNC MIGRATE_SYNC_LIGHT MIGRATE_SYNC"),
    (0, "MR_COMPACTION MR_MEMORY_FAILURE MR_MEMORY_HOTPLUG MR_SYSCALL MR_MEMPOLICY_MBIND"),
    (0, "PM_QOS_ADD_REQ PM_QOS_UPDATE_REQ PM_QOS_REMOVE_REQ"),
    (1, "PM_QOS_CPU_DMA_LATENCY PM_QOS_NETWORK_LATENCY PM_QOS_NETWORK_THROUGHPUT"),
    (0, "THERMAL_TRIP_ACTIVE THERMAL_TRIP_PASSIVE THERMAL_TRIP_HOT THERMAL_TRIP_CRITICAL"),
    (0, "SND_SOC_DAPM_DIR_IN SND_SOC_DAPM_DIR_OUT"),
    (0, "SWIOTLB_NORMAL SWIOTLB_FORCE SWIOTLB_NO_FORCE"),
    (1, "TCP_ESTABLISHED TCP_SYN_SENT TCP_SYN_RECV TCP_FIN_WAIT1 TCP_FIN_WAIT2 TCP_TIME_WAIT \
         TCP_CLOSE TCP_CLOSE_WAIT TCP_LAST_ACK TCP_LISTEN TCP_CLOSING TCP_NEW_SYN_RECV"),
    (0, "HSM_ST_IDLE HSM_ST_FIRST HSM_ST HSM_ST_LAST HSM_ST_ERR"),
];

/// Names with a common prefix, each with its value in hex.
#[rustfmt::skip]
const FAMILIES: &[(&str, &str)] = &[
    ("HRTIMER_MODE_", "ABS=0 REL=1 ABS_PINNED=2 REL_PINNED=3 ABS_SOFT=4 REL_SOFT=5 \
        ABS_PINNED_SOFT=6 REL_PINNED_SOFT=7 ABS_HARD=8 REL_HARD=9 ABS_PINNED_HARD=a \
        REL_PINNED_HARD=b"),
    ("VMSCAN_THROTTLE_", "WRITEBACK=0 ISOLATED=1 NOPROGRESS=2 CONGESTED=3"),
    ("FAULT_FLAG_", "WRITE=1 MKWRITE=2 ALLOW_RETRY=4 RETRY_NOWAIT=8 KILLABLE=10 TRIED=20 USER=40 \
        REMOTE=80 INSTRUCTION=100 INTERRUPTIBLE=200"),
    ("VM_FAULT_", "OOM=1 SIGBUS=2 MAJOR=4 WRITE=8 HWPOISON=10 HWPOISON_LARGE=20 SIGSEGV=40 \
        NOPAGE=100 LOCKED=200 RETRY=400 FALLBACK=800 DONE_COW=1000 NEEDDSYNC=2000 COMPLETED=4000"),
    ("SCSI_PROT_", "NORMAL=0 READ_INSERT=1 WRITE_STRIP=2 READ_STRIP=3 WRITE_INSERT=4 READ_PASS=5 \
        WRITE_PASS=6"),
    ("DID_", "OK=0 NO_CONNECT=1 BUS_BUSY=2 TIME_OUT=3 BAD_TARGET=4 ABORT=5 PARITY=6 ERROR=7 \
        RESET=8 BAD_INTR=9 PASSTHROUGH=a SOFT_ERROR=b IMM_RETRY=c REQUEUE=d \
        TRANSPORT_DISRUPTED=e TRANSPORT_FAILFAST=f"),
    ("SAM_STAT_", "GOOD=0 CHECK_CONDITION=2 CONDITION_MET=4 BUSY=8 INTERMEDIATE=10 \
        INTERMEDIATE_CONDITION_MET=14 RESERVATION_CONFLICT=18 COMMAND_TERMINATED=22 \
        TASK_SET_FULL=28 ACA_ACTIVE=30 TASK_ABORTED=40"),
    ("nvme_", "cmd_flush=0 cmd_write=1 cmd_read=2 cmd_write_uncor=4 cmd_compare=5 \
        cmd_write_zeroes=8 cmd_dsm=9 cmd_verify=c cmd_zone_mgmt_send=79 cmd_zone_mgmt_recv=7a \
        cmd_zone_append=7d fabrics_command=7f"),
    ("ATA_CMD_", "NOP=0 DSM=6 PIO_READ=20 PIO_READ_EXT=24 READ_EXT=25 READ_LOG_EXT=2f PIO_WRITE=30 \
        PIO_WRITE_EXT=34 WRITE_EXT=35 WRITE_FUA_EXT=3d WRITE_LOG_EXT=3f VERIFY=40 VERIFY_EXT=42 \
        READ_LOG_DMA_EXT=47 ZAC_MGMT_IN=4a FPDMA_READ=60 FPDMA_WRITE=61 NCQ_NON_DATA=63 \
        FPDMA_SEND=64 FPDMA_RECV=65 ZAC_MGMT_OUT=9f PACKET=a0 ID_ATAPI=a1 SMART=b0 READ=c8 \
        WRITE=ca STANDBYNOW1=e0 IDLEIMMEDIATE=e1 STANDBY=e2 IDLE=e3 CHK_POWER=e5 SLEEP=e6 \
        FLUSH=e7 FLUSH_EXT=ea ID_ATA=ec SET_FEATURES=ef"),
];

/// The error numbers from 1 on that all architectures share.
const ERRORS: &str = "EPERM ENOENT ESRCH EINTR EIO ENXIO E2BIG ENOEXEC EBADF ECHILD EAGAIN ENOMEM EACCES EFAULT \
    ENOTBLK EBUSY EEXIST EXDEV ENODEV ENOTDIR EISDIR EINVAL ENFILE EMFILE ENOTTY ETXTBSY EFBIG ENOSPC ESPIPE EROFS \
    EMLINK EPIPE EDOM ERANGE";

pub(super) fn value_of(name: &str) -> Option<i64> {
    let in_sequence = |&(first, names): &(i64, &str)| {
        names.split_ascii_whitespace().position(|known| known == name).map(|at| first + at as i64)
    };
    let in_family = |&(prefix, members): &(&str, &str)| {
        let member = name.strip_prefix(prefix)?;
        let value = members
            .split_ascii_whitespace()
            .find_map(|known| known.strip_prefix(member)?.strip_prefix('='));
        i64::from_str_radix(value?, 16).ok()
    };
    SEQUENCES.iter().find_map(in_sequence).or_else(|| FAMILIES.iter().find_map(in_family))
}

pub(super) fn errno_name(errno: u64) -> Option<&'static str> {
    ERRORS.split_ascii_whitespace().nth(usize::try_from(errno).ok()?.checked_sub(1)?)
}
