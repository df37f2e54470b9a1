//! The events that only the search for a root cause needs: timers, faults, disks and noise.

use trace_format::format::{EventFormat, Field};

use super::rule::SOFTIRQS;
use crate::observation::{Context, DiskRequest, Interference, What};

pub(super) enum CauseRule {
    TimerStart { timer: Field, expires: Field },
    TimerExpiry { timer: Field, now: Field, function: Option<Field> },
    TimerExit,
    SoftIrqRaise { vector: Field },
    PageFault { ip: Field },
    Disk { is_complete: bool, device: Field, sector: Field },
    WorkStart { function: Field },
    WorkEnd,
    Interference { source: Context, name: Option<Field>, start: Field, duration: Field },
}

impl CauseRule {
    pub(super) fn of(format: &EventFormat) -> Option<Self> {
        let field = |name: &str| format.field(name).cloned();
        let disk = |is_complete| {
            Some(Self::Disk { is_complete, device: field("dev")?, sector: field("sector")? })
        };
        let noise = |source, name| {
            let (start, duration) = (field("start")?, field("duration")?);
            Some(Self::Interference { source, name: field(name), start, duration })
        };
        Some(match (format.system(), format.name()) {
            ("timer", "hrtimer_start") => {
                Self::TimerStart { timer: field("hrtimer")?, expires: field("expires")? }
            }
            ("timer", "hrtimer_expire_entry") => Self::TimerExpiry {
                timer: field("hrtimer")?,
                now: field("now")?,
                function: field("function"),
            },
            ("timer", "hrtimer_expire_exit") => Self::TimerExit,
            ("irq", "softirq_raise") => Self::SoftIrqRaise { vector: field("vec")? },
            ("exceptions", "page_fault_user") => Self::PageFault { ip: field("ip")? },
            ("block", "block_rq_issue") => disk(false)?,
            ("block", "block_rq_complete") => disk(true)?,
            ("workqueue", "workqueue_execute_start") => {
                Self::WorkStart { function: field("function")? }
            }
            ("workqueue", "workqueue_execute_end") => Self::WorkEnd,
            ("osnoise", "nmi_noise") => noise(Context::Nmi, "")?,
            ("osnoise", "irq_noise") => noise(Context::HardIrq, "desc")?,
            ("osnoise", "softirq_noise") => noise(Context::SoftIrq, "vector")?,
            ("osnoise", "thread_noise") => noise(Context::Task, "comm")?,
            _ => return None,
        })
    }

    /// `None` for a record that is too short for its fields.
    pub(super) fn apply<'a>(&self, data: &'a [u8]) -> Option<What<'a>> {
        let number = |field: &Field| field.u64(data);
        let softirq = |vector: &Field| SOFTIRQS.get(number(vector)? as usize).copied();
        Some(match self {
            Self::TimerStart { timer, expires } => {
                What::TimerStart { timer: number(timer)?, expires: number(expires)?.cast_signed() }
            }
            Self::TimerExpiry { timer, now, function } => What::TimerExpiry {
                timer: number(timer)?,
                now: number(now)?.cast_signed(),
                function: function.as_ref().and_then(number).unwrap_or(0),
            },
            Self::TimerExit => What::TimerExit,
            Self::SoftIrqRaise { vector } if softirq(vector)? == "NET_RX" => What::PacketQueued,
            Self::SoftIrqRaise { .. } => What::Other,
            Self::PageFault { ip } => What::PageFault(number(ip).unwrap_or(0)),
            Self::Disk { is_complete, device, sector } => {
                let request =
                    DiskRequest { device: number(device)? as u32, sector: number(sector)? };
                if *is_complete { What::DiskComplete(request) } else { What::DiskIssue(request) }
            }
            Self::WorkStart { function } => What::Work(Some(number(function)?)),
            Self::WorkEnd => What::Work(None),
            Self::Interference { source, name, start, duration } => {
                What::Interference(Interference {
                    source: *source,
                    name: match (source, name) {
                        (Context::SoftIrq, Some(vector)) => softirq(vector)?.as_bytes(),
                        (_, Some(name)) => name.bytes(data)?,
                        (_, None) => b"NMI",
                    },
                    start: number(start)?,
                    duration_ns: number(duration)?,
                })
            }
        })
    }
}
