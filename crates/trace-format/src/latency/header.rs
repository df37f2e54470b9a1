//! The comment block above a latency trace.

use std::fmt;

use super::LatencyError;

/// A tracer that keeps the worst section it has seen.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tracer {
    /// Time with interrupts off.
    IrqsOff,
    /// Time with preemption off.
    PreemptOff,
    /// Time with either off.
    PreemptIrqsOff,
    /// Time from the wakeup of the most urgent task until it runs.
    Wakeup,
    /// The same, for real-time tasks.
    WakeupRt,
    /// The same, for deadline tasks.
    WakeupDl,
}

impl Tracer {
    const ALL: [Self; 6] = [
        Self::IrqsOff,
        Self::PreemptOff,
        Self::PreemptIrqsOff,
        Self::Wakeup,
        Self::WakeupRt,
        Self::WakeupDl,
    ];

    /// The tracer that the kernel calls `name`.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tracer| tracer.name() == name)
    }

    /// The kernel's name for the tracer.
    pub fn name(self) -> &'static str {
        match self {
            Self::IrqsOff => "irqsoff",
            Self::PreemptOff => "preemptoff",
            Self::PreemptIrqsOff => "preemptirqsoff",
            Self::Wakeup => "wakeup",
            Self::WakeupRt => "wakeup_rt",
            Self::WakeupDl => "wakeup_dl",
        }
    }

    /// Whether it measures a wait for the CPU, and not a critical section.
    pub fn is_wakeup(self) -> bool {
        matches!(self, Self::Wakeup | Self::WakeupRt | Self::WakeupDl)
    }
}

impl fmt::Display for Tracer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// What the kernel says about the section as a whole.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// The tracer that measured it.
    pub tracer: Tracer,
    /// The kernel's release.
    pub kernel: Option<String>,
    /// The section's length.
    pub latency_us: u64,
    /// Entries that the buffer still held.
    pub entries_kept: u64,
    /// Entries that the tracer wrote; more than were kept if the buffer overflowed.
    pub entries_written: u64,
    /// The CPU of the section.
    pub cpu: u32,
    /// The task that ran the section or, for a wakeup tracer, waited.
    pub comm: String,
    /// That task's thread id.
    pub pid: i32,
    /// That task's nice value.
    pub nice: i32,
    /// That task's scheduling policy, as the number that `sched_setscheduler` takes.
    pub policy: u32,
    /// That task's real-time priority.
    pub rt_priority: u32,
    /// Where the section began, for [`Place::parse`](super::Place::parse). Not for wakeups.
    pub started_at: Option<String>,
    /// Where the section ended.
    pub ended_at: Option<String>,
    online_cpus: Option<u32>,
}

impl Header {
    /// Whether a longer section may have passed unrecorded. The kernel's `check_critical_timing`
    /// drops one during which another CPU sets a new maximum.
    #[doc(hidden)]
    pub fn may_miss_longer(&self) -> bool {
        !self.tracer.is_wakeup() && self.online_cpus.is_some_and(|cpus| cpus > 1)
    }
}

/// The latency tracer that a header line names. A prompt may come first, and a commit message has
/// lost the comment sign.
pub(super) fn tracer_named_in(line: &str) -> Option<Tracer> {
    let (before, name) = match line.split_once("tracer:") {
        Some((before, name)) => (before, name.trim()),
        None => {
            let (start, _) = line.split_once(" latency trace v")?;
            start.split_at(start.rfind([' ', '#']).map_or(0, |end| end + 1))
        }
    };
    let before = before.trim_end();
    Tracer::from_name(name).filter(|_| before.is_empty() || before.ends_with('#'))
}

/// A header whose lines are still arriving.
pub(super) struct HeaderLines {
    header: Header,
    has_latency: bool,
    has_task: bool,
}

impl HeaderLines {
    pub(super) fn new(tracer: Tracer) -> Self {
        let header = Header {
            tracer,
            kernel: None,
            latency_us: 0,
            entries_kept: 0,
            entries_written: 0,
            cpu: 0,
            comm: String::new(),
            pid: 0,
            nice: 0,
            policy: 0,
            rt_priority: 0,
            started_at: None,
            ended_at: None,
            online_cpus: None,
        };
        Self { header, has_latency: false, has_task: false }
    }

    pub(super) fn has_latency(&self) -> bool {
        self.has_latency
    }

    /// Takes what `line` says. Returns whether it is one of the header's facts.
    pub(super) fn take(&mut self, line: &str) -> bool {
        // Kernels before 2.6.30 wrote these lines without the comment sign.
        let line = line.trim_start_matches(['#', ' ']);
        if let Some(rest) = line.strip_prefix("| task:") {
            self.has_task = self.take_task(rest.trim_start()).is_some();
        } else if let Some(rest) = line.strip_prefix("latency:") {
            self.has_latency = self.take_latency(rest).is_some();
        } else if let Some(rest) = line.strip_prefix("=> started at:") {
            self.header.started_at = Some(rest.trim().to_owned());
        } else if let Some(rest) = line.strip_prefix("=> ended at:") {
            self.header.ended_at = Some(rest.trim().to_owned());
        } else if let Some((_, rest)) = line.split_once(" latency trace v") {
            self.header.kernel = rest.split_once(" on ").map(|(_, release)| release.to_owned());
        } else {
            return false;
        }
        true
    }

    pub(super) fn finish(self, has_entries: bool) -> Result<Header, LatencyError> {
        let tracer = self.header.tracer;
        let incomplete = |line| Err(LatencyError::IncompleteHeader { tracer, line });
        let has_content = has_entries || self.has_task || self.header.kernel.is_some();
        match (self.has_latency, self.has_task) {
            (true, true) => Ok(self.header),
            (true, false) => incomplete("# | task:"),
            (false, _) if has_content => incomplete("# latency:"),
            (false, _) => Err(LatencyError::NoSection(tracer)),
        }
    }

    /// `259 us, #4/4, CPU#2 | (M:preempt ... #P:4)`
    fn take_latency(&mut self, text: &str) -> Option<()> {
        let (latency, rest) = text.split_once("us,")?;
        let (kept, rest) = rest.trim_start().strip_prefix('#')?.split_once('/')?;
        let (written, rest) = rest.split_once(',')?;
        let (cpu, rest) = rest.trim_start().strip_prefix("CPU#")?.split_once('|')?;
        let online = rest.split_once("#P:").and_then(|(_, count)| count.split_once(')'));
        self.header.online_cpus = online.and_then(|(count, _)| count.parse().ok());
        self.header.latency_us = latency.trim().parse().ok()?;
        self.header.entries_kept = kept.parse().ok()?;
        self.header.entries_written = written.parse().ok()?;
        self.header.cpu = cpu.trim().parse().ok()?;
        Some(())
    }

    /// `ps-6143 (uid:0 nice:0 policy:0 rt_prio:0)`
    fn take_task(&mut self, text: &str) -> Option<()> {
        let (task, settings) = text.rsplit_once("(uid:")?;
        let (comm, pid) = task.trim_end().rsplit_once('-')?;
        let settings = settings.strip_suffix(')')?;
        let setting = |name| settings.split(' ').find_map(|word| word.strip_prefix(name));
        self.header.pid = pid.parse().ok()?;
        self.header.comm = comm.to_owned();
        self.header.nice = setting("nice:")?.parse().ok()?;
        self.header.policy = setting("policy:")?.parse().ok()?;
        self.header.rt_priority = setting("rt_prio:")?.parse().ok()?;
        Some(())
    }
}
