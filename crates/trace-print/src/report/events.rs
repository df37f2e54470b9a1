//! Prints the events, on several threads.
//!
//! Each thread in turn takes a batch and plans its lines, renders them while the others do the
//! same, writes them when the batches before are written, and decompresses what is needed next. A
//! thread holds one batch and one buffer, so memory does not grow with the trace.

use std::io::{self, Write};
use std::num::NonZero;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use trace_format::Helper;
use trace_input::Input;

use super::lines::{Lines, Planner};
use super::spin;
use super::turnstile::{Closed, Turnstile};
use super::wakeups::Wakeups;
use crate::line::{Format, History, Options, Renderer};
use crate::safe;

/// With more threads than this, planning is the limit.
const MOST_THREADS: usize = 6;
/// A thread whose text has grown to this size writes it before it renders more.
const MOST_BYTES_HELD: usize = 1 << 20;

struct Queue<'a> {
    planner: Planner<'a>,
    batches_taken: u64,
}

/// Is told the CPU, and the times before and after.
pub type OnStepBack<'a> = &'a (dyn Fn(u32, u64, u64) + Sync);

/// What to do beside printing the events.
#[derive(Clone, Copy, Default)]
pub struct Extras<'a> {
    /// Show how long each woken task waited.
    pub wakeups: bool,
    /// Called where a CPU's time goes backwards.
    pub on_step_back: Option<OnStepBack<'a>>,
}

/// Gives the number of waits that it showed.
pub fn write<'a>(
    input: &'a Input,
    options: Options,
    extras: Extras<'a>,
    out: &mut (impl Write + Send),
) -> io::Result<u64> {
    thread::scope(|scope| {
        let wakeups = extras.wakeups.then(|| Wakeups::start(input, scope)).transpose()?;
        write_lines(input, options, wakeups, extras.on_step_back, out)
    })
}

fn write_lines<'a>(
    input: &'a Input,
    options: Options,
    wakeups: Option<Wakeups>,
    on_step_back: Option<OnStepBack<'a>>,
    out: &mut (impl Write + Send),
) -> io::Result<u64> {
    let options = Arc::new(options);
    let history = History::new(Arc::clone(&options));
    let mut header = Vec::new();
    history.renderer().header(&mut header);
    if options.format == Format::Text {
        write_cpu_counts(input, &mut header);
    }
    out.write_all(&header)?;

    let others = thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS) - 1;
    let mut records = input.records();
    let mut tools = || (Lines::new(&records), history.renderer(), records.helper());
    let (own_tools, others_tools) = (tools(), Vec::from_iter((0..others).map(|_| tools())));
    let planner = Planner::new(input, records, history, wakeups, on_step_back);
    let queue = Mutex::new(Queue { planner, batches_taken: 0 });
    let turnstile = Turnstile::new(&mut *out);
    thread::scope(|scope| {
        for tools in others_tools {
            // A thread that cannot be started only makes the report slower.
            let _ = thread::Builder::new().spawn_scoped(scope, || work(&queue, &turnstile, tools));
        }
        // The turnstile keeps the error.
        let _ = work(&queue, &turnstile, own_tools);
    });
    turnstile.finish()?;

    let queue = queue.into_inner().unwrap_or_else(PoisonError::into_inner);
    let wakeups = queue.planner.wakeups;
    wakeups.iter().try_for_each(|wakeups| wakeups.write_totals(out))?;
    out.flush().map(|()| wakeups.map_or(0, |wakeups| wakeups.count()))
}

fn work(
    queue: &Mutex<Queue<'_>>,
    turnstile: &Turnstile<impl Write>,
    (mut lines, mut renderer, mut helper): (Lines, Renderer, Helper),
) -> Result<(), Closed> {
    let mut text = Vec::new();
    loop {
        let free = spin::briefly(|| {
            while helper.help() {}
            queue.try_lock().ok()
        });
        let mut queue = free.map_or_else(|| queue.lock(), Ok).map_err(|_| Closed)?;
        if !queue.planner.next(&mut lines) {
            return Ok(());
        }
        if lines.len() == 0 {
            continue;
        }
        let ticket = turnstile.ticket(queue.batches_taken);
        queue.batches_taken += 1;
        drop(queue);

        let mut next = 0;
        while next < lines.len() {
            next = lines.render(next, &mut renderer, &mut text, MOST_BYTES_HELD);
            ticket.write(&text)?;
            text.clear();
        }
    }
}

/// trace-cmd's first line, once for each file.
pub fn write_cpu_counts(input: &Input, out: &mut Vec<u8>) {
    let names: Vec<_> = input.files().iter().map(|file| input.file_name(file)).collect();
    let width = names.iter().flatten().map(String::len).max().unwrap_or(0);
    for (file, name) in input.files().iter().zip(names) {
        if let Some(name) = name {
            out.resize(out.len() + width - name.len(), b' ');
            safe::name(out, name.as_bytes());
            out.extend_from_slice(b": ");
        }
        out.extend_from_slice(format!("cpus={}\n", file.trace.metadata().cpu_count()).as_bytes());
    }
}
