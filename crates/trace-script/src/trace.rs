//! Gives a script the events of any trace, each with the stacks that were recorded behind it.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::io;
use std::process::ExitStatus;

use kernel_tables::Machine;
use rustc_hash::FxHashMap;
use trace_analysis::Threads;
use trace_format::Event;
use trace_format::format::{EventFormat, Symbol, SymbolTable};
use trace_format::user_functions::{UserFrame, UserFunctions, UserPlace};
use trace_input::Input;

use crate::event_types::{EventType, common_values};
use crate::message::{
    Binding, Bytes, FieldValue, Frame, Function, IN_KERNEL, IN_USER_SPACE, Message, Sample, Site,
};
use crate::runner::{Error, Runner, Script};

/// Other CPUs' events come between an event and its stack, so this many are held back.
const MOST_HELD: usize = 4096;
/// The bits of `common_flags` for a hard interrupt, a soft one and an NMI.
const CONTEXT: u8 = 0x08 | 0x10 | 0x40;
const KERNEL: &str = "[kernel.kallsyms]";
/// The site of an address of which nothing is known.
const NOWHERE: u32 = 0;
/// `PERF_TYPE_SOFTWARE` and `PERF_TYPE_TRACEPOINT`.
const SOFTWARE: u32 = 1;
const TRACEPOINT: u32 = 2;

/// `kallsyms` replaces the kernel symbols that the trace holds.
pub fn run_on_trace(
    script: &Script,
    input: &Input,
    kallsyms: Option<&SymbolTable>,
) -> Result<ExitStatus, Error> {
    script.run(|runner| {
        runner.send(&Message::Site(Site { number: NOWHERE, ..Site::default() }))?;
        let (types, sites, held) = Default::default();
        let mut feeder = Feeder { runner, kallsyms, types, sites, held, machine: None };
        let files = input.files().iter().map(|file| file.trace.metadata().clone());
        let mut threads = Threads::new(files.collect());
        input.try_for_each_learning(&mut threads, |record, threads| match record.event() {
            Some(event) => feeder.add(event, threads),
            None => {
                feeder.close_stream(record.stream().index);
                Ok(())
            }
        })?;
        feeder.release(0)
    })
}

/// Whether the event is a profile's sample that was imported, and no tracepoint.
pub fn is_sample(format: &EventFormat) -> bool {
    let names = format.fields().iter().map(|field| field.name());
    format.system() == "perf" && names.eq(["period", "ip", "symbol", "object"])
}

pub fn is_stack(format: &EventFormat) -> bool {
    format.system() == "ftrace" && matches!(format.name(), "kernel_stack" | "user_stack")
}

struct Held {
    sample: Sample,
    /// The common and the own fields of a tracepoint.
    fields: Option<([i32; 3], Vec<FieldValue>)>,
    machine: Option<Machine>,
    stream: usize,
    context: u8,
    takes_kernel_stack: bool,
    takes_user_stack: bool,
}

#[derive(PartialEq, Eq, Hash)]
enum Place {
    Kernel(u64),
    /// An address of an imported profile's, which has names among the kernel's.
    User(u64),
    /// The index of a function that the recorder named, and the distance from its start.
    Named(usize, u64),
    /// A function and its object, without an address, as an imported sample has them.
    Label(String, String),
}

struct Feeder<'a, 'r> {
    runner: &'a mut Runner<'r>,
    kallsyms: Option<&'a SymbolTable>,
    /// By file and format.
    types: FxHashMap<(usize, u16), EventType>,
    sites: FxHashMap<(usize, Place), u32>,
    held: VecDeque<Held>,
    /// The machine whose system calls the script has.
    machine: Option<Machine>,
}

