//! Converts a perf.data: tracepoints keep their formats, and other samples become events.

mod lock_names;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use trace_format::format::{Abi, ByteOrder, EventFormat, Field, WordSize};
use trace_format::{Content, FileOption, Lost, Trace};
use trace_perf::{
    Event, Frame, Loss, Metadata, Profile, Sample, Summary, Tracepoints, UNKNOWN, Warning,
};

use super::{EventHead, EventType, FieldType, ImportError, InputKind, Writer};
use crate::perf::{Detail, SymbolPaths, abi_of, file_of, moved_kallsyms, warnings};
pub use lock_names::LockNames;

const SAMPLE_FIELDS: [(&str, FieldType); 4] = [
    ("period", FieldType::U64),
    ("ip", FieldType::Address),
    ("symbol", FieldType::Text),
    ("object", FieldType::Text),
];
/// As those of `sys_enter_futex`.
const WAITER_FIELDS: [(&str, FieldType); 3] =
    [("uaddr", FieldType::U64), ("op", FieldType::U64), ("val", FieldType::U64)];
/// Where every tracepoint has its `common_pid`.
const COMMON_PID: std::ops::Range<usize> = 4..8;

/// Converts a perf.data, with the names that `symbols` lead to.
pub fn import(content: Content, symbols: &SymbolPaths) -> Result<Trace, ImportError> {
    Ok(convert(content, symbols, None)?.0)
}

/// [`import`], with the variables that the locks in the events are, and the names of the events
/// that were recorded at every hit.
pub fn import_with_locks(
    content: Content,
    symbols: &SymbolPaths,
) -> Result<(Trace, LockNames, Vec<String>), ImportError> {
    let mut names = LockNames::default();
    let (trace, events) = convert(content, symbols, Some(&mut names))?;
    let whole = events.into_iter().filter(Event::samples_every_hit);
    Ok((trace, names, whole.map(|event| event.name).collect()))
}

fn convert(
    content: Content,
    symbols: &SymbolPaths,
    mut lock_names: Option<&mut LockNames>,
) -> Result<(Trace, Vec<Event>), ImportError> {
    let file = file_of(content).map_err(refusal)?;
    let kallsyms = symbols.kallsyms(file.metadata()).map_err(refusal)?;
    let options = symbols.options(file.metadata(), kallsyms.clone(), Detail::Stacks);
    let mut profile = Profile::new(file, options);
    let mut converter = Converter::new(profile.metadata());
    let mut slide = None;
    while let Some(sample) = profile.next_sample() {
        slide = sample.event.is_tracepoint().then_some(sample.kallsyms_slide).or(slide);
        converter.add(&sample)?;
        if let Some(names) = &mut lock_names
            && let Some(lock) = names.new_lock(&sample, &converter)
        {
            names.look_up(&lock, &profile, kallsyms.as_deref());
        }
    }
    profile.last_losses().iter().for_each(|loss| converter.lose(loss));
    if let Some((list, slide)) = kallsyms.zip(slide) {
        converter.writer.description().kallsyms = moved_kallsyms(&list, slide);
    }
    let trace = converter.finish(profile.metadata(), profile.summary())?;
    Ok((trace, profile.metadata().events.clone()))
}

/// An error's own first line is the reason, and the rest its remedy.
fn refusal(error: impl ToString) -> ImportError {
    let text = error.to_string();
    let (reason, remedy) = text.split_once("\n  ").unwrap_or((&text, "check the file"));
    ImportError::unreadable(reason, remedy)
}

#[derive(Clone)]
enum Conversion {
    Sample(EventType),
    FutexWaiter(EventType),
    /// With `prev_pid` and `next_pid`, if it is `sched_switch`.
    Tracepoint(EventType, Option<Rc<(Field, Field)>>),
}

struct Converter {
    writer: Writer,
    abi: Abi,
    tracepoints: Tracepoints,
    /// By event, and whether the sample has fields.
    conversions: FxHashMap<(usize, bool), Conversion>,
    /// The made-up addresses of a site and of what was inlined there, by the site's id.
    addresses: FxHashMap<u32, Vec<u64>>,
    /// The CPUs met so far, each with the thread that its latest switch started.
    running: BTreeMap<u32, Option<i64>>,
    /// The kernel's ids of the threads that have others in the recorder's container.
    kernel_ids: FxHashMap<i32, i32>,
    latest: EventHead,
    marked_losses: u64,
    missed_switches: u64,
    thinned_out: BTreeSet<String>,
}

impl Converter {
    fn new(metadata: &Metadata) -> Self {
        let abi = match metadata.tracepoints {
            Some(_) => abi_of(metadata),
            None => Abi::new(ByteOrder::Little, WordSize::Bits64),
        };
        Self {
            writer: Writer::with_abi(InputKind::PerfData, abi),
            abi,
            tracepoints: metadata.tracepoints.clone().unwrap_or_default(),
            conversions: FxHashMap::default(),
            addresses: FxHashMap::default(),
            running: BTreeMap::new(),
            kernel_ids: FxHashMap::default(),
            latest: EventHead::default(),
            marked_losses: 0,
            missed_switches: 0,
            thinned_out: BTreeSet::new(),
        }
    }

