//! The first screen: how long, who, where, and what the time went to.

use std::io::{self, Write};

use trace_analysis::chain::{Chain, Label, RowKind, StepKind, is_tracer_function};
use trace_format::latency::{Context, Header, Place, Tracer};

use super::{Section, format_time};
use crate::answers::places::Places;
use crate::words::{counted, fact, percent, task};

/// Without function tracing the kernel writes the start, the end, its own record and a stack.
const BARE_SECTION: u64 = 4;
/// A wakeup and a switch each come with one call and one stack.
const BARE_WAKEUP: u64 = 6;

pub fn write_empty(tracer: Tracer, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{tracer}: no section was recorded")?;
    let reason = match tracer {
        Tracer::WakeupRt => "no real-time task woke up",
        Tracer::WakeupDl => "no deadline task woke up",
        _ => "tracing was off",
    };
    writeln!(out, "  {reason}, or nothing exceeded tracing_thresh or tracing_max_latency")
}

pub fn write(section: &Section, places: &Places<'_>, out: &mut impl Write) -> io::Result<()> {
    let Section { header, chain, .. } = section;
    writeln!(out, "{}: {} on CPU {}", header.tracer, headline(section), header.cpu)?;
    fact(out, "task", task(&header.comm, header.pid) + &scheduling(header))?;
    if header.tracer.is_wakeup() {
        write_wakeup(chain, places, out)?;
    } else {
        write_ends(section, places, out)?;
    }
    write_time(section, places, out)?;
    let kernel = header.kernel.as_ref().map(|release| format!(", Linux {release}"));
    let entries = counted(header.entries_written, "entry");
    fact(
        out,
        "measured",
        format!("{} us, {entries}{}", header.latency_us, kernel.unwrap_or_default()),
    )?;
    notices(section, places).iter().try_for_each(|notice| fact(out, "note", notice))
}

/// `interrupts were off for 50.07 ms`
pub fn headline(section: &Section) -> String {
    let length = format_time(section.latency_ns());
    match section.header.tracer {
        Tracer::IrqsOff => format!("interrupts were off for {length}"),
        Tracer::PreemptOff => format!("preemption was off for {length}"),
        Tracer::PreemptIrqsOff => format!("interrupts or preemption were off for {length}"),
        _ => format!("a woken task waited {length} to run"),
    }
}

pub fn policy_name(policy: u32) -> String {
    match policy {
        0 => "SCHED_OTHER",
        1 => "SCHED_FIFO",
        2 => "SCHED_RR",
        3 => "SCHED_BATCH",
        5 => "SCHED_IDLE",
        6 => "SCHED_DEADLINE",
        7 => "SCHED_EXT",
        other => return format!("policy {other}"),
    }
    .to_owned()
}

fn scheduling(header: &Header) -> String {
    let policy = policy_name(header.policy);
    match (header.policy, header.nice) {
        (0, 0) => String::new(),
        (1 | 2, _) => format!("  {policy} {}", header.rt_priority),
        (_, 0) => format!("  {policy}"),
        (_, nice) => format!("  {policy} nice {nice}"),
    }
}

fn write_ends(section: &Section, places: &Places<'_>, out: &mut impl Write) -> io::Result<()> {
    let Section { header, chain, .. } = section;
    let callers = callers(&chain.stack, chain.last.as_ref().map(Label::site));
    let ends = [
        ("disabled in", "started at", &chain.first, &header.started_at),
        ("enabled in", "ended at", &chain.last, &header.ended_at),
    ];
    for (name, header_name, step, header_place) in ends {
        let own_site = step.as_ref().map(Label::site).filter(|site| !is_tracer_function(site));
        let Some(site) = own_site.or(header_place.as_deref()) else { continue };
        // The header names the caller, which is worth showing where the stack does not.
        let caller = header_place.as_deref().filter(|&caller| {
            !same_function(caller, site)
                && !callers.first().is_some_and(|f| same_function(f, caller))
        });
        let text = [site].into_iter().chain(caller).map(|place| places.located(place));
        let name = if own_site.is_some() { name } else { header_name };
        fact(out, name, text.collect::<Vec<_>>().join(" < "))?;
    }
    write_callers("called from", &callers, places, out)
}

fn write_wakeup(chain: &Chain, places: &Places<'_>, out: &mut impl Write) -> io::Result<()> {
    if let Some(waker @ Label { kind: StepKind::Wakeup { .. }, .. }) = &chain.first {
        let running = task(&waker.comm, waker.pid);
        let who = match waker.context {
            Context::Task => running,
            Context::SoftIrq => format!("a softirq during {running}"),
            _ => format!("an interrupt during {running}"),
        };
        fact(out, "woken by", format!("{who} on CPU {}", waker.cpu))?;
        let is_scheduler = |frame: &&str| frame.contains("ttwu") || frame.contains("wake_up");
        let mut callers = callers(&chain.wakeup_stack, None);
        callers.drain(..callers.iter().position(|frame| !is_scheduler(frame)).unwrap_or(0));
        write_callers("woken from", &callers, places, out)?;
    }
    if let Some(last @ Label { kind: StepKind::Switch { previous_priority, .. }, .. }) = &chain.last
    {
        let priority = crate::words::priority(*previous_priority);
        let priority = if last.pid == 0 { "" } else { &priority };
        fact(out, "waited for", format!("{}  {priority}", task(&last.comm, last.pid)).trim_end())?;
        write_callers("yielded in", &callers(&chain.stack, None), places, out)?;
    }
    Ok(())
}