impl Feeder<'_, '_> {
    fn add(&mut self, event: Event<'_>, threads: &Threads) -> io::Result<()> {
        // The input warns of events that have no format.
        let Some(format) = event.format() else { return Ok(()) };
        if is_stack(format) && self.attach_stack(event, format)? {
            return Ok(());
        }
        let (stream, tid) = (event.stream(), event.pid());
        let comm = threads.learnt_names().with(event, threads.learnt_name(event), |name| {
            if tid == 0 { "swapper".into() } else { String::from_utf8_lossy(name).into_owned() }
        });
        let mut sample = Sample {
            time: event.timestamp(),
            cpu: event.cpu().into(),
            task: (threads.process(tid).unwrap_or(tid), tid),
            comm,
            period: 1,
            cpu_mode: IN_KERNEL,
            ..Sample::default()
        };
        let event_type = self.type_of(event, format)?;
        sample.event = event_type.number;
        let values = event_type.values(format, event.data());
        let fields = if is_sample(format) {
            self.describe_sample(event, &mut sample)?;
            None
        } else {
            self.describe_tracepoint(event, format, &mut sample)?;
            Some((common_values(format, event.data()), values))
        };
        let arch = event.metadata().uname().and_then(|uname| uname.split_whitespace().next_back());
        self.held.push_back(Held {
            sample,
            fields,
            machine: arch.and_then(Machine::named),
            stream: stream.index,
            context: event.flags() & CONTEXT,
            takes_kernel_stack: !is_stack(format),
            takes_user_stack: !is_stack(format),
        });
        self.release(MOST_HELD)
    }

    fn type_of(&mut self, event: Event<'_>, format: &EventFormat) -> io::Result<&mut EventType> {
        let number = self.types.len();
        let vacant = match self.types.entry((event.stream().file, format.id())) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        let (name, kind, config, format) = if is_sample(format) {
            (format.name().to_owned(), SOFTWARE, 0, None)
        } else {
            let name = format!("{}:{}", format.system(), format.name());
            (name, TRACEPOINT, u64::from(format.id()), Some(format))
        };
        let attr = [&kind.to_ne_bytes()[..], &[0; 4], &config.to_ne_bytes()].concat();
        Ok(vacant.insert(EventType::announce(number, &name, attr, format, self.runner)?))
    }

    fn describe_tracepoint(
        &mut self,
        event: Event<'_>,
        format: &EventFormat,
        sample: &mut Sample,
    ) -> io::Result<()> {
        sample.raw = Bytes(event.data().to_vec());
        // The function tracers and the probes say in a field where they hit.
        let hit = format.fields().first().filter(|field| {
            field.name().starts_with("__probe_")
                || format.system() == "ftrace" && field.holds_code_address()
        });
        if let Some(address) = hit.and_then(|field| field.u64(event.data())) {
            (sample.ip, sample.site) = (address, self.site(event, Place::Kernel(address))?);
        }
        if !event.stream().instance.is_empty() {
            sample.outer.insert("instance".into(), event.stream().instance.clone().into());
        }
        if format.system() == "ftrace" && matches!(format.name(), "bprint" | "bputs") {
            let mut text = Vec::new();
            format.print(event.data(), event.metadata().tables(), &mut text);
            sample.outer.insert("text".into(), String::from_utf8_lossy(&text).into());
        }
        Ok(())
    }

    fn describe_sample(&mut self, event: Event<'_>, sample: &mut Sample) -> io::Result<()> {
        let number = |name| event.field(name).and_then(|value| value.as_u64()).unwrap_or(0);
        let text = |name| event.field(name).map(|value| value.to_string()).unwrap_or_default();
        (sample.period, sample.ip) = (number("period"), number("ip"));
        sample.site = self.site(event, Place::Label(text("symbol"), text("object")))?;
        // Until a kernel stack says otherwise.
        sample.cpu_mode = IN_USER_SPACE;
        Ok(())
    }