    fn add(&mut self, sample: &Sample<'_>) -> Result<(), ImportError> {
        sample.losses.iter().for_each(|loss| self.lose(loss));
        let (cpu, time) = (sample.cpu.unwrap_or(0), sample.time_ns.unwrap_or(0));
        let mut head = EventHead { cpu, time, pid: sample.tid, ..EventHead::default() };
        self.running.entry(cpu).or_default();
        match self.conversion(sample) {
            Conversion::Tracepoint(event_type, switch) => {
                // In a container the sample has the thread's id there, and the fields the kernel's.
                head.pid = self.pid_in(sample.raw).unwrap_or(head.pid);
                if head.pid != sample.tid && sample.tid > 0 {
                    self.kernel_ids.insert(sample.tid, head.pid);
                }
                if let Some((previous, next)) = switch.as_deref() {
                    self.follow_switch(&head, previous.i64(sample.raw), next.i64(sample.raw));
                }
                self.writer.raw_event(&head, event_type, sample.raw)?;
            }
            Conversion::FutexWaiter(event_type) => {
                let (address, operation, value) = sample.futex_call();
                self.writer.event(
                    &head,
                    event_type,
                    &[address.into(), operation.into(), value.into()],
                )?;
            }
            Conversion::Sample(event_type) => {
                head.pid = self.kernel_id(sample.tid, cpu);
                let Frame { address, site, .. } = sample.frame;
                let symbol = site.symbol.as_deref().unwrap_or(UNKNOWN);
                let values = [
                    sample.period.into(),
                    (*address).into(),
                    symbol.into(),
                    (&*site.object).into(),
                ];
                self.writer.event(&head, event_type, &values)?;
            }
        }
        // A thread outside the recorder's container has the id 0, like the idle task.
        if sample.tid != 0
            && sample.comm.strip_prefix(':').is_none_or(|id| id.parse() != Ok(sample.tid))
        {
            self.writer.name_task(head.pid, sample.comm.as_bytes());
        }
        if sample.pid > 0 && sample.tid > 0 {
            let process = self.kernel_ids.get(&sample.pid).copied().unwrap_or(sample.pid);
            self.writer.set_tgid(head.pid, process);
        }
        self.latest = head;
        // Where a sample hit is its stack, even if it has no callers.
        if sample.event.has_stacks() || !sample.event.is_tracepoint() {
            self.add_stacks(&head, sample.stack)?;
        }
        Ok(())
    }

    /// The id under which the tracepoints know a sampled thread.
    fn kernel_id(&self, tid: i32, cpu: u32) -> i32 {
        if self.kernel_ids.is_empty() {
            return tid;
        }
        let on_cpu = || i32::try_from((*self.running.get(&cpu)?)?).ok();
        self.kernel_ids.get(&tid).copied().or_else(on_cpu).unwrap_or(tid)
    }

    fn pid_in(&self, raw: &[u8]) -> Option<i32> {
        let bytes = raw.get(COMMON_PID)?.try_into().ok()?;
        Some(match self.abi.byte_order {
            ByteOrder::Big => i32::from_be_bytes(bytes),
            ByteOrder::Little => i32::from_le_bytes(bytes),
        })
    }

    fn conversion(&mut self, sample: &Sample<'_>) -> Conversion {
        let key = (sample.event_index, !sample.raw.is_empty());
        if let Some(known) = self.conversions.get(&key) {
            return known.clone();
        }
        let adopted = key.1.then(|| self.adopt(sample.event)).flatten();
        let conversion = adopted.unwrap_or_else(|| {
            if sample.event.is_futex_waiter() {
                return Conversion::FutexWaiter(self.writer.declare(
                    "perf",
                    "futex_waiter",
                    &WAITER_FIELDS,
                    None,
                ));
            }
            Conversion::Sample(self.writer.declare(
                "perf",
                sample.event.name.trim_end_matches('/'),
                &SAMPLE_FIELDS,
                None,
            ))
        });
        self.conversions.entry(key).or_insert(conversion).clone()
    }

    fn adopt(&mut self, event: &Event) -> Option<Conversion> {
        let (system, text) = self.tracepoints.format_of(event)?;
        if !event.samples_every_hit() {
            // Under its own name an analysis would pair hits that do not belong together.
            self.thinned_out.insert(event.name.clone());
            let (name, rest) = text.split_at(text.iter().position(|&byte| byte == b'\n')?);
            let text = [name, b"_sampled", rest].concat();
            return Some(Conversion::Tracepoint(self.writer.adopt("perf", &text), None));
        }
        let format = EventFormat::parse(system, text, self.abi).ok();
        let switch = format.filter(|format| format.name() == "sched_switch").and_then(|format| {
            format.field("prev_pid").cloned().zip(format.field("next_pid").cloned())
        });
        Some(Conversion::Tracepoint(self.writer.adopt(system, text), switch.map(Rc::new)))
    }

