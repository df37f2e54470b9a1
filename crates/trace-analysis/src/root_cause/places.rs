//! Where in its program each thread ran, slept or faulted.
//!
//! The kernel's events name no user code, so a recording samples that on the side. The file keeps
//! it as a note of text: a line `@ FUNCTION\tCALLEE\tSOURCE` for each place, and then for each
//! thread and occasion a line `PID OCCASION` followed by pairs of a time step and a place's number.
//! A line `= PID ADDRESS NUMBER` gives the place of an instruction that faulted.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use trace_format::Metadata;

/// A place in a program.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct UserPlace {
    /// The innermost function of the program itself.
    pub function: String,
    /// The library function that it had called, if any.
    pub callee: String,
    /// The file and line in `function`, if known.
    pub source: String,
}

/// Why a place was noted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Occasion {
    /// The thread had run for a while.
    Tick,
    /// It left its CPU. Only a change of place is kept.
    Switch,
    /// It caused a page fault.
    Fault,
    /// A [`Self::Tick`] of the same time found it in the kernel.
    InKernel,
}

const OCCASIONS: [(Occasion, &str); 4] = [
    (Occasion::Tick, "tick"),
    (Occasion::Switch, "switch"),
    (Occasion::Fault, "fault"),
    (Occasion::InKernel, "kernel"),
];

/// The places of one recording.
#[derive(Debug, Default)]
pub struct UserPlaces {
    places: Vec<Rc<UserPlace>>,
    numbers: FxHashMap<Rc<UserPlace>, usize>,
    /// Times and places' numbers, in order of time.
    visits: BTreeMap<(i32, Occasion), Vec<(u64, usize)>>,
    /// The time of each thread's latest switch since the last gap.
    last_switches: BTreeMap<i32, u64>,
    /// By thread and address; `None` if two places have had it.
    instructions: BTreeMap<(i32, u64), Option<usize>>,
    size: usize,
}

impl UserPlaces {
    /// The name of the file's note.
    pub const NOTE: &str = "user_places";
    /// How long a thread runs from one [`Occasion::Tick`] to the next.
    pub const TICK_NS: u64 = 2_000_000;
    /// About the longest note; a file's notes may take 16 MiB in all.
    const MOST_BYTES: usize = 8 << 20;
    const VISIT_BYTES: usize = 12;
    const INSTRUCTION_BYTES: usize = 32;

    /// Those that a trace holds. What cannot be read of them is left out.
    pub fn of(metadata: &Metadata) -> Self {
        metadata.extras().notes.get(Self::NOTE).map_or_else(Self::default, |note| Self::parse(note))
    }

    /// Whether it takes no more places.
    pub fn is_full(&self) -> bool {
        self.size >= Self::MOST_BYTES
    }

    /// Notes that thread `pid` was at `place`. A thread's times must rise.
    pub fn add(&mut self, ts: u64, pid: i32, occasion: Occasion, place: UserPlace) {
        if !self.is_full() {
            self.push(ts, pid, occasion, place);
        }
        if self.is_full() {
            self.note_gap();
        }
    }

    /// Notes that the thread's instruction at `address` lies in `place`, and not in what that called.
    /// Faults can come faster than their samples are read, and this names the others.
    #[doc(hidden)]
    pub fn add_instruction(&mut self, pid: i32, address: u64, place: &UserPlace) {
        let Some(&number) = self.numbers.get(place).filter(|_| !self.is_full()) else { return };
        let known = self.instructions.entry((pid, address)).or_insert_with(|| {
            self.size += Self::INSTRUCTION_BYTES;
            Some(number)
        });
        known.take_if(|known| *known != number);
    }

    /// Notes that samples are missing from here on. A thread's last place of sleep would otherwise
    /// be taken for that of its sleeps in the gap.
    pub fn note_gap(&mut self) {
        for (pid, ts) in std::mem::take(&mut self.last_switches) {
            self.push(ts.saturating_add(1), pid, Occasion::Switch, UserPlace::default());
        }
        self.last_switches.clear();
    }

