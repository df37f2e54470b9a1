//! The runs of one side of a comparison, seen as one.

use std::collections::{BTreeMap, BTreeSet};

use super::change::Figures;
use super::digest::Digest;
use super::names::{INTERRUPTED, Key, Kind, RUNNING, Unit};
use super::series::Series;
use super::statistics::{Estimate, block_means, mean};
use crate::Name;

/// With this many runs, the differences between them are the measure of the noise.
pub(super) const ENOUGH_RUNS: usize = 3;
/// Fewer batches give no usable variance.
const FEWEST_BATCHES: usize = 5;
const BLOCKS: usize = 20;

pub(super) struct Side<'a> {
    pub runs: &'a [Digest],
    /// The kinds that have occurred, each with its total in a mean run.
    totals: BTreeMap<(Kind, Unit), f64>,
    /// The weight of the lightest sample.
    least_weight: u64,
}

impl<'a> Side<'a> {
    pub fn new(runs: &'a [Digest]) -> Self {
        let mut totals = BTreeMap::new();
        for (key, series) in runs.iter().flat_map(Digest::occurred) {
            *totals.entry((key.kind, key.unit.clone())).or_default() +=
                series.totals.total_ns as f64 / runs.len() as f64;
        }
        let all = runs.iter().flat_map(Digest::occurred);
        let least_weight = all.map(|(_, series)| series.totals.min_ns).min().unwrap_or(1).max(1);
        Self { runs, totals, least_weight }
    }

