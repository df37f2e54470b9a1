//! Samples where in its program a process runs, sleeps and faults.
//!
//! The kernel's events hold no user stack that can be trusted without frame pointers, and 32-bit
//! ARM has no event for page faults at all. `perf_event_open` gives both.

use std::num::NonZeroU64;
use std::rc::Rc;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use trace_analysis::root_cause::{Occasion, UserPlace, UserPlaces};
use trace_perf::{
    CallGraph, EventSpec, Metadata, Profile, ProfileOptions, Sampler, SamplerOptions, Scope, Site,
};

/// In the order of the events that [`open`] asks for.
const OCCASIONS: [Occasion; 3] = [Occasion::Tick, Occasion::Switch, Occasion::Fault];
/// Enough to get out of the C library.
const STACK_BYTES: u32 = 1024;
const RING_BYTES: usize = 8 << 20;
const ROUND: Duration = Duration::from_millis(50);

/// Code that every program shares, by its file or, in a static program, by its source.
const SYSTEM_OBJECTS: &[&str] = &[
    "libc.",
    "libc-",
    "ld-",
    "libpthread",
    "librt",
    "libstdc++",
    "libc++",
    "libgcc",
    "libm.",
    "[",
];
const SYSTEM_SOURCES: &[&str] = &["/usr/include/", "/rustc/", "/sysdeps/", "/src/runtime/"];

#[derive(Debug)]
pub(super) struct PlaceSampler {
    /// The thread ends when this is dropped.
    stop: Sender<()>,
    thread: JoinHandle<Option<String>>,
}

impl PlaceSampler {
    /// The error is the reason, as a sentence.
    pub(super) fn start(scope: Scope) -> Result<Self, String> {
        let (stop, stopped) = mpsc::channel();
        let work = move |sampler| collect(sampler, &stopped).to_note();
        Ok(Self { stop, thread: spawn(move || open(scope, None), work)? })
    }

    /// The note for the file.
    pub(super) fn finish(self) -> Option<String> {
        drop(self.stop);
        self.thread.join().ok().flatten()
    }
}

/// Gives `work` a sampler on a thread of its own, once that has opened.
pub(super) fn spawn<T: Send + 'static>(
    open: impl FnOnce() -> trace_perf::Result<Sampler> + Send + 'static,
    work: impl FnOnce(Sampler) -> T + Send + 'static,
) -> Result<JoinHandle<Option<T>>, String> {
    let (opened, outcome) = mpsc::channel();
    let run = move || {
        let sampler = open();
        let _ = opened.send(sampler.as_ref().map(drop).map_err(ToString::to_string));
        sampler.ok().map(work)
    };
    let builder = thread::Builder::new().name("tcmd-places".to_owned());
    let thread = builder.spawn(run).map_err(|error| error.to_string())?;
    outcome.recv().map_err(|error| error.to_string())??;
    Ok(thread)
}

/// With `overwritten_bytes`, each CPU keeps only so much of its latest samples.
pub(super) fn open(scope: Scope, overwritten_bytes: Option<usize>) -> trace_perf::Result<Sampler> {
    let tick_ns = UserPlaces::TICK_NS;
    let names =
        format!("cpu-clock/period={tick_ns}/,context-switches/period=1/,page-faults/period=1/u");
    let events = EventSpec::parse_list::<trace_perf::Error>(&names, |_| Ok(Vec::new()))?;
    let mut options = SamplerOptions::default();
    options.call_graph = Some(CallGraph::Dwarf(STACK_BYTES));
    options.no_kernel_maps = true;
    let cpus = thread::available_parallelism().map_or(1, usize::from);
    let roomy = (RING_BYTES * 4 / cpus.next_power_of_two()).clamp(1 << 20, RING_BYTES);
    options.ring_size = Some(overwritten_bytes.unwrap_or(roomy));
    options.overwrite = overwritten_bytes.is_some();
    let mut sampler = Sampler::open(events, scope, &options)?;
    sampler.start()?;
    Ok(sampler)
}

pub(super) fn profile_of(metadata: Metadata, with_lines: bool) -> Profile {
    let mut options = ProfileOptions::default();
    (options.inlined, options.lines) = (false, with_lines);
    Profile::live(metadata, options)
}

/// What the samples tell, in order of time.
#[derive(Clone)]
pub(super) enum Sampled {
    Place {
        ts: u64,
        thread: i32,
        occasion: Occasion,
        place: Rc<UserPlace>,
        /// The address that faulted, if it is in `place` itself.
        instruction: Option<NonZeroU64>,
    },
    Gap,
}

