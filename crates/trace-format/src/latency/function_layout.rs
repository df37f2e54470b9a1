//! Lines such as `bash-2042    3d..1    2us+: callee <-caller`.

use super::entry::{self, Action, Clock, Context, Step};

pub(super) fn parse(line: &str) -> Option<Step<'_>> {
    // A task's name may hold a colon, so try each until the text before it makes sense.
    line.match_indices(':').take(8).find_map(|(colon, _)| {
        let (prefix, body) = (&line[..colon], line[colon + 1..].trim_start());
        let step = compact_prefix(prefix).or_else(|| verbose_prefix(prefix))?;
        Some(Step { action: action(body), ..step })
    })
}

/// `bash-2042    3d..1    2us+`
fn compact_prefix(prefix: &str) -> Option<Step<'_>> {
    let (rest, time) = last_word(prefix.trim_end_matches([' ', '+', '!', '#', '*', '@', '$']))?;
    let (time_us, clock) = match time.strip_suffix("us") {
        Some(micros) => (micros.parse().ok()?, Clock::Section),
        None => (time.parse::<u64>().ok()? / 1000, Clock::Ticks),
    };
    let (task, cpu_and_flags) = last_word(rest)?;
    let (cpu, flags) = cpu_and_flags.split_at(cpu_and_flags.find(|c: char| !c.is_ascii_digit())?);
    let (comm, pid) = entry::task(task)?;
    let (cpu, context) = (cpu.parse().ok()?, entry::context_of(flags));
    Some(Step { comm, pid, cpu, context, time_us, clock, action: Action::Stack })
}

/// `bash  2042   3 1 00000001 00000002 [1b2c3d4e] 0.002ms (+0.001ms)`, of the `verbose` option.
fn verbose_prefix(prefix: &str) -> Option<Step<'_>> {
    let mut rest = prefix.strip_suffix("ms)")?;
    let mut words = [""; 8];
    for word in words.iter_mut().rev() {
        (rest, *word) = last_word(rest)?;
    }
    let [pid, cpu, flags, _preempt_count, _index, _stamp, time, _step] = words;
    let context = match flags.parse::<u32>().ok()? {
        flags if flags & 0x40 != 0 => Context::Nmi,
        flags if flags & 0x08 != 0 => Context::HardIrq,
        flags if flags & 0x10 != 0 => Context::SoftIrq,
        _ => Context::Task,
    };
    Some(Step {
        comm: rest.trim(),
        pid: pid.parse().ok()?,
        cpu: cpu.parse().ok()?,
        context,
        time_us: entry::scaled(time.strip_suffix("ms")?, 3)?,
        clock: Clock::Section,
        action: Action::Stack,
    })
}

fn last_word(text: &str) -> Option<(&str, &str)> {
    text.trim_end().rsplit_once(' ')
}

fn action(body: &str) -> Action<'_> {
    if body == "<stack trace>" {
        return Action::Stack;
    }
    if let Some(change) = entry::task_change(body) {
        return change;
    }
    let (function, caller) = match body.rsplit_once(" <-") {
        Some((function, caller)) => (function, Some(caller)),
        None => (body, None),
    };
    // An event's name is followed by a colon, or by an arrow for a system call's result.
    let name_end = function.find([' ', '(']).unwrap_or(function.len());
    let (name, rest) = function.split_at(name_end);
    let is_event = name.is_empty()
        || name.contains(':')
        || rest.starts_with(" ->")
        || rest.starts_with('(') && caller.is_none()
        || name.starts_with('<');
    if is_event {
        return Action::Event(body);
    }
    // Kernels before 2.6.28 put the caller in parentheses.
    match rest.strip_prefix(" (").and_then(|rest| rest.strip_suffix(')')) {
        Some(caller) => Action::Call { function: name, caller: Some(caller) },
        None => Action::Call { function, caller },
    }
}
