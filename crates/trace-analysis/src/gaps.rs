//! Finds the long gaps between a thread's hits of an event, and what filled them.
//!
//! What is long is known only at the end, so each thread's gaps are filed by length, in classes
//! 3 % wide, and each class adds up its causes. The limit is then put on a class's edge, which
//! makes every count exact in one pass and in bounded memory.

use std::cmp::Reverse;
use std::ops::{Range, RangeBounds};

use smallvec::SmallVec;

use crate::causes::{Cause, Share};
use crate::distribution::{Distribution, Summary, value_at_rank};
use crate::observation::{Context, Observation};
use crate::scheduler::{Item, Ledger, Mark, Scheduler};
use crate::sweep::{ThreadTable, sweep};
use crate::top::Top;

const CLASS_BITS: u32 = 5;
/// With fewer gaps than this, a thread has no usual one to measure the others by.
const FEWEST_GAPS: u64 = 3;

/// The time between two hits of one thread.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// The time of the first hit.
    pub ts: u64,
    /// The time to the second.
    pub duration_ns: u64,
    /// The thread.
    pub pid: i32,
    /// The CPU of the first hit.
    pub cpu: u32,
    /// Where the thread's time went, largest first.
    pub causes: Vec<Share>,
}

/// One thread's hits; those in interrupts or in the idle task go by CPU instead.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Series {
    /// The thread, unless the hits go by CPU.
    pub pid: Option<i32>,
    /// The CPU of its last hit.
    pub cpu: u32,
    /// Its gaps.
    pub gaps: u64,
    /// Those that are long.
    pub long_gaps: u64,
    /// The length from which a gap of this series is long; `u64::MAX` if it has too few.
    pub long_from_ns: u64,
    /// A few gaps of about its median length, to compare the long ones with.
    pub usual: Vec<Range<u64>>,
}

/// The gaps of a trace.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct GapReport {
    /// The hits.
    pub hits: u64,
    /// The gaps' lengths; `None` without a gap.
    pub summary: Option<Summary>,
    /// The gaps that are long for their thread.
    pub long_gaps: u64,
    /// Where the time of the long gaps went, largest first. A share's count is its gaps.
    pub causes: Vec<Share>,
    /// The same for the other gaps.
    pub usual_causes: Vec<Share>,
    /// The longest of the long gaps, longest first.
    pub longest: Vec<Gap>,
    /// The threads that have a gap, the one with most long gaps first.
    pub series: Vec<Series>,
    /// Gaps left out because events within them were lost.
    pub left_out: u64,
    /// What each of `causes` would have taken in as many usual gaps of the same threads.
    expected: Vec<Share>,
}

impl GapReport {
    /// The time that a cause of the long gaps takes in a usual gap of the same threads.
    pub fn usual_ns(&self, cause: &Cause) -> u64 {
        let expected = self.expected.iter().find(|share| share.cause.is_like(cause));
        expected.map_or(0, |share| share.total_ns / share.count.max(1))
    }

    /// The time that a share of the long gaps took beyond what it takes in as many usual gaps.
    pub(crate) fn excess_ns(&self, share: &Share) -> u64 {
        share.total_ns.saturating_sub(self.usual_ns(&share.cause).saturating_mul(share.count))
    }

    /// The share that made the long gaps long. A sleep that every gap has is not it.
    pub fn culprit(&self) -> Option<&Share> {
        self.causes.iter().rev().max_by_key(|share| self.excess_ns(share))
    }
}

#[derive(Debug, Default)]
struct Class {
    shortest_ns: u64,
    gaps: u64,
    ledger: Ledger,
    latest: Range<u64>,
}

#[derive(Debug, Default)]
struct Thread {
    last_hit: Option<Mark>,
    /// Whether the gap from that hit does not count.
    is_elsewhere: bool,
    /// Shortest first.
    classes: SmallVec<[Class; 1]>,
}

/// What the gaps of the threads that are over amount to.
#[derive(Debug, Default)]
struct Sums {
    /// By thread and the time when it was summed, since a later thread may get the same id.
    series: Vec<((i64, u64), Series)>,
    long: Ledger,
    usual: Ledger,
    expected: Ledger,
}

/// Collects gaps. Give the [`Scheduler`] each observation first.
#[derive(Debug)]
pub struct Gaps {
    threads: ThreadTable<i64, Thread>,
    sums: Sums,
    long_from_ns: Option<u64>,
    lengths: Distribution,
    longest: Top<(i64, Gap)>,
    hits: u64,
    left_out: u64,
}

