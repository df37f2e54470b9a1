//! The stretches in which a CPU's events are missing.

use crate::observation::{Observation, What};
use crate::per_cpu::PerCpu;

/// Past this many windows on a CPU, neighbours are joined, which only leaves more pairs out.
const MOST_WINDOWS: usize = 1 << 14;

/// A trace marks a loss only after it, when pairs that other CPUs saw meanwhile have already been
/// counted, though their thread may have visited the blind CPU. So collect the windows in one pass
/// and, if there are any, analyse in a second that announces each with [`What::LossBegins`].
#[derive(Debug, Clone, Default)]
pub struct LossWindows {
    cpus: PerCpu<CpuLosses>,
    any: bool,
}

#[derive(Debug, Clone, Default)]
struct CpuLosses {
    last_seen: u64,
    windows: Vec<(u64, u64)>,
}

impl LossWindows {
    /// Takes the next observation of the first pass.
    #[inline]
    pub fn observe(&mut self, observation: &Observation<'_>) {
        let last_seen =
            std::mem::replace(&mut self.cpus.at(observation.cpu).last_seen, observation.ts);
        if matches!(observation.what, What::Lost) {
            self.add(observation.cpu, last_seen, observation.ts);
        }
    }

    /// Adds a window that is known some other way.
    pub fn add(&mut self, cpu: u32, from: u64, until: u64) {
        self.any = true;
        let windows = &mut self.cpus.at(cpu).windows;
        windows.push((from, until.max(from)));
        if windows.len() > MOST_WINDOWS {
            windows.sort_unstable();
            let join = |pair: &[(u64, u64)]| (pair[0].0, pair[0].1.max(pair[pair.len() - 1].1));
            *windows = windows.chunks(2).map(join).collect();
        }
    }

    /// Whether nothing was lost.
    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.any
    }

    /// The start and end of every window, for the second pass.
    pub fn replay(&self) -> LossReplay {
        let mut edges = Vec::new();
        for (cpu, losses) in self.cpus.iter() {
            let mut windows = losses.windows.clone();
            windows.sort_unstable();
            windows.dedup_by(|next, kept| {
                let overlaps = next.0 <= kept.1;
                kept.1 = if overlaps { kept.1.max(next.1) } else { kept.1 };
                overlaps
            });
            // The event at a window's start was kept, so the loss begins just after it.
            let starts = windows
                .iter()
                .map(|&(from, until)| (from.saturating_add(1).min(until), false, cpu));
            edges.extend(starts.chain(windows.iter().map(|&(_, until)| (until, true, cpu))));
        }
        edges.sort_unstable_by(|a, b| b.cmp(a));
        LossReplay { edges }
    }
}

/// The edges of the [`LossWindows`], in order of time. They replace the trace's own marks.
#[derive(Debug, Clone, Default)]
pub struct LossReplay {
    /// Time, whether it is an end, and CPU; the latest first.
    edges: Vec<(u64, bool, u32)>,
}

impl LossReplay {
    /// The next edge that comes before an event at `ts`.
    #[inline]
    pub fn next_before(&mut self, ts: u64) -> Option<Observation<'static>> {
        let (edge_ts, is_end, cpu) = self.edges.pop_if(|edge| edge.0 <= ts)?;
        Some(Observation::new(edge_ts, cpu, -1, if is_end { What::Lost } else { What::LossBegins }))
    }
}

/// Tells whether any CPU's events may be missing between two moments.
#[derive(Debug, Clone, Default)]
pub(crate) struct LossWatch {
    blind: PerCpu<bool>,
    blind_cpus: u32,
    edges: u32,
}

/// A moment of a [`LossWatch`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct LossMoment(u32);

impl LossWatch {
    pub(crate) fn edge(&mut self, cpu: u32, begins: bool) {
        let was_blind = std::mem::replace(self.blind.at(cpu), begins);
        self.blind_cpus = self.blind_cpus + u32::from(begins) - u32::from(was_blind);
        self.edges = self.edges.wrapping_add(1);
    }

    #[inline]
    pub(crate) fn now(&self) -> LossMoment {
        LossMoment(self.edges)
    }

    #[inline]
    pub(crate) fn is_whole_since(&self, moment: LossMoment) -> bool {
        self.blind_cpus == 0 && self.now() == moment
    }
}
