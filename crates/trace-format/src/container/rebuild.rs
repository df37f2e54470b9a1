//! Finds each CPU's data in a section whose index is lost.
//!
//! trace-cmd writes a buffer's index after its data, so a cut takes the index first. The CPUs are
//! stored in rising order, each from a page boundary, and one without events leaves no mark. The
//! statistics, which come ahead of the data, say which CPUs had events and name the instances.

use std::io::Read;
use std::ops::Range;

use super::v7::Reader;
use super::{Buffer, CpuData, MAX_CPUS, Section};
use crate::codec::decoder;
use crate::damage::{buffer_label, cpu_label};
use crate::page::{Page, PageLayout, is_page_size};
use crate::read::ChunkHeader;
use crate::wire::number_from;
use crate::{Compression, FileOption};

/// How much of a buffer's data is looked at to tell the size of its pages.
const SAMPLE_SIZE: u64 = 1 << 20;

/// What the statistics say about one buffer.
#[derive(Default)]
struct Statistics {
    name: String,
    /// Each CPU that had events, and how many.
    busy_cpus: Vec<(u32, u64)>,
}

/// Adds the buffer in `section`, which is the file's `place`th, counted from 0.
pub(super) fn buffer(file: &mut Reader<'_>, section: &Section, place: usize, is_last: bool) {
    // A writer that was killed had not yet filled in the size.
    let end = if section.size == 0 && is_last { u64::MAX } else { section.end() };
    let alignment = u64::from(file.contents.facts.page_size);
    let area = section.body().next_multiple_of(alignment)..end.min(file.source.len());
    let statistics = statistics(&file.contents.facts.options).into_iter().nth(place);
    let name = match (section.description.strip_prefix("buffer flyrecord "), &statistics) {
        (Some(name), _) => name.to_owned(),
        (None, Some(statistics)) => statistics.name.clone(),
        (None, None) => format!("buffer{place}"),
    };
    let busy_cpus = statistics.unwrap_or_default().busy_cpus;

    let compression = file.compression_of(section);
    let layout = file.contents.facts.layout();
    let (page_size, runs) = if compression == Compression::None {
        let sample = file.source.bytes_up_to(area.start, SAMPLE_SIZE as usize);
        let sample = &sample[..sample.len().min(area.end.saturating_sub(area.start) as usize)];
        let page_size = page_size(file, sample, layout);
        (page_size, runs_of_pages(file, area, page_size, layout, &busy_cpus))
    } else {
        let runs = runs_of_chunks(file, area, alignment);
        let sample = runs.first().and_then(|run| first_chunk(file, run.start, compression));
        (page_size(file, &sample.unwrap_or_default(), layout), runs)
    };
    if runs.is_empty() {
        return;
    }

    let all_had_events = runs.len() == file.contents.facts.cpu_count as usize;
    let is_certain =
        all_had_events || (compression != Compression::None && runs.len() <= busy_cpus.len());
    let caveat = if is_certain { "" } else { ", and its CPU numbers are a guess" };
    file.damage.note(format!("the index of {} was rebuilt{caveat}", buffer_label(&name)));
    let use_statistics = runs.len() <= busy_cpus.len();
    let mut buffer = Buffer::new(name, file.top_clock(), page_size, compression);
    for (index, run) in runs.into_iter().enumerate() {
        let cpu = if use_statistics { busy_cpus[index].0 } else { index as u32 };
        buffer.cpus.push(CpuData::new(cpu, run.start, run.end - run.start));
    }
    if file.contents.add_buffer(buffer).is_none() {
        file.damage.note("the file has more buffers than can be read");
    }
}

/// Names the CPUs and buffers that had events, and of which nothing was found.
pub(super) fn note_missing(file: &Reader<'_>) {
    for Statistics { name, busy_cpus } in statistics(&file.contents.facts.options) {
        let found = file.contents.buffers.iter().find(|buffer| buffer.name == name);
        for (cpu, events) in busy_cpus {
            if found.is_none_or(|buffer| buffer.cpus.iter().all(|data| data.cpu != cpu)) {
                file.damage
                    .note(format!("all {events} events of {} are missing", cpu_label(&name, cpu)));
            }
        }
    }
}