    fn push(&mut self, ts: u64, pid: i32, occasion: Occasion, place: UserPlace) {
        if occasion == Occasion::Switch {
            self.last_switches.insert(pid, ts);
        }
        let number = self.numbers.get(&place).copied().unwrap_or_else(|| {
            self.size += place.function.len() + place.callee.len() + place.source.len();
            let place = Rc::new(place);
            self.numbers.insert(Rc::clone(&place), self.places.len());
            self.places.push(place);
            self.places.len() - 1
        });
        let visits = self.visits.entry((pid, occasion)).or_default();
        if occasion != Occasion::Switch || visits.last().is_none_or(|last| last.1 != number) {
            visits.push((ts.max(visits.last().map_or(0, |last| last.0)), number));
            self.size += Self::VISIT_BYTES;
        }
    }

    /// The text of the note.
    pub fn to_note(&self) -> String {
        let mut note = String::new();
        for place in &self.places {
            let fields = [&place.function, &place.callee, &place.source];
            note +=
                &format!("@ {}\n", fields.map(|text| text.replace(['\t', '\n'], " ")).join("\t"));
        }
        for (&(pid, occasion), visits) in &self.visits {
            note += &format!("{pid} {}", OCCASIONS[occasion as usize].1);
            let mut before = 0;
            for &(ts, number) in visits {
                let _ = write!(note, " {} {number}", ts - std::mem::replace(&mut before, ts));
            }
            note.push('\n');
        }
        for ((pid, address), number) in &self.instructions {
            note.extend(number.map(|number| format!("= {pid} {address} {number}\n")));
        }
        note
    }

    fn parse(note: &str) -> Self {
        let mut all = Self::default();
        for line in note.lines() {
            if let Some(place) = line.strip_prefix("@ ") {
                let mut fields = place.split('\t');
                let [function, callee, source] =
                    [(); 3].map(|()| fields.next().unwrap_or_default().to_owned());
                all.places.push(Rc::new(UserPlace { function, callee, source }));
            } else if let Some(instruction) = line.strip_prefix("= ") {
                all.parse_instruction(instruction);
            } else {
                all.parse_visits(line);
            }
        }
        all
    }

    fn parse_instruction(&mut self, line: &str) -> Option<()> {
        let mut words = line.split(' ');
        let key = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        self.instructions.insert(key, words.next()?.parse().ok());
        Some(())
    }

    fn parse_visits(&mut self, line: &str) -> Option<()> {
        let mut words = line.split(' ');
        let (pid, word) = (words.next()?.parse().ok()?, words.next()?);
        let (occasion, _) = OCCASIONS.into_iter().find(|(_, name)| *name == word)?;
        let (visits, mut ts) = (self.visits.entry((pid, occasion)).or_default(), 0u64);
        loop {
            ts = ts.checked_add(words.next()?.parse().ok()?)?;
            visits.push((ts, words.next()?.parse().ok()?));
        }
    }

    /// The latest place of the thread within `time`.
    pub(super) fn latest(
        &self,
        pid: i32,
        occasion: Occasion,
        time: Range<u64>,
    ) -> Option<&Rc<UserPlace>> {
        let visits = self.visits.get(&(pid, occasion))?;
        let &(ts, number) = visits[..visits.partition_point(|visit| visit.0 < time.end)].last()?;
        self.places.get(number).filter(|place| ts >= time.start && !place.function.is_empty())
    }

    /// The place of an instruction, if any of its faults was sampled.
    pub(super) fn of_instruction(&self, pid: i32, address: u64) -> Option<&Rc<UserPlace>> {
        self.places.get((*self.instructions.get(&(pid, address))?)?)
    }

