//! Writes each event with its thread, its interrupt context and its stacks.

use rustc_hash::FxHashMap;
use trace_format::Lost;

use super::classes::{EventClasses, Value};
use super::mapping::{Effect, IN_HARDIRQ, IN_SOFTIRQ, Mapping, Origin};
use super::tracer::{Tool, Tracer};
use crate::import::{EventHead, EventType, FieldType, FieldValue, ImportError, InputKind, Writer};

const UNKNOWN_THREAD: i32 = -1;
const NO_THREADS: &str = "the trace does not name its threads, so events go by process or CPU; \
    record it after `lttng add-context --userspace --type=vtid`";
/// In perf's call chains, this comes before the frames in user space, and no address is as high.
const PERF_CONTEXT_USER: u64 = -512i64 as u64;
const PERF_CONTEXT_MAX: u64 = -4095i64 as u64;

/// One of the traces in a folder.
pub struct CtfTrace {
    pub tracer: Tracer,
    classes: EventClasses,
    /// Made for each class at its first event.
    mappings: FxHashMap<(u64, u64), Mapping>,
    types: FxHashMap<(u64, u64), EventType>,
}

impl CtfTrace {
    pub fn new(tracer: Tracer, classes: EventClasses) -> Self {
        Self { tracer, classes, mappings: FxHashMap::default(), types: FxHashMap::default() }
    }
}

/// What LTTng's events do not say, and the events before them do.
#[derive(Default)]
struct Cpu {
    running: Option<i32>,
    hardirq_depth: u32,
    is_in_softirq: bool,
}

/// All that makes two classes one type of event: system, name, fields and print format.
type Declaration = (String, String, Vec<(String, FieldType)>, String);

pub struct Output {
    writer: Writer,
    declared: FxHashMap<Declaration, EventType>,
    cpus: FxHashMap<u32, Cpu>,
    latest_time: u64,
    pub events: u64,
    lacks_threads: bool,
}

impl Default for Output {
    fn default() -> Self {
        let (declared, cpus, latest_time, events, lacks_threads) = Default::default();
        let writer = Writer::new(InputKind::Ctf);
        Self { writer, declared, cpus, latest_time, events, lacks_threads }
    }
}

impl Output {
    pub fn into_writer(mut self) -> Writer {
        if self.lacks_threads {
            self.writer
                .description()
                .extras
                .notes
                .insert("lacks threads".into(), NO_THREADS.into());
        }
        self.writer
    }

    pub fn lose(&mut self, cpu: u32, time: Option<u64>, lost: Lost) {
        let time = time.unwrap_or(self.latest_time);
        self.writer.lost(&EventHead { cpu, time, ..EventHead::default() }, lost);
        self.cpus.remove(&cpu);
    }

    /// Returns whether the event could be read.
    pub fn add(
        &mut self,
        trace: &mut CtfTrace,
        class_id: (u64, u64),
        mut head: EventHead,
        body: &[u8],
    ) -> Result<bool, ImportError> {
        let Some(class) = trace.classes.get(&class_id) else { return Ok(false) };
        let Some(values) = class.values(body) else { return Ok(false) };
        let new = || Mapping::new(class, &trace.classes, &trace.tracer);
        let mapping = trace.mappings.entry(class_id).or_insert_with(new);
        for &(id, name) in &mapping.tasks {
            if let (Value::Number(id), Value::Text(name)) = (&values[id], &values[name]) {
                self.writer.name_task(*id as i32, name);
            }
        }
        if !mapping.is_event {
            return Ok(true);
        }
        let event_type = *trace.types.entry(class_id).or_insert_with(|| self.declare(mapping));
        self.fill_head(&mut head, mapping, &values, trace.tracer.tool);
        let convert = |origin| match origin {
            Origin::Cpu => head.cpu.into(),
            Origin::Field(place) => match &values[place] {
                Value::Number(number) => FieldValue::Number(*number),
                Value::Text(text) => FieldValue::Text(text),
                Value::Numbers(numbers) => FieldValue::Numbers(numbers),
            },
            Origin::Priority(place, offset) => {
                values[place].number().unwrap_or(0).wrapping_add(offset).into()
            }
            Origin::TaskState(place) => {
                trace.tracer.task_state(values[place].number().unwrap_or(0)).into()
            }
        };
        let fields: Vec<_> = mapping.columns.iter().map(|column| convert(column.origin)).collect();
        self.writer.event(&head, event_type, &fields)?;
        (self.events, self.latest_time) = (self.events + 1, head.time);
        self.add_stacks(&head, mapping, &values)?;
        Ok(true)
    }

