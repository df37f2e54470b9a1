//! The events that tell why threads wait: for a CPU, for each other, and for locks.

use trace_perf::EventSpec;
use tracefs::Tracefs;

use super::Events;
use crate::{Error, Result};

const SWITCH: &str = "sched:sched_switch";
const WAKING: &str = "sched:sched_waking";
const BIRTH: &str = "sched:sched_wakeup_new";

impl Events {
    /// Adds each thread's stack and time off its CPU, and the events that say who woke it.
    pub fn add_off_cpu(&mut self) -> Result<()> {
        if let Some(own) =
            self.specs.iter().find(|spec| [SWITCH, WAKING, BIRTH].contains(&&*spec.name))
        {
            return Err(Error::Invalid(format!(
                "{} is recorded for all tasks, to follow the waits\n  leave it out of -e",
                own.name
            )));
        }
        self.specs.push(EventSpec::off_cpu());
        self.add_as(BIRTH, |spec| spec.for_all_tasks(false))?;
        self.add_switches()?;
        self.add_wakers()
    }

    /// Adds the events of `perf sched record`.
    pub fn add_scheduler(&mut self) -> Result<()> {
        let always = [
            SWITCH,
            "sched:sched_stat_runtime",
            "sched:sched_process_fork",
            BIRTH,
            "sched:sched_migrate_task",
            WAKING,
        ];
        let with_schedstats =
            ["sched:sched_stat_wait", "sched:sched_stat_sleep", "sched:sched_stat_iowait"];
        for name in always.into_iter().chain(offered(&with_schedstats)?) {
            if !self.specs.iter().any(|spec| spec.name == name) {
                self.add_as(name, EventSpec::at_every_hit)?;
            }
        }
        Ok(())
    }

    /// Adds the calls of `futex`, and with `of_running_tasks` those under way at the start. False if the kernel has no events for them.
    pub fn add_futexes(&mut self, of_running_tasks: bool) -> Result<bool> {
        // A 32-bit kernel has two calls.
        let entries = offered(&["syscalls:sys_enter_futex", "syscalls:sys_enter_futex_time32"])?;
        entries
            .iter()
            .try_for_each(|entry| self.add_pair(entry, &entry.replace("_enter_", "_exit_")))?;
        if of_running_tasks && !entries.is_empty() {
            self.specs.push(EventSpec::futex_waiters());
        }
        Ok(!entries.is_empty())
    }

    /// Adds the waits for the kernel's locks. False if it has no events for them.
    pub fn add_kernel_locks(&mut self) -> Result<bool> {
        let Some(begin) = offered(&["lock:contention_begin"])?.pop() else { return Ok(false) };
        self.add_pair(begin, "lock:contention_end")?;
        self.add_wakers()?;
        Ok(true)
    }

    /// They name every task, and tell the time while the watched ones do nothing.
    pub fn add_switches(&mut self) -> Result<()> {
        self.add_as(SWITCH, |spec| spec.for_all_tasks(false))
    }

    /// A waker may be any task or interrupt.
    fn add_wakers(&mut self) -> Result<()> {
        self.add_as(WAKING, |spec| spec.for_all_tasks(true))
    }

    fn add_pair(&mut self, begin: &str, end: &str) -> Result<()> {
        self.add_as(begin, EventSpec::at_every_hit)?;
        self.add_as(end, |mut spec| {
            spec.call_graph = Some(None);
            spec.at_every_hit()
        })
    }

    fn add_as(&mut self, name: &str, change: impl Fn(EventSpec) -> EventSpec) -> Result<()> {
        self.add(name)?;
        let added = self.specs.pop().map(change);
        self.specs.extend(added);
        Ok(())
    }
}

/// Those of the tracepoints that the kernel has.
fn offered<'a>(names: &[&'a str]) -> Result<Vec<&'a str>> {
    let tracefs = Tracefs::locate()?;
    let mut found = Vec::new();
    for &name in names {
        found.extend((!tracefs.find_events(name)?.is_empty()).then_some(name));
    }
    Ok(found)
}
