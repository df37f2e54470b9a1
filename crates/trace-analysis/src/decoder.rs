//! From the records of a trace.dat to observations.

mod cause_rule;
mod rule;
mod syscall_names;

use std::cell::OnceCell;

use trace_format::format::WordSize;
use trace_format::{Event, Metadata, Record};

use crate::observation::{CodeSite, Context, Observation, What};
use rule::Rule;

const IRQS_OFF_FLAG: u8 = 0x01;
const NMI_FLAG: u8 = 0x40;
const HARD_IRQ_FLAG: u8 = 0x08;
const SOFT_IRQ_FLAG: u8 = 0x10;

/// Turns the records of one trace into [`Observation`]s. It looks each field up once, by name, on
/// its event's first use.
pub struct Decoder<'m> {
    metadata: &'m Metadata,
    /// By event id. Most of a kernel's two thousand events never occur.
    rules: Vec<OnceCell<Box<Rule>>>,
    text_start: OnceCell<u64>,
    syscall_names: OnceCell<Vec<String>>,
}

impl<'m> Decoder<'m> {
    /// A decoder for the trace that `metadata` describes.
    pub fn new(metadata: &'m Metadata) -> Self {
        let last_id = metadata.formats().iter().map(|format| usize::from(format.id())).max();
        Self {
            metadata,
            rules: (0..=last_id.unwrap_or(0)).map(|_| OnceCell::new()).collect(),
            text_start: OnceCell::new(),
            syscall_names: OnceCell::new(),
        }
    }

    /// What `record` means.
    #[inline(always)]
    pub fn decode<'a>(&'a self, record: &Record<'a>) -> Observation<'a> {
        match record {
            Record::Event(event) => {
                let mut seen = Self::circumstances(event);
                self.find_meaning(event, &mut seen.what);
                seen
            }
            Record::Lost(loss) => Observation::new(loss.timestamp, loss.stream.cpu, -1, What::Lost),
        }
    }

    /// The event's observation, but for what it means.
    #[inline(always)]
    pub(crate) fn circumstances<'a>(event: &Event<'_>) -> Observation<'a> {
        Observation {
            ts: event.timestamp(),
            cpu: event.cpu(),
            pid: event.pid(),
            context: context_of(event.flags()),
            irqs_off: event.flags() & IRQS_OFF_FLAG != 0,
            preempt_depth: preempt_depth_of(event),
            what: What::Other,
        }
    }

    /// Leaves `what` alone if the event means nothing. It is written in place, since copying what
    /// has just been written field by field stalls the processor.
    #[inline(always)]
    pub(crate) fn find_meaning<'a>(&'a self, event: &Event<'a>, what: &mut What<'a>) {
        let id = event.id();
        let Some(rule) = self.rules.get(usize::from(id)) else { return };
        let rule = rule.get_or_init(move || {
            let format = self.metadata.formats().by_id(id);
            Box::new(format.and_then(Rule::of).unwrap_or(Rule::Other))
        });
        rule.apply(event.data(), self, what);
    }

    /// The `preemptirq` events hold 32-bit distances from `_stext`, and modules may lie below it.
    fn site(&self, caller_offset: u64, parent_offset: u64) -> CodeSite {
        let start = self
            .text_start
            .get_or_init(|| self.metadata.symbols().address_of("_stext").unwrap_or(0));
        let narrow = self.metadata.abi().word_size == WordSize::Bits32;
        let address = |offset: u64| {
            // An imported text has no `_stext`, and holds whole addresses.
            if *start == 0 && offset > u32::MAX.into() {
                return offset;
            }
            let address = start.wrapping_add_signed((offset as i32).into());
            if narrow { address & u64::from(u32::MAX) } else { address }
        };
        CodeSite { address: address(caller_offset), parent: address(parent_offset) }
    }

    fn syscall_name(&self, number: u64) -> &str {
        let names = self.syscall_names.get_or_init(|| syscall_names::table(self.metadata));
        let name = usize::try_from(number).ok().and_then(|number| names.get(number));
        name.map_or("a system call", String::as_str)
    }
}

/// The upper half of the byte counts how often migration is disabled.
fn preempt_depth_of(event: &Event<'_>) -> u8 {
    event.preempt_count() & 0xf
}

fn context_of(flags: u8) -> Context {
    match flags {
        // Some kernels set every flag in a uprobe's events.
        u8::MAX => Context::Task,
        _ if flags & NMI_FLAG != 0 => Context::Nmi,
        _ if flags & HARD_IRQ_FLAG != 0 => Context::HardIrq,
        _ if flags & SOFT_IRQ_FLAG != 0 => Context::SoftIrq,
        _ => Context::Task,
    }
}
