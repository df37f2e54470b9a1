//! The page's rows, and the numbers by which `web/timeline/trace.js` knows them.

/// A labelled row of the page.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Track {
    Cpu(u32),
    Task(i32),
    /// A marker's counter, by the label that is its name.
    Counter(u32),
}

/// What a strip of a track shows. They are drawn in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LaneKind {
    /// An instant for each event of a CPU, and for each probe hit or marker of a task.
    Events,
    /// Who ran; the label is a pid.
    Tasks,
    /// The value is the CPU of a run, and the waker of a wakeup.
    States,
    Samples,
    SoftIrqs,
    Irqs,
    IrqsOff,
    PreemptOff,
    Idle,
    Counter,
    SystemCalls,
    Probes,
    Markers,
    Calls,
    /// A latency tracer's section.
    Section,
    Lost,
}

/// A strip of a track, at one depth of nesting. Its slices do not overlap.
pub type Lane = u64;

const DEPTH_BITS: u32 = 12;
const KIND_BITS: u32 = 4;

impl Track {
    /// The track on which a task's calls belong. Each CPU has an idle task of its own.
    pub fn of(pid: i32, cpu: u32) -> Self {
        if pid > 0 { Self::Task(pid) } else { Self::Cpu(cpu) }
    }

    #[inline]
    pub fn key(self) -> u64 {
        match self {
            Self::Cpu(cpu) => u64::from(cpu) << 2,
            Self::Task(pid) => u64::from(pid as u32) << 2 | 1,
            Self::Counter(name) => u64::from(name) << 2 | 2,
        }
    }

    #[inline]
    pub fn lane(self, kind: LaneKind, depth: usize) -> Lane {
        let depth = depth.min((1 << DEPTH_BITS) - 1) as u64;
        (self.key() << KIND_BITS | kind as u64) << DEPTH_BITS | depth
    }
}

/// The task on whose track a lane is.
pub fn task_of(lane: Lane) -> Option<i32> {
    let key = lane >> DEPTH_BITS >> KIND_BITS;
    Some((key >> 2) as i32).filter(|&pid| Track::Task(pid).key() == key)
}

pub fn kind_is(lane: Lane, kind: LaneKind) -> bool {
    (lane >> DEPTH_BITS) % (1 << KIND_BITS) == kind as u64
}