/// The top buffer's statistics, then each instance's.
fn statistics(options: &[FileOption]) -> Vec<Statistics> {
    let mut buffers = vec![Statistics::default()];
    for option in options {
        let FileOption::CpuStat(text) = option else { continue };
        let value = |key: &str| text.lines().find_map(|line| line.strip_prefix(key));
        let count = |key: &str| value(key).and_then(|text| text.trim().parse::<u64>().ok());
        if let Some(name) = value("Buffer: ") {
            buffers.push(Statistics { name: name.to_owned(), busy_cpus: Vec::new() });
        }
        // The counts are taken before or after the buffer is read, so one of the two is 0.
        let events = count("read events:").filter(|&count| count > 0).or(count("entries:"));
        if let (Some(cpu), Some(events @ 1..), Some(buffer)) =
            (count("CPU:"), events, buffers.last_mut())
        {
            buffer.busy_cpus.push((cpu as u32, events));
        }
    }
    buffers
}

/// The smallest page size at which `sample` makes sense.
fn page_size(file: &Reader<'_>, sample: &[u8], layout: PageLayout) -> u32 {
    let fits = |size: &u32| {
        let mut pages = sample.chunks_exact(*size as usize);
        pages.all(|page| Page::parse(page, layout).is_ok_and(|page| page.is_sound()))
    };
    let sizes = (12..=24).map(|bits| 1 << bits).filter(|&size| is_page_size(size));
    let fitting = sizes.take_while(|&size| size as usize <= sample.len()).find(fits);
    fitting.unwrap_or_else(|| file.contents.facts.sub_buffer_size())
}

fn first_chunk(file: &Reader<'_>, run: u64, compression: Compression) -> Option<Vec<u8>> {
    let chunk = ChunkHeader::at(file.source, run + 4, file.contents.order())?;
    let mut sample = Vec::new();
    // What comes out before an error is sample enough.
    let _ = decoder(compression, file.source.reader(chunk.frame()))
        .take(SAMPLE_SIZE)
        .read_to_end(&mut sample);
    Some(sample)
}

/// Compressed data: each CPU is a count, and that many chunks.
fn runs_of_chunks(file: &Reader<'_>, area: Range<u64>, alignment: u64) -> Vec<Range<u64>> {
    let order = file.contents.order();
    let mut runs = Vec::new();
    let mut start = area.start;
    while start < area.end && runs.len() < MAX_CPUS as usize {
        let Some(count) = file.source.bytes(start, 4) else { break };
        let count = number_from(&count, order);
        let mut end = start + 4;
        for _ in 0..count {
            match ChunkHeader::at(file.source, end, order) {
                Some(chunk) if end < area.end => end = chunk.frame().end,
                _ => break,
            }
        }
        if count > 0 {
            runs.push(start..end);
        }
        start = end.next_multiple_of(alignment);
    }
    runs
}

/// Plain data: a CPU ends where time goes back, or where its events are all counted.
fn runs_of_pages(
    file: &Reader<'_>,
    area: Range<u64>,
    page_size: u32,
    layout: PageLayout,
    busy_cpus: &[(u32, u64)],
) -> Vec<Range<u64>> {
    let mut runs: Vec<Range<u64>> = Vec::new();
    let (mut last_time, mut events) = (0, 0);
    for offset in area.step_by(page_size as usize) {
        let bytes = file.source.bytes_up_to(offset, page_size as usize);
        let Ok(page) = Page::parse_cut(&bytes, layout) else { break };
        let expected = runs.len().checked_sub(1).and_then(|index| busy_cpus.get(index));
        let is_counted_out =
            runs.len() < busy_cpus.len() && expected.is_some_and(|cpu| cpu.1 == events);
        let starts_a_cpu = !page.is_empty() && (page.timestamp() < last_time || is_counted_out);
        let has_room = runs.len() < MAX_CPUS as usize;
        let end = offset + u64::from(page_size);
        match runs.last_mut() {
            Some(run) if !(starts_a_cpu && has_room) => run.end = end,
            _ => {
                runs.push(offset..end);
                events = 0;
            }
        }
        for (time, _) in page.events() {
            (last_time, events) = (time, events + 1);
        }
    }
    runs
}
