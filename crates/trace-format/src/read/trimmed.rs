//! Finds the CPUs whose older events `record -m` gave up, in a file that does not mark them.
//!
//! The stored statistics say how many events were read from each CPU, so a shortfall shows that
//! some are gone, which is never so for a CPU that was only quiet. `split` and a second `extract`
//! leave shortfalls too. But a flight recorder keeps each CPU's end, and keeps about as much of every
//! CPU that it trims, and no more of any other. And `split` fills every page, and cuts all CPUs at
//! one time.

use super::{Block, BlockReader, Scratch};
use crate::damage::DamageLog;
use crate::page::{Lost, Page};
use crate::{Buffer, Compression, CpuData, FileOption, Metadata, Trace};

/// Less data than this is the tail of a `split` sooner than the whole of a flight recording.
const LEAST_LIMIT: u64 = 4096;

/// The most that an event takes in a page beside its data.
const ENTRY_OVERHEAD: usize = 32;

/// What one CPU lacks at its start.
#[derive(Debug)]
pub(crate) struct TrimmedStart {
    pub instance: String,
    pub cpu: u32,
    pub events: u64,
}

/// The counters of one CPU's `stats` file.
#[derive(Default)]
struct Stats {
    instance: String,
    cpu: u32,
    read: u64,
    turned_away: u64,
    /// When the last page that was read began.
    last_page: u64,
}

/// What one CPU has in the file.
#[derive(Default)]
struct Kept {
    events: u64,
    filled_bytes: u64,
    page_bytes: u64,
    last_time: u64,
    is_marked: bool,
    /// The times of the first page's first and last event.
    first_page: Option<(u64, u64)>,
    /// A page had room for the event that begins the next one.
    has_partial_page: bool,
}

pub(crate) fn is_by_tcmd(metadata: &Metadata) -> bool {
    metadata.recorder_version().is_some_and(|version| version.starts_with("tcmd "))
}

/// This reads all the data of an unmarked file of tcmd's, and none of any other.
pub(crate) fn infer(trace: &Trace) -> Vec<TrimmedStart> {
    let metadata = trace.metadata();
    if metadata.facts.trimming_is_marked || !is_by_tcmd(metadata) {
        return Vec::new();
    }
    let (mut starts, mut trimmed, mut all, mut slack) = (Vec::new(), Vec::new(), Vec::new(), 0);
    let (mut first_pages, mut has_partial_page) = (Vec::new(), false);
    for stats in statistics(metadata) {
        let Some(buffer) = trace.buffers().iter().find(|buffer| buffer.name == stats.instance)
        else {
            continue;
        };
        let Some(data) = buffer.cpus.iter().find(|data| data.cpu == stats.cpu) else { continue };
        let Some(kept) = measure(trace, buffer, data) else { return Vec::new() };
        let losses = metadata.extras().losses.iter();
        let dropped = losses
            .filter(|loss| (&loss.instance, loss.cpu) == (&stats.instance, stats.cpu))
            .map(|loss| loss.dropped)
            .max();
        let unsaved = dropped.unwrap_or(0).saturating_sub(stats.turned_away);
        let events = stats.read.saturating_sub(kept.events).saturating_sub(unsaved);
        let sizes = [kept.filled_bytes, kept.page_bytes];
        if events > 0 && kept.events > 0 && !kept.is_marked {
            // The statistics round to a microsecond.
            if kept.last_time.saturating_add(1000) < stats.last_page {
                return Vec::new();
            }
            starts.push(TrimmedStart { instance: stats.instance, cpu: stats.cpu, events });
            trimmed.push(sizes);
        }
        all.push(sizes);
        first_pages.extend(kept.first_page);
        has_partial_page |= kept.has_partial_page;
        slack = slack.max(2 * u64::from(buffer.page_size));
    }
    let earliest = first_pages.iter().map(|(first, _)| *first).min().unwrap_or(0);
    let starts_late = |(first, last): &(u64, u64)| first - earliest > last.saturating_sub(*first);
    if !has_partial_page && !first_pages.iter().any(starts_late) {
        return Vec::new();
    }
    // The limit counts whole pages in an uncompressed file, and their contents in any other.
    let is_even = |measure: usize| {
        let least = trimmed.iter().map(|sizes| sizes[measure]).min().unwrap_or(0);
        least >= LEAST_LIMIT && all.iter().all(|sizes| sizes[measure] <= 2 * least + slack)
    };
    if is_even(0) || (trace.compression() == Compression::None && is_even(1)) {
        starts
    } else {
        Vec::new()
    }
}

/// `None` if the data is damaged, which would explain any shortfall.
fn measure(trace: &Trace, buffer: &Buffer, data: &CpuData) -> Option<Kept> {
    let damage = DamageLog::default();
    let mut blocks =
        BlockReader::pages(trace, buffer, data, 256 << 10).reporting_to(damage.clone());
    let (mut block, mut scratch, mut kept) =
        (Block::default(), Scratch::default(), Kept::default());
    let mut room = 0;
    loop {
        blocks.fill(&mut block, &mut scratch);
        if block.bytes().is_empty() {
            return damage.all().is_empty().then_some(kept);
        }
        for bytes in block.bytes().chunks(buffer.page_size as usize) {
            let page =
                Page::parse(bytes, trace.metadata().layout).ok().filter(|page| !page.is_blank())?;
            kept.is_marked |= kept.page_bytes == 0 && page.lost() == Some(Lost::Unknown);
            kept.filled_bytes += page.used() as u64;
            kept.page_bytes += bytes.len() as u64;
            for (time, _) in page.events() {
                (kept.events, kept.last_time) = (kept.events + 1, time);
            }
            if let Some((time, data)) = page.events().next() {
                kept.first_page.get_or_insert((time, kept.last_time));
                kept.has_partial_page |=
                    page.lost().is_none() && room > data.len() + ENTRY_OVERHEAD;
            }
            room = bytes.len().saturating_sub(page.used());
        }
    }
}

/// Each CPU's statistics, once.
fn statistics(metadata: &Metadata) -> Vec<Stats> {
    let texts = metadata.options().iter().filter_map(|option| match option {
        FileOption::CpuStat(text) => Some(text.lines()),
        _ => None,
    });
    let (mut all, mut instance) = (Vec::<Stats>::new(), "");
    for (name, value) in texts.flatten().filter_map(|line| line.split_once(": ")) {
        let value = value.trim();
        let number = value.parse().unwrap_or(0);
        match (name, all.last_mut()) {
            ("Buffer", _) => instance = value,
            ("CPU", _) => all.push(Stats {
                instance: instance.into(),
                cpu: number as u32,
                ..Stats::default()
            }),
            ("read events", Some(stats)) => stats.read = number,
            ("dropped events" | "commit overrun", Some(stats)) => {
                stats.turned_away = stats.turned_away.saturating_add(number)
            }
            ("oldest event ts", Some(stats)) => {
                let micros =
                    value.contains('.').then(|| value.replace('.', "").parse::<u64>().ok());
                stats.last_page =
                    micros.flatten().map_or(number, |micros| micros.saturating_mul(1000));
            }
            _ => {}
        }
    }
    all.sort_by(|a, b| (&a.instance, a.cpu).cmp(&(&b.instance, b.cpu)));
    all.dedup_by(|a, b| (&a.instance, a.cpu) == (&b.instance, b.cpu));
    all
}
