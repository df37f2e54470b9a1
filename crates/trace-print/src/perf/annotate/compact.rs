//! perf's `--stdio2` listing: offsets only where a jump leads, and arrows on the jumps.

use std::collections::HashSet;
use std::io::{self, Write};

use trace_perf::annotate::{Annotation, Instruction};

use super::{label, line_comments};
use crate::safe::printable;

pub fn write_compact(
    annotation: &Annotation,
    event: &str,
    names_lines: bool,
    out: &mut impl Write,
) -> io::Result<()> {
    let Annotation { symbol, object, samples, period, start, instructions, .. } = annotation;
    let mut lines = vec![
        format!(
            "Samples: {samples} of event '{event}', Event count (approx.): {period}, [percent: local period]"
        ),
        format!("{symbol}() {object}"),
        "Percent".to_owned(),
    ];
    let error = annotation.disassembly_error.as_ref().map(ToString::to_string).unwrap_or_default();
    lines.extend(error.lines().map(str::to_owned));
    let jumps: Vec<_> = instructions.iter().map(|it| jump(it, instructions)).collect();
    let targets: HashSet<_> = jumps.iter().flatten().map(|&(_, target)| target).collect();
    let mut last_label = None;
    let comments = line_comments(annotation, names_lines);
    for ((instruction, jump), comment) in instructions.iter().zip(jumps).zip(comments) {
        let label = instruction.source.as_ref().map(label);
        if label != last_label {
            lines.extend(label.as_ref().map(|label| format!("{:15}{label}", "")));
        }
        last_label = label;
        let Instruction { address, text, percent, .. } = instruction;
        let shown = if *percent > 0.0 { format!("{percent:7.2}") } else { String::new() };
        let has_offset = targets.contains(address) || text.is_empty();
        let offset =
            if has_offset { format!("{:x}:", address.wrapping_sub(*start)) } else { String::new() };
        let text = match jump {
            Some((operation, target)) => {
                let arrow = if target > *address { '↓' } else { '↑' };
                format!("{arrow} {operation}{:x}", target.wrapping_sub(*start))
            }
            None => format!("{} {text}", arrow_out(text)),
        };
        lines.push(format!("{shown:7} {offset:>6} {text}{comment}"));
    }
    lines.iter().try_for_each(|line| writeln!(out, "{}", printable(&line.replace('\t', " "))))
}

/// The text before the target of a jump within the function, and that target.
fn jump<'i>(instruction: &'i Instruction, all: &[Instruction]) -> Option<(&'i str, u64)> {
    let (before, _) = instruction.text.split_once(" <")?;
    let number = before.rsplit([' ', ',']).next()?;
    let target = u64::from_str_radix(number.trim_start_matches("0x"), 16).ok()?;
    let is_jump = ["j", "b", "cb", "tb", "loop"].iter().any(|start| before.starts_with(start));
    let is_inside = all.binary_search_by_key(&target, |it| it.address).is_ok();
    (is_jump && is_inside && arrow_out(before) == ' ')
        .then_some((&before[..before.len() - number.len()], target))
}

fn arrow_out(text: &str) -> char {
    match text.split(' ').next().unwrap_or_default() {
        "call" | "callq" | "bl" | "blx" | "blr" => '→',
        "ret" | "retq" => '←',
        _ => ' ',
    }
}
