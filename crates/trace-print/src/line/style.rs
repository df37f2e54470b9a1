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

use trace_format::Event;
use trace_format::format::{EventFormat, Field, SymbolTable};
use trace_format::print::{Tables, number};
use trace_input::filter::GRAPH_ENTRIES;

use super::options::Treatment;
use super::snippet::{pad, spaces};
use super::{Line, Options};

/// Appends a styled text. `None` means that the record is too short, or is not one that the style
/// knows, and its print format is used after all.
type Writer = Box<dyn FnMut(&Subject<'_>, &mut Vec<u8>) -> Option<()> + Send>;

fn writer(
    write: impl FnMut(&Subject<'_>, &mut Vec<u8>) -> Option<()> + Send + 'static,
) -> Option<Writer> {
    Some(Box::new(write))
}

pub enum Style {
    Raw,
    Plain,
    /// The same, with arrays as the kernel prints them.
    AsInKernel,
    Styled(Writer, Text),
}

/// Whether a text may hold control characters from the trace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Text {
    Safe,
    Unchecked,
}

/// The `ftrace` events whose styles make each name safe as they write it.
const SAFE_STYLES: &[&str] = &["function", "funcgraph_entry", "funcgraph_exit", "kernel_stack"];

impl Style {
    pub fn new(event: Event<'_>, options: &Options) -> Self {
        let Some(format) = event.format() else { return Self::Plain };
        match options.treatment(format) {
            Treatment::Raw => Self::Raw,
            Treatment::Plain => Self::AsInKernel,
            // An event that was imported from text is printed as it was.
            Treatment::Styled if format.field("common_text").is_some() => Self::Plain,
            Treatment::Styled => {
                let is_safe = format.system() == "ftrace" && SAFE_STYLES.contains(&format.name());
                let text = if is_safe { Text::Safe } else { Text::Unchecked };
                styled(event, format, options)
                    .map_or(Self::Plain, |write| Self::Styled(write, text))
            }
        }
    }

    /// Appends the text, without a final newline.
    #[inline(always)]
    pub fn write(&mut self, line: &Line<'_>, options: &Options, out: &mut Vec<u8>) -> Text {
        let subject = Subject { line, options, data: line.event.data() };
        let start = out.len();
        match self {
            Self::Raw => subject.write_raw(out),
            Self::Plain => subject.write_plain(out),
            Self::AsInKernel => subject.write_format(subject.tables().with_kernel_arrays(), out),
            Self::Styled(write, text) => match write(&subject, out) {
                Some(()) if *text == Text::Safe => return Text::Safe,
                Some(()) => {}
                None => {
                    out.truncate(start);
                    subject.write_plain(out);
                }
            },
        }
        if out[start..].ends_with(b"\n") {
            out.pop();
        }
        Text::Unchecked
    }
}

fn styled(event: Event<'_>, format: &EventFormat, options: &Options) -> Option<Writer> {
    let styles = options.styles;
    // Some styles hold large caches, and a damaged file can give one name to every format.
    let first = || event.metadata().formats().find("ftrace", format.name());
    if format.system() == "ftrace" && first().is_some_and(|first| first.id() != format.id()) {
        return None;
    }
    match (format.system(), format.name()) {
        ("ftrace", "function") => function::call(format, styles),
        ("ftrace", "func_repeats") => function::repeats(format, styles),
        ("ftrace", "kernel_stack") => function::stack(format, styles),
        ("ftrace", "user_stack") if event.metadata().user_functions().is_some() => {
            user_stack::named(styles)
        }
        ("ftrace", "user_stack") if trace_analysis::callers::named_user_stack(event).is_some() => {
            function::stack(format, styles)
        }
        ("ftrace", "raw_data") => function::raw_data(format),
        ("ftrace", "funcgraph_exit") => graph::exit(format, styles),
        ("ftrace", name) if GRAPH_ENTRIES.contains(&name) => {
            graph::entry(format, event.metadata(), styles)
        }
        ("ftrace", "hwlat") => sampling::hwlat(format),
        ("ftrace", "osnoise") => sampling::osnoise(format),
        ("ftrace", "timerlat") => sampling::timerlat(format),
        ("ftrace", "blktrace") => block::request(format),
        ("sched", "sched_switch") => sched::switch(format),
        ("sched", "sched_wakeup" | "sched_wakeup_new") => sched::wakeup(format),
        ("syscalls", "sys_enter_futex") => futex::call(format),
        ("kmem", name) if subsystems::ALLOCATIONS.contains(&name) => subsystems::allocation(format),
        ("timer", "hrtimer_start") => subsystems::hrtimer_start(format),
        ("timer", "hrtimer_expire_entry") => subsystems::hrtimer_expiry(format),
        ("tlb", "tlb_flush") => subsystems::tlb_flush(),
        ("kvm", "kvm_entry") => subsystems::kvm_entry(format),
        ("kvm", "kvm_exit") => subsystems::kvm_exit(format),
        _ => None,
    }
}

/// The event that is being printed.
pub struct Subject<'a> {
    line: &'a Line<'a>,
    options: &'a Options,
    data: &'a [u8],
}

impl Subject<'_> {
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
    out.extend_from_slice(text.as_bytes());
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
