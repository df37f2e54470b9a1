//! How the events of one CTF class become events of the kernel's kind.

use kernel_tables::lttng::{kernel_event, kernel_field};

use super::classes::{EventClass, EventClasses, Field, Scope, Type};
use super::tracer::{Tool, Tracer};
use crate::import::FieldType;

/// Bits of `common_flags`.
pub const IN_HARDIRQ: u8 = 0x08;
pub const IN_SOFTIRQ: u8 = 0x10;

/// Longer enumerations are printed as numbers.
const MOST_LABELS: usize = 256;

const STATE_LETTERS: &str = r#"(REC->prev_state & 0xff) ? __print_flags(REC->prev_state & 0xff, "|", { 0x01, "S" }, { 0x02, "D" }, { 0x04, "T" }, { 0x08, "t" }, { 0x10, "X" }, { 0x20, "Z" }, { 0x40, "P" }, { 0x80, "I" }) : "R", REC->prev_state & 0x100 ? "+" : """#;
const SOFTIRQ_NAMES: &str = r#"__print_symbolic(REC->vec, { 0, "HI" }, { 1, "TIMER" }, { 2, "NET_TX" }, { 3, "NET_RX" }, { 4, "BLOCK" }, { 5, "IRQ_POLL" }, { 6, "TASKLET" }, { 7, "SCHED" }, { 8, "HRTIMER" }, { 9, "RCU" })"#;

/// Where a column's value comes from. Each number is the place of a field in its class.
#[derive(Debug, Clone, Copy)]
pub enum Origin {
    Field(usize),
    /// With what to add.
    Priority(usize, u64),
    TaskState(usize),
    Cpu,
}

pub struct Column {
    pub name: String,
    pub kind: FieldType,
    pub origin: Origin,
    /// Its part of the print format, and the arguments of that; a context is not printed.
    print: Option<(String, String)>,
}

/// What an event does to its CPU.
#[derive(Debug, Clone, Copy)]
pub enum Effect {
    None,
    Switch {
        previous: usize,
        next: usize,
    },
    /// With [`IN_HARDIRQ`] or [`IN_SOFTIRQ`].
    Enter(u8),
    Leave(u8),
}

pub struct Mapping {
    pub system: String,
    pub name: String,
    pub columns: Vec<Column>,
    /// False for what perf notes beside its samples, mostly without a time.
    pub is_event: bool,
    pub effect: Effect,
    /// The thread by the kernel's numbering, and by that of its own namespace.
    pub thread: Option<usize>,
    pub own_thread: Option<usize>,
    pub process: Option<usize>,
    pub thread_name: Option<usize>,
    pub flags: Option<usize>,
    pub preempt_count: Option<usize>,
    /// The id and the name of each task that the payload names.
    pub tasks: Vec<(usize, usize)>,
    pub kernel_stack: Option<usize>,
    pub user_stack: Option<usize>,
    /// perf's, which has both stacks.
    pub call_chain: Option<usize>,
}

impl Mapping {
    pub fn new(class: &EventClass, all: &EventClasses, tracer: &Tracer) -> Self {
        let find = |scope, name: &str| {
            class.fields.iter().position(|field| field.scope == scope && field.name == name)
        };
        let context = |name| find(Scope::Context, name);
        let of_perf = |name| find(Scope::Payload, name).filter(|_| tracer.tool == Tool::Perf);
        let (system, name) = event_name(class, tracer);
        let mut mapping = Self {
            is_event: tracer.tool != Tool::Perf || !class.name.starts_with("perf_"),
            system,
            name,
            columns: Vec::new(),
            effect: Effect::None,
            thread: context("tid").or(of_perf("common_pid")).or(of_perf("perf_tid")),
            own_thread: context("vtid"),
            process: context("pid").or(context("vpid")).or(of_perf("perf_pid")),
            thread_name: context("procname"),
            flags: of_perf("common_flags"),
            preempt_count: of_perf("common_preempt_count"),
            tasks: Vec::new(),
            kernel_stack: context("callstack_kernel"),
            user_stack: context("callstack_user"),
            call_chain: of_perf("perf_callchain"),
        };
        mapping.add_columns(class, tracer);
        mapping.tasks = mapping.named_tasks();
        mapping.effect = mapping.effect(class, all).unwrap_or(Effect::None);
        mapping
    }

