//! The events whose texts are taken apart into the fields that the kernel's own formats have.
//!
//! The patterns follow `include/trace/events`. Optional parts are those that some kernels lack.
//! Where there is a further pattern, it is what `trace-cmd report` prints, by a plugin or with `-R`.

/// A system, the names of events, and their patterns.
type Known = (&'static str, &'static str, &'static [&'static str]);

/// The answers about scheduling rest on these, so one that fits no pattern is unreadable.
pub(super) const ESSENTIAL: [&str; 4] =
    ["sched_switch", "sched_waking", "sched_wakeup", "sched_wakeup_new"];

const TIMERLAT: &str = "#{seqnum:u} context {context:context} timer_latency {timer_latency:lu} ns";
const HWLAT: &str = "#{seqnum:u} inner/outer(us): {duration:lu}/{outer_duration:lu} \
    ts:{tv_sec:ld}.{tv_nsec:ld}<? count:{count:u}?><? nmi-total:{nmi_total_ts:lu}?><? nmi-count:{nmi_count:u}?>";

/// The tracers' own events, which the kernel prints without a name.
pub(super) const UNNAMED: &[(&str, &str)] = &[
    ("timerlat", TIMERLAT),
    ("hwlat", HWLAT),
    (
        "osnoise",
        "{runtime:lu} {noise:lu} {_:u}.{_:u} {max_sample:lu} {hw_count:u} {nmi_count:u} \
         {irq_count:u} {softirq_count:u} {thread_count:u}",
    ),
    ("raw_data", "# {id:x} buf:{buf:s}"),
    (
        "wakeup",
        "{prev_pid:u}:<? ?>{prev_prio:d}:{prev_state:state} + [{next_cpu:u}] {next_pid:u}:{_:s}",
    ),
    (
        "context_switch",
        "{prev_pid:u}:<? ?>{prev_prio:d}:{prev_state:state} ==> [{next_cpu:u}] {next_pid:u}:{_:s}",
    ),
];

