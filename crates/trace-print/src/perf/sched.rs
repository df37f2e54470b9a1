//! The tables of `perf sched`.

pub mod latency;
mod summary;
pub mod timehist;

use trace_analysis::turns::Turns;

use crate::words::counted;

/// Seconds with six decimals, rounded down as perf does.
fn seconds(ts: u64) -> String {
    format!("{}.{:06}", ts / 1_000_000_000, ts % 1_000_000_000 / 1000)
}

/// Milliseconds with three decimals, rounded down, after `width` places.
fn millis(time_ns: u64, width: usize) -> String {
    format!("{:width$}.{:03} ", time_ns / 1_000_000, time_ns % 1_000_000 / 1000)
}

fn warnings(turns: &Turns) -> Vec<String> {
    let Turns { stray_switches, left_out, .. } = *turns;
    let strays = format!(
        "context switches are missing in {}, so times are missing or too long\n  record every task, with `tcmd perf sched record`",
        counted(stray_switches, "place")
    );
    let lost = format!(
        "events were lost during {} for a CPU, which are left out",
        counted(left_out, "wait")
    );
    [(stray_switches, strays), (left_out, lost)]
        .into_iter()
        .filter_map(|(count, text)| (count > 0).then_some(text))
        .collect()
}
