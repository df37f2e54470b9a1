//! Quantiles of any number of durations, in bounded memory.

use hdrhistogram::Histogram;

/// Up to this many durations are kept one by one, so that their quantiles are exact.
const EXACT_LIMIT: usize = 1 << 16;

/// Collects durations. Count, total, minimum and maximum are always exact; past 65,536 durations
/// the quantiles are right to three figures.
#[derive(Debug, Clone, Default)]
pub struct Distribution {
    totals: Totals,
    exact: Vec<u64>,
    rounded: Option<Histogram<u64>>,
}

/// The count, sum and extremes of some durations.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// How many there are.
    pub count: u64,
    /// Their sum.
    pub total_ns: u64,
    /// The shortest.
    pub min_ns: u64,
    /// The longest.
    pub max_ns: u64,
}

impl Totals {
    /// Counts one more duration.
    #[inline]
    pub fn add(&mut self, duration_ns: u64) {
        self.min_ns = if self.count == 0 { duration_ns } else { self.min_ns.min(duration_ns) };
        self.max_ns = self.max_ns.max(duration_ns);
        self.total_ns = self.total_ns.saturating_add(duration_ns);
        self.count += 1;
    }

    /// The average, or 0 of none.
    pub fn mean_ns(&self) -> u64 {
        self.total_ns / self.count.max(1)
    }
}

/// The figures of a [`Distribution`] that is not empty.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Count, sum and extremes.
    pub totals: Totals,
    /// The middle duration, or the mean of the two middle ones.
    pub median_ns: u64,
    /// The shortest duration that 99 % of them do not exceed.
    pub p99_ns: u64,
    /// Counts between steps of 1, 2, 5, 10, from the minimum's to the maximum's.
    pub histogram: Vec<Bin>,
    /// The durations in rising order, each with its count.
    values: Vec<(u64, u64)>,
}

impl Summary {
    /// The shortest duration that at least so many millionths of all do not exceed.
    #[doc(hidden)]
    pub fn quantile_ns(&self, millionths: u32) -> u64 {
        let rank = (u128::from(self.totals.count) * u128::from(millionths)).div_ceil(1_000_000);
        let below_top = u64::try_from(rank).ok().filter(|&rank| rank < self.totals.count);
        let value = below_top.and_then(|rank| value_at_rank(self.values.iter().copied(), rank));
        value.unwrap_or(self.totals.max_ns)
    }
}

/// One bar of a histogram.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bin {
    /// The shortest duration that it counts.
    pub from_ns: u64,
    /// Where the next bar begins.
    pub below_ns: u64,
    /// The durations in it.
    pub count: u64,
}

impl Distribution {
    /// Takes one more duration.
    #[inline]
    pub fn add(&mut self, duration_ns: u64) {
        self.totals.add(duration_ns);
        match &mut self.rounded {
            Some(histogram) => record(histogram, duration_ns),
            None => {
                self.exact.push(duration_ns);
                if self.exact.len() > EXACT_LIMIT {
                    self.start_rounding();
                }
            }
        }
    }

    #[cold]
    fn start_rounding(&mut self) {
        let mut histogram = Histogram::new(3).expect("three figures are a valid precision");
        std::mem::take(&mut self.exact).into_iter().for_each(|value| record(&mut histogram, value));
        self.rounded = Some(histogram);
    }

    /// The figures, or `None` without a duration.
    pub fn summary(&self) -> Option<Summary> {
        let Totals { count, min_ns, max_ns, .. } = self.totals;
        let values: Vec<(u64, u64)> = match &self.rounded {
            Some(histogram) => histogram
                .iter_recorded()
                .map(|bar| {
                    (histogram.median_equivalent(bar.value_iterated_to()), bar.count_at_value())
                })
                .map(|(value, count)| (value.clamp(min_ns, max_ns), count))
                .collect(),
            None => {
                let mut sorted: Vec<_> = self.exact.iter().map(|&value| (value, 1)).collect();
                sorted.sort_unstable();
                sorted
            }
        };
        let at = |rank| value_at_rank(values.iter().copied(), rank);
        Some(Summary {
            totals: self.totals,
            median_ns: at(count.div_ceil(2))?.midpoint(at(count / 2 + 1)?),
            p99_ns: at(count - count / 100)?,
            histogram: bins(&values),
            values,
        })
    }
}

#[inline]
fn record(histogram: &mut Histogram<u64>, value: u64) {
    if histogram.record(value).is_err() {
        histogram.saturating_record(value);
    }
}

/// The `rank`th smallest, from 1, of sorted values that each come with their count.
pub(crate) fn value_at_rank(
    values: impl IntoIterator<Item = (u64, u64)>,
    rank: u64,
) -> Option<u64> {
    let mut seen = 0;
    values.into_iter().find_map(|(value, count)| {
        seen += count;
        (seen >= rank).then_some(value)
    })
}

fn bins(sorted: &[(u64, u64)]) -> Vec<Bin> {
    let steps = (0..19).flat_map(|power| [1, 2, 5].map(|step| step * 10u64.pow(power)));
    let edges: Vec<u64> = [0].into_iter().chain(steps).chain([u64::MAX]).collect();
    let mut bins: Vec<_> = edges
        .windows(2)
        .map(|edge| Bin { from_ns: edge[0], below_ns: edge[1], count: 0 })
        .collect();
    for &(value, count) in sorted {
        let index = bins.partition_point(|bin| bin.from_ns <= value) - 1;
        bins[index].count += count;
    }
    bins.truncate(bins.iter().rposition(|bin| bin.count > 0).map_or(0, |last| last + 1));
    bins.into_iter().skip_while(|bin| bin.count == 0).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(values: impl IntoIterator<Item = u64>) -> Summary {
        let mut distribution = Distribution::default();
        values.into_iter().for_each(|value| distribution.add(value));
        distribution.summary().unwrap()
    }

    #[test]
    fn few_durations_give_exact_quantiles() {
        let summary = summary((1..=200).map(|index| index * 1_000_001));
        assert_eq!((summary.median_ns, summary.p99_ns), (100_500_100, 198_000_198));
        let counts: Vec<_> = summary.histogram.iter().map(|bin| bin.count).collect();
        assert_eq!(counts, [1, 3, 5, 10, 30, 50, 100, 1]);
        assert_eq!(Distribution::default().summary(), None);
    }

    #[test]
    fn many_durations_give_three_figures() {
        let summary = summary((1..=200_000).chain([u64::MAX]));
        assert!(summary.median_ns.abs_diff(100_001) < 100);
        assert!(summary.p99_ns.abs_diff(198_001) < 200);
        assert_eq!((summary.totals.min_ns, summary.totals.max_ns), (1, u64::MAX));
    }
}
