//! Writes made-up traces, in microseconds.

use tempfile::NamedTempFile;
use trace_format::synthetic::{FieldValue, TraceBuilder};
use trace_format::{Encoding, Lost};

const TEXT: u64 = 0xffff_ffff_8100_0000;
const FUNCTIONS: &[&str] = &[
    "_stext",
    "outer",
    "middle",
    "inner",
    "schedule",
    "finish_task_switch",
    "cpuidle_enter_state",
    "_etext",
];

const EVENTS: &[(&str, &str, &[&str])] = &[
    (
        "sched",
        "sched_switch",
        &[
            "char prev_comm[16]",
            "pid_t prev_pid",
            "int prev_prio",
            "long prev_state",
            "char next_comm[16]",
            "pid_t next_pid",
            "int next_prio",
        ],
    ),
    ("sched", "sched_waking", &["char comm[16]", "pid_t pid", "int prio", "int target_cpu"]),
    ("irq", "irq_handler_entry", &["int irq", "__data_loc char[] name"]),
    ("irq", "irq_handler_exit", &["int irq"]),
    ("irq", "softirq_entry", &["int vec"]),
    ("irq", "softirq_exit", &["int vec"]),
    ("syscalls", "sys_enter_futex", &[]),
    ("preemptirq", "irq_disable", &["int caller_offs", "int parent_offs"]),
    ("preemptirq", "irq_enable", &["int caller_offs", "int parent_offs"]),
    ("power", "cpu_idle", &["u32 state"]),
    ("ftrace", "funcgraph_entry", &["unsigned long func", "int depth"]),
    ("ftrace", "funcgraph_exit", &["unsigned long func", "int depth"]),
    ("ftrace", "hwlat", &["u64 duration", "u64 outer_duration"]),
    ("ftrace", "osnoise", &["u64 noise", "u64 max_sample"]),
    ("ftrace", "print", &["unsigned long ip", "char buf[32]"]),
    ("probe", "f", &["int id"]),
    ("probe", "f__return", &["int tag"]),
];

/// The thread whose time the tests ask about.
pub const LOOP: i32 = 10;
/// A real-time thread.
pub const HOG: i32 = 20;
pub const OTHER: i32 = 30;

pub struct Scene {
    builder: TraceBuilder,
    ids: Vec<u16>,
}

impl Scene {
    pub fn new() -> Self {
        let mut builder = TraceBuilder::new();
        for (index, name) in FUNCTIONS.iter().enumerate() {
            builder.symbol(TEXT + index as u64 * 0x100, name);
        }
        let ids = EVENTS
            .iter()
            .map(|(system, name, fields)| builder.event_type(system, name, fields, "\"\""))
            .collect();
        Self { builder, ids }
    }

    pub fn event(
        &mut self,
        cpu: u32,
        time_us: u64,
        pid: i32,
        name: &str,
        values: &[FieldValue],
    ) -> &mut Self {
        let index = EVENTS.iter().position(|event| event.1 == name).unwrap();
        self.builder.event(cpu, time_us * 1000, pid, self.ids[index], values);
        self
    }

    /// Whether the events from here on are written in a softirq.
    #[allow(dead_code, reason = "not every suite makes a softirq")]
    pub fn in_softirq(&mut self, is_in: bool) -> &mut Self {
        self.builder.flags(if is_in { 0x10 } else { 0 }, 0);
        self
    }

    pub fn probe(&mut self, cpu: u32, time_us: u64, pid: i32, name: &str) -> &mut Self {
        self.event(cpu, time_us, pid, name, &[0.into()])
    }

    pub fn switch(
        &mut self,
        cpu: u32,
        time_us: u64,
        previous: i32,
        state: i32,
        next: i32,
    ) -> &mut Self {
        let values =
            [task(previous).into(), vec![state.into()], task(next).into()].into_iter().flatten();
        self.event(cpu, time_us, previous, "sched_switch", &values.collect::<Vec<_>>())
    }

    pub fn wake(
        &mut self,
        cpu: u32,
        time_us: u64,
        waker: i32,
        woken: i32,
        old_cpu: i32,
    ) -> &mut Self {
        let [comm, pid, priority] = task(woken);
        self.event(cpu, time_us, waker, "sched_waking", &[comm, pid, priority, old_cpu.into()])
    }

    pub fn toggle(&mut self, time_us: u64, pid: i32, name: &str, function: &str) -> &mut Self {
        self.event(0, time_us, pid, name, &[(offset(function) + 4).into(), offset("outer").into()])
    }

    pub fn graph(
        &mut self,
        cpu: u32,
        time_us: u64,
        name: &str,
        function: &str,
        depth: i32,
    ) -> &mut Self {
        self.event(
            cpu,
            time_us,
            LOOP,
            &format!("funcgraph_{name}"),
            &[(TEXT + offset(function)).into(), depth.into()],
        )
    }

    /// Wakes `woken` under this name.
    pub fn wake_as(&mut self, time_us: u64, woken: i32, name: &str) -> &mut Self {
        self.event(
            0,
            time_us,
            LOOP,
            "sched_waking",
            &[name.into(), woken.into(), 120.into(), 0.into()],
        )
    }

    pub fn marker(&mut self, time_us: u64, text: &str) -> &mut Self {
        self.event(0, time_us, LOOP, "print", &[0.into(), text.into()])
    }

    pub fn lost(&mut self, cpu: u32) -> &mut Self {
        self.builder.lost(cpu, Lost::Unknown);
        self
    }

    pub fn note(&mut self, name: &str, text: String) -> &mut Self {
        self.builder.description.extras.notes.insert(name.to_owned(), text);
        self
    }

    pub fn file(&self) -> NamedTempFile {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, self.builder.bytes(Encoding::default())).unwrap();
        file
    }
}

fn offset(function: &str) -> u64 {
    FUNCTIONS.iter().position(|name| *name == function).unwrap() as u64 * 0x100
}

fn task(pid: i32) -> [FieldValue; 3] {
    let (comm, priority) = match pid {
        LOOP => ("loop", 120),
        HOG => ("hog", 49),
        OTHER => ("other\x1b[2J", 120),
        _ => ("swapper", 120),
    };
    [comm.into(), pid.into(), priority.into()]
}
