//! The kinds of input, and how each is told from the others.

use std::fmt;
use std::io::Read;

use trace_format::{Content, FileKind, Trace, saved_text};

/// The key, among a trace's notes, of the kind of input that it was converted from.
pub(super) const KIND_NOTE: &str = "converted from";
/// How much of a text decides whether it is a profile.
const SAMPLE_SIZE: u64 = 64 << 10;

/// What an input is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputKind {
    /// A trace.dat.
    TraceDat,
    /// The text of a latency tracer.
    LatencyText,
    /// Events as the kernel or a report printed them.
    EventText,
    /// A perf.data.
    PerfData,
    /// A Common Trace Format folder.
    Ctf,
    /// The output of `perf script`.
    PerfScript,
    /// Lines such as `main;work 30`.
    FoldedStacks,
}

impl InputKind {
    const CONVERTED: [Self; 5] =
        [Self::EventText, Self::PerfData, Self::Ctf, Self::PerfScript, Self::FoldedStacks];

    /// The kind of input that a trace came from. `convert` keeps it.
    pub fn of(trace: &Trace) -> Self {
        let note = trace.metadata().extras().notes.get(KIND_NOTE).map(String::as_str);
        match Self::CONVERTED.into_iter().find(|kind| Some(kind.name()) == note) {
            Some(kind) => kind,
            None if trace.version().is_none() => Self::LatencyText,
            None => Self::TraceDat,
        }
    }

    /// Tells the kind from the first bytes. Any other text may be a log with events further down.
    pub fn of_content(content: &Content) -> Option<Self> {
        if content.is_trace_dat() {
            return Some(Self::TraceDat);
        }
        match content.kind() {
            FileKind::PerfData => Some(Self::PerfData),
            FileKind::Ctf => Some(Self::Ctf),
            FileKind::HTML => Some(Self::EventText),
            _ if content.is_latency_text() => Some(Self::LatencyText),
            kind if kind.may_be_text() => Some(Self::of_text(content.head())),
            _ => None,
        }
    }

    fn of_text(head: &[u8]) -> Self {
        let mut sample = Vec::new();
        // Reading from memory cannot fail.
        _ = saved_text::decode(head).take(SAMPLE_SIZE).read_to_end(&mut sample);
        let sample = String::from_utf8_lossy(&sample);
        let lines = sample.lines().map(str::trim_end);
        let lines: Vec<_> =
            lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
        // A log may start with a word and a number too.
        let folded = lines.iter().filter(|line| is_folded_stack(line)).count();
        match lines.first() {
            Some(line) if crate::perf::script::starts_sample(line) => Self::PerfScript,
            Some(line) if is_folded_stack(line) && 2 * folded >= lines.len() => Self::FoldedStacks,
            _ => Self::EventText,
        }
    }

    /// Its name in a sentence, which is also how a converted file records it.
    pub fn name(self) -> &'static str {
        match self {
            Self::TraceDat => "trace.dat",
            Self::LatencyText => "latency text",
            Self::EventText => "event text",
            Self::PerfData => "perf.data",
            Self::Ctf => "CTF",
            Self::PerfScript => "perf script text",
            Self::FoldedStacks => "folded stacks",
        }
    }
}

impl fmt::Display for InputKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

/// `app;main;work 30`
fn is_folded_stack(line: &str) -> bool {
    line.rsplit_once(' ').is_some_and(|(stack, count)| {
        let is_one_word = !stack.is_empty() && !stack.contains([' ', ':', '=']);
        count.splitn(2, '.').all(is_number)
            && (is_one_word || stack.contains(';') && !stack.contains("; "))
    })
}
