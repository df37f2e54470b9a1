//! Which tasks and CPUs are watched.

use crate::error::{Error, Result};
use crate::host;

/// The tasks and CPUs to watch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// A process that is held before `exec`. Its events start by themselves when it goes on.
    Command(u32),
    /// All threads of running processes.
    Processes(Vec<u32>),
    /// Single running threads.
    Threads(Vec<u32>),
    /// Everything on every CPU.
    System,
    /// Everything on some CPUs.
    Cpus(Vec<u32>),
}

impl Scope {
    pub(super) fn is_by_cpu(&self) -> bool {
        matches!(self, Self::System | Self::Cpus(_))
    }

    /// The threads to open events on; a single `None` for all.
    pub(super) fn threads(&self) -> Result<Vec<Option<u32>>> {
        let mut threads = Vec::new();
        match self {
            Self::Command(pid) => threads.push(*pid),
            Self::Processes(ids) | Self::Threads(ids) => {
                for &id in ids {
                    let siblings = host::ids_in(format!("/proc/{id}/task"));
                    if siblings.is_empty() {
                        return Err(Error::NoProcess(id));
                    }
                    threads.extend(if matches!(self, Self::Threads(_)) {
                        vec![id]
                    } else {
                        siblings
                    });
                }
            }
            Self::System | Self::Cpus(_) => return Ok(vec![None]),
        }
        threads.sort_unstable();
        threads.dedup();
        Ok(threads.into_iter().map(Some).collect())
    }

    pub(super) fn cpus(&self) -> Result<Vec<u32>> {
        let online = online_cpus();
        let Self::Cpus(wanted) = self else { return Ok(online) };
        match wanted.iter().find(|cpu| !online.contains(cpu)) {
            Some(&cpu) => Err(Error::NoCpu { cpu, online: cpu_file("online").unwrap_or_default() }),
            None => Ok(online.into_iter().filter(|cpu| wanted.contains(cpu)).collect()),
        }
    }
}

/// Notices the CPUs that run without events, which are opened only on those online at the start.
pub(super) struct Hotplug {
    scope: Scope,
    covered: Vec<u32>,
    missed: Vec<u32>,
}

impl Hotplug {
    pub(super) fn new(scope: &Scope) -> Self {
        Self { scope: scope.clone(), covered: online_cpus(), missed: Vec::new() }
    }

    /// The CPUs that have come online since the last call.
    pub(super) fn poll(&mut self) -> &[u32] {
        let (mut online, known) = (online_cpus(), self.missed.len());
        if let Scope::Cpus(wanted) = &self.scope {
            online.retain(|cpu| wanted.contains(cpu));
        }
        // A CPU's own events end for good when it goes offline. A task's go on when it is back.
        if self.scope.is_by_cpu() {
            self.covered.retain(|cpu| online.binary_search(cpu).is_ok());
        }
        online.retain(|cpu| self.covered.binary_search(cpu).is_err() && !self.missed.contains(cpu));
        self.missed.extend(online);
        &self.missed[known..]
    }

    pub(super) fn missed(&self) -> &[u32] {
        &self.missed
    }
}

fn cpu_file(name: &str) -> Option<String> {
    host::read(format!("/sys/devices/system/cpu/{name}"))
}

pub(super) fn online_cpus() -> Vec<u32> {
    let counted = || {
        (0..std::thread::available_parallelism().map_or(1, |count| count.get() as u32)).collect()
    };
    cpu_file("online").and_then(|list| parse_cpu_list(&list)).unwrap_or_else(counted)
}

/// One more than the highest number that a CPU can have.
pub(super) fn possible_cpus() -> u32 {
    let cpus =
        cpu_file("possible").and_then(|list| parse_cpu_list(&list)).unwrap_or_else(online_cpus);
    cpus.last().map_or(1, |last| last + 1)
}

/// Reads a list such as `0,2-5`.
pub fn parse_cpu_list(list: &str) -> Option<Vec<u32>> {
    kernel_tables::cpus::parse_list(list)
}
