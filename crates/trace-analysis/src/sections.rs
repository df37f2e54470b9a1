//! Ranks the stretches in which a CPU could not react: interrupts off, preemption off, a woken
//! task waiting, or the noise that a tracer measured.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use trace_format::format::SymbolTable;

use crate::causes::Waker;
use crate::distribution::{Distribution, Summary, Totals};
use crate::observation::{CodeSite, Observation, Switchable, What};
use crate::per_cpu::PerCpu;
use crate::scheduler::{Stretch, StretchKind, TaskState};
use crate::top::Top;

/// Functions that turn interrupts on after the CPU has slept with them off.
const WAKING_FROM_IDLE: &[&str] =
    &["cpuidle_enter_state", "arch_cpu_idle", "default_idle", "cpu_idle", "mwait_idle"];

/// One stretch in which a CPU could not react.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Section {
    /// When it began.
    pub ts: u64,
    /// Its length.
    pub duration_ns: u64,
    /// The CPU.
    pub cpu: u32,
    /// The thread that began it, or that waited.
    pub pid: i32,
    /// Where it came from.
    pub origin: Origin,
    /// Where interrupts or preemption came on again, unless the CPU went idle first.
    pub ended_at: Option<CodeSite>,
    /// For a wakeup, the task's kernel priority and its waker.
    pub wakeup: Option<(i32, Waker)>,
}

/// What sections are grouped by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Origin {
    /// The code that turned interrupts or preemption off.
    Code(CodeSite),
    /// The idle loop, which woke with them off.
    Idle,
    /// The thread that waited.
    Task(i32),
    /// The kind of a noise tracer's sample.
    Noise(&'static str),
}

/// The sections of a trace.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SectionReport {
    /// Their lengths; `None` without a section.
    pub summary: Option<Summary>,
    /// The longest, longest first.
    pub worst: Vec<Section>,
    /// Their totals by origin, the one with the longest section first.
    pub origins: Vec<(Origin, Totals)>,
    /// The CPUs that had one.
    pub cpus: usize,
    /// Sections left out because events within them were lost or filtered.
    pub left_out: u64,
    /// Sections left out because they may hold idle time that the trace does not show.
    pub maybe_idle: u64,
}

/// Collects sections of any kind.
#[derive(Debug)]
pub struct Ranking {
    lengths: Distribution,
    worst: Top<Section>,
    origins: FxHashMap<Origin, Totals>,
    used: PerCpu<bool>,
    left_out: u64,
}

impl Ranking {
    /// A ranking that keeps the `top` longest sections.
    pub fn new(top: usize) -> Self {
        Self {
            lengths: Distribution::default(),
            worst: Top::new(top),
            origins: FxHashMap::default(),
            used: PerCpu::default(),
            left_out: 0,
        }
    }

    #[inline]
    fn add(&mut self, section: Section) {
        self.lengths.add(section.duration_ns);
        self.origins.entry(section.origin).or_default().add(section.duration_ns);
        *self.used.at(section.cpu) = true;
        self.worst.offer(section.duration_ns, || section);
    }

    /// Takes a stretch from [`Scheduler::observe`](crate::scheduler::Scheduler::observe), and
    /// ranks it if it runs from a task's wakeup to its turn on a CPU.
    #[inline]
    pub fn add_wakeup(&mut self, stretch: Stretch) {
        let Stretch { start, end, cpu, pid, kind, certain } = stretch;
        let StretchKind::Task { state: TaskState::Woken, priority, waker } = kind else { return };
        if !certain {
            self.left_out += 1;
            return;
        }
        let (duration_ns, origin) = (end.saturating_sub(start), Origin::Task(pid));
        let wakeup = Some((priority, waker));
        self.add(Section { ts: start, duration_ns, cpu, pid, origin, ended_at: None, wakeup });
    }

    /// Ranks `seen` if it is a sample of the noise tracer called `tracer`.
    #[inline]
    pub fn add_noise(&mut self, seen: &Observation<'_>, tracer: &str) {
        if let What::Noise(sample) = seen.what
            && sample.tracer == tracer
        {
            // Only timerlat reports a delay at its end; the others report at their period's.
            let earlier = if tracer == "timerlat" { sample.duration_ns } else { 0 };
            self.add(Section {
                ts: seen.ts.saturating_sub(earlier),
                duration_ns: sample.duration_ns,
                cpu: seen.cpu,
                pid: seen.pid,
                origin: Origin::Noise(sample.label),
                ended_at: None,
                wakeup: None,
            });
        }
    }

