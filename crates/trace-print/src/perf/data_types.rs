//! Types with the samples of each member, and why other samples have no type.

mod layout;

use std::io::{self, Write};

pub use layout::{write_layout, write_layout_as_json};
use serde::Serialize;
use trace_perf::Metadata;
use trace_perf::data_types::{DataTypes, Reason, Statistics};
use trace_perf::report::percent;

use super::write_json;
use crate::safe::printable;

const RULE: &str = "-----------------------------------------------------------";
const OBJECTS_SHOWN: usize = 5;

/// The warnings that go with a result.
pub fn cautions(types: &DataTypes, metadata: &Metadata) -> Vec<String> {
    let inexact = types.inexact_events().map(|event| {
        format!(
            "the data types of {} are approximate: its samples land near the access that took the time, often after it\n  for exact ones use `tcmd perf mem record`, `-e page-faults -c 1 -d` or a watchpoint",
            metadata.events[event].name
        )
    });
    let lacks = [
        (
            Reason::NoFile,
            "the code is not at hand",
            "give the kernel's vmlinux with -k, and other files with --symfs",
        ),
        (
            Reason::NoDebugInfo,
            "code has no debug information",
            "build it with -g, or install its debug package",
        ),
        (
            Reason::DamagedDebugInfo,
            "the debug information is damaged",
            "rebuild the file, or copy it again",
        ),
        (
            Reason::OtherProcessor,
            "the code is for another processor",
            "x86-64, arm64, ARM and Thumb are understood",
        ),
    ];
    let lacks = lacks.into_iter().filter_map(|(reason, what, remedy)| {
        let objects = types.objects_with(reason);
        let mut names: Vec<_> = objects.iter().copied().take(OBJECTS_SHOWN).collect();
        names.extend((objects.len() > OBJECTS_SHOWN).then_some("..."));
        let names = names.join(", ");
        (!objects.is_empty()).then(|| {
            format!("data types are unknown where {what}: {}\n  {remedy}", printable(&names))
        })
    });
    inexact.chain(lacks).collect()
}

/// The word for a reason, which is perf's where it has one, and its meaning.
fn describe(reason: Reason) -> (&'static str, &'static str) {
    match reason {
        Reason::NoFile => ("no_sym", "the code is in no file at hand"),
        Reason::NoDebugInfo => ("no_dbginfo", "the code has no debug information"),
        Reason::DamagedDebugInfo => ("bad_dbginfo", "the debug information is damaged"),
        Reason::OtherProcessor => ("no_arch", "the code is for another processor"),
        Reason::Undecodable => ("no_insn", "the instruction cannot be decoded"),
        Reason::NoMemoryOperand => ("no_mem_ops", "the instruction touches no memory"),
        Reason::InstructionFetch => ("insn_fetch", "the fault was for the code itself"),
        Reason::NoVariable => ("no_var", "no typed variable leads to the address"),
        Reason::UnnamedSlot => ("no_stack_var", "the stack slot holds no variable"),
        Reason::UnnamedData => {
            ("no_global_var", "the address is that of a constant, or of an undescribed variable")
        }
        Reason::BadOffset => ("bad_offset", "the access does not fit the variable's type"),
        Reason::Conflict => ("conflict", "two variables give the address unrelated types"),
        Reason::SharedCode => ("shared_code", "functions with different types share the code"),
    }
}

/// `event` is given when the recording has several.
fn write_event(event: Option<&str>, out: &mut impl Write) -> io::Result<()> {
    event.map_or(Ok(()), |event| writeln!(out, " event[0] = {}", printable(event)))
}

fn write_totals(total: u64, bad: u64, out: &mut impl Write) -> io::Result<()> {
    let ok = total - bad;
    let [ok_share, bad_share] = [ok, bad].map(|part| percent(part, total));
    writeln!(out, "total {total}, ok {ok} ({ok_share:.1}%), bad {bad} ({bad_share:.1}%)")
}

pub fn write_reasons(
    statistics: &Statistics,
    event: Option<&str>,
    out: &mut impl Write,
) -> io::Result<()> {
    writeln!(out, "Annotate data type stats:")?;
    write_event(event, out)?;
    write_totals(statistics.total, statistics.unknown.values().sum(), out)?;
    writeln!(out, "{RULE}")?;
    let unknown = statistics.unknown.iter().map(|(&reason, &samples)| (samples, describe(reason)));
    let known = [
        (statistics.by_address, ("data_addr", "ok: named by the sample's data address")),
        (
            statistics.stack_operations,
            ("stack_op", "ok: a push, a pop, a call or the stack canary"),
        ),
    ];
    for (samples, (word, meaning)) in unknown.chain(known).filter(|(samples, _)| *samples > 0) {
        writeln!(out, "{samples:10} : {word:13}  {meaning}")?;
    }
    writeln!(out)
}

pub fn write_instructions(
    statistics: &Statistics,
    event: Option<&str>,
    out: &mut impl Write,
) -> io::Result<()> {
    let rows = instructions(statistics);
    let [good, bad] = [|row: &InstructionJson<'_>| row.good, |row: &InstructionJson<'_>| row.bad]
        .map(|column| rows.iter().map(column).sum::<u64>());
    writeln!(out, "Annotate Instruction stats")?;
    write_event(event, out)?;
    write_totals(good + bad, bad, out)?;
    writeln!(out, "\n  {:20}: {:>5} {:>5}\n{RULE}", "Name/opcode", "Good", "Bad")?;
    for InstructionJson { name, good, bad } in rows {
        writeln!(out, "  {name:20}: {good:5} {bad:5}")?;
    }
    writeln!(out)
}

fn instructions(statistics: &Statistics) -> Vec<InstructionJson<'_>> {
    let rows = statistics.instructions.iter();
    let mut rows: Vec<_> =
        rows.map(|(name, &[good, bad])| InstructionJson { name, good, bad }).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.good + row.bad));
    rows
}

#[derive(Serialize)]
struct StatisticsJson<'a> {
    event: &'a str,
    samples: u64,
    by_data_address: u64,
    stack_operations: u64,
    unknown: Vec<ReasonJson>,
    instructions: Vec<InstructionJson<'a>>,
}

#[derive(Serialize)]
struct ReasonJson {
    reason: &'static str,
    samples: u64,
}

#[derive(Serialize)]
struct InstructionJson<'a> {
    name: &'a str,
    good: u64,
    bad: u64,
}

pub fn write_statistics_as_json(
    statistics: &Statistics,
    event: &str,
    out: &mut impl Write,
) -> io::Result<()> {
    let unknown = statistics.unknown.iter();
    let json = StatisticsJson {
        event,
        samples: statistics.total,
        by_data_address: statistics.by_address,
        stack_operations: statistics.stack_operations,
        unknown: unknown
            .map(|(&it, &samples)| ReasonJson { reason: describe(it).0, samples })
            .collect(),
        instructions: instructions(statistics),
    };
    write_json(&json, out)
}
