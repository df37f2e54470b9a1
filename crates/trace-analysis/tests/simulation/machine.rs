//! A small machine with a fixed-priority scheduler, locks, timers and a disk, that writes a trace.
//!
//! It knows nothing of root causes: it runs programs, and writes what Linux would.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use trace_format::synthetic::{FieldValue, TraceBuilder};

/// The unit of simulated time.
pub const STEP_NS: u64 = 50_000;
const HARD_IRQ: u8 = 0x08;
/// The timers' clock is not the trace's.
const CLOCK_OFFSET: u64 = 7_777_000;

const TASK: [&str; 4] = ["char comm[16]", "pid_t pid", "int prio", "int target_cpu"];
const SITE: [&str; 2] = ["int caller_offs", "int parent_offs"];
const REQUEST: [&str; 2] = ["dev_t dev", "u64 sector"];
#[rustfmt::skip]
const EVENTS: &[(&str, &str, &[&str])] = &[
    ("sched", "sched_switch", &[
        "char prev_comm[16]", "pid_t prev_pid", "int prev_prio", "long prev_state",
        "char next_comm[16]", "pid_t next_pid", "int next_prio",
    ]),
    ("sched", "sched_waking", &TASK),
    ("sched", "sched_wakeup", &TASK),
    ("sched", "sched_process_fork", &["pid_t child_pid"]),
    ("irq", "irq_handler_entry", &["__data_loc char[] name"]),
    ("irq", "irq_handler_exit", &[]),
    ("timer", "hrtimer_start", &["void * hrtimer", "s64 expires"]),
    ("timer", "hrtimer_expire_entry", &["void * hrtimer", "s64 now"]),
    ("timer", "hrtimer_expire_exit", &[]),
    ("preemptirq", "irq_disable", &SITE),
    ("preemptirq", "irq_enable", &SITE),
    ("exceptions", "page_fault_user", &["unsigned long ip"]),
    ("block", "block_rq_issue", &REQUEST),
    ("block", "block_rq_complete", &REQUEST),
    ("syscalls", "sys_enter_futex", &[]),
    ("syscalls", "sys_enter_read", &[]),
    ("syscalls", "sys_enter_fsync", &[]),
    ("syscalls", "sys_enter_nanosleep", &[]),
    ("syscalls", "sys_exit_any", &[]),
    ("probe", "round", &[]),
];