    /// Without -a, perf sees a CPU only while a watched task runs there. That shows as a switch away
    /// from a thread that no switch started.
    fn follow_switch(&mut self, head: &EventHead, previous: Option<i64>, next: Option<i64>) {
        let started = self.running.insert(head.cpu, next).flatten();
        if started.is_some() && started != previous {
            self.missed_switches += 1;
            self.writer.lost(head, Lost::Unknown);
        }
    }

    fn add_stacks(&mut self, head: &EventHead, stack: &[Frame]) -> Result<(), ImportError> {
        let in_kernel = stack.iter().take_while(|frame| frame.site.kernel).count();
        let [kernel, user] = [&stack[..in_kernel], &stack[in_kernel..]].map(|frames| {
            let mut addresses = Vec::<u64>::new();
            frames.iter().for_each(|frame| addresses.extend(self.addresses_of(frame)));
            addresses
        });
        if !kernel.is_empty() {
            self.writer.kernel_stack(head, &kernel)?;
        }
        if !user.is_empty() {
            self.writer.user_stack(head, &user)?;
        }
        Ok(())
    }

    fn addresses_of(&mut self, frame: &Frame) -> &[u64] {
        let site = &frame.site;
        self.addresses.entry(site.id).or_insert_with(|| {
            // Code without a name goes by its object's.
            let object = format!("[{}]", site.object_name().trim_matches(['[', ']']));
            let inlined = site.inlined.iter().map(|name| (&**name, 0));
            let offset = site.symbol_offset + u64::from(frame.is_return_address);
            let real = site.symbol.as_deref().map_or((&*object, 0), |name| (name, offset));
            let named = inlined.chain([real]);
            named.map(|(name, offset)| self.writer.symbol(name.as_bytes(), b"", offset)).collect()
        })
    }

    /// A loss whose CPU is not known may be any CPU's.
    fn lose(&mut self, loss: &Loss) {
        let counted_on = loss.cpu.unwrap_or(self.latest.cpu);
        self.running.entry(counted_on).or_default();
        self.marked_losses = self.marked_losses.saturating_add(loss.count.unwrap_or(0));
        for (&cpu, thread) in &mut self.running {
            if loss.cpu.is_none_or(|known| known == cpu) {
                let lost =
                    loss.count.filter(|_| cpu == counted_on).map_or(Lost::Unknown, Lost::Counted);
                self.writer.lost(&EventHead { cpu, ..self.latest }, lost);
                *thread = None;
            }
        }
    }

    fn finish(mut self, metadata: &Metadata, mut summary: Summary) -> Result<Trace, ImportError> {
        if let Some(count @ 1..) = summary.lost.checked_sub(self.marked_losses) {
            self.lose(&Loss { cpu: None, count: Some(count) });
        }
        summary.damage.iter().for_each(|damage| self.writer.note_damage(damage));
        summary.lost = 0;
        let lacks = self.lacks(metadata, summary);
        let description = self.writer.description();
        let notes =
            lacks.into_iter().enumerate().map(|(index, text)| (format!("lacks {index:02}"), text));
        description.extras.notes.extend(notes);
        description.printk_formats = self.tracepoints.printk_formats;
        let met = self.running.last_key_value().map_or(0, |(cpu, _)| cpu.saturating_add(1));
        description.cpu_count = metadata.cpus.map_or(0, |(_, online)| online).max(met).min(8192);
        if let Some(arch) = &metadata.arch {
            let [host, release] = [&metadata.hostname, &metadata.os_release]
                .map(|fact| fact.as_deref().unwrap_or("unknown"));
            description.options.push(FileOption::Uname(format!("Linux {host} {release} {arch}")));
        }
        self.writer.finish()
    }

    /// What the trace cannot tell, beside its losses.
    fn lacks(&self, metadata: &Metadata, mut summary: Summary) -> Vec<String> {
        let any = |has: fn(&Event) -> bool| metadata.events.iter().any(has);
        let is_of_names = |warning: &mut Warning| {
            matches!(warning, Warning::Missing(_) | Warning::NoKernelSymbols)
        };
        let lacks_names =
            summary.warnings.extract_if(.., is_of_names).count() > 0 && !self.addresses.is_empty();
        let thinned_out = Vec::from_iter(self.thinned_out.iter().map(String::as_str)).join(", ");
        let sentences = [
            (lacks_names, "some addresses have no names, since the recorded machine's files are not here\n  `tcmd perf report`, `flame` and `export` take them with --symfs and -k".to_owned()),
            (!any(Event::has_cpus), "the samples do not say on which CPU they hit, and are all shown on CPU 0\n  record with -a or --sample-cpu".to_owned()),
            (!any(Event::has_times), "the samples have no times, and are all shown at 0".to_owned()),
            (self.missed_switches > 0, format!("context switches are missing in {} places, which count as losses\n  record every task, with -a", self.missed_switches)),
            (!thinned_out.is_empty(), format!("only some hits of {thinned_out} were recorded, so they are shown as NAME_sampled and not analysed\n  record with -c 1")),
        ];
        let own = sentences.into_iter().filter_map(|(applies, text)| applies.then_some(text));
        own.chain(warnings(&summary)).collect()
    }
}