    /// False if the stack belongs to no event, as that of `trace_dump_stack()`.
    fn attach_stack(&mut self, event: Event<'_>, format: &EventFormat) -> io::Result<bool> {
        let in_kernel = format.name() == "kernel_stack";
        // An interrupt's events can come between an event and its stack.
        let place = (event.stream().index, event.flags() & CONTEXT);
        let owner = self.held.iter().rposition(|held| (held.stream, held.context) == place);
        let Some(owner) = owner.filter(|&owner| {
            let held = &self.held[owner];
            held.sample.task.1 == event.pid()
                && if in_kernel { held.takes_kernel_stack } else { held.takes_user_stack }
        }) else {
            return Ok(false);
        };
        let callers = format.field("caller").and_then(|field| field.array(event.data()));
        let depth = event.field("size").and_then(|size| usize::try_from(size.as_u64()?).ok());
        let mut named = UserFunctions::frames_of(event).into_iter().flatten();
        let word_bits = 8 * format.field("caller").map_or(8, |field| field.element_size());
        let is_end = |address: u64| address == 0 || address.count_ones() as usize == word_bits;
        let mut frames = Vec::new();
        let addresses = callers.iter().flat_map(|callers| callers.iter());
        for address in addresses.take(depth.unwrap_or(usize::MAX)).take_while(|&it| !is_end(it)) {
            let place = named.next().and_then(|frame| frame.place);
            let site = match place {
                Some(UserPlace { function, offset, .. }) => {
                    self.site(event, Place::Named(function, offset))?
                }
                None if in_kernel => self.site(event, Place::Kernel(address))?,
                None if event.metadata().symbols().lookup(address).is_none() => NOWHERE,
                None => self.site(event, Place::User(address))?,
            };
            frames.push(Frame(address, site, 0, false));
            if place.is_some_and(|place| place.is_frameless) {
                let gap = Place::Label(UserFrame::GAP.into(), trace_perf::UNKNOWN.into());
                frames.push(Frame(0, self.site(event, gap)?, 0, false));
            }
        }
        let held = &mut self.held[owner];
        held.sample.stack.extend(frames);
        if in_kernel {
            held.sample.cpu_mode = IN_KERNEL;
        }
        (held.takes_kernel_stack, held.takes_user_stack) = (false, in_kernel);
        Ok(true)
    }

    /// A stack behind a loss belongs to an event that was lost.
    fn close_stream(&mut self, stream: usize) {
        for held in self.held.iter_mut().filter(|held| held.stream == stream) {
            (held.takes_kernel_stack, held.takes_user_stack) = (false, false);
        }
    }

    fn site(&mut self, event: Event<'_>, place: Place) -> io::Result<u32> {
        let number = self.sites.len() as u32 + 1;
        let vacant = match self.sites.entry((event.stream().file, place)) {
            Entry::Occupied(known) => return Ok(*known.get()),
            Entry::Vacant(vacant) => vacant,
        };
        let symbols = match (self.kallsyms, &vacant.key().1) {
            (Some(given), Place::Kernel(_)) => given,
            _ => event.metadata().symbols(),
        };
        let known = |name: &&str| *name != trace_perf::UNKNOWN;
        let (offset, object, symbol) = match &vacant.key().1 {
            // An imported profile names code that has no name after its object.
            &(Place::Kernel(address) | Place::User(address))
                if let Some(symbol) = symbols.lookup(address)
                    && symbol.name.starts_with('[') =>
            {
                (address, Some(symbol.name).filter(known).map(Into::into), None)
            }
            &Place::Kernel(address) => {
                let symbol = symbols.lookup(address);
                let object = symbol.map(|symbol| match symbol.module {
                    Some(module) => format!("[{module}]").into(),
                    None => KERNEL.into(),
                });
                (address, object, symbol)
            }
            &Place::User(address) => (address, None, symbols.lookup(address)),
            &Place::Named(function, offset) => {
                let name = event.metadata().user_functions().and_then(|it| it.names.get(function));
                (offset, None, name.map(|name| unplaced(name)))
            }
            Place::Label(name, object) => {
                let [name, object] = [name, object].map(|text| Some(text.as_str()).filter(known));
                (0, object.map(Into::into), name.map(unplaced))
            }
        };
        let function = symbol.map(|Symbol { name, address, size, .. }| Function {
            name,
            start: address,
            size,
            binding: Binding::Global,
        });
        let site = Site { number, object, offset, function, ..Site::default() };
        self.runner.send(&Message::Site(site))?;
        Ok(*vacant.insert(number))
    }

    /// Sends all but the latest `kept` events.
    fn release(&mut self, kept: usize) -> io::Result<()> {
        while self.held.len() > kept
            && let Some(Held { sample, fields, machine, .. }) = self.held.pop_front()
        {
            if std::mem::replace(&mut self.machine, machine) != machine {
                self.runner.send(&Message::system_calls(machine))?;
            }
            self.runner.send(&match &fields {
                Some((common, values)) => Message::Tracepoint(&sample, *common, values),
                None => Message::Sample(&sample),
            })?;
        }
        Ok(())
    }
}

/// A function of which only the name is known.
fn unplaced(name: &str) -> Symbol<'_> {
    Symbol { name, module: None, address: 0, size: 0 }
}