    /// Each process of a session, and each channel, declares its classes again.
    fn declare(&mut self, mapping: &Mapping) -> EventType {
        let fields = mapping.columns.iter().map(|column| (column.name.clone(), column.kind));
        let declaration = (
            mapping.system.clone(),
            mapping.name.clone(),
            fields.collect(),
            mapping.print_format(),
        );
        *self.declared.entry(declaration).or_insert_with_key(|(system, name, fields, print)| {
            let fields: Vec<_> = fields.iter().map(|(name, kind)| (name.as_str(), *kind)).collect();
            self.writer.declare(system, name, &fields, Some(print))
        })
    }

    fn fill_head(
        &mut self,
        head: &mut EventHead,
        mapping: &Mapping,
        values: &[Value<'_>],
        tool: Tool,
    ) {
        let number = |place: Option<usize>| values[place?].number();
        let id = |place| number(place).map(|id| id as i32);
        let cpu = self.cpus.entry(head.cpu).or_default();
        let is_user = tool == Tool::LttngUser;
        // Only the kernel's numbering matches the scheduler's events.
        let thread = match mapping.effect {
            Effect::Switch { previous, next } => {
                *cpu = Cpu { running: id(Some(next)), ..Cpu::default() };
                id(Some(previous))
            }
            _ if is_user => id(mapping.own_thread).or(cpu.running),
            _ => id(mapping.thread).or(cpu.running).or(id(mapping.own_thread)),
        };
        self.lacks_threads |= is_user && thread.is_none();
        head.pid = thread.or(id(mapping.process)).unwrap_or(UNKNOWN_THREAD);
        let flags = cpu.pass(mapping.effect);
        head.flags = number(mapping.flags).map_or(if is_user { 0 } else { flags }, |own| own as u8);
        head.preempt_count = number(mapping.preempt_count).unwrap_or(0) as u8;
        if let Some(Value::Text(name)) = mapping.thread_name.map(|place| &values[place]) {
            self.writer.name_task(head.pid, name);
        }
        if let Some(process) = id(mapping.process).filter(|&process| process > 0 && head.pid > 0) {
            self.writer.set_tgid(head.pid, process);
        }
    }

    fn add_stacks(
        &mut self,
        head: &EventHead,
        mapping: &Mapping,
        values: &[Value<'_>],
    ) -> Result<(), ImportError> {
        let frames = |place: Option<usize>| match place.map(|place| &values[place]) {
            Some(Value::Numbers(frames)) => &frames[..],
            _ => &[],
        };
        let chain = frames(mapping.call_chain);
        let user_start = chain.iter().position(|&frame| frame == PERF_CONTEXT_USER);
        let (kernel, user) = chain.split_at(user_start.unwrap_or(chain.len()));
        let addresses = |of_perf: &[u64], place| -> Vec<u64> {
            let all = of_perf.iter().chain(frames(place)).copied();
            all.filter(|frame| (1..PERF_CONTEXT_MAX).contains(frame)).collect()
        };
        let (kernel, user) =
            (addresses(kernel, mapping.kernel_stack), addresses(user, mapping.user_stack));
        if !kernel.is_empty() {
            self.writer.kernel_stack(head, &kernel)?;
        }
        if !user.is_empty() {
            self.writer.user_stack(head, &user)?;
        }
        Ok(())
    }
}

impl Cpu {
    /// The `common_flags` of an event. A handler's entry and exit are both within it.
    fn pass(&mut self, effect: Effect) -> u8 {
        match effect {
            Effect::Enter(IN_HARDIRQ) => self.hardirq_depth += 1,
            Effect::Enter(_) => self.is_in_softirq = true,
            _ => {}
        }
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        let flags = flag(self.hardirq_depth > 0, IN_HARDIRQ) | flag(self.is_in_softirq, IN_SOFTIRQ);
        match effect {
            Effect::Leave(IN_HARDIRQ) => self.hardirq_depth = self.hardirq_depth.saturating_sub(1),
            Effect::Leave(_) => self.is_in_softirq = false,
            _ => {}
        }
        flags
    }
}
