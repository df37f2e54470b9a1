//! Keeps tcmd's threads off the CPUs that it measures.

use std::fs;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

/// A program pins its threads as it starts, so look often at first.
const FIRST_PERIOD: Duration = Duration::from_millis(20);
const LAST_PERIOD: Duration = Duration::from_secs(1);
/// The most processes of a command that are looked at.
const MOST_PROCESSES: usize = 64;

/// While it lives, tcmd's threads run on the chosen CPUs.
#[derive(Debug)]
pub(super) struct Housekeeper {
    stop: Option<Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

/// Gives the first of `cpus` that is not online.
pub fn check_cpus(cpus: &[u32]) -> Result<(), u32> {
    let online = fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_default();
    let Some(online) = kernel_tables::cpus::parse_list(online.trim()) else { return Ok(()) };
    cpus.iter().find(|cpu| !online.contains(cpu)).map_or(Ok(()), |&cpu| Err(cpu))
}

impl Housekeeper {
    /// Without `chosen` CPUs, it takes those to which no thread of `process` is confined.
    pub(super) fn start(process: Option<u32>, chosen: &[u32]) -> Option<Self> {
        let allowed = cpus_of(0)?;
        if !chosen.is_empty() {
            move_to(chosen);
        }
        let process = process.filter(|_| chosen.is_empty());
        let (stop, stopped) = mpsc::channel::<()>();
        let run = move || {
            let (mut period, mut current) = (FIRST_PERIOD, allowed.clone());
            while stopped.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                period = (period + period / 8).min(LAST_PERIOD);
                let free = process.map(|process| free_cpus(process, &allowed));
                if let Some(free) = free.filter(|free| !free.is_empty() && *free != current) {
                    move_to(&free);
                    current = free;
                }
            }
            move_to(&allowed);
        };
        let thread = thread::Builder::new().name("tcmd-affinity".to_owned()).spawn(run).ok()?;
        Some(Self { stop: Some(stop), thread: Some(thread) })
    }
}

impl Drop for Housekeeper {
    fn drop(&mut self) {
        self.stop = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// Those of `allowed` to which no thread of `process` or of its children is confined.
fn free_cpus(process: u32, allowed: &[u32]) -> Vec<u32> {
    let (mut free, mut processes) = (allowed.to_vec(), vec![process.to_string()]);
    for _ in 0..MOST_PROCESSES {
        let Some(process) = processes.pop() else { break };
        for thread in threads_of(&process) {
            let children = fs::read_to_string(format!("/proc/{process}/task/{thread}/children"));
            processes.extend(children.unwrap_or_default().split_whitespace().map(str::to_owned));
            let confined =
                cpus_of(thread).filter(|own| allowed.iter().any(|cpu| !own.contains(cpu)));
            free.retain(|cpu| confined.as_ref().is_none_or(|own| !own.contains(cpu)));
        }
    }
    free
}

pub fn threads_of(process: &str) -> impl Iterator<Item = i32> + use<> {
    let entries = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn cpus_of(thread: i32) -> Option<Vec<u32>> {
    let set = sched_getaffinity(Pid::from_raw(thread)).ok()?;
    Some(
        (0..CpuSet::count())
            .filter(|&cpu| set.is_set(cpu) == Ok(true))
            .map(|cpu| cpu as u32)
            .collect(),
    )
}

/// Threads that start later inherit it. One that has ended meanwhile needs no moving.
fn move_to(cpus: &[u32]) {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|&cpu| _ = set.set(cpu as usize));
    threads_of("self").for_each(|thread| _ = sched_setaffinity(Pid::from_raw(thread), &set));
}