impl Sampled {
    pub(super) fn add_to(self, places: &mut UserPlaces) {
        match self {
            Self::Place { ts, thread, occasion, place, instruction } => {
                places.add(ts, thread, occasion, UserPlace::clone(&place));
                if let Some(address) = instruction {
                    places.add_instruction(thread, address.get(), &place);
                }
            }
            Self::Gap => places.note_gap(),
        }
    }
}

/// Gives `add` what each sample that is ready tells. `complete` may first add to each of its sites
/// in a program.
pub(super) fn take_places(
    profile: &mut Profile,
    mut complete: impl FnMut(&mut Rc<Site>, &Profile),
    mut add: impl FnMut(Sampled),
) {
    while let Some(sample) = profile.next_sample() {
        if !sample.losses.is_empty() {
            add(Sampled::Gap);
        }
        let (Some(ts), Some(&occasion)) = (sample.time_ns, OCCASIONS.get(sample.event_index))
        else {
            continue;
        };
        let (thread, address) = (sample.tid, NonZeroU64::new(sample.frame.address));
        if occasion == Occasion::Tick && sample.frame.site.kernel {
            let (occasion, place) = (Occasion::InKernel, Rc::default());
            add(Sampled::Place { ts, thread, occasion, place, instruction: None });
        }
        let sites = sample.stack.iter().map(|frame| &frame.site);
        let user = sites.filter(|site| !site.kernel && name_of(site) != trace_perf::TRUNCATED);
        let mut user = Vec::from_iter(user.cloned());
        user.iter_mut().for_each(|site| complete(site, profile));
        let (depth, place) = place_of(&user).unwrap_or_default();
        let is_own = occasion == Occasion::Fault && depth == 0 && !place.function.is_empty();
        add(Sampled::Place {
            ts,
            thread,
            occasion,
            place: Rc::new(place),
            instruction: address.filter(|_| is_own),
        });
    }
}

pub(super) fn is_in_system_object(site: &Site) -> bool {
    SYSTEM_OBJECTS.iter().any(|name| site.object_name().starts_with(name))
}

fn collect(mut sampler: Sampler, stopped: &Receiver<()>) -> UserPlaces {
    let mut profile = profile_of(sampler.metadata().clone(), true);
    let mut places = UserPlaces::default();
    loop {
        if !matches!(sampler.wait(ROUND), Ok(true)) {
            let _ = stopped.recv_timeout(ROUND);
        }
        let is_last = stopped.try_recv() == Err(TryRecvError::Disconnected) || places.is_full();
        let mut round = Vec::new();
        sampler.read_round(&mut round);
        profile.feed(round);
        if is_last {
            profile.finish_feeding();
        }
        take_places(&mut profile, |_, _| {}, |sampled| sampled.add_to(&mut places));
        if is_last {
            return places;
        }
    }
}

/// The innermost frame of the program itself, with its depth and the library function that it called.
fn place_of(sites: &[Rc<Site>]) -> Option<(usize, UserPlace)> {
    let user = Vec::from_iter(sites.iter().map(|site| &**site));
    let is_own = |site: &&Site| {
        let is_system_source = |file: &str| SYSTEM_SOURCES.iter().any(|part| file.contains(part));
        site.symbol.is_some()
            && !is_in_system_object(site)
            && !site.file.as_deref().is_some_and(is_system_source)
    };
    // In a static program, only its own code has lines, or only the library's names begin with `_`.
    let has_line = |site: &&Site| is_own(site) && site.line.is_some();
    let is_plain = |site: &&Site| is_own(site) && !name_of(site).starts_with('_');
    let own = user.iter().position(has_line).or_else(|| user.iter().position(is_plain));
    let index = own.or_else(|| user.iter().position(|site| site.symbol.is_some()))?;
    let site = user[index];
    let file = site.file.as_deref().and_then(|path| path.rsplit('/').next());
    let place = UserPlace {
        function: name_of(site).to_owned(),
        callee: user[..index].last().map_or("", |callee| name_of(callee)).to_owned(),
        source: file
            .zip(site.line)
            .map_or_else(String::new, |(file, line)| format!("{file}:{line}")),
    };
    Some((index, place))
}

fn name_of(site: &Site) -> &str {
    site.symbol.as_deref().unwrap_or("")
}