impl Gaps {
    /// Keeps the `top` longest gaps. Without `long_from_ns`, a gap is long if it is 1.5 times its
    /// thread's median and far outside the quartiles, or else 2.5 times that median.
    pub fn new(top: usize, long_from_ns: Option<u64>) -> Self {
        Self {
            threads: ThreadTable::default(),
            sums: Sums::default(),
            long_from_ns,
            lengths: Distribution::default(),
            longest: Top::new(top),
            hits: 0,
            left_out: 0,
        }
    }

    pub(crate) fn longest(&mut self) -> &mut Top<(i64, Gap)> {
        &mut self.longest
    }

    /// `seen` is a hit on a CPU that is not asked about: it ends a gap, and begins none that counts.
    #[doc(hidden)]
    pub fn hit_elsewhere(&mut self, seen: &Observation<'_>, scheduler: &mut Scheduler) {
        self.hit(seen, scheduler);
        self.hits -= 1;
        let pid = if seen.context == Context::Task { seen.pid } else { 0 };
        self.threads.entry(Observation { pid, ..*seen }.thread()).or_default().is_elsewhere = true;
    }

    /// `seen` is a hit.
    #[inline]
    pub fn hit(&mut self, seen: &Observation<'_>, scheduler: &mut Scheduler) {
        self.hits += 1;
        // An interrupt's hit is no doing of the thread that it landed on.
        let seen =
            &Observation { pid: if seen.context == Context::Task { seen.pid } else { 0 }, ..*seen };
        sweep(&mut self.threads, |&key, thread| {
            let is_over = thread.last_hit.as_ref().is_some_and(|it| scheduler.has_exited_since(it));
            if is_over {
                self.sums.add((key, seen.ts), thread, self.long_from_ns, scheduler);
            }
            !is_over
        });
        let thread = self.threads.entry(seen.thread()).or_default();
        match thread.last_hit.take().filter(|mark| !scheduler.has_exited_since(mark)) {
            Some(_) if std::mem::take(&mut thread.is_elsewhere) => {}
            Some(mark) if scheduler.is_whole_since(&mark, seen) => {
                let duration_ns = seen.ts.saturating_sub(mark.ts);
                let class = thread.class(class_of(duration_ns, self.long_from_ns));
                class.gaps += 1;
                class.latest = mark.ts..seen.ts;
                scheduler.explain(&mark, seen, |cause, time_ns| {
                    class.ledger.add(cause, time_ns, 1);
                });
                self.lengths.add(duration_ns);
                self.longest.offer(duration_ns, || {
                    let causes = scheduler.shares_since(&mark, seen);
                    (
                        seen.thread(),
                        Gap { ts: mark.ts, duration_ns, pid: mark.pid, cpu: mark.cpu, causes },
                    )
                });
            }
            Some(_) => self.left_out += 1,
            None => {}
        }
        thread.last_hit = Some(scheduler.mark(seen));
    }

    /// The time from a thread's last hit to `end`, if the thread lives on and that is over twice
    /// the longest gap. Its loop has hung, or is over.
    #[doc(hidden)]
    pub fn open_gap(&self, scheduler: &Scheduler, end: u64) -> Option<Gap> {
        let longest_ns = self.lengths.summary()?.totals.max_ns;
        let has_rhythm = |thread: &&Thread| {
            let gaps: u64 = thread.classes.iter().map(|class| class.gaps).sum();
            gaps >= FEWEST_GAPS && !thread.is_elsewhere
        };
        let marks = self.threads.values().filter(has_rhythm).filter_map(|it| it.last_hit.as_ref());
        let open = marks.filter(|mark| {
            let is_sure = scheduler.saw_switches() && !scheduler.has_lost_events_since(mark);
            mark.pid != 0 && is_sure && !scheduler.has_exited_since(mark)
        });
        let &Mark { ts, pid, cpu, .. } = open.min_by_key(|mark| (mark.ts, mark.pid))?;
        let duration_ns = end.saturating_sub(ts);
        (duration_ns / 2 > longest_ns).then(|| Gap {
            ts,
            duration_ns,
            pid,
            cpu,
            causes: Vec::new(),
        })
    }

