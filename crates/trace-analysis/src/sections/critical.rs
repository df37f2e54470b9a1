//! Pairs the events that turn interrupts or preemption off and on.

use std::ops::Range;

use trace_format::format::SymbolTable;

use super::{Origin, Ranking, Section, SectionReport};
use crate::observation::{CodeSite, Observation, Switchable, What};
use crate::per_cpu::PerCpu;

/// Functions that turn interrupts on after the CPU has slept with them off.
const WAKING_FROM_IDLE: &[&str] =
    &["cpuidle_enter_state", "arch_cpu_idle", "default_idle", "cpu_idle", "mwait_idle"];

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
    /// Whether each CPU has switched tasks within its open section.
    switched: PerCpu<bool>,
    /// The code in which a task that has just got the CPU turns interrupts on.
    resumption: Vec<Range<u64>>,
    saw_idle: bool,
    saw_switch: bool,
    maybe_idle: u64,
    ended: Option<(u64, i32, Origin)>,
}

impl<'a> CriticalSections<'a> {
    /// Ranks the `top` longest sections with `switchable` off.
    pub fn new(switchable: Switchable, symbols: &'a SymbolTable, top: usize) -> Self {
        Self {
            switchable,
            symbols,
            ranking: Ranking::new(top),
            cpus: PerCpu::default(),
            switched: PerCpu::default(),
            resumption: crate::calls::code_of(symbols, crate::calls::is_resumption),
            saw_idle: false,
            saw_switch: false,
            maybe_idle: 0,
            ended: None,
        }
    }

    /// Takes the next observation.
    #[inline(always)]
    pub fn observe(&mut self, seen: &Observation<'_>) {
        match seen.what {
            What::Disable(switchable, site) if switchable == self.switchable => {
                let off = CpuState::Off { ts: seen.ts, pid: seen.pid, origin: Origin::Code(site) };
                self.abandon(seen.cpu, off);
                *self.switched.at(seen.cpu) = false;
            }
            What::Enable(switchable, site) if switchable == self.switchable => {
                self.close(seen, Some(site), CpuState::On);
            }
            What::Idle(asleep) => {
                self.saw_idle = true;
                self.idle(seen, asleep);
            }
            What::Switch { previous, next, .. } => self.switch(seen, previous.pid, next.pid),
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

    /// The start, thread and origin of the section that the latest observation ended.
    #[inline]
    pub(crate) fn take_ended(&mut self) -> Option<(u64, i32, Origin)> {
        self.ended.take()
    }

    pub(crate) fn ranking(&mut self) -> &mut Ranking {
        &mut self.ranking
    }

    /// The sections that have ended.
    pub fn finish(self) -> SectionReport {
        SectionReport { maybe_idle: self.maybe_idle, ..self.ranking.finish() }
    }

    fn switch(&mut self, seen: &Observation<'_>, previous: i32, next: i32) {
        self.saw_switch = true;
        // Every task but the idle one ends the section that it inherits, unless a filter hid that.
        let has_switched = std::mem::replace(self.switched.at(seen.cpu), true);
        if has_switched && previous != 0 && matches!(self.cpus.at(seen.cpu), CpuState::Off { .. }) {
            self.abandon(seen.cpu, CpuState::Unknown);
        }
        // Without `cpu_idle`, the idle task's whole turn has to count as sleep.
        if self.switchable == Switchable::Preemption
            && !self.saw_idle
            && (previous == 0 || next == 0)
        {
            self.idle(seen, next == 0);
        }
    }

    /// A task that resumes ends another task's section. If it seems to end its own, a filter hid
    /// all that ran in between.
    #[inline]
    fn is_resumption(&self, end: CodeSite) -> bool {
        let resumes = |address| crate::calls::holds(&self.resumption, address);
        self.switchable == Switchable::Interrupts && (resumes(end.address) || resumes(end.parent))
    }

    fn is_scheduler(&self, origin: Origin) -> bool {
        let Origin::Code(site) = origin else { return false };
        let is_in = |address| {
            self.symbols.lookup(address).is_some_and(|symbol| symbol.name.contains("schedule"))
        };
        is_in(site.address)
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
        if pid == seen.pid
            && ended_at.is_some_and(|end| self.is_resumption(end))
            && self.is_scheduler(origin)
        {
            self.ranking.left_out += 1;
            return;
        }
        if !self.saw_idle && ended_at.is_some_and(|end| self.may_hold_sleep(pid, origin, seen, end))
        {
            self.maybe_idle += 1;
            return;
        }
        let (duration_ns, cpu) = (seen.ts.saturating_sub(ts), seen.cpu);
        self.ended = Some((ts, pid, origin));
        self.ranking.add(Section { ended_at, ..Section::new(ts, duration_ns, cpu, pid, origin) });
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
