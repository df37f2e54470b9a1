//! What `report` shows of a latency tracer's trace: the answer first, then the call chain.

pub mod json;
mod steps;
pub mod summary;

use std::io::{self, BufRead, Write};
use std::ops::RangeInclusive;

use trace_analysis::chain::{Chain, ChainBuilder};
use trace_format::Trace;
use trace_format::latency::{Header, LatencyError, LatencyReader};

use crate::answers::places::Places;
use crate::units::format_nanos;

/// With the summary and two stacks, the view stays under 200 lines.
pub const CHAIN_LINES: usize = 110;

/// What to tell the user if [`Header::may_miss_longer`].
pub const MAY_MISS_LONGER: &str = "with several CPUs, this tracer can miss a longer section, mostly in its \
    first seconds\n  record for longer; or, if the kernel has the preemptirq events, use `tcmd latency`";

/// The worst section of a text.
pub struct Section {
    pub header: Header,
    pub chain: Chain,
    /// A log may hold several traces.
    pub traces: usize,
}

impl Section {
    pub fn read(text: impl BufRead, chain_lines: usize) -> Result<Self, LatencyError> {
        let mut reader = LatencyReader::new(text)?;
        let mut worst = Self::read_one(&mut reader, chain_lines)?;
        let mut traces = 1;
        while reader.next_trace()? {
            traces += 1;
            let section = Self::read_one(&mut reader, chain_lines)?;
            if section.header.latency_us > worst.header.latency_us {
                worst = section;
            }
        }
        Ok(Self { traces, ..worst })
    }

    fn read_one(
        reader: &mut LatencyReader<impl BufRead>,
        chain_lines: usize,
    ) -> Result<Self, LatencyError> {
        let mut builder = ChainBuilder::new(reader.header(), chain_lines);
        while let Some(entry) = reader.next_entry()? {
            builder.push(&entry);
        }
        Ok(Self { header: reader.header().clone(), chain: builder.finish(), traces: 1 })
    }

    pub fn latency_ns(&self) -> u64 {
        self.header.latency_us.saturating_mul(1000)
    }

    fn overwritten_entries(&self) -> u64 {
        self.header.entries_written.saturating_sub(self.header.entries_kept)
    }

    /// Entries that the kernel printed and the text lacks. The graph layout hides some by design.
    fn missing_entries(&self) -> u64 {
        if self.chain.is_graph {
            0
        } else {
            self.header.entries_kept.saturating_sub(self.chain.entries)
        }
    }

    fn is_cut_short(&self) -> bool {
        let chain = &self.chain;
        // Older kernels end a wakeup with its switch, and there only a full count shows that no
        // stack is missing.
        let is_countable = !chain.is_graph && !chain.abridged;
        let ends_with_switch = self.header.tracer.is_wakeup() && chain.last.is_some();
        let is_whole = chain.has_ending || ends_with_switch && !is_countable;
        !is_whole && chain.entries < self.header.entries_kept
    }

    /// What is wrong with the text, as opposed to what the kernel or an editor left out.
    pub fn damage(&self) -> Option<String> {
        let (found, kept) = (self.chain.entries, self.header.entries_kept);
        if self.is_cut_short() {
            return Some(format!(
                "the text is cut short: it ends after {found} of the section's {kept} entries"
            ));
        }
        if self.chain.broken_lines > 0 {
            return Some(format!(
                "{} lines are wrapped or cut off, so some names may be cut short",
                self.chain.broken_lines
            ));
        }
        let unreadable = self.chain.foreign_lines;
        (unreadable > 0 && self.missing_entries() > 0 && !self.chain.abridged).then(|| {
            format!("{unreadable} lines are unreadable: only {found} of {kept} entries were read")
        })
    }
}

/// The text has whole microseconds, so a short time gets no decimals.
fn format_time(nanos: u64) -> String {
    if nanos < 1_000_000 { format!("{} us", nanos / 1000) } else { format_nanos(nanos) }
}

/// The section's place on the events' clock. The kernel's text does not say, but tcmd's recorder does.
pub fn section_times(trace: &Trace) -> Option<RangeInclusive<u64>> {
    let time = |key: &str| trace.metadata().extras().notes.get(key)?.parse().ok();
    Some(time("latency_start_ns")?..=time("latency_end_ns")?)
}

/// The answer, the call chain and the stacks.
pub fn write_text(section: &Section, places: &Places<'_>, out: &mut impl Write) -> io::Result<()> {
    summary::write(section, places, out)?;
    steps::write(section, places, out)
}