    /// Whether the thread's latest tick within `time` found it in the kernel.
    pub(super) fn was_in_kernel(&self, pid: i32, time: Range<u64>) -> Option<bool> {
        let latest = |occasion| {
            let visits = self.visits.get(&(pid, occasion))?;
            Some(visits[..visits.partition_point(|visit| visit.0 < time.end)].last()?.0)
        };
        let tick = latest(Occasion::Tick).filter(|&ts| ts >= time.start)?;
        Some(latest(Occasion::InKernel) == Some(tick))
    }

    /// The time, thread and place of each tick outside the kernel, in order of time.
    pub(crate) fn user_ticks(&self) -> Vec<(u64, i32, Rc<UserPlace>)> {
        let mut ticks = Vec::new();
        for (&(pid, _), own) in self.visits.iter().filter(|(key, _)| key.1 == Occasion::Tick) {
            let kernel = self.visits.get(&(pid, Occasion::InKernel)).map_or(&[][..], Vec::as_slice);
            let user =
                own.iter().filter(|tick| kernel.binary_search_by_key(&tick.0, |it| it.0).is_err());
            ticks.extend(
                user.filter_map(|&(ts, number)| Some((ts, pid, self.places.get(number)?.clone()))),
            );
        }
        ticks.sort_by_key(|tick| tick.0);
        ticks
    }

    /// The time and thread of each page fault, the latest first.
    pub(super) fn faults(&self) -> Vec<(u64, i32)> {
        let threads = self.visits.iter().filter(|((_, occasion), _)| *occasion == Occasion::Fault);
        let faults = threads.flat_map(|(&(pid, _), own)| own.iter().map(move |&(ts, _)| (ts, pid)));
        let mut faults: Vec<_> = faults.collect();
        faults.sort_unstable_by(|a, b| b.cmp(a));
        faults
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sleep_whose_sample_was_lost_has_no_place() {
        let nap = UserPlace { function: "nap".to_owned(), ..UserPlace::default() };
        let mut places = UserPlaces::default();
        [10, 20].into_iter().for_each(|ts| places.add(ts, 7, Occasion::Switch, nap.clone()));
        places.note_gap();
        places.add(90, 7, Occasion::Switch, nap);
        let is_known = |until| places.latest(7, Occasion::Switch, 0..until).is_some();
        assert_eq!([15, 50, 95].map(is_known), [true, false, true]);
    }

    #[test]
    fn an_instruction_has_a_place_unless_its_address_has_had_two() {
        let mut places = UserPlaces::default();
        for (address, function) in [(0x10, "a"), (0x20, "a"), (0x20, "b"), (0x20, "a"), (0x10, "a")]
        {
            let place = UserPlace { function: function.to_owned(), ..UserPlace::default() };
            places.add(1, 7, Occasion::Fault, place.clone());
            places.add_instruction(7, address, &place);
        }
        let places = UserPlaces::parse(&places.to_note());
        let at = |(pid, address)| places.of_instruction(pid, address).map(|it| &*it.function);
        assert_eq!([(7, 0x10), (7, 0x20), (8, 0x10)].map(at), [Some("a"), None, None]);
    }

    #[test]
    fn places_survive_their_note() {
        let place =
            |function: &str| UserPlace { function: function.to_owned(), ..UserPlace::default() };
        let mut places = UserPlaces::default();
        for (ts, function) in [(10, "a\tb"), (20, "a\tb"), (30, "c")] {
            places.add(ts, 7, Occasion::Switch, place(function));
        }
        let places = UserPlaces::parse(&(places.to_note() + "7 tick 5 99 x\n\n"));
        let at =
            |occasion, until| places.latest(7, occasion, 0..until).map(|it| it.function.as_str());
        assert_eq!(
            [5, 25, 35].map(|until| at(Occasion::Switch, until)),
            [None, Some("a b"), Some("c")]
        );
        assert_eq!(at(Occasion::Tick, 99), None);
    }
}