/// Times are steps.
#[derive(Debug, Clone, Copy)]
pub enum Op {
    Run(u64),
    SleepUntil(u64),
    Sleep(u64),
    /// A lock is a semaphore that starts at 1.
    Down(usize),
    Up(usize),
    Disk(u64),
    IrqsOff(bool),
    PreemptOff(bool),
    /// An event without fields, or with one that does not matter.
    Event(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Wait {
    Timer(u64),
    Disk(u64),
    Semaphore(usize),
    Ended,
}

struct Task {
    priority: i32,
    cpu: usize,
    program: VecDeque<Op>,
    wait: Option<Wait>,
}

#[derive(Default, Clone)]
struct Cpu {
    current: i32,
    irqs_off: bool,
    preempt_off: bool,
}

pub struct Machine {
    pub trace: TraceBuilder,
    /// The steps in which CPU 0 runs no real-time task.
    pub throttled: Range<u64>,
    pub has_irq_events: bool,
    pub semaphores: Vec<u32>,
    ids: BTreeMap<&'static str, u16>,
    tasks: BTreeMap<i32, Task>,
    cpus: Vec<Cpu>,
    step: u64,
    now: u64,
}

impl Machine {
    pub fn new(cpus: usize) -> Self {
        let mut trace = TraceBuilder::new();
        let define = |&(system, name, fields): &(&str, &'static str, &[&str])| {
            (name, trace.event_type(system, name, fields, "\"\""))
        };
        let ids = EVENTS.iter().map(define).collect();
        Self {
            trace,
            throttled: 0..0,
            has_irq_events: false,
            semaphores: Vec::new(),
            ids,
            tasks: BTreeMap::new(),
            cpus: vec![Cpu::default(); cpus],
            step: 0,
            now: 0,
        }
    }

    pub fn semaphore(&mut self, value: u32) -> usize {
        self.semaphores.push(value);
        self.semaphores.len() - 1
    }

    /// Gives the task's id.
    pub fn spawn(
        &mut self,
        priority: i32,
        cpu: usize,
        program: impl IntoIterator<Item = Op>,
    ) -> i32 {
        let (pid, program) = (100 + self.tasks.len() as i32, program.into_iter().collect());
        self.tasks.insert(pid, Task { priority, cpu, program, wait: None });
        pid
    }

    pub fn mark_as_kernel_thread(&mut self, pid: i32) {
        self.write(0, 2, "sched_process_fork", &[pid.into()]);
    }

    pub fn run_until_end_of(&mut self, pid: i32) {
        while self.tasks[&pid].wait != Some(Wait::Ended) {
            self.step += 1;
            self.now = self.now.max(self.step * STEP_NS);
            for cpu in 0..self.cpus.len() {
                self.interrupt(cpu);
                while self.schedule(cpu) && self.execute(cpu) {}
            }
        }
    }

    fn write(&mut self, cpu: usize, pid: i32, event: &str, values: &[FieldValue]) {
        self.now += 200;
        self.trace.event(cpu as u32, self.now, pid, self.ids[event], values);
    }

    fn emit(&mut self, cpu: usize, event: &str, values: &[FieldValue]) {
        self.write(cpu, self.cpus[cpu].current, event, values);
    }

    fn describe(&self, pid: i32) -> Vec<FieldValue> {
        let priority = self.tasks.get(&pid).map_or(120, |task| task.priority);
        vec![format!("task{pid}").as_str().into(), pid.into(), priority.into()]
    }

    fn wake(&mut self, cpu: usize, pid: i32) {
        let task = self.tasks.get_mut(&pid).unwrap();
        task.wait = None;
        let queue = task.cpu;
        let values = [self.describe(pid), vec![queue.into()]].concat();
        self.emit(cpu, "sched_waking", &values);
        self.emit(cpu, "sched_wakeup", &values);
    }

    fn interrupt(&mut self, cpu: usize) {
        let is_due = |task: &Task| {
            matches!(task.wait, Some(Wait::Timer(at) | Wait::Disk(at)) if at <= self.step)
                && task.cpu == cpu
                && !self.cpus[cpu].irqs_off
        };
        let due = self.tasks.iter().filter(|(_, task)| is_due(task));
        for (pid, wait) in due.map(|(&pid, task)| (pid, task.wait)).collect::<Vec<_>>() {
            self.trace.flags(HARD_IRQ, self.cpus[cpu].preempt_off.into());
            if let Some(Wait::Timer(_)) = wait {
                self.emit(cpu, "irq_handler_entry", &["arch_timer".into()]);
                self.emit(
                    cpu,
                    "hrtimer_expire_entry",
                    &[pid.into(), (self.now + CLOCK_OFFSET).into()],
                );
                self.wake(cpu, pid);
                self.emit(cpu, "hrtimer_expire_exit", &[]);
            } else {
                self.emit(cpu, "irq_handler_entry", &["mmc0".into()]);
                self.emit(cpu, "block_rq_complete", &[1.into(), pid.into()]);
                self.wake(cpu, pid);
            }
            self.emit(cpu, "irq_handler_exit", &[]);
            self.trace.flags(0, 0);
        }
    }

    /// Whether the CPU has a task afterwards.
    fn schedule(&mut self, cpu: usize) -> bool {
        let Cpu { current, irqs_off, preempt_off } = self.cpus[cpu];
        let is_throttled = cpu == 0 && self.throttled.contains(&self.step);
        let ready = self.tasks.iter().filter(|(_, task)| {
            task.cpu == cpu && task.wait.is_none() && !(is_throttled && task.priority < 100)
        });
        let next = ready.min_by_key(|&(&pid, task)| (task.priority, pid != current));
        let next = if irqs_off || preempt_off { current } else { next.map_or(0, |(&pid, _)| pid) };
        if next != current {
            let state = match self.tasks.get(&current).and_then(|task| task.wait) {
                None => 0x100,
                Some(Wait::Disk(_)) => 2,
                Some(Wait::Ended) => 0x10,
                Some(_) => 1,
            };
            let values = [self.describe(current), vec![state.into()], self.describe(next)];
            self.emit(cpu, "sched_switch", &values.concat());
            self.cpus[cpu].current = next;
        }
        next != 0
    }

    /// Does the next operation of the CPU's task. False if that has used up the step.
    fn execute(&mut self, cpu: usize) -> bool {
        let (pid, step) = (self.cpus[cpu].current, self.step);
        let task = self.tasks.get_mut(&pid).unwrap();
        match task.program.pop_front() {
            None => task.wait = Some(Wait::Ended),
            Some(Op::Run(0)) => {}
            Some(Op::Run(steps)) => {
                task.program.push_front(Op::Run(steps - 1));
                return false;
            }
            Some(Op::Sleep(steps)) => task.program.push_front(Op::SleepUntil(step + steps)),
            Some(Op::SleepUntil(at)) if at <= step => {}
            Some(Op::SleepUntil(at)) => {
                task.wait = Some(Wait::Timer(at));
                self.emit(
                    cpu,
                    "hrtimer_start",
                    &[pid.into(), (at * STEP_NS + CLOCK_OFFSET).into()],
                );
            }
            Some(Op::Down(index)) if self.semaphores[index] > 0 => self.semaphores[index] -= 1,
            Some(Op::Down(index)) => task.wait = Some(Wait::Semaphore(index)),
            Some(Op::Up(index)) => {
                match self.tasks.iter().find(|(_, task)| task.wait == Some(Wait::Semaphore(index)))
                {
                    Some((&waiter, _)) => self.wake(cpu, waiter),
                    None => self.semaphores[index] += 1,
                }
            }
            Some(Op::Disk(steps)) => {
                task.wait = Some(Wait::Disk(step + steps));
                self.emit(cpu, "block_rq_issue", &[1.into(), pid.into()]);
            }
            Some(Op::IrqsOff(off)) => {
                self.cpus[cpu].irqs_off = off;
                if self.has_irq_events {
                    let event = if off { "irq_disable" } else { "irq_enable" };
                    self.emit(cpu, event, &[0.into(), 0.into()]);
                }
                self.interrupt(cpu);
            }
            Some(Op::PreemptOff(off)) => self.cpus[cpu].preempt_off = off,
            Some(Op::Event("page_fault_user")) => self.emit(cpu, "page_fault_user", &[1.into()]),
            Some(Op::Event(event)) => self.emit(cpu, event, &[]),
        }
        true
    }
}