#[rustfmt::skip]
pub(super) const KNOWN: &[Known] = &[
    ("sched", "sched_switch", &[
        "prev_comm={prev_comm:comm} prev_pid={prev_pid:d} prev_prio={prev_prio:d} prev_state={prev_state:state} \
         <?==> ?>next_comm={next_comm:comm} next_pid={next_pid:d} next_prio={next_prio:d}",
        "{prev_comm:comm}:{prev_pid:d} [{prev_prio:d}] {prev_state:state} ==> \
         {next_comm:comm}:{next_pid:d} [{next_prio:d}]",
    ]),
    ("sched", "sched_waking sched_wakeup sched_wakeup_new", &[
        "comm={comm:comm} pid={pid:d} prio={prio:d}<? success={success:d}?> target_cpu={target_cpu:d}",
        "{comm:comm}:{pid:d} [{prio:d}]<? success={success:d}?> CPU:{target_cpu:d}",
        "{comm:comm}:{pid:d} [{prio:d}]<CANT FIND FIELD success> CPU:{target_cpu:d}",
    ]),
    ("sched", "sched_migrate_task", &[
        "comm={comm:s} pid={pid:d} prio={prio:d} orig_cpu={orig_cpu:d} dest_cpu={dest_cpu:d}",
    ]),
    ("sched", "sched_process_free sched_process_exit sched_process_wait sched_wait_task", &[
        "comm={comm:s} pid={pid:d} prio={prio:d}<? group_dead={group_dead:bool}?>",
    ]),
    ("sched", "sched_process_fork", &[
        "comm={parent_comm:s} pid={parent_pid:d} child_comm={child_comm:s} child_pid={child_pid:d}",
    ]),
    ("sched", "sched_process_exec", &["filename={filename:s} pid={pid:d} old_pid={old_pid:d}"]),
    ("sched", "sched_stat_runtime", &[
        "comm={comm:s} pid={pid:d} runtime={runtime:lu} [ns]<? vruntime={vruntime:lu} [ns]?>",
    ]),
    ("sched", "sched_stat_wait sched_stat_sleep sched_stat_iowait sched_stat_blocked", &[
        "comm={comm:s} pid={pid:d} delay={delay:lu} [ns]",
    ]),
    ("sched", "sched_pi_setprio", &["comm={comm:s} pid={pid:d} oldprio={oldprio:d} newprio={newprio:d}"]),
    ("sched", "sched_blocked_reason", &["pid={pid:d} iowait={io_wait:u} caller={caller:symbol}"]),
    ("task", "task_newtask", &[
        "pid={pid:d} comm={comm:s} clone_flags={clone_flags:x} oom_score_adj={oom_score_adj:d}",
    ]),
    ("task", "task_rename", &[
        "<?pid={pid:d} ?>oldcomm={oldcomm:s} newcomm={newcomm:s} oom_score_adj={oom_score_adj:d}",
    ]),
    ("signal", "signal_generate", &[
        "sig={sig:d} errno={errno:d} code={code:d} comm={comm:s} pid={pid:d} grp={group:d} res={result:d}",
    ]),
    ("signal", "signal_deliver", &[
        "sig={sig:d} errno={errno:d} code={code:d} sa_handler={sa_handler:x} sa_flags={sa_flags:x}",
    ]),

    ("irq", "irq_handler_entry", &["irq={irq:d} name={name:s}"]),
    ("irq", "irq_handler_exit", &["irq={irq:d} ret={ret:irq_result}"]),
    ("irq", "softirq_entry softirq_exit softirq_raise", &["vec={vec:u}<? [action={_:s}]?>"]),
    ("irq", "tasklet_entry tasklet_exit", &["tasklet={tasklet:symbol} function={func:symbol}"]),
    (
        "irq_vectors",
        "local_timer_entry local_timer_exit reschedule_entry reschedule_exit call_function_entry \
         call_function_exit call_function_single_entry call_function_single_exit irq_work_entry \
         irq_work_exit x86_platform_ipi_entry x86_platform_ipi_exit spurious_apic_entry \
         spurious_apic_exit error_apic_entry error_apic_exit thermal_apic_entry thermal_apic_exit \
         threshold_apic_entry threshold_apic_exit deferred_error_apic_entry deferred_error_apic_exit",
        &["vector={vector:d}"],
    ),
    ("ipi", "ipi_entry ipi_exit", &["({reason:s})"]),
    ("ipi", "ipi_raise", &["target_mask={target_cpus:s} ({reason:s})"]),
    ("ipi", "ipi_send_cpu", &["cpu={cpu:u} callsite={callsite:symbol} callback={callback:symbol}"]),
    ("preemptirq", "irq_disable irq_enable preempt_disable preempt_enable", &[
        "caller={caller_offs:symbol} parent={parent_offs:symbol}",
        "caller={caller_offs:symbol} parent=<? ?>{parent_offs:x}",
    ]),
    ("exceptions", "page_fault_user page_fault_kernel", &[
        "address={address:symbol} ip={ip:symbol} error_code={error_code:x}",
    ]),

    ("timer", "timer_init timer_cancel timer_expire_exit", &["timer=<? ?>{timer:x}"]),
    ("timer", "timer_start", &[
        "timer={timer:x} function={function:symbol} expires={expires:lu} [timeout={now:before}]\
         <? bucket_expiry={bucket_expiry:lu}?> cpu={flags:u} idx={flags:u*4194304} flags={flags:timer_flags}",
        "timer={timer:x} function={function:symbol} expires={expires:lu} [timeout={now:before}]\
         <? flags={flags:u}?>",
    ]),
    ("timer", "timer_expire_entry", &[
        "timer={timer:x} function={function:symbol} now={now:lu}<? baseclk={baseclk:lu}?>",
    ]),
    ("timer", "hrtimer_init hrtimer_setup", &["hrtimer={hrtimer:x} clockid={clockid:clock} mode={mode:mode}"]),
    ("timer", "hrtimer_start", &[
        "hrtimer={hrtimer:x} function={function:symbol} expires={expires:ld} softexpires={softexpires:ld}\
         <? mode={mode:mode}?><? was_armed={was_armed:u}?>",
    ]),
    ("timer", "hrtimer_expire_entry", &[
        "hrtimer={hrtimer:x} function={function:symbol} now={now:ld}",
        "hrtimer={hrtimer:x} now={now:ld} function={function:symbol}",
    ]),
    ("timer", "hrtimer_cancel hrtimer_expire_exit", &["hrtimer=<? ?>{hrtimer:x}"]),
    ("timer", "tick_stop", &["success={success:d} dependency={dependency:tick_dependency}"]),
    ("timer", "itimer_expire", &["which={which:d} pid={pid:d} now={now:lu}"]),
    ("timer", "itimer_state", &[
        "which={which:d} expires={expires:lu} it_value={value_sec:ld}.{value_nsec:ld*1000} \
         it_interval={interval_sec:ld}.{interval_nsec:ld*1000}",
    ]),

    ("raw_syscalls", "sys_enter", &["NR {id:ld} ({args:arguments})"]),
    ("raw_syscalls", "sys_exit", &["NR {id:ld} = {ret:ld}"]),

    ("block", "block_rq_insert block_rq_issue block_rq_merge block_io_start block_io_done", &[
        "{dev:u*1048576},{dev:u} {rwbs:s} {bytes:u} ({cmd:s}) {sector:lu} + {nr_sector:u}\
         <? {ioprio:io_class*8192},{ioprio:u*8},{ioprio:u}?> [{comm:s}]",
    ]),
    ("block", "block_rq_complete block_rq_error", &[
        "{dev:u*1048576},{dev:u} {rwbs:s} ({cmd:s}) {sector:lu} + {nr_sector:u}\
         <? {ioprio:io_class*8192},{ioprio:u*8},{ioprio:u}?> [{error:d}]",
    ]),
    ("block", "block_rq_requeue", &[
        "{dev:u*1048576},{dev:u} {rwbs:s} ({cmd:s}) {sector:lu} + {nr_sector:u}\
         <? {ioprio:io_class*8192},{ioprio:u*8},{ioprio:u}?> [{_:d}]",
    ]),
    ("block", "block_bio_queue block_getrq block_bio_bounce block_bio_backmerge block_bio_frontmerge", &[
        "{dev:u*1048576},{dev:u} {rwbs:s} {sector:lu} + {nr_sector:u} [{comm:s}]",
    ]),
    ("block", "block_bio_complete", &[
        "{dev:u*1048576},{dev:u} {rwbs:s} {sector:lu} + {nr_sector:u} [{error:d}]",
    ]),
    ("block", "block_split", &["{dev:u*1048576},{dev:u} {rwbs:s} {sector:lu} / {new_sector:lu} [{comm:s}]"]),
    ("block", "block_bio_remap block_rq_remap", &[
        "{dev:u*1048576},{dev:u} {rwbs:s} {sector:lu} + {nr_sector:u} \
         <- ({old_dev:u*1048576},{old_dev:u}) {old_sector:lu}<? {nr_bios:u}?>",
    ]),
    ("block", "block_touch_buffer block_dirty_buffer", &[
        "{dev:u*1048576},{dev:u} sector={sector:lu} size={size:lu}",
    ]),
    ("block", "block_plug", &["[{comm:s}]"]),
    ("block", "block_unplug", &["[{comm:s}] {nr_rq:d}"]),

    ("workqueue", "workqueue_queue_work", &[
        "work struct={work:x} function={function:symbol} workqueue={workqueue:s} req_cpu={req_cpu:d} cpu={cpu:d}",
    ]),
    ("workqueue", "workqueue_activate_work", &["work struct {work:x}<? function={function:symbol}?>"]),
    ("workqueue", "workqueue_execute_start workqueue_execute_end", &[
        "work struct {work:x}<?: function {function:symbol}?>",
    ]),

    ("power", "cpu_idle cpu_frequency", &["state={state:u} cpu_id={cpu_id:u}"]),
    ("power", "cpu_frequency_limits", &["min={min_freq:u} max={max_freq:u} cpu_id={cpu_id:u}"]),
    ("power", "clock_enable clock_disable clock_set_rate", &["{name:s} state={state:lu} cpu_id={cpu_id:lu}"]),
    ("power", "suspend_resume", &["{action:s}[{val:d}] {start:bool}"]),
    ("lock", "contention_begin", &["{lock_addr:x} (flags={flags:s})"]),
    ("lock", "contention_end", &["{lock_addr:x} (ret={ret:d})"]),
    ("tlb", "tlb_flush", &["pages:{pages:ld} reason:{_:s} ({reason:d})", "pages={pages:ld} reason={_:s} ({reason:d})"]),
    ("printk", "console", &["{msg:s}"]),

    ("osnoise", "thread_noise", &[
        "{comm:s}:{pid:d} start {start:lu*1000000000}.{start:lu} duration {duration:lu} ns",
    ]),
    ("osnoise", "softirq_noise", &[
        "{_:s}:{vector:d} start {start:lu*1000000000}.{start:lu} duration {duration:lu} ns",
    ]),
    ("osnoise", "irq_noise", &[
        "{desc:s}:{vector:d} start {start:lu*1000000000}.{start:lu} duration {duration:lu} ns",
    ]),
    ("osnoise", "nmi_noise sample_threshold", &[
        "start {start:lu*1000000000}.{start:lu} duration {duration:lu} ns<? interference {interference:lu}?>",
    ]),
    ("ftrace", "timerlat", &[TIMERLAT, "seq:{seqnum:u} context:{context:d} timer_latency:{timer_latency:lu}"]),
    ("ftrace", "hwlat", &[
        HWLAT,
        "cnt:{seqnum:u} ts:{tv_sec:ld}.{tv_nsec:ld} inner:{duration:lu} outer:{outer_duration:lu}\
         <? count:{count:u}?> nmi-ts:{nmi_total_ts:lu} nmi-count:{nmi_count:u}",
    ]),
    ("ftrace", "osnoise", &[
        "runtime={runtime:lu}us noise={noise:lu}us available={_:s} max_sample={max_sample:lu}us \
         hw={hw_count:u} nmi={nmi_count:u} irq={irq_count:u} softirq={softirq_count:u} thread={thread_count:u}",
        "noise:{noise:lu} max_sample:{max_sample:lu} hw:{hw_count:u} nmi:{nmi_count:u} irq:{irq_count:u} \
         softirq:{softirq_count:u} thread:{thread_count:u}",
    ]),
];

