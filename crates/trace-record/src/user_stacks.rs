//! Names the addresses of `-O userstacktrace`, while the programs are still at hand.

use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustc_hash::FxHashMap;
use trace_format::Description;
use trace_format::format::{Abi, EventFormat, Field};
use trace_format::user_functions::{UserFunctions, UserPlace, code_address};
use trace_perf::CodeHistory;

use crate::counts::Counts;
use crate::ring_buffers::RingBuffers;
use crate::task_names::proc_agrees;
use crate::{Notice, Notifier, Request};

const ROUND: Duration = Duration::from_millis(50);
/// Keeps the note well within the size of tcmd's own section.
const MOST_ADDRESSES: usize = 150_000;
const MOST_NAME_BYTES: usize = 4 << 20;
/// The trace clocks that run with perf's.
const COMPARABLE_CLOCKS: [&str; 3] = ["local", "global", "perf"];

/// The layout of `user_stack`.
#[derive(Clone)]
pub struct Layout {
    pub id: u16,
    tgid: Field,
    callers: Field,
}

impl Layout {
    pub fn of(description: &Description) -> Option<Self> {
        let mut texts = description.systems.iter().flat_map(|(_, texts)| texts);
        let text = texts.find(|text| text.starts_with(b"name: user_stack\n"))?;
        let format = EventFormat::parse("ftrace", text, Abi::NATIVE).ok()?;
        let [tgid, callers] = ["tgid", "caller"].map(|name| format.field(name).cloned());
        Some(Self { id: format.id(), tgid: tgid?, callers: callers? })
    }
}

/// Each process's addresses, with the first and the last time at which a stack held them.
#[derive(Default, Clone)]
pub struct Addresses(FxHashMap<(u32, u64), (u64, u64)>);

impl Addresses {
    #[inline(never)]
    pub fn add(&mut self, layout: &Layout, timestamp: u64, event: &[u8]) -> Option<()> {
        let tgid = layout.tgid.u64(event)? as u32;
        let callers = layout.callers.array(event)?.iter().take_while(|&address| address != 0);
        for (index, address) in callers.enumerate() {
            self.note((tgid, code_address(index, address)), (timestamp, timestamp));
        }
        Some(())
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(&key, &times)| self.note(key, times));
    }

    fn note(&mut self, key: (u32, u64), (first, last): (u64, u64)) {
        if let Some(times) = self.0.get_mut(&key) {
            *times = (times.0.min(first), times.1.max(last));
        } else if self.0.len() < MOST_ADDRESSES {
            self.0.insert(key, (first, last));
        }
    }
}

/// A thread that follows what every process maps. It ends when this is dropped.
pub struct UserStacks {
    addresses: Sender<Addresses>,
    thread: JoinHandle<Result<(UserFunctions, bool), String>>,
}

impl UserStacks {
    /// `None` if the request asks for no user stacks, or if they cannot be named.
    pub fn start(request: &Request, notifier: &Notifier) -> Option<Self> {
        let mut options = request.buffers().flat_map(|(_, buffer)| &buffer.options);
        options.find(|option| *option == "userstacktrace")?;
        Self::spawn().map_err(|reason| notifier.tell(Notice::UnnamedUserStacks(reason))).ok()
    }

    fn spawn() -> Result<Self, String> {
        if !proc_agrees() {
            return Err("in a pid namespace, tcmd cannot tell which process a stack is of".into());
        }
        let ((addresses, asked), (started, start)) = (mpsc::channel(), mpsc::channel());
        let run = move || {
            let history = CodeHistory::start().map_err(|error| error.to_string());
            let _ = started.send(history.as_ref().map(drop).map_err(String::clone));
            follow_and_name(history?, &asked)
        };
        let thread = thread::Builder::new().name("tcmd-maps".to_owned()).spawn(run);
        let thread = thread.map_err(|error| error.to_string())?;
        start.recv().map_err(|error| error.to_string())??;
        Ok(Self { addresses, thread })
    }

    /// The note for the file, with its name.
    pub fn finish(
        self,
        rings: &RingBuffers,
        counts: &[Counts],
        notifier: &Notifier,
    ) -> Option<(String, String)> {
        let tell = |reason: &str| notifier.tell(Notice::UnnamedUserStacks(reason.to_owned()));
        let mut addresses = Addresses::default();
        for (ring, counts) in rings.binary.iter().zip(counts) {
            let is_comparable = COMPARABLE_CLOCKS.contains(&ring.clock.as_str());
            for (&key, &times) in &counts.user_addresses.0 {
                addresses.note(key, if is_comparable { times } else { (0, u64::MAX) });
            }
        }
        let has_too_many = addresses.0.len() == MOST_ADDRESSES;
        let _ = self.addresses.send(addresses);
        let (functions, is_full) = self.thread.join().ok()?.map_err(|reason| tell(&reason)).ok()?;
        if is_full || has_too_many {
            tell("there are too many addresses to name all; record fewer tasks, with -F or -P");
        }
        (!functions.names.is_empty()).then(|| (UserFunctions::NOTE.to_owned(), functions.to_note()))
    }
}

fn follow_and_name(
    mut history: CodeHistory,
    asked: &Receiver<Addresses>,
) -> Result<(UserFunctions, bool), String> {
    let addresses = loop {
        let message = asked.try_recv();
        let is_last = !matches!(message, Err(TryRecvError::Empty));
        let timeout = if is_last { Duration::ZERO } else { ROUND };
        history.follow(timeout).map_err(|error| error.to_string())?;
        if is_last {
            break message.unwrap_or_default();
        }
    };
    if history.has_gaps() {
        return Err("the kernel did not report every mapping, so a name could be wrong".to_owned());
    }
    Ok(name(&history, &addresses))
}

/// Also gives whether names were left out for lack of room.
fn name(history: &CodeHistory, addresses: &Addresses) -> (UserFunctions, bool) {
    let (mut functions, mut numbers) = (UserFunctions::default(), FxHashMap::default());
    let (mut site_of, mut bytes) = (history.namer(), 0);
    for (&(tgid, address), &(first, last)) in &addresses.0 {
        let Some((site, is_frameless)) = site_of(tgid.cast_signed(), address, first..=last) else {
            continue;
        };
        let name = site.symbol.as_deref().map(str::to_owned);
        let name = name.unwrap_or_else(|| format!("[{}]", site.object_name()));
        let function = *numbers.entry(name).or_insert_with_key(|name| {
            bytes += name.len();
            functions.names.push(name.clone());
            functions.names.len() - 1
        });
        let offset = if site.symbol.is_some() { site.symbol_offset } else { site.offset };
        functions.places.insert((tgid, address), UserPlace { function, offset, is_frameless });
        if bytes > MOST_NAME_BYTES {
            return (functions, true);
        }
    }
    (functions, false)
}
