//! The names that LTTng gives the kernel's events, which Trace Compass's analyses look for.

/// Systems whose events LTTng prefixes, unless they begin so already.
const PREFIXES: &[(&str, &str)] = &[
    ("irq", "irq_"),
    ("irq_vectors", "x86_irq_vectors_"),
    ("exceptions", "x86_exceptions_"),
    ("kmem", "kmem_"),
    ("power", "power_"),
    ("timer", "timer_"),
];

pub fn event(system: &str, name: &str) -> String {
    if system == "syscalls" {
        return name.replacen("sys_enter_", "syscall_entry_", 1).replacen(
            "sys_exit_",
            "syscall_exit_",
            1,
        );
    }
    match PREFIXES.iter().find(|(prefixed, _)| *prefixed == system) {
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
