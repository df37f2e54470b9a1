//! Folds the samples of a profile, with the names and weights that stackcollapse-perf gives.

use std::borrow::Cow;

use trace_perf::report::{Level, StackCounts};
use trace_perf::{TRUNCATED, UNKNOWN};
use trace_print::safe::printable;

use super::{FoldedStacks, Frame, FrameKind, Unit};

pub fn fold(counts: &StackCounts, unit: Unit) -> FoldedStacks {
    let mut stacks = FoldedStacks::default();
    for stack in counts.stacks() {
        let task = (Cow::Owned(printable(&stack.comm).replace(' ', "_")), FrameKind::Task);
        let frames: Vec<_> = [task]
            .into_iter()
            .chain(stack.levels().rev().map(|level| (name_of(level), kind_of(level))))
            .collect();
        let weight = if unit == Unit::Samples { stack.count.samples } else { stack.count.period };
        stacks.add(frames.iter().map(|(name, kind)| Frame { name, kind: *kind }), weight);
    }
    stacks
}

fn kind_of(level: Level<'_>) -> FrameKind {
    match level.inlined {
        _ if level.site.kernel => FrameKind::Kernel,
        Some(_) => FrameKind::Inlined,
        None if level.function() == Some(TRUNCATED) => FrameKind::Task,
        None => FrameKind::User,
    }
}

/// Code without a name goes by its object's.
fn name_of(level: Level<'_>) -> Cow<'_, str> {
    match level.function() {
        Some(name) => printable(name),
        None if &*level.site.object == UNKNOWN => UNKNOWN.into(),
        None => format!("[{}]", printable(level.site.object_name())).into(),
    }
}
