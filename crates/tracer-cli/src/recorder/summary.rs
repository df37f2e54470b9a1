//! What the user is told when a file is finished.

use std::collections::BTreeMap;
use std::time::Duration;

use tracefs::EventName;

use super::catalog::Catalog;
use super::destination::Delivered;
use super::latency::Section;
use super::limits::memory_kb;
use super::losses::{Account, Losses};
use super::setup::{Asked, Subject};
use super::sources::Sources;
use super::tally::Tally;
use crate::units::{format_bytes, format_nanos};

/// A pattern that matches more events than this gets one line for them all.
const EVENTS_LISTED: usize = 4;

pub struct Summary<'a> {
    pub delivered: &'a Delivered,
    pub sources: &'a Sources,
    pub catalog: &'a Catalog,
    pub tallies: &'a [Tally],
    pub losses: &'a Losses,
    pub latency: Option<&'a Section>,
    pub elapsed: Option<Duration>,
}

impl Summary<'_> {
    pub fn print(&self, asked: &[Asked]) {
        note!("{}", self.headline());
        if self.delivered.trimmed {
            note!("  with -m, the file has only the newest of them");
        }
        let mut silent = Vec::new();
        for Asked { buffer, what } in asked {
            let hits = self.hits_in(buffer);
            let place = if buffer.is_empty() { String::new() } else { format!(" in {buffer}") };
            for (label, count) in rows(what, &hits) {
                note!("{count:>10}  {label}{place}");
                silent.extend(
                    (count == 0).then(|| format!("{label}{place} had no hits{}", hint(what))),
                );
            }
        }
        let markers = self.hits_in("").get(&EventName::new("ftrace", "print")).copied();
        markers.inspect(|count| note!("{count:>10}  markers"));
        match self.latency {
            Some(Section { tracer, length_us: Some(length) }) => {
                note!("  {tracer}: the worst section took {}", format_nanos(length * 1000));
            }
            Some(Section { tracer, .. }) => silent.push(format!("{tracer} saw no section")),
            None => {}
        }
        for warning in silent {
            warn!("{warning}");
        }
    }

    fn headline(&self) -> String {
        let mut line = format!("{}: {}", self.delivered.place, format_bytes(self.delivered.size));
        if !self.sources.binary.is_empty() {
            let events: u64 = self.tallies.iter().map(|tally| tally.events).sum();
            line += &format!(", {events} events, {} lost", self.losses.total());
        }
        match self.elapsed {
            Some(elapsed) => format!("{line}, in {}", format_nanos(elapsed.as_nanos() as u64)),
            None => line,
        }
    }

    fn hits_in(&self, buffer: &str) -> BTreeMap<&EventName, u64> {
        let buffers = self.sources.binary.iter().zip(self.tallies);
        let hits = buffers.filter(|(source, _)| source.name == buffer).flat_map(|(_, t)| t.hits());
        hits.filter_map(|(id, hits)| Some((self.catalog.name(id)?, hits))).collect()
    }

    pub fn warn_of_losses(&self) {
        self.warn_of(
            |account| account.overrun + account.dropped,
            "a buffer was full",
            || format!("record again with -b {}, or with fewer events", self.helpful_size_kb()),
        );
        self.warn_of(
            |account| account.unsaved,
            "they were not stored",
            || "storing failed, or another program was reading the buffer".to_owned(),
        );
    }

    fn warn_of(&self, count: impl Fn(&Account) -> u64, cause: &str, advice: impl Fn() -> String) {
        let (mut total, mut lines) = (0, String::new());
        for (buffer, cpu, account) in self.losses.losing().filter(|(.., a)| count(a) > 0) {
            let name = &self.sources.binary[buffer].name;
            let of = if name.is_empty() { String::new() } else { format!(" of {name}") };
            lines += &format!("\n  CPU {cpu}{of}: {} lost", count(account));
            total += count(account);
        }
        if total > 0 {
            warn!("{total} events were lost because {cause}{lines}\n  {}", advice());
        }
    }

    fn helpful_size_kb(&self) -> u64 {
        let sizes = self.losses.losing().map(|(buffer, _, account)| {
            let Tally { bytes, events, .. } = &self.tallies[buffer];
            let lost_bytes = (account.overrun + account.dropped) * bytes.div_ceil(*events.max(&1));
            let affordable = memory_kb() / 4 / self.sources.cpus.len() as u64;
            size_to_hold(self.sources.binary[buffer].size_kb, lost_bytes / 1024, affordable)
        });
        sizes.max().unwrap_or_default()
    }
}

/// Enough for all that was lost, if memory allows, and always a real step up.
fn size_to_hold(size_kb: u64, lost_kb: u64, affordable_kb: u64) -> u64 {
    (size_kb + lost_kb).next_power_of_two().min(affordable_kb).max(size_kb * 2)
}

/// The summary's lines for one thing that was asked for.
fn rows(subject: &Subject, hits: &BTreeMap<&EventName, u64>) -> Vec<(String, u64)> {
    let hits_of = |event| hits.get(event).copied().unwrap_or(0);
    match subject {
        Subject::Tracer(name) if tracefs::is_latency_tracer(name) => Vec::new(),
        Subject::Tracer(name) => {
            let is_own = |event: &EventName| {
                let from_elsewhere = ["print", "bprint", "bputs", "kernel_stack", "user_stack"];
                event.system == "ftrace" && !from_elsewhere.contains(&event.name.as_str())
            };
            let own = hits.iter().filter(|(event, _)| is_own(event)).map(|(_, hits)| hits);
            vec![(format!("{name} tracer"), own.sum())]
        }
        Subject::Events { optional: true, .. } => Vec::new(),
        Subject::Events { events, .. } if events.len() <= EVENTS_LISTED => {
            events.iter().map(|event| (event.to_string(), hits_of(event))).collect()
        }
        Subject::Events { pattern, events, .. } => {
            let label = format!("{pattern} ({} events)", events.len());
            vec![(label, events.iter().map(hits_of).sum())]
        }
    }
}

fn hint(subject: &Subject) -> &'static str {
    match subject {
        Subject::Tracer(name) if name == "blk" => {
            "\n  choose a disk first: echo 1 > /sys/block/DISK/trace/enable"
        }
        Subject::Tracer(name) if name == "hwlat" => "\n  no gap was longer than tracing_thresh",
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advised_size_holds_what_was_lost_within_what_memory_allows() {
        assert_eq!(size_to_hold(1408, 9000, 1 << 20), 16384);
        assert_eq!(size_to_hold(1408, 1, 1 << 20), 2816);
        assert_eq!(size_to_hold(1408, 1 << 30, 65536), 65536);
    }
}
