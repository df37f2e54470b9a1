//! What was amiss with a profile, each with its remedy.

use trace_perf::{Summary, Warning};

const MISSING_FILES_NAMED: usize = 3;
const CAUSES_NAMED: usize = 6;

/// Why names are missing.
fn symbol_warnings(warnings: &[Warning]) -> Vec<String> {
    let (mut texts, mut missing) = (Vec::new(), Vec::new());
    for warning in warnings {
        match warning {
            Warning::Missing(path) => missing.push(path.display().to_string()),
            Warning::CutShort(..) => {}
            other => texts.push(other.to_string()),
        }
    }
    if !missing.is_empty() {
        let others = missing.len().saturating_sub(MISSING_FILES_NAMED);
        missing.truncate(MISSING_FILES_NAMED);
        let more = if others == 0 { String::new() } else { format!(" and {others} more") };
        texts.push(format!(
            "no symbols for {}{more}: not found\n  give a copy of the recorded machine's files with --symfs, or bring them with `tcmd perf archive`",
            missing.join(", ")
        ));
    }
    texts
}

pub fn missed_cpus_warning(cpus: &[u32]) -> Option<String> {
    let list = cpus.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
    (!cpus.is_empty()).then(|| {
        format!("CPU {list} came online during the run, and what ran there from then on is missing\n  keep the same CPUs online throughout")
    })
}

/// Everything but damage that makes a result less than whole.
pub fn warnings(summary: &Summary) -> Vec<String> {
    let mut texts = symbol_warnings(&summary.warnings);
    let Summary { samples, lost, throttled, cut_short, frameless, .. } = summary;
    if *lost > 0 {
        texts.push(format!(
            "{lost} samples were lost while recording, and {samples} kept\n  record with a lower -F or a larger -m"
        ));
    }
    texts.extend(missed_cpus_warning(&summary.missed_cpus));
    if *throttled > 0 {
        texts.push(format!(
            "the kernel paused sampling {throttled} times because it came too fast\n  record with a lower -F"
        ));
    }
    if *cut_short > 0 {
        let causes = summary.warnings.iter().filter(|it| matches!(it, Warning::CutShort(..)));
        let mut lines: Vec<_> = causes.map(Warning::to_string).collect();
        if lines.len() > CAUSES_NAMED {
            let others = lines.drain(CAUSES_NAMED - 1..).count();
            lines.push(format!("the rest had {others} rarer causes"));
        }
        texts.push(format!(
            "{cut_short} of {samples} stacks were cut short, and end in {}\n  {}",
            trace_perf::TRUNCATED,
            lines.join("\n  ")
        ));
    }
    if *frameless > 0 {
        texts.push(format!(
            "{frameless} of {samples} stacks start in a function without a frame pointer, so callers are missing or false\n  record with --call-graph dwarf"
        ));
    }
    texts
}
