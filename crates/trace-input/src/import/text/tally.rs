//! What a text lacks, and which of its lines could not be read.

use crate::import::Writer;

/// How much of a line a message quotes.
const QUOTED: usize = 60;

/// Some lines of the text.
#[derive(Debug, Clone, Default)]
pub(super) struct LineCount {
    pub count: u64,
    first_number: u64,
    first_text: String,
}

impl LineCount {
    #[cold]
    pub fn add(&mut self, number: u64, text: &[u8]) {
        if self.count == 0 || number < self.first_number {
            let text = text.trim_ascii();
            let start = String::from_utf8_lossy(&text[..text.len().min(QUOTED)]);
            let more = if text.len() > QUOTED { "..." } else { "" };
            (self.first_number, self.first_text) = (number, format!("{start:?}{more}"));
        }
        self.count += 1;
    }

    /// Moves the lines of `other` here.
    #[inline]
    pub fn absorb(&mut self, other: &mut Self) {
        if other.count > 0 {
            let mut other = std::mem::take(other);
            if self.count == 0 || other.first_number < self.first_number {
                std::mem::swap(self, &mut other);
            }
            self.count += other.count;
        }
    }

    /// `3 lines FAULT; the first is line 7: "..."`
    pub fn sentence(&self, fault: &str) -> String {
        let Self { count, first_number, first_text } = self;
        match count {
            1 => format!("line {first_number} {fault}: {first_text}"),
            _ => format!("{count} lines {fault}; the first is line {first_number}: {first_text}"),
        }
    }
}

#[derive(Default)]
pub(super) struct Tally {
    /// The lines that were read as events.
    pub events: u64,
    pub unreadable: LineCount,
    /// Lines that were taken for the rest of the event above them.
    pub continuations: LineCount,
    /// The entries that the headers say the buffers held.
    pub announced: Option<u64>,
    pub overwritten: u64,
    pub has_overflowed: bool,
    pub lacks_flags: bool,
    pub lacks_times: bool,
    pub lacks_durations: bool,
    /// A graph's line may stand for two entries, so its lines cannot be checked against a header.
    pub is_graph: bool,
}

impl Tally {
    /// How many of the announced events have not come, if that can be told.
    pub fn missing(&self) -> Option<u64> {
        let read = self.events + self.unreadable.count;
        self.announced.filter(|_| !self.is_graph).map(|announced| announced.saturating_sub(read))
    }

    pub fn report(&self, writer: &mut Writer) {
        if self.unreadable.count > 0 {
            writer.note_damage(self.unreadable.sentence("cannot be read"));
        }
        // If every announced event has come, no line between them can have been one.
        if self.continuations.count > 0 && self.announced != Some(self.events) {
            let fault = "cannot be read, unless as more of the event above";
            writer.note_damage(self.continuations.sentence(fault));
        }
        if let (Some(announced), Some(1..)) = (self.announced, self.missing()) {
            let sentence =
                format!("the text holds {} of the buffer's {announced} events", self.events);
            writer.note_lack("events", sentence);
        }
        if self.lacks_flags {
            let sentence =
                "the text has no flags column, so it does not show what ran in an interrupt";
            writer.note_lack("flags", sentence);
        }
        if self.lacks_times {
            let sentence = "the text has no times, so its calls are laid end to end, and their \
                            time asleep is not known; turn on options/funcgraph-abstime";
            writer.note_lack("times", sentence);
        }
        if self.lacks_durations {
            let sentence = "the text has no durations, so a call that makes no other seems to take no time; \
                            turn on options/funcgraph-duration to get them";
            writer.note_lack("durations", sentence);
        }
    }
}
