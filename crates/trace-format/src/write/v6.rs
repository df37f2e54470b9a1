//! Lays out a version 6 file.

use std::io;

use super::file::{PlannedBuffer, Supply};
use super::sink::{Output, Placement, Sink, UNWRITTEN};
use super::{Part, Plan};
use crate::clock::chosen_clock;
use crate::option::id;
use crate::table::Table;
use crate::{Compression, FileOption};

pub(super) fn write(out: &mut Output<'_>, plan: &Plan, supply: &mut Supply<'_>) -> io::Result<()> {
    // There is one page size for the whole file, so smaller pages are padded.
    let sizes = plan.buffers.iter().map(|buffer| buffer.spec.page_size);
    let page_size = sizes.fold(plan.facts.sub_buffer_size(), u32::max);
    out.write(&plan.header(page_size).bytes)?;
    for table in Table::ALL {
        out.write(&plan.facts.tables.packed(table, Compression::None)?.0)?;
    }
    let instance_entries = write_options(out, plan)?;

    if plan.latency_clock.is_some() {
        out.write(b"latency  \0")?;
        let mut sink = Sink::start(out, placement(plan, 1, 1, None))?;
        supply(Part::LatencyText, &mut sink)?;
        return sink.finish();
    }
    let entries = [None].into_iter().chain(instance_entries.into_iter().map(Some));
    for (buffer, entry) in plan.buffers.iter().zip(entries) {
        if let Some(entry) = entry {
            out.patch(entry, 8, out.position)?;
        }
        write_buffer(out, plan, buffer, page_size, supply)?;
    }
    Ok(())
}

/// Gives the place of each instance's offset.
fn write_options(out: &mut Output<'_>, plan: &Plan) -> io::Result<Vec<u64>> {
    let mut bytes = out.composer();
    bytes.u32(plan.facts.cpu_count).raw(b"options  \0").raw(&plan.options().bytes);
    // This option says that each buffer's index is followed by its clock.
    let is_clock = |option: &FileOption| matches!(option, FileOption::TraceClock(_));
    if plan.latency_clock.is_none() && !plan.facts.options.iter().any(is_clock) {
        bytes.u16(id::TRACE_CLOCK).u32(0);
    }
    let mut entries = Vec::new();
    for instance in plan.buffers.iter().skip(1) {
        bytes.u16(id::BUFFER).u32(8 + instance.spec.name.len() as u32 + 1);
        entries.push(out.position + bytes.bytes.len() as u64);
        bytes.u64(UNWRITTEN).string(&instance.spec.name);
    }
    out.write(&bytes.u16(id::DONE).bytes)?;
    Ok(entries)
}

fn write_buffer(
    out: &mut Output<'_>,
    plan: &Plan,
    buffer: &PlannedBuffer,
    page_size: u32,
    supply: &mut Supply<'_>,
) -> io::Result<()> {
    out.write(b"flyrecord\0")?;
    let table = out.position;
    let mut index = out.composer();
    for _ in 0..plan.facts.cpu_count {
        index.u64(UNWRITTEN).u64(page_size.into());
    }
    out.write(&index.sized(8, clock_text(plan, &buffer.spec.clock).as_bytes()).bytes)?;
    out.align(page_size)?;
    for cpu in 0..plan.facts.cpu_count {
        let entry = Some(table + u64::from(cpu) * 16);
        let mut sink = Sink::start(out, placement(plan, buffer.spec.page_size, page_size, entry))?;
        if buffer.cpus.binary_search(&cpu).is_ok() {
            supply(Part::Cpu { buffer: buffer.index, cpu }, &mut sink)?;
        }
        sink.finish()?;
    }
    Ok(())
}

fn clock_text(plan: &Plan, clock: &str) -> String {
    let whole = plan.facts.options.iter().find_map(|option| match option {
        FileOption::TraceClock(text) if chosen_clock(text) == Some(clock) => Some(text.clone()),
        _ => None,
    });
    whole.unwrap_or_else(|| format!("[{clock}]"))
}

fn placement(plan: &Plan, page_size: u32, stored_page_size: u32, entry: Option<u64>) -> Placement {
    let (compression, cpu_count) = (Compression::None, plan.facts.cpu_count);
    Placement { compression, page_size, stored_page_size, cpu_count, entry, section: None }
}
