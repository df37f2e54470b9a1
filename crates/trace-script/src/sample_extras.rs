//! The keys of a sample's dictionary that only some recordings fill: weights, registers, branches.

use std::fmt::Write;

use kernel_tables::Machine;
use serde::Serialize;
use serde_json::{Value, json};
use trace_perf::{Branch, Extras, Frame, UNKNOWN};

use crate::message::Sample;

pub fn add(sample: &mut Sample, extras: Extras, machine: Option<Machine>) {
    (sample.cpu_mode, sample.id) = (extras.cpu_mode, extras.id.unwrap_or(u64::MAX));
    sample.mapping = extras.mapping.map(|mapping| (mapping.start, mapping.end));
    let numbers = [
        ("stream_id", extras.stream_id),
        ("weight", extras.weight),
        ("ins_lat", extras.instruction_latency.map(u64::from)),
        ("datasrc", extras.data_source),
        ("transaction", extras.transaction),
        ("phys_addr", extras.physical_address),
    ];
    let recorded = numbers.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into())));
    sample.inner.extend(recorded);
    if !extras.counts.is_empty() {
        sample.inner.insert("values".into(), json!(extras.counts));
    }
    for (key, registers) in [("uregs", extras.user_registers), ("iregs", extras.sampled_registers)]
    {
        if !registers.is_empty() {
            sample.outer.insert(key.into(), describe_registers(&registers, machine));
        }
    }
    if !extras.branches.is_empty() {
        let branches = || extras.branches.iter();
        let by_address = Vec::from_iter(branches().map(BranchByAddress::of));
        let by_name = Vec::from_iter(branches().map(BranchByName::of));
        sample.outer.insert("brstack".into(), json!(by_address));
        sample.outer.insert("brstacksym".into(), json!(by_name));
    }
}

fn describe_registers(registers: &[(u8, u64)], machine: Option<Machine>) -> Value {
    let mut text = String::new();
    for &(number, value) in registers {
        let _ = write!(text, "{:>5}:{value:#x} ", register_name(number, machine));
    }
    text.into()
}

/// The numbers are those of the kernel's `asm/perf_regs.h`.
fn register_name(number: u8, machine: Option<Machine>) -> String {
    const X86: [&str; 16] = [
        "AX", "BX", "CX", "DX", "SI", "DI", "BP", "SP", "IP", "FLAGS", "CS", "SS", "DS", "ES",
        "FS", "GS",
    ];
    let index = usize::from(number);
    match (machine, number) {
        (Some(Machine::X86 | Machine::X86_64), ..16) => X86[index].into(),
        (Some(Machine::X86 | Machine::X86_64), ..24) => format!("R{}", number - 8),
        (Some(Machine::Arm), 11..16) => ["fp", "ip", "sp", "lr", "pc"][index - 11].into(),
        (Some(Machine::Arm64), ..30) => format!("x{number}"),
        (Some(Machine::Arm64), ..33) => ["lr", "sp", "pc"][index - 30].into(),
        _ => format!("r{number}"),
    }
}

#[derive(Serialize)]
struct BranchByAddress<'a> {
    from: u64,
    to: u64,
    mispred: bool,
    predicted: bool,
    in_tx: bool,
    abort: bool,
    cycles: u16,
    from_dsoname: &'a str,
    to_dsoname: &'a str,
}

impl<'a> BranchByAddress<'a> {
    fn of(branch: &'a Branch) -> Self {
        Self {
            from: branch.from.address,
            to: branch.to.address,
            mispred: branch.mispredicted,
            predicted: branch.predicted,
            in_tx: branch.in_transaction,
            abort: branch.aborts,
            cycles: branch.cycles,
            from_dsoname: &branch.from.site.object,
            to_dsoname: &branch.to.site.object,
        }
    }
}

#[derive(Serialize)]
struct BranchByName {
    from: String,
    to: String,
    pred: char,
    in_tx: char,
    abort: char,
}

impl BranchByName {
    fn of(branch: &Branch) -> Self {
        let name = |Frame { site, .. }: &Frame| match crate::sites::name_of(site) {
            Some(name) => format!("{name}+{:#x}", site.symbol_offset),
            None => UNKNOWN.to_owned(),
        };
        let mark = |is_set, letter| if is_set { letter } else { '-' };
        Self {
            from: name(&branch.from),
            to: name(&branch.to),
            pred: if branch.mispredicted { 'M' } else { mark(branch.predicted, 'P') },
            in_tx: mark(branch.in_transaction, 'X'),
            abort: mark(branch.aborts, 'A'),
        }
    }
}