    /// What it has collected.
    pub fn finish(self) -> SectionReport {
        let mut origins: Vec<_> = self.origins.into_iter().collect();
        origins.sort_by_key(|(_, totals)| Reverse((totals.max_ns, totals.total_ns)));
        SectionReport {
            summary: self.lengths.summary(),
            worst: self.worst.into_longest_first(),
            origins,
            cpus: self.used.iter().filter(|(_, used)| **used).count(),
            left_out: self.left_out,
            maybe_idle: 0,
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
enum CpuState {
    #[default]
    Unknown,
    On,
    Off {
        ts: u64,
        pid: i32,
        origin: Origin,
    },
    /// Off, but asleep: an interrupt would wake it at once.
    Asleep,
}

/// Pairs the `preemptirq` events of each CPU. As in the kernel's own tracers, going idle ends a
/// section and waking begins another.
pub struct CriticalSections<'a> {
    switchable: Switchable,
    symbols: &'a SymbolTable,
    ranking: Ranking,
    cpus: PerCpu<CpuState>,
    saw_idle: bool,
    saw_switch: bool,
    maybe_idle: u64,
}

impl<'a> CriticalSections<'a> {
    /// Ranks the `top` longest sections with `switchable` off.
    pub fn new(switchable: Switchable, symbols: &'a SymbolTable, top: usize) -> Self {
        Self {
            switchable,
            symbols,
            ranking: Ranking::new(top),
            cpus: PerCpu::default(),
            saw_idle: false,
            saw_switch: false,
            maybe_idle: 0,
        }
    }

    /// Takes the next observation.
    #[inline]
    pub fn observe(&mut self, seen: &Observation<'_>) {
        match seen.what {
            What::Disable(switchable, site) if switchable == self.switchable => {
                let off = CpuState::Off { ts: seen.ts, pid: seen.pid, origin: Origin::Code(site) };
                self.abandon(seen.cpu, off);
            }
            What::Enable(switchable, site) if switchable == self.switchable => {
                self.close(seen, Some(site), CpuState::On);
            }
            What::Idle(asleep) => {
                self.saw_idle = true;
                self.idle(seen, asleep);
            }
            // Without `cpu_idle`, the idle task's whole turn has to count as sleep.
            What::Switch { previous, next, .. } if self.switchable == Switchable::Preemption => {
                self.saw_switch = true;
                if !self.saw_idle && (previous.pid == 0 || next.pid == 0) {
                    self.idle(seen, next.pid == 0);
                }
            }
            What::Lost => self.abandon(seen.cpu, CpuState::Unknown),
            _ => {}
        }
    }

    /// Takes an observation of a thread whose own sections are not wanted.
    pub fn observe_bystander(&mut self, seen: &Observation<'_>) {
        match seen.what {
            What::Disable(switchable, _) if switchable == self.switchable => {
                self.abandon(seen.cpu, CpuState::Unknown);
            }
            What::Idle(false) => {}
            _ => self.observe(seen),
        }
    }

    /// The sections that have ended.
    pub fn finish(self) -> SectionReport {
        SectionReport { maybe_idle: self.maybe_idle, ..self.ranking.finish() }
    }

    fn idle(&mut self, seen: &Observation<'_>, asleep: bool) {
        let state = self.cpus.at(seen.cpu);
        match (*state, asleep) {
            (CpuState::Off { .. }, true) => self.close(seen, None, CpuState::Asleep),
            (CpuState::Asleep, false) => {
                *state = CpuState::Off { ts: seen.ts, pid: seen.pid, origin: Origin::Idle };
            }
            _ => {}
        }
    }

    #[inline]
    fn abandon(&mut self, cpu: u32, next: CpuState) {
        let state = std::mem::replace(self.cpus.at(cpu), next);
        self.ranking.left_out += u64::from(matches!(state, CpuState::Off { .. }));
    }

    #[inline]
    fn close(&mut self, seen: &Observation<'_>, ended_at: Option<CodeSite>, next: CpuState) {
        let (ts, pid, origin) = match std::mem::replace(self.cpus.at(seen.cpu), next) {
            CpuState::Off { ts, pid, origin } => (ts, pid, origin),
            CpuState::On => return self.ranking.left_out += 1,
            CpuState::Unknown | CpuState::Asleep => return,
        };
        if !self.saw_idle && ended_at.is_some_and(|end| self.may_hold_sleep(pid, origin, seen, end))
        {
            self.maybe_idle += 1;
            return;
        }
        let (duration_ns, cpu) = (seen.ts.saturating_sub(ts), seen.cpu);
        self.ranking.add(Section { ts, duration_ns, cpu, pid, origin, ended_at, wakeup: None });
    }

    /// For a trace without `cpu_idle`, judges by where the section began and ended.
    fn may_hold_sleep(
        &self,
        pid: i32,
        origin: Origin,
        seen: &Observation<'_>,
        end: CodeSite,
    ) -> bool {
        let function = |address| self.symbols.lookup(address).map_or("", |symbol| symbol.name);
        match (self.switchable, origin) {
            (Switchable::Interrupts, _) => {
                pid == 0 && WAKING_FROM_IDLE.contains(&function(end.address))
            }
            // The idle task runs with preemption off, inside the `schedule` of the task before it.
            (Switchable::Preemption, Origin::Code(start)) if !self.saw_switch => {
                pid == 0 || seen.pid != pid || function(start.address).starts_with("schedule")
            }
            _ => false,
        }
    }
}
