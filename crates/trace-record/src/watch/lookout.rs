//! The watch's own thread: sleeps until an alarm, and then reads the buffer until all is well again.

use std::io::Read;
use std::os::fd::AsFd;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use nix::sys::signal::Signal;
use trace_analysis::questions::Breach;
use tracefs::EventName;

use super::alarms::{Alarm, Alarms, Reason};
use super::family::Family;
use super::history::History;
use super::judge::Judge;
use super::pending::{Pending, nanos};
use super::{Question, Trigger, Watch, tampered};
use crate::ring_buffers::RingBuffer;
use crate::workload::Workload;
use crate::{Control, Ending, Notice, Result};

/// The pause between two looks, which shrinks as the buffer fills faster.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// The rest after alarms that called for no look, such as forks.
const REST: Duration = Duration::from_millis(10);
const CHECK_PERIOD: Duration = Duration::from_secs(10);
const SAVER_CHECK_PERIOD: Duration = Duration::from_secs(1);
/// Each new thread may take a place in the kernel's tables.
const FORKS_PER_CHECK: u64 = 512;
/// The newest events may still be on their way into the buffer, and their alarms too.
const LAG_NS: u64 = 2_000_000;
/// After the kernel has forgotten what was open, tcmd looks for itself at least this long.
const SHORTEST_DOUBT_NS: u64 = 10_000_000_000;
const MOST_ALARMS: usize = 1024;

pub struct Lookout<'a> {
    pub watch: &'a Watch,
    pub ring: &'a RingBuffer,
    /// The CPU whose counters tell the time.
    pub cpu: u32,
    /// What must stay enabled.
    pub events: Vec<EventName>,
    pub family: Family,
    pub pending: Pending<'a>,
    pub history: History,
    pub judge: Judge<'a>,
    pub alarms: Alarms,
    pub control: &'a Control,
}

/// What the alarms have left to do.
#[derive(Default)]
struct Suspicion {
    /// The time from which the history must be searched.
    since: Option<u64>,
    /// The time until which it must be.
    until: u64,
    alarms: Vec<Alarm>,
    /// The time until which a breach may raise no alarm.
    doubt_until: u64,
    /// The time up to which the history is complete.
    horizon: u64,
    /// The signal of the latest crash, which has its incident already.
    crash: Option<i32>,
    /// The count of overwritten events at the first check since the last look.
    overwritten: Option<u64>,
}

impl Suspicion {
    fn search(&mut self, since: u64, until: u64) {
        self.since = Some(self.since.map_or(since, |earlier| earlier.min(since)));
        self.until = self.until.max(until);
    }
}

