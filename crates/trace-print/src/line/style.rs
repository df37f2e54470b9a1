//! The text after an event's name.
//!
//! Most events use their own print format. A few have a style: the shorter text of trace-cmd's
//! plugins, or the kernel's text for the tracers whose formats say too little.

mod arguments;
mod block;
mod function;
mod futex;
mod graph;
mod names;
mod sampling;
mod sched;
mod subsystems;
mod user_stack;

use trace_analysis::callers::named_user_stack;
use trace_format::Event;
use trace_format::format::{EventFormat, Field, SymbolTable};
use trace_format::print::snippet::{append_prefix, pad, spaces};
use trace_format::print::{NumberFormat, Tables, number};
use trace_input::filter::GRAPH_ENTRIES;

use super::options::Treatment;
use super::{Line, Options, StyleOptions};
use crate::safe;

/// How the events of one type are printed. A `write` gives `None` for a record that is too short, or
/// is not one that its style knows, and the print format is used after all.
// A tag of its own is quicker to match than one in a niche.
#[repr(u8)]
pub(super) enum Style {
    Raw,
    Plain,
    /// The same, with arrays as the kernel prints them.
    AsInKernel,
    Numbers(NumberFormat),
    Call(function::Call),
    GraphEntry(Box<graph::Entry>),
    GraphExit(Box<graph::Exit>),
    Repeats(Box<function::Repeats>),
    Stack(function::Stack),
    UserStack(StyleOptions),
    RawData([Field; 2]),
    Hwlat(Box<sampling::Hwlat>),
    Osnoise(Box<sampling::Osnoise>),
    Timerlat([Field; 3]),
    Block([Field; 6]),
    Switch(Box<sched::Switch>),
    Wakeup(sched::Wakeup),
    Futex([Field; 6]),
    Allocation([Field; 1]),
    TimerStart([Field; 4]),
    TimerExpiry([Field; 3]),
    TlbFlush,
    KvmEntry([Field; 1], Option<Field>),
    KvmExit([Field; 3]),
}

impl Style {
    pub fn new(event: Event<'_>, options: &Options) -> Self {
        let Some(format) = event.format() else { return Self::Plain };
        let numbers = || NumberFormat::of(format).map(Self::Numbers);
        match options.treatment(format) {
            Treatment::Raw => Self::Raw,
            Treatment::Plain => numbers().unwrap_or(Self::AsInKernel),
            // An event that was imported from text is printed as it was.
            Treatment::Styled if format.field("common_text").is_some() => Self::Plain,
            Treatment::Styled => {
                Self::styled(event, format, options.styles).or_else(numbers).unwrap_or(Self::Plain)
            }
        }
    }

    fn styled(event: Event<'_>, format: &EventFormat, styles: StyleOptions) -> Option<Self> {
        // Some styles hold large caches, and a damaged file can give one name to every format.
        let first = || event.metadata().formats().find("ftrace", format.name());
        if format.system() == "ftrace" && first().is_some_and(|first| first.id() != format.id()) {
            return None;
        }
        Some(match (format.system(), format.name()) {
            ("ftrace", "function") => Self::Call(function::Call::new(format, styles)?),
            ("ftrace", "func_repeats") => {
                Self::Repeats(function::Repeats::new(format, styles)?.into())
            }
            ("ftrace", "kernel_stack") => Self::Stack(function::Stack::new(format, styles)?),
            ("ftrace", "user_stack") if event.metadata().user_functions().is_some() => {
                Self::UserStack(styles)
            }
            ("ftrace", "user_stack") if named_user_stack(event).is_some() => {
                Self::Stack(function::Stack::new(format, styles)?)
            }
            ("ftrace", "raw_data") => Self::RawData(fields(format, function::RAW_DATA)?),
            ("ftrace", "funcgraph_exit") => {
                Self::GraphExit(graph::Exit::new(format, styles)?.into())
            }
            ("ftrace", name) if GRAPH_ENTRIES.contains(&name) => {
                Self::GraphEntry(graph::Entry::new(format, event.metadata(), styles)?.into())
            }
            ("ftrace", "hwlat") => Self::Hwlat(sampling::Hwlat::new(format)?.into()),
            ("ftrace", "osnoise") => Self::Osnoise(sampling::Osnoise::new(format)?.into()),
            ("ftrace", "timerlat") => Self::Timerlat(fields(format, sampling::TIMERLAT)?),
            ("ftrace", "blktrace") => Self::Block(fields(format, block::REQUEST)?),
            ("sched", "sched_switch") => Self::Switch(sched::Switch::new(format)?.into()),
            ("sched", "sched_wakeup" | "sched_wakeup_new") => {
                Self::Wakeup(sched::Wakeup::new(format)?)
            }
            ("syscalls", "sys_enter_futex") => Self::Futex(fields(format, futex::CALL)?),
            ("kmem", name) if subsystems::ALLOCATIONS.contains(&name) => {
                Self::Allocation(fields(format, ["call_site"])?)
            }
            // The style dates from before the timer's mode was recorded, and would hide it.
            ("timer", "hrtimer_start") if format.field("mode").is_none() => {
                Self::TimerStart(fields(format, subsystems::TIMER_START)?)
            }
            ("timer", "hrtimer_expire_entry") => {
                Self::TimerExpiry(fields(format, subsystems::TIMER_EXPIRY)?)
            }
            ("tlb", "tlb_flush") => Self::TlbFlush,
            ("kvm", "kvm_entry") => {
                Self::KvmEntry(fields(format, ["vcpu_id"])?, format.field("rip").cloned())
            }
            ("kvm", "kvm_exit") => Self::KvmExit(fields(format, subsystems::KVM_EXIT)?),
            _ => return None,
        })
    }

