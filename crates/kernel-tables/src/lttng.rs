//! LTTng's names for the kernel's events and their fields, in both directions.

/// How a name of LTTng's starts, the kernel's system, and how the kernel's name starts.
/// The first match counts. LTTng added most prefixes in 2.7, so both forms are here.
const PREFIXES: &[(&str, &str, &str)] = &[
    ("syscall_entry_", "syscalls", "sys_enter_"),
    ("syscall_exit_", "syscalls", "sys_exit_"),
    ("compat_syscall_entry_", "syscalls", "sys_enter_"),
    ("compat_syscall_exit_", "syscalls", "sys_exit_"),
    ("compat_sys_", "syscalls", "sys_enter_"),
    ("exit_syscall", "raw_syscalls", "sys_exit"),
    ("sys_", "raw_syscalls", "sys_"),
    ("irq_softirq_", "irq", "softirq_"),
    ("irq_tasklet_", "irq", "tasklet_"),
    ("softirq_", "irq", "softirq_"),
    ("x86_irq_vectors_", "irq_vectors", ""),
    ("x86_exceptions_", "exceptions", ""),
    ("preemptirq_", "preemptirq", ""),
    ("timer_hrtimer_", "timer", "hrtimer_"),
    ("timer_itimer_", "timer", "itimer_"),
    ("hrtimer_", "timer", "hrtimer_"),
    ("itimer_", "timer", "itimer_"),
    ("power_domain_", "power", "power_domain_"),
    ("power_", "power", ""),
    ("cpu_", "power", "cpu_"),
    ("kmem_cache_", "kmem", "kmem_cache_"),
    ("kmem_", "kmem", ""),
    ("mm_vmscan_", "vmscan", "mm_vmscan_"),
    ("net_if_", "net", "netif_"),
    ("skb_kfree", "skb", "kfree_skb"),
    ("skb_consume", "skb", "consume_skb"),
    ("printk_console", "printk", "console"),
    ("lttng_statedump_", "lttng_statedump", "lttng_statedump_"),
    // tcmd's own export gives these no prefix.
    ("irq_disable", "preemptirq", "irq_disable"),
    ("irq_enable", "preemptirq", "irq_enable"),
    ("preempt_", "preemptirq", "preempt_"),
];

/// The system and name of a kernel event. Before 2.6, LTTng called the entry to `read` `sys_read`.
pub fn kernel_event(name: &str, is_before_2_6: bool) -> (&str, String) {
    let old_calls = is_before_2_6.then_some(&("sys_", "syscalls", "sys_enter_"));
    let renamed = old_calls.into_iter().chain(PREFIXES).find_map(|(prefix, system, start)| {
        Some((*system, format!("{start}{}", name.strip_prefix(prefix)?)))
    });
    renamed.unwrap_or_else(|| (name.split('_').next().unwrap_or(name), name.to_owned()))
}

/// Whether some version of LTTng gives the name `typed` to the kernel's event `system:name`.
pub fn is_name_of(typed: &str, system: &str, name: &str) -> bool {
    // Today this is the return from any call, and no longer the entry to `exit`.
    let may_be_old = typed != "sys_exit";
    [false, may_be_old]
        .into_iter()
        .any(|is_old| kernel_event(typed, is_old) == (system, name.to_owned()))
}

/// The kernel's name for a field of a `sched` event that LTTng calls `tid`, `prev_tid` and so on.
pub fn kernel_field(system: &str, name: &str) -> Option<String> {
    let stem = name.strip_suffix("tid").filter(|stem| stem.is_empty() || stem.ends_with('_'))?;
    (system == "sched").then(|| format!("{stem}pid"))
}

/// Systems whose events LTTng prefixes, unless they begin so already.
const PREFIXED_SYSTEMS: &[(&str, &str)] = &[
    ("irq", "irq_"),
    ("irq_vectors", "x86_irq_vectors_"),
    ("exceptions", "x86_exceptions_"),
    ("kmem", "kmem_"),
    ("power", "power_"),
    ("timer", "timer_"),
];

/// The name that Trace Compass's analyses look for.
pub fn event(system: &str, name: &str) -> String {
    if system == "syscalls" {
        return name.replacen("sys_enter_", "syscall_entry_", 1).replacen(
            "sys_exit_",
            "syscall_exit_",
            1,
        );
    }
    match PREFIXED_SYSTEMS.iter().find(|(prefixed, _)| *prefixed == system) {
        Some((_, prefix)) if !name.starts_with(prefix) => format!("{prefix}{name}"),
        _ => name.to_owned(),
    }
}

/// What the scheduler's events call a pid is a thread's id.
pub fn field(system: &str, name: &str) -> String {
    match name.strip_suffix("pid") {
        Some(stem) if system == "sched" && (stem.is_empty() || stem.ends_with('_')) => {
            format!("{stem}tid")
        }
        _ => name.to_owned(),
    }
}