    pub fn keys(&self) -> BTreeSet<&'a Key> {
        self.runs.iter().flat_map(Digest::occurred).map(|(key, _)| key).collect()
    }

    fn series(&self, key: &Key) -> impl Iterator<Item = &'a Series> {
        self.runs.iter().filter_map(move |run| run.get(key))
    }

    pub fn length_ns(&self) -> f64 {
        mean(&Vec::from_iter(self.runs.iter().map(|run| run.length_ns() as f64)))
    }

    /// The part of its time in which no events were lost.
    pub fn whole_part(&self) -> f64 {
        let blind = mean(&Vec::from_iter(self.runs.iter().map(|run| run.blind_ns as f64)));
        (1.0 - blind / self.length_ns().max(1.0)).max(1e-6)
    }

    /// All that the tasks used of `unit`, in a mean run.
    pub fn used(&self, unit: &Unit) -> f64 {
        let of = |kind| self.totals.get(&(kind, unit.clone())).copied();
        of(Kind::Task).or(of(Kind::Function)).unwrap_or(0.0)
    }

    /// The longest occurrence of any name of this kind.
    pub fn longest(&self, kind: Kind) -> u64 {
        let all = self.runs.iter().flat_map(Digest::occurred).filter(|(key, _)| key.kind == kind);
        all.map(|(_, series)| series.totals.max_ns).max().unwrap_or(0)
    }

    /// Whether it would show `key`, so that its absence means something.
    pub fn watches(&self, key: &Key, is_marker: bool) -> bool {
        let has_kind = self.totals.contains_key(&(key.kind, key.unit.clone()));
        let watches = |run: &Digest| match key.kind {
            Kind::Span if is_marker => run.watches_markers,
            Kind::Span | Kind::KernelSpan | Kind::Event | Kind::Latency => {
                run.watched.contains(key)
            }
            Kind::SystemCall => {
                run.watched.contains(key)
                    || has_kind && (run.watches_all_system_calls || run.lacks_unused_formats)
            }
            _ => has_kind,
        };
        self.runs.iter().all(|run| run.get(key).is_some() || watches(run))
    }

    pub fn figures(&self, key: &Key) -> Figures {
        let (mut figures, runs) = (Figures::default(), self.runs.len() as f64);
        for Series { totals, .. } in self.series(key) {
            figures.count += totals.count as f64 / runs;
            figures.total += totals.total_ns as f64 / runs;
            figures.longest_ns = figures.longest_ns.max(totals.max_ns);
        }
        figures
    }

    /// Whether most of its time went to sleeps that last until there is work.
    pub fn mostly_sleeps(&self, key: &Key) -> bool {
        self.series(key).any(|series| series.asleep_ns > series.totals.total_ns / 2)
    }

    /// Whether most of its time is neither in a timed part nor, as far as is known, off the CPU.
    pub fn computes_itself(&self, key: &Key) -> bool {
        let mean = self.figures(key).mean();
        let in_parts = self.parts(key).into_iter().filter(|(part, _)| part.kind.is_timed());
        let off_cpu = self
            .causes(key)
            .into_iter()
            .filter(|(cause, _)| !(***cause == *RUNNING || cause.starts_with(INTERRUPTED)));
        in_parts.map(|it| it.1).sum::<f64>() < mean / 2.0
            && off_cpu.map(|it| it.1).sum::<f64>() < mean / 4.0
    }

    /// The time of the largest span that `key` mostly runs within, directly or not.
    pub fn time_around(&self, key: &Key) -> Option<f64> {
        let spans = Vec::from_iter(self.keys().into_iter().filter(|key| key.kind == Kind::Span));
        let (mut inner, mut met) = (key, BTreeSet::from([key]));
        loop {
            let holds = |span: &&&Key| {
                let within =
                    self.parts(span).get(inner).map(|time| time * self.figures(span).count);
                !met.contains(**span) && within > Some(self.figures(inner).total / 2.0)
            };
            let Some(&outer) = spans.iter().find(holds) else { break };
            met.insert(outer);
            inner = outer;
        }
        (inner != key).then(|| self.figures(inner).total)
    }

    pub fn smallest_batch(&self, key: &Key) -> u64 {
        self.series(key).map(|series| series.batches.size()).max().unwrap_or(1)
    }

    /// The logarithm of a usual length, from batches of `size`. `None` if they are too few.
    pub fn log_length(&self, key: &Key, size: u64) -> Option<Estimate> {
        let logs = self.series(key).flat_map(|series| series.batches.means(size)).map(log);
        let logs = Vec::from_iter(logs);
        (logs.len() >= FEWEST_BATCHES).then(|| Estimate::trimmed_mean(block_means(&logs, BLOCKS)))
    }

    /// The same from each run's mean. `None` if too few runs have one.
    pub fn log_length_by_run(&self, key: &Key) -> Option<Estimate> {
        let logs = Vec::from_iter(self.series(key).map(|it| log(it.totals.mean_ns() as f64)));
        (logs.len() >= ENOUGH_RUNS).then(|| Estimate::trimmed_mean(logs))
    }

    /// The occurrences or the amount in a mean run, and how much one sample adds to that.
    pub fn amount(&self, key: &Key) -> (Estimate, Option<f64>) {
        let of_run = |run: &Digest| {
            let windows = run.get(key).map(|series| series.windows.over(run.length_ns()));
            Estimate::sum_of_windows(&windows.unwrap_or_default())
        };
        let (all, runs) = (Vec::from_iter(self.runs.iter().map(of_run)), self.runs.len() as f64);
        let values = Vec::from_iter(all.iter().map(|run| run.value));
        let variance = all.iter().map(|run| run.variance).sum::<f64>() / (runs * runs);
        let mut estimate = Estimate { value: mean(&values), variance, ..all[0] };
        if all.len() >= ENOUGH_RUNS {
            let between = Estimate::trimmed_mean(values);
            if between.variance > variance {
                estimate = Estimate { value: estimate.value, ..between };
            }
        }
        let step = |series: &Series| match series.totals {
            _ if key.kind.is_timed() => 1.0,
            _ if !series.is_sampled => 0.0,
            // A line of folded stacks stands for any number of samples.
            _ if self.length_ns() == 0.0 => self.least_weight as f64,
            totals => totals.mean_ns() as f64,
        };
        (estimate, self.series(key).map(step).reduce(f64::max).map(|step| step / runs))
    }

    /// The time of each direct part in a mean occurrence.
    pub fn parts(&self, key: &Key) -> BTreeMap<&'a Key, f64> {
        let (mut parts, count) = (BTreeMap::<&Key, f64>::new(), self.occurrences(key));
        for (run, series) in self.runs.iter().filter_map(|run| Some((run, run.get(key)?))) {
            for (&id, &time_ns) in &series.parts {
                *parts.entry(&run.series[id].0).or_default() += time_ns as f64 / count;
            }
        }
        // Sampling may by chance give the functions more time than there was.
        let sum = |sampled: bool| -> f64 {
            let chosen = parts.iter().filter(|(part, _)| (part.kind == Kind::Function) == sampled);
            chosen.map(|(_, time)| time).sum()
        };
        let fit = ((self.figures(key).mean() - sum(false)).max(0.0) / sum(true)).min(1.0);
        let sampled = parts.iter_mut().filter(|(part, _)| part.kind == Kind::Function);
        sampled.for_each(|(_, time)| *time *= fit);
        parts
    }

    /// The time of each cause in a mean occurrence.
    pub fn causes(&self, key: &Key) -> BTreeMap<&'a Name, f64> {
        let (mut causes, count) = (BTreeMap::new(), self.occurrences(key));
        for (cause, &time_ns) in self.series(key).flat_map(|series| &series.causes) {
            *causes.entry(cause).or_default() += time_ns as f64 / count;
        }
        causes
    }

    pub fn occurrences(&self, key: &Key) -> f64 {
        self.series(key).map(|series| series.totals.count as f64).sum()
    }
}

fn log(length_ns: f64) -> f64 {
    length_ns.max(1.0).ln()
}
