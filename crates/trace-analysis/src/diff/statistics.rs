//! The tests that tell change from noise.

use std::f64::consts::FRAC_PI_2;

/// An estimated quantity, with the degrees of freedom of its variance.
#[derive(Debug, Clone, Copy)]
pub(super) struct Estimate {
    pub value: f64,
    pub variance: f64,
    pub freedom: f64,
}

impl Estimate {
    /// The mean of at least two values without the lowest and the highest fifth, by Yuen's method.
    pub fn trimmed_mean(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        let cut = if values.len() < 8 { 0 } else { values.len() / 5 };
        let kept = &values[cut..values.len() - cut];
        let winsorized =
            Vec::from_iter(values.iter().map(|value| value.clamp(kept[0], kept[kept.len() - 1])));
        let (middle, count) = (mean(&winsorized), kept.len() as f64);
        let squares: f64 = winsorized.iter().map(|value| (value - middle).powi(2)).sum();
        Self {
            value: mean(kept),
            variance: squares / (count * (count - 1.0)),
            freedom: count - 1.0,
        }
    }

    /// The sum of windows of time, of which the last is not whole. The variance comes from the steps
    /// between neighbours, so that a program's phases do not count as noise.
    pub fn sum_of_windows(windows: &[u64]) -> Self {
        let value = windows.iter().map(|&sum| sum as f64).sum();
        let whole = &windows[..windows.len().saturating_sub(1)];
        let squares: f64 =
            whole.windows(2).map(|pair| (pair[0].abs_diff(pair[1]) as f64).powi(2)).sum();
        let last = windows.last().map_or(0.0, |&last| last as f64);
        // A burst in the last window is as doubtful as one elsewhere.
        let rise = whole.last().map_or(0.0, |&before| (last - before as f64).max(0.0));
        let freedom = (2.0 * whole.len() as f64 / 3.0).max(20.0);
        Self { value, variance: squares / 2.0 + rise * rise, freedom }
    }

    /// How far the values of a mean lie apart.
    pub fn spread(self) -> f64 {
        (self.variance * (self.freedom + 1.0)).sqrt()
    }

    pub fn times(self, factor: f64) -> Self {
        Self { value: self.value * factor, variance: self.variance * factor * factor, ..self }
    }

    /// The difference of two independent estimates, with Welch's degrees of freedom.
    pub fn minus(self, other: Self) -> Self {
        let variance = self.variance + other.variance;
        let spread = |part: Self| (part.variance / variance).powi(2) / part.freedom;
        let freedom = match variance > 0.0 {
            true => 1.0 / (spread(self) + spread(other)),
            false => self.freedom + other.freedom,
        };
        Self { value: self.value - other.value, variance, freedom }
    }

    /// The two-sided p-value of its being more than `margin` above 0.
    pub fn p_above(self, margin: f64) -> f64 {
        let excess = self.value - margin;
        if excess > 0.0 { student_tails(excess / self.variance.sqrt(), self.freedom) } else { 1.0 }
    }
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The means of at most `most` runs of neighbouring values. Neighbours share their noise, so only
/// such runs are nearly independent.
pub(super) fn block_means(values: &[f64], most: usize) -> Vec<f64> {
    let blocks = values.len().min(most);
    let edge = |block: usize| block * values.len() / blocks;
    (0..blocks).map(|block| mean(&values[edge(block)..edge(block + 1)])).collect()
}

/// The chance that Student's distribution lies beyond `t` on either side. For whole degrees of freedom
/// that is a finite series in the cosine of an angle.
fn student_tails(t: f64, freedom: f64) -> f64 {
    let freedom = (freedom + 1e-9).clamp(1.0, 1000.0) as u32;
    let angle = (t / f64::from(freedom).sqrt()).atan();
    let (sine, cosine) = angle.sin_cos();
    let is_odd = freedom % 2 == 1;
    let (mut term, mut series) = (if is_odd { cosine } else { 1.0 }, 0.0);
    for power in (freedom % 2..freedom - 1).step_by(2).map(f64::from) {
        series += term;
        term *= cosine * cosine * (power + 1.0) / (power + 2.0);
    }
    let within = if is_odd { (angle + sine * series) / FRAC_PI_2 } else { sine * series };
    (1.0 - within).clamp(0.0, 1.0)
}

/// Holm's correction. Taking every result below a level then errs at all with at most that chance.
pub(super) fn correct_for_many(p_values: &mut [&mut f64]) {
    p_values.sort_by(|a, b| a.total_cmp(b));
    let (count, mut highest) = (p_values.len(), 0.0f64);
    for (rank, p) in p_values.iter_mut().enumerate() {
        highest = highest.max(**p * (count - rank) as f64).min(1.0);
        **p = highest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn students_tails_match_the_printed_tables() {
        for (t, freedom, tails) in [
            (12.706, 1.0, 0.05),
            (4.303, 2.0, 0.05),
            (5.841, 3.0, 0.01),
            (2.228, 10.0, 0.05),
            (4.073, 15.0, 0.001),
            (3.373, 120.0, 0.001),
        ] {
            assert!((student_tails(t, freedom) / tails - 1.0).abs() < 0.005, "{t} {freedom}");
        }
        assert!(student_tails(f64::INFINITY, 7.0) < 1e-12);
    }

    #[test]
    fn holm_multiplies_by_the_tests_that_remain_and_never_falls() {
        let mut p = [0.04, 0.005, 0.03, 0.01];
        correct_for_many(&mut Vec::from_iter(&mut p));
        assert_eq!(p.map(|p| (p * 1000.0).round()), [60.0, 20.0, 60.0, 30.0]);
    }

    #[test]
    fn a_trimmed_mean_ignores_a_stall() {
        let estimate = Estimate::trimmed_mean(vec![1., 2., 3., 4., 5., 6., 7., 8., 9., 1000.]);
        // The winsorized values are 3 3 3 4 5 6 7 8 8 8, whose squares about 5.5 add up to 42.5.
        assert_eq!((estimate.value, estimate.variance, estimate.freedom), (5.5, 42.5 / 30.0, 5.0));
    }
}