/// The frames above `site`, without the tracer's own.
fn callers<'a>(stack: &'a [String], site: Option<&str>) -> Vec<&'a str> {
    let frames = stack.iter().map(String::as_str).filter(|frame| !is_tracer_function(frame));
    let mut frames: Vec<_> = frames.collect();
    let own = site.and_then(|site| frames.iter().take(3).position(|f| same_function(f, site)));
    frames.drain(..own.map_or(0, |index| index + 1));
    frames
}

fn same_function(first: &str, second: &str) -> bool {
    Place::parse(first).function == Place::parse(second).function
}

fn write_callers(
    name: &str,
    callers: &[&str],
    places: &Places<'_>,
    out: &mut impl Write,
) -> io::Result<()> {
    if callers.is_empty() {
        return Ok(());
    }
    let names: Vec<_> = callers.iter().take(4).map(|frame| places.function(frame)).collect();
    fact(out, name, names.join(" < "))
}

fn write_time(section: &Section, places: &Places<'_>, out: &mut impl Write) -> io::Result<()> {
    let (chain, whole) = (&section.chain, section.latency_ns());
    let bare = if section.header.tracer.is_wakeup() { BARE_WAKEUP } else { BARE_SECTION };
    if section.header.entries_written <= bare {
        return fact(out, "time went to", "no traced function (is options/function-trace off?)");
    }
    let unseen =
        chain.rows.iter().filter(|row| matches!(row.kind, RowKind::Omitted | RowKind::Lost));
    let unseen_ns = unseen.fold(0u64, |sum, row| sum.saturating_add(row.duration_ns));
    let is_mostly_unseen = unseen_ns > chain.functions.first().map_or(0, |share| share.total_ns);
    if is_mostly_unseen {
        fact(
            out,
            "time went to",
            format!("entries that are missing, {}", percent(unseen_ns, whole)),
        )?;
    }
    let large = chain.functions.iter().enumerate().take(3).take_while(|(rank, share)| {
        share.total_ns > 0 && (*rank == 0 || share.total_ns >= whole / 10)
    });
    for (rank, share) in large {
        let (function, calls) = (places.function(&share.function), counted(share.calls, "call"));
        let name = if rank == 0 && !is_mostly_unseen { "time went to" } else { "" };
        fact(out, name, format!("{function}, {calls}, {}", percent(share.total_ns, whole)))?;
    }
    for (name, time) in [("in interrupts", chain.hard_irq_ns), ("in softirqs", chain.soft_irq_ns)] {
        if time > whole / 100 {
            fact(out, name, format!("{}, {}", format_time(time), percent(time, whole)))?;
        }
    }
    Ok(())
}

/// What the reader must know before trusting the rest.
pub fn notices(section: &Section, places: &Places<'_>) -> Vec<String> {
    let Section { header, chain, traces } = section;
    let mut notices = Vec::new();
    if section.overwritten_entries() > 0 {
        notices.push(format!(
            "the buffer overflowed, so the start is missing: {} of {} entries are left; record with a larger -b",
            header.entries_kept, header.entries_written
        ));
    }
    if section.is_cut_short() {
        notices.push("the text is cut short, so the end is missing".to_owned());
    } else if chain.abridged || section.missing_entries() > 0 {
        let (found, kept) = (chain.entries, header.entries_kept);
        let lacks_middle = chain.first.is_some() && chain.last.is_some() && found < kept;
        let middle =
            if lacks_middle && !chain.is_graph { ", and the middle is missing" } else { "" };
        notices.push(format!("the text is abridged: it holds {found} of {kept} entries{middle}"));
    }
    let ends = [&header.started_at, &header.ended_at].into_iter().flatten();
    if ends.chain(&chain.stack).any(|place| places.is_nameless(place)) {
        notices.push(
            "the trace has no names for some addresses, as when a module was unloaded".to_owned(),
        );
    }
    if places.has_debug_files()
        && header
            .started_at
            .iter()
            .chain(&chain.stack)
            .all(|place| Place::parse(place).offset.is_none())
    {
        notices.push("the trace has no offsets, so each line is its function's first; record with -O sym-offset".to_owned());
    }
    if chain.counts_ticks {
        notices.push("the trace clock was a counter: read \"us\" as thousands of ticks".to_owned());
    }
    if *traces > 1 {
        notices.push(format!("the text holds {traces} traces, and this is the worst"));
    }
    notices
}