    fn add_columns(&mut self, class: &EventClass, tracer: &Tracer) {
        let is_perf = tracer.tool == Tool::Perf;
        let has = |name: &str| class.fields.iter().any(|field| field.name == name);
        let is_length = |name: &str| {
            name.strip_prefix('_').and_then(|name| name.strip_suffix("_length")).is_some_and(has)
        };
        let is_kept = |(_, field): &(usize, &Field)| {
            let name = field.name.as_str();
            let is_stack = field.scope == Scope::Context && name.starts_with("callstack_")
                || is_perf && name.starts_with("perf_callchain");
            !(is_stack || is_length(name) || is_perf && name.starts_with("common_"))
        };
        let is_context = |(_, field): &(usize, &Field)| {
            let is_perfs_own = is_perf && self.is_event && field.name.starts_with("perf_");
            field.scope == Scope::Context || is_perfs_own
        };
        let (contexts, payload): (Vec<_>, Vec<_>) =
            class.fields.iter().enumerate().filter(is_kept).partition(is_context);
        for &(place, field) in &payload {
            let name =
                match (kernel_field(&self.system, &field.name), field.name.strip_suffix("pid")) {
                    (Some(name), _) => name,
                    // Beside a `tid`, LTTng's `pid` is the process.
                    (None, Some(stem))
                        if self.system == "sched"
                            && payload
                                .iter()
                                .any(|(_, other)| other.name == format!("{stem}tid")) =>
                    {
                        format!("{stem}tgid")
                    }
                    _ => field.name.clone(),
                };
            let origin = match (self.system.as_str(), name.as_str()) {
                ("sched", "prev_state") => Origin::TaskState(place),
                ("sched", name) if name.ends_with("prio") => {
                    Origin::Priority(place, tracer.priority_offset(&self.name))
                }
                _ => Origin::Field(place),
            };
            self.add_column(&name, &field.kind, origin, true);
            if self.system == "preemptirq" && matches!(name.as_str(), "caller" | "parent") {
                // The kernel records a distance from `_stext`, which counts as 0 in a trace without symbols.
                self.add_column(&format!("{name}_offs"), &field.kind, origin, false);
            }
        }
        let is_sample = is_perf && self.flags.is_none();
        for (place, field) in contexts {
            // A sample gets the fields that it would have from a perf.data.
            if let (true, Some(name @ ("ip" | "period"))) =
                (is_sample, field.name.strip_prefix("perf_"))
            {
                self.add_column(name, &field.kind, Origin::Field(place), true);
            }
            self.add_column(&field.name, &field.kind, Origin::Field(place), false);
        }
        let kind = Type::Integer { is_signed: false, bits: 32, is_hex: false, labels: Vec::new() };
        self.add_column("cpu_id", &kind, Origin::Cpu, false);
    }

    /// A context gives way to a field of the same name.
    fn add_column(&mut self, name: &str, kind: &Type, origin: Origin, is_printed: bool) {
        let mut name = crate::import::writer::identifier(name);
        while self.columns.iter().any(|column| column.name == name) || name.starts_with("common_") {
            if !is_printed {
                return;
            }
            name.insert(0, '_');
        }
        let field_type = match *kind {
            Type::Integer { is_signed: true, bits: ..=32, .. } => FieldType::I32,
            Type::Integer { is_signed: true, .. } => FieldType::I64,
            Type::Integer { is_hex: true, .. } => FieldType::Address,
            Type::Integer { bits: ..=32, .. } => FieldType::U32,
            Type::Integer { .. } => FieldType::U64,
            Type::UnsignedArray => FieldType::Numbers,
            Type::Text if self.system == "sched" && name.ends_with("comm") => FieldType::Comm,
            Type::Text | Type::SignedArray | Type::Compound => FieldType::Text,
        };
        let print = is_printed.then(|| self.print_of(&name, kind, field_type));
        self.columns.push(Column { name, kind: field_type, origin, print });
    }

