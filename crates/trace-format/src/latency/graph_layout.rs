//! Lines such as `12 us |   1)  bash-166  |  d..1. |   0.911 us    |    callee();`.

use super::entry::{self, Action, Clock, Step};

/// Whether `line` is the arrow of an interrupt or the banner of a task switch.
/// The flags and the task on the steps around them say the same.
pub(super) fn is_decoration(line: &str) -> bool {
    let is_banner = || {
        let (cpu, tasks) = line.split_once(") ")?;
        let (previous, next) = tasks.split_once(" => ")?;
        cpu.parse::<u32>().ok().and(entry::task(previous)).and(entry::task(next))
    };
    line.ends_with("==========> |") || line.ends_with("<========== |") || is_banner().is_some()
}

pub(super) fn parse(line: &str) -> Option<Step<'_>> {
    let (time, rest) = line.split_once('|')?;
    let (time_us, clock) = match time.trim_end().strip_suffix("us") {
        Some(micros) => (micros.trim_end().parse().ok()?, Clock::Section),
        None => (entry::scaled(time.trim_end(), 6)?, Clock::Boot),
    };
    let (cpu, rest) = rest.split_once(')')?;
    let ((comm, pid), rest) = rest
        .match_indices('|')
        .take(8)
        .find_map(|(bar, _)| Some((entry::task(&rest[..bar])?, rest[bar + 1..].trim_start())))?;
    // Newer kernels close the flags with a bar; older ones let the duration follow directly.
    let (flags, rest) = rest.split_once(' ')?;
    let rest = match rest.strip_prefix('|') {
        Some(after) if after.contains('|') => after,
        _ => rest,
    };
    let (duration, body) = rest.split_once('|')?;
    let duration_ns = duration.split(' ').find_map(|word| entry::scaled(word, 3));
    Some(Step {
        comm,
        pid,
        cpu: cpu.trim().parse().ok()?,
        context: entry::context_of(flags),
        time_us,
        clock,
        action: action(body, duration_ns.unwrap_or(0))?,
    })
}

fn action(body: &str, duration_ns: u64) -> Option<Action<'_>> {
    let text = body.trim_start();
    let depth = (body.len() - text.len()).saturating_sub(2) / 2;
    let (code, comment) = match text.split_once("/*") {
        Some((code, comment)) => (code.trim_end(), comment.trim_end_matches("*/").trim()),
        None => (text, ""),
    };
    if code.is_empty() {
        return Some(entry::task_change(comment).unwrap_or(Action::Event(comment)));
    }
    if code == "}" {
        let function = comment.split(" = ").next().and_then(|name| name.split(" ret=").next());
        let function = function.filter(|name| !name.is_empty());
        return Some(Action::Exit { function, depth, duration_ns });
    }
    let (function, _arguments) = code.split_once('(')?;
    match code.as_bytes().last()? {
        b'{' => Some(Action::Enter { function, depth }),
        b';' => Some(Action::Leaf { function, depth, duration_ns }),
        _ => None,
    }
}