impl Lookout<'_> {
    /// `start` turns tracing on. When this returns, every file of the buffers is closed.
    pub fn run(
        mut self,
        workload: &mut Workload,
        start: impl FnOnce(&mut Workload) -> Result<()>,
    ) -> Result<Ending> {
        self.alarms.start()?;
        self.family.refresh();
        let command = workload.pid();
        start(workload)?;
        let mut suspicion = Suspicion::default();
        let ending = self.watch(workload, &mut suspicion);
        // What has been seen is saved, whatever ended the watch.
        let last_look = self.look(&mut suspicion, 0);
        let (_, epoch_ns) = self.read_clocks()?;
        let is_asked = |it: &Signal| {
            matches!(it, Signal::SIGINT | Signal::SIGTERM | Signal::SIGHUP | Signal::SIGPIPE)
        };
        if let Some(signal) =
            workload.killed_by.filter(|it| !is_asked(it) && suspicion.crash != Some(*it as i32))
        {
            let pid = command.map_or(0, u32::cast_signed);
            self.pending
                .add(Trigger::Crash(signal as i32), Breach::new(suspicion.horizon, 0, pid, 0));
        }
        self.pending.cut_due(&self.history, u64::MAX, epoch_ns);
        self.warn_if_never_hit();
        last_look.and(ending)
    }

    fn watch(&mut self, workload: &mut Workload, suspicion: &mut Suspicion) -> Result<Ending> {
        let (mut checked, mut pause) = ((Instant::now(), 0), SHORTEST_PAUSE);
        loop {
            let is_saving = self.pending.hurry_saver();
            let ending = if self.must_look(suspicion) {
                workload.wait(pause)?
            } else {
                pause = SHORTEST_PAUSE;
                let timeout = if is_saving { SAVER_CHECK_PERIOD } else { CHECK_PERIOD };
                workload.wait_with(&[self.alarms.as_fd(), self.watch.requests.as_fd()], timeout)?
            };
            if let Some(ending) = ending {
                return Ok(ending);
            }
            self.hear(suspicion)?;
            if checked.0.elapsed() >= CHECK_PERIOD
                || self.family.forks - checked.1 >= FORKS_PER_CHECK
            {
                checked = (Instant::now(), self.family.forks);
                self.check_kernel(suspicion)?;
                self.shed_history(suspicion)?;
            }
            if !self.must_look(suspicion) {
                self.control.stop.wait([], REST);
                continue;
            }
            let is_filling = self.look(suspicion, LAG_NS)? as u64 > self.ring.size_kb * 1024 / 8;
            pause = (if is_filling { pause / 2 } else { pause * 2 })
                .clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            if self.pending.has_reached_count() && self.pending.is_empty() {
                return Ok(Ending::TimeUp);
            }
        }
    }

    fn is_in_doubt(&self, suspicion: &Suspicion) -> bool {
        !self.alarms.are_sure || suspicion.horizon < suspicion.doubt_until
    }

    fn must_search(&self, suspicion: &Suspicion) -> bool {
        self.is_in_doubt(suspicion)
            || suspicion.since.is_some()
            || suspicion.horizon < suspicion.until
    }

    fn must_look(&self, suspicion: &Suspicion) -> bool {
        self.must_search(suspicion) || !self.pending.is_empty()
    }

    /// Takes the alarms and the requests.
    fn hear(&mut self, suspicion: &mut Suspicion) -> Result<()> {
        if matches!((&self.watch.requests).read(&mut [0; 64]), Ok(1..)) {
            self.pending.add(Trigger::Request, Breach::new(self.ring.now(self.cpu)?, 0, 0, 0));
        }
        for alarm in self.alarms.take()? {
            match alarm.reason {
                Reason::Forked(child) => self.family.fork(alarm.pid, child),
                Reason::Crashed(signal) if self.family.is_watched(alarm.pid) => {
                    suspicion.crash = Some(signal);
                    let crash = Breach::new(alarm.ts, 0, alarm.pid, alarm.cpu);
                    self.pending.add(Trigger::Crash(signal), crash);
                }
                Reason::Lost => {
                    self.family.refresh();
                    suspicion.search(0, alarm.ts);
                }
                Reason::Ended { ns, since } if self.family.cares_for(&alarm) => {
                    suspicion.search(since, alarm.ts);
                    if ns > self.watch.watched.limit_ns && suspicion.alarms.len() < MOST_ALARMS {
                        self.pending.expect(ns);
                        suspicion.alarms.push(alarm);
                    }
                }
                Reason::Nested { since }
                    if self.alarms.are_sure && self.family.cares_for(&alarm) =>
                {
                    suspicion.search(since, alarm.ts);
                    let reason = "these spans nest, or some have no end".to_owned();
                    self.control.notifier.tell(Notice::NoKernelDetection(reason));
                    self.alarms.give_up()?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Sees that tracing is still on, and that the kernel's tables have room.
    fn check_kernel(&mut self, suspicion: &mut Suspicion) -> Result<()> {
        let enabled = self.ring.instance.enabled_events()?;
        if !self.ring.instance.is_on()? || self.events.iter().any(|it| !enabled.contains(it)) {
            return Err(tampered());
        }
        let usage = self.alarms.tables().map(|tables| tables.usage()).transpose()?;
        let Some(usage) = usage.filter(|usage| usage.is_nearly_full()) else { return Ok(()) };
        if !self.is_in_doubt(suspicion) {
            suspicion.search(0, 0);
            suspicion.doubt_until = u64::MAX;
            self.look(suspicion, LAG_NS)?;
            if usage.dropped > 0 && self.history.gaps().next().is_some() {
                self.note_blind_spell();
            }
        }
        self.alarms.tables().map_or(Ok(()), |tables| tables.renew())?;
        let doubt_ns = self.watch.watched.limit_ns.saturating_mul(10).max(SHORTEST_DOUBT_NS);
        suspicion.doubt_until = self.ring.now(self.cpu)?.saturating_add(doubt_ns);
        Ok(())
    }

    /// "No breach" means little if what is watched never happened.
    fn warn_if_never_hit(&mut self) {
        let is_hit = match self.alarms.tables() {
            Some(tables) => !tables.usage().is_ok_and(|usage| usage.hits == 0),
            None => self.judge.has_seen_hit,
        };
        if !is_hit && matches!(self.watch.watched.question, Question::Time | Question::Why) {
            self.control.notifier.tell(Notice::NeverHit(self.watch.watched.name.clone()));
        }
    }

    /// Moves the events to the history, and judges them. Gives the most bytes that a CPU had.
    fn look(&mut self, suspicion: &mut Suspicion, lag_ns: u64) -> Result<usize> {
        let (now, epoch_ns) = self.read_clocks()?;
        suspicion.overwritten = None;
        let horizon = now.saturating_sub(lag_ns);
        // Every alarm up to the horizon is in hand before the judge passes it.
        self.hear(suspicion)?;
        let (must_search, is_in_doubt) = (self.must_search(suspicion), self.is_in_doubt(suspicion));
        let drained = self.history.drain(now)?;
        if drained.met_loss && is_in_doubt && suspicion.since.is_none() {
            self.note_blind_spell();
        }
        if must_search {
            let (since, pending) = (suspicion.since.take(), &mut self.pending);
            let found = |breach| pending.add(Trigger::Breach, breach);
            self.judge.look(&mut self.history, &self.family, since, horizon, found)?;
        }
        suspicion.horizon = horizon;
        for alarm in Vec::from_iter(suspicion.alarms.extract_if(.., |it| it.ts <= horizon)) {
            self.add_if_overwritten(&alarm);
        }
        self.pending.cut_due(&self.history, horizon, epoch_ns);
        Ok(drained.most_bytes)
    }

    /// Of a breach whose beginning the buffer no longer holds, the kernel's word is all there is.
    fn add_if_overwritten(&mut self, alarm: &Alarm) {
        let Alarm { ts, pid, cpu, reason: Reason::Ended { ns, since }, .. } = *alarm else {
            return;
        };
        if !self.history.is_whole(since..=ts) && !self.pending.has_end_near(ts, LAG_NS) {
            let breach = Breach::new(ts.saturating_sub(ns), ns, pid, cpu);
            let lane =
                (self.watch.watched.question == Question::Time && pid > 0).then_some(pid.into());
            self.pending.add(Trigger::Breach, Breach { since, lane, ..breach });
        }
    }

    /// The trace clock's time, and the time of day at which that was zero.
    fn read_clocks(&self) -> Result<(u64, u64)> {
        let now = self.ring.now(self.cpu)?;
        let unix_ns = nanos(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default());
        Ok((now, unix_ns.wrapping_sub(now)))
    }

    /// Once the kernel has overwritten what follows the history, no incident can use that.
    fn shed_history(&mut self, suspicion: &mut Suspicion) -> Result<()> {
        if self.must_look(suspicion) || !self.history.can_shed() {
            return Ok(());
        }
        let instance = &self.ring.instance;
        let counts = instance.cpus()?.into_iter().map(|cpu| Ok(instance.stats(cpu)?.overrun));
        let count = counts.sum::<Result<u64>>()?;
        if *suspicion.overwritten.get_or_insert(count) != count {
            self.history.shed();
            crate::limits::return_memory();
        }
        Ok(())
    }

    fn note_blind_spell(&mut self) {
        self.pending.tally.blind_spells += 1;
        if self.pending.tally.blind_spells == 1 {
            self.control.notifier.tell(Notice::MayMissBreaches);
        }
    }
}