    fn print_of(&self, name: &str, kind: &Type, field_type: FieldType) -> (String, String) {
        let (conversion, arguments) = match (self.system.as_str(), name, kind) {
            ("sched", "prev_state", Type::Integer { .. }) => ("%s%s ==>", STATE_LETTERS.to_owned()),
            ("irq", "vec", Type::Integer { .. }) => {
                ("%u [action=%s]", format!("REC->vec, {SOFTIRQ_NAMES}"))
            }
            (_, _, Type::Integer { labels, .. }) if (1..=MOST_LABELS).contains(&labels.len()) => {
                let entry = |(value, label): &(u64, String)| {
                    format!(
                        ", {{ {}, \"{}\" }}",
                        value.cast_signed(),
                        label.replace(['"', '\\'], "_")
                    )
                };
                let entries: String = labels.iter().map(entry).collect();
                ("%s", format!("__print_symbolic(REC->{name}{entries})"))
            }
            _ => field_type.conversion(name, 8).unwrap_or_default(),
        };
        (format!("{name}={conversion}"), arguments)
    }

    /// The C that follows `print fmt:`.
    pub fn print_format(&self) -> String {
        let parts = || self.columns.iter().filter_map(|column| column.print.as_ref());
        let template: Vec<_> = parts().map(|(template, _)| template.as_str()).collect();
        let arguments: String = parts().map(|(_, arguments)| format!(", {arguments}")).collect();
        format!("\"{}\"{arguments}", template.join(" "))
    }

    fn place_of(&self, name: &str) -> Option<usize> {
        let column = self.columns.iter().find(|column| column.name == name)?;
        if let Origin::Field(place) = column.origin { Some(place) } else { None }
    }

    fn named_tasks(&self) -> Vec<(usize, usize)> {
        let pairs: &[(&str, &str)] = match (self.system.as_str(), self.name.as_str()) {
            ("sched", "sched_switch") => &[("prev_pid", "prev_comm"), ("next_pid", "next_comm")],
            ("sched", "sched_waking" | "sched_wakeup" | "sched_wakeup_new") => &[("pid", "comm")],
            ("lttng_statedump", "lttng_statedump_process_state") => &[("tid", "name")],
            ("perf", "perf_comm") => &[("tid", "comm")],
            _ => &[],
        };
        pairs.iter().filter_map(|(id, name)| self.place_of(id).zip(self.place_of(name))).collect()
    }

    fn effect(&self, class: &EventClass, all: &EventClasses) -> Option<Effect> {
        let flag = match (self.system.as_str(), self.name.as_str()) {
            ("sched", "sched_switch") => {
                let (previous, next) = self.place_of("prev_pid").zip(self.place_of("next_pid"))?;
                return Some(Effect::Switch { previous, next });
            }
            ("irq", "softirq_entry" | "softirq_exit") => IN_SOFTIRQ,
            ("irq", "irq_handler_entry" | "irq_handler_exit") | ("irq_vectors" | "ipi", _) => {
                IN_HARDIRQ
            }
            _ => return None,
        };
        match class.name.strip_suffix("_entry") {
            // If its exit was not recorded, all that follows would seem to be in the handler.
            Some(stem) => all
                .values()
                .any(|other| other.name.strip_suffix("_exit") == Some(stem))
                .then_some(Effect::Enter(flag)),
            None => class.name.ends_with("_exit").then_some(Effect::Leave(flag)),
        }
    }
}

fn event_name(class: &EventClass, tracer: &Tracer) -> (String, String) {
    let name = class.name.as_str();
    let is_sample = !class.fields.iter().any(|field| field.name == "common_type");
    let (system, name) = match (tracer.tool, name.split_once(':')) {
        (Tool::Perf, _) if is_sample => ("perf", name.to_owned()),
        (_, Some((system, name))) => (system, name.to_owned()),
        (Tool::LttngKernel(_) | Tool::Tcmd, None) => {
            kernel_event(name, tracer.is_lttng_before([2, 6, 0]))
        }
        (_, None) => ("ctf", name.to_owned()),
    };
    (system.to_owned(), name)
}
