//! The folded call chain and the stacks.

use std::cmp::Reverse;
use std::io::{self, Write};

use trace_analysis::chain::{Label, Row, RowKind, StepKind, is_tracer_function};
use trace_format::latency::Context;

use super::{Section, format_time};
use crate::answers::places::Places;
use crate::safe::printable;
use crate::words::{counted, percent, task};

const STACK_LINES: usize = 28;
const DEEPEST_INDENT: usize = 24;

pub fn write(section: &Section, places: &Places<'_>, out: &mut impl Write) -> io::Result<()> {
    let chain = &section.chain;
    if !chain.rows.is_empty() {
        writeln!(out, "\ncall chain (\"took\" runs to the next record; * marks a long step)")?;
        writeln!(out, "{:>10} {:>10}    step", "at", "took")?;
    }
    let table = Table { section, places };
    chain.rows.iter().try_for_each(|row| table.write_row(row, "", out))?;
    write_stack("stack of the waker", &chain.wakeup_stack, places, out)?;
    write_stack("stack at the end", &chain.stack, places, out)
}

struct Table<'a> {
    section: &'a Section,
    places: &'a Places<'a>,
}

impl Table<'_> {
    /// A twentieth of the section, and well above the microsecond that the text can resolve.
    fn is_long(&self, time_ns: u64) -> bool {
        time_ns >= (self.section.latency_ns() / 20).max(5_000)
    }

    fn write_row(&self, row: &Row, indent: &str, out: &mut impl Write) -> io::Result<()> {
        let mut text = match &row.kind {
            RowKind::Step(label) if row.count > 1 => {
                format!("{}  x {}", self.step(label), row.count)
            }
            RowKind::Step(label) => self.step(label),
            RowKind::Loop(body) => format!("loop of {} steps, {} rounds:", body.len(), row.count),
            RowKind::Skipped => format!("... {}", counted(row.count, "shorter step")),
            RowKind::Lost => "... overwritten in the kernel's buffer".to_owned(),
            _ => "... left out of the text".to_owned(),
        };
        let is_long = self.is_long(row.duration_ns) && !matches!(row.kind, RowKind::Skipped);
        if is_long {
            text += &format!("  ({}", percent(row.duration_ns, self.section.latency_ns()));
            if row.count > 1 && self.is_long(row.longest_ns) {
                text += &format!("; longest {}", format_time(row.longest_ns));
            }
            text += ")";
        }
        let (at, took) = (row.start_ns / 1000, row.duration_ns / 1000);
        let mark = if is_long { '*' } else { ' ' };
        writeln!(out, "{at:>7} us {took:>7} us {mark}  {indent}{}", printable(&text))?;
        match &row.kind {
            RowKind::Loop(body) => self.write_loop_body(body, out),
            _ => Ok(()),
        }
    }

    /// A long body shows its longest steps.
    fn write_loop_body(&self, body: &[Row], out: &mut impl Write) -> io::Result<()> {
        let mut shown: Vec<_> = (0..body.len()).collect();
        shown.sort_by_key(|&index| Reverse(body[index].duration_ns));
        shown.truncate(Row::LOOP_LINES);
        shown.sort_unstable();
        shown.iter().try_for_each(|&index| self.write_row(&body[index], "| ", out))?;
        match body.len() - shown.len() {
            0 => Ok(()),
            rest => writeln!(out, "{:25}| ... and {}", "", counted(rest as u64, "shorter step")),
        }
    }

    fn step(&self, label: &Label) -> String {
        let indent = "  ".repeat(label.depth.min(DEEPEST_INDENT));
        let function = || self.places.short(&label.text);
        let text = match (label.kind, &label.caller) {
            (StepKind::Call, Some(caller)) => {
                format!("{} <- {}", function(), self.places.short(caller))
            }
            (StepKind::Call, None) => function(),
            (StepKind::Enter, _) => format!("{indent}{}() {{", function()),
            (StepKind::Leaf { .. }, _) => format!("{indent}{}();", function()),
            (StepKind::Exit { .. }, _) => format!("{indent}}} {}", function()),
            (StepKind::Wakeup { pid }, _) => format!("wakes {}", task(&label.text, pid)),
            (StepKind::Switch { pid, .. }, _) => format!("switches to {}", task(&label.text, pid)),
            _ => label.text.clone(),
        };
        let context = match label.context {
            Context::Task => "",
            Context::SoftIrq => "  [softirq]",
            Context::HardIrq => "  [irq]",
            _ => "  [nmi]",
        };
        text + context
    }
}

fn write_stack(
    title: &str,
    stack: &[String],
    places: &Places<'_>,
    out: &mut impl Write,
) -> io::Result<()> {
    let stack = &stack[stack.iter().take_while(|frame| is_tracer_function(frame)).count()..];
    if !stack.is_empty() {
        writeln!(out, "\n{title}")?;
    }
    for frame in stack.iter().take(STACK_LINES) {
        writeln!(out, "  {}", printable(&places.located(frame)))?;
    }
    match stack.len().saturating_sub(STACK_LINES) {
        0 => Ok(()),
        rest => writeln!(out, "  ... and {} (-R shows all)", counted(rest as u64, "frame")),
    }
}
