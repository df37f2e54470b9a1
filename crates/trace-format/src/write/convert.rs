//! Copies a trace into another version or compression.

use std::io::{self, Seek, Write};

use super::sink::Sink;
use super::{Assembled, BufferSpec, Part, Plan, write_file};
use crate::damage::cpu_label;
use crate::metadata::Facts;
use crate::page::{Page, PageBuilder};
use crate::read::{Block, BlockReader, Scratch};
use crate::{Buffer, CpuData, Encoding, Trace};

/// Writes `trace` to `out`, which must be empty. Of a damaged trace, what is whole is written;
/// [`Trace::damage`] then says what was not.
pub fn convert(
    trace: &Trace,
    out: &mut (impl Write + Seek),
    encoding: Encoding,
) -> io::Result<Assembled> {
    let facts = &trace.metadata().facts;
    let mut plan = Plan::new(Facts { tables: facts.tables.mended(), ..facts.clone() }, encoding);
    plan.latency_clock = trace.0.latency.as_ref().map(|latency| latency.clock.clone());
    for buffer in trace.buffers() {
        let cpus = buffer.cpus.iter().filter(|data| data.size > 0).map(|data| data.cpu);
        plan.add_buffer(BufferSpec::of(buffer), cpus.collect());
    }
    write_file(out, plan, |part, sink| match part {
        Part::LatencyText => {
            let Some(latency) = &trace.0.latency else { return Ok(()) };
            each_block(BlockReader::text(trace, latency), |text| sink.write(text))
        }
        Part::Cpu { buffer, cpu } => {
            let buffer = &trace.buffers()[buffer];
            let mut own = buffer.cpus.iter().filter(|data| data.cpu == cpu);
            own.try_for_each(|data| copy_cpu(trace, buffer, data, sink))
        }
    })
}

fn each_block(
    mut blocks: BlockReader,
    mut visit: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let (mut block, mut scratch) = (Block::default(), Scratch::default());
    loop {
        blocks.fill(&mut block, &mut scratch);
        if block.bytes().is_empty() {
            return Ok(());
        }
        visit(block.bytes())?;
    }
}

fn copy_cpu(
    trace: &Trace,
    buffer: &Buffer,
    data: &CpuData,
    sink: &mut Sink<'_, '_>,
) -> io::Result<()> {
    let (layout, page_size) = (trace.metadata().layout, buffer.page_size as usize);
    each_block(BlockReader::pages(trace, buffer, data, 256 << 10), |block| {
        for bytes in block.chunks(page_size) {
            let page = Page::parse(bytes, layout);
            if page.is_ok_and(|page| page.is_sound() && !page.is_blank()) {
                sink.write(bytes)?;
                continue;
            }
            trace
                .0
                .damage
                .note(format!("a page of {} is broken", cpu_label(&buffer.name, data.cpu)));
            let is_cut = bytes.len() < page_size;
            if let Ok(page) = if is_cut { Page::parse_cut(bytes, layout) } else { page } {
                let mut whole = PageBuilder::new(layout, page_size);
                page.lost().into_iter().for_each(|lost| whole.lost_at(page.timestamp(), lost));
                page.events().for_each(|(time, event)| whole.push(time, event));
                sink.write(&whole.finish())?;
            }
        }
        Ok(())
    })
}