/// The text does not name an event's system, but most events of these start with it.
/// kvm is left out, since trace-cmd would look for the fields of its events.
const SYSTEMS_BY_PREFIX: &str = "binder block btrfs cgroup clk drm ext4 f2fs gpio i2c i915 io_uring \
    iommu ipi jbd2 mmc module napi net nfs nvme rcu regmap regulator rpm sched scsi spi task tcp \
    timer workqueue writeback xdp xfs";
pub(super) const KMEM_EVENTS: [&str; 6] = [
    "kmalloc",
    "kfree",
    "kmalloc_node",
    "kmem_cache_alloc",
    "kmem_cache_alloc_node",
    "kmem_cache_free",
];
/// The system of any other event.
const UNKNOWN_SYSTEM: &str = "text";

/// The system and the patterns of an event.
pub(super) fn look_up(name: &str) -> (&'static str, &'static [&'static str]) {
    let known = KNOWN.iter().find(|(_, names, _)| names.split(' ').any(|known| known == name));
    if let Some((system, _, patterns)) = known {
        return (system, patterns);
    }
    let is_prefix =
        |system: &&str| name.strip_prefix(system).is_some_and(|rest| rest.starts_with('_'));
    let system = match name {
        _ if name.starts_with("sys_enter_") || name.starts_with("sys_exit_") => "syscalls",
        _ if KMEM_EVENTS.contains(&name) => "kmem",
        _ => SYSTEMS_BY_PREFIX.split(' ').find(is_prefix).unwrap_or(UNKNOWN_SYSTEM),
    };
    (system, &[])
}
