//! Tells a slower machine from a slower program.
//!
//! A CPU's speed depends on its frequency and on what shares its core, and can differ twofold from one
//! run to the next while each run is steady. No test within the runs sees that. It shows as a factor
//! that nearly everything which computes has in common.

use super::change::{Aspect, Change};
use super::names::Kind;
use super::side::Side;

/// A larger common factor is a change in any case.
pub(super) const MOST_FACTOR: f64 = 2.5;
const FEWEST_OCCURRENCES: f64 = 20.0;
const FEWEST_SAMPLES: f64 = 50.0;
/// One thing alone has nothing in common with anything.
const FEWEST_WITNESSES: usize = 2;
/// A witness takes at least this part of the time that the largest one takes.
const LEAST_WEIGHT: f64 = 0.1;

/// How many times as long the second side's machine seems to take, from the unadjusted `changes`.
pub(super) fn common_factor(changes: &[Change], sides: &[Side<'_>; 2]) -> f64 {
    let witnesses = changes.iter().filter(|change| is_witness(change, sides));
    let (own, kernels): (Vec<_>, Vec<_>) =
        witnesses.partition(|change| matches!(change.key.kind, Kind::Span | Kind::Function));
    let largest = own.iter().map(|change| change.before.total).fold(0.0, f64::max);
    let mut chosen = own;
    chosen.retain(|change| change.before.total >= largest * LEAST_WEIGHT);
    // The kernel's short paths are unsteady, so they count only where the program has too few.
    if chosen.len() < FEWEST_WITNESSES {
        chosen.extend(kernels);
    }
    if chosen.len() < FEWEST_WITNESSES {
        return 1.0;
    }
    let mut ratios = Vec::from_iter(chosen.iter().map(|change| change.tested_ratio));
    ratios.sort_by(f64::total_cmp);
    let outliers = ratios.len() / 4;
    let factor = 1f64.clamp(ratios[outliers], ratios[ratios.len() - 1 - outliers]);
    factor.clamp(1.0 / MOST_FACTOR, MOST_FACTOR)
}

/// Whether it is frequent, and spends its time computing in its own code.
fn is_witness(change: &Change, sides: &[Side<'_>; 2]) -> bool {
    let fewest = change.before.count.min(change.after.count);
    match (change.key.kind, change.aspect) {
        (Kind::Function, Aspect::Amount) => fewest >= FEWEST_SAMPLES,
        (kind, Aspect::Length) if !kind.is_latency() && !change.is_wait => {
            fewest >= FEWEST_OCCURRENCES
                && change.p_value.is_some()
                && sides.iter().all(|side| side.computes_itself(&change.key))
        }
        _ => false,
    }
}