    /// The gaps so far. Without `sched_switch` in the trace they have no causes.
    pub fn finish(mut self, scheduler: &Scheduler) -> GapReport {
        self.threads.reverse();
        while let Some((key, thread)) = self.threads.pop() {
            self.sums.add((key, u64::MAX), &thread, self.long_from_ns, scheduler);
            // The table gives back its memory as the series take theirs.
            if self.threads.len() < self.threads.capacity() / 8 * 7 {
                self.threads.shrink_to_fit();
            }
        }
        let Sums { mut series, long, usual, expected } = self.sums;
        series.sort_unstable_by_key(|(key, _)| *key);
        let is_long = |(key, gap): &(i64, Gap)| {
            let place = series.partition_point(|(summed, _)| *summed <= (*key, gap.ts));
            let own = series.get(place).filter(|((thread, _), _)| thread == key);
            own.is_some_and(|(_, own)| gap.duration_ns >= own.long_from_ns)
        };
        let longest = self.longest.into_longest_first().into_iter().filter(is_long);
        let mut longest: Vec<_> = longest.map(|(_, gap)| gap).collect();
        if !scheduler.saw_switches() {
            longest.iter_mut().for_each(|gap| gap.causes.clear());
        }
        series.sort_unstable_by_key(|(key, own)| (Reverse((own.long_gaps, own.gaps)), *key));
        let series: Vec<_> = series.into_iter().map(|(_, own)| own).collect();
        GapReport {
            hits: self.hits,
            summary: self.lengths.summary(),
            long_gaps: series.iter().map(|own| own.long_gaps).sum(),
            causes: scheduler.shares(&long),
            usual_causes: scheduler.shares(&usual),
            longest,
            series,
            left_out: self.left_out,
            expected: scheduler.shares(&expected),
        }
    }
}

impl Sums {
    fn add(
        &mut self,
        key: (i64, u64),
        thread: &Thread,
        long_from_ns: Option<u64>,
        scheduler: &Scheduler,
    ) {
        let Some(own) = thread.series(long_from_ns) else { return };
        if scheduler.saw_switches() {
            let (long, usual) = (thread.sum(own.long_from_ns..), thread.sum(..own.long_from_ns));
            for &Item { charge, count, .. } in long.items() {
                let each_ns = usual.total_ns(charge) / (own.gaps - own.long_gaps).max(1);
                self.expected.add(charge, each_ns.saturating_mul(count), count);
            }
            self.long.add_all(&long);
            self.usual.add_all(&usual);
        }
        self.series.push((key, own));
    }
}

impl Thread {
    fn place_of(&self, shortest_ns: u64) -> Result<usize, usize> {
        self.classes.binary_search_by_key(&shortest_ns, |class| class.shortest_ns)
    }

    fn class(&mut self, shortest_ns: u64) -> &mut Class {
        let place = self.place_of(shortest_ns).unwrap_or_else(|place| {
            self.classes.reserve_exact(1);
            self.classes.insert(place, Class { shortest_ns, ..Class::default() });
            place
        });
        &mut self.classes[place]
    }

    fn sum(&self, lengths: impl RangeBounds<u64>) -> Ledger {
        let mut sum = Ledger::default();
        let classes = self.classes.iter().filter(|class| lengths.contains(&class.shortest_ns));
        classes.for_each(|class| sum.add_all(&class.ledger));
        sum
    }

    fn series(&self, long_from_ns: Option<u64>) -> Option<Series> {
        let counts = || self.classes.iter().map(|class| (class.shortest_ns, class.gaps));
        let gaps: u64 = counts().map(|(_, gaps)| gaps).sum();
        let quartile = |quarters: u64| value_at_rank(counts(), (gaps * quarters).div_ceil(4));
        let (lower, median, upper) = (quartile(1)?, quartile(2)?, quartile(3)?);
        let far_out = upper.saturating_add((upper - lower).saturating_mul(3));
        let limit = far_out.clamp(median.saturating_mul(3) / 2, median.saturating_mul(5) / 2);
        let own_limit = class_of(limit, None).max(median.saturating_add(1));
        let long_from_ns =
            long_from_ns.unwrap_or(if gaps < FEWEST_GAPS { u64::MAX } else { own_limit });
        let long_gaps =
            counts().filter(|(length, _)| *length >= long_from_ns).map(|(_, gaps)| gaps).sum();
        let usual = [lower, median, upper].into_iter().filter(|&length| length < long_from_ns);
        let usual = usual
            .filter_map(|length| Some(self.classes[self.place_of(length).ok()?].latest.clone()));
        let mark = self.last_hit.as_ref()?;
        Some(Series {
            pid: (mark.pid != 0).then_some(mark.pid),
            cpu: mark.cpu,
            gaps,
            long_gaps,
            usual: usual.collect(),
            long_from_ns,
        })
    }
}

/// The shortest length in the class of `length`. A given limit is an edge of its own.
#[inline]
fn class_of(length: u64, long_from_ns: Option<u64>) -> u64 {
    match long_from_ns {
        Some(limit) if length >= limit => limit,
        Some(_) => 0,
        None => {
            let dropped = length.checked_ilog2().unwrap_or(0).saturating_sub(CLASS_BITS);
            length >> dropped << dropped
        }
    }
}