    /// Appends the text, safe for a terminal and without a final newline.
    #[inline(always)]
    pub fn write(&mut self, line: &Line<'_>, options: &Options, out: &mut Vec<u8>) {
        let start = out.len();
        if self.write_safe(&Subject::new(line, options), out).is_none() {
            out.truncate(start);
            self.write_unchecked(line, options, out);
            safe::tame(out, start);
        }
    }

    /// The commonest styles, which make each name safe as they write it.
    #[inline(always)]
    fn write_safe(&mut self, subject: &Subject<'_>, out: &mut Vec<u8>) -> Option<()> {
        match self {
            Self::Numbers(format) => format.print(subject.data, out),
            Self::Call(call) => call.write(subject, out),
            Self::GraphEntry(entry) => entry.write(subject, out),
            Self::GraphExit(exit) => exit.write(subject, out),
            _ => None,
        }
    }

    /// The text of all the other styles, with whatever control characters the trace holds.
    #[inline(never)]
    pub fn write_unchecked(&mut self, line: &Line<'_>, options: &Options, out: &mut Vec<u8>) {
        let (subject, start) = (&Subject::new(line, options), out.len());
        let written = match self {
            Self::Plain
            | Self::Numbers(_)
            | Self::Call(_)
            | Self::GraphEntry(_)
            | Self::GraphExit(_) => None,
            Self::Raw => {
                subject.write_raw(out);
                Some(())
            }
            Self::AsInKernel => {
                subject.write_format(subject.tables().with_kernel_arrays(), out);
                Some(())
            }
            Self::Repeats(repeats) => repeats.write(subject, out),
            Self::Stack(stack) => stack.write(subject, out),
            Self::UserStack(options) => user_stack::write(*options, subject, out),
            Self::RawData(fields) => function::write_raw_data(fields, subject.data, out),
            Self::Hwlat(sample) => sample.write(subject.data, out),
            Self::Osnoise(sample) => sample.write(subject.data, out),
            Self::Timerlat(fields) => sampling::write_timerlat(fields, subject.data, out),
            Self::Block(fields) => block::write(fields, subject, out),
            Self::Switch(switch) => switch.write(subject, out),
            Self::Wakeup(wakeup) => wakeup.write(subject.data, out),
            Self::Futex(fields) => futex::write(fields, subject.data, out),
            Self::Allocation([site]) => subsystems::write_allocation(site, subject, out),
            Self::TimerStart(fields) => subsystems::write_timer_start(fields, subject, out),
            Self::TimerExpiry(fields) => subsystems::write_timer_expiry(fields, subject, out),
            Self::TlbFlush => subsystems::write_tlb_flush(subject, out),
            Self::KvmEntry([cpu], address) => {
                subsystems::write_kvm_entry(cpu, address.as_ref(), subject.data, out)
            }
            Self::KvmExit(fields) => subsystems::write_kvm_exit(fields, subject, out),
        };
        if written.is_none() {
            out.truncate(start);
            subject.write_plain(out);
        }
        if out[start..].ends_with(b"\n") {
            out.pop();
        }
    }
}

/// The event that is being printed.
pub struct Subject<'a> {
    line: &'a Line<'a>,
    options: &'a Options,
    data: &'a [u8],
}

impl<'a> Subject<'a> {
    #[inline(always)]
    fn new(line: &'a Line<'a>, options: &'a Options) -> Self {
        Self { line, options, data: line.event.data() }
    }

    #[inline]
    fn symbols(&self) -> &SymbolTable {
        self.options.symbols(self.line.event.metadata())
    }

    #[inline]
    fn tables(&self) -> Tables<'_> {
        Tables::new(self.symbols(), self.line.event.metadata().printk())
    }

    #[inline]
    fn write_plain(&self, out: &mut Vec<u8>) {
        self.write_format(self.tables(), out);
    }

    #[inline]
    fn write_format(&self, tables: Tables<'_>, out: &mut Vec<u8>) {
        match self.line.event.format() {
            Some(format) => format.print(self.data, tables, out),
            None => {
                decimal(out, "[UNKNOWN EVENT] id=", self.line.event.id().into());
                text(out, " data=");
                self.data.iter().for_each(|&byte| number::hex_padded(out, byte.into(), 2, b'0'));
            }
        }
    }

    fn write_raw(&self, out: &mut Vec<u8>) {
        if let Some(format) = self.line.event.format() {
            format.print_raw(self.data, self.tables(), out);
        }
    }
}

/// The named fields, if the event has them all.
fn fields<const N: usize>(format: &EventFormat, names: [&str; N]) -> Option<[Field; N]> {
    let found: Option<Vec<_>> = names.iter().map(|name| format.field(name).cloned()).collect();
    found?.try_into().ok()
}

#[inline(always)]
fn text(out: &mut Vec<u8>, text: &str) {
    // The length of a constant is known when compiling, and then so is that of the copy.
    let mut short = [0; 8];
    match short.get_mut(..text.len()) {
        Some(start) => {
            start.copy_from_slice(text.as_bytes());
            append_prefix(out, &short, text.len());
        }
        None => out.extend_from_slice(text.as_bytes()),
    }
}

#[inline(always)]
fn decimal(out: &mut Vec<u8>, before: &str, value: u64) {
    text(out, before);
    number::decimal(out, value);
}

#[inline(always)]
fn signed(out: &mut Vec<u8>, before: &str, value: i64) {
    text(out, before);
    number::signed(out, value);
}

#[inline(always)]
fn hex(out: &mut Vec<u8>, before: &str, value: u64) {
    text(out, before);
    number::hex(out, value);
}
