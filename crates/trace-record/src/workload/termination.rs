//! Ends a command together with the processes that it started.

use std::fs;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;

/// A terminal sends Ctrl-C to the command too, which may be saying its last words.
const OWN_ACCORD: Duration = Duration::from_millis(200);
const AFTER_SIGTERM: Duration = Duration::from_secs(2);

/// A process, told from a later one with its id by its start time.
#[derive(Clone, Copy)]
struct Process {
    pid: Pid,
    parent: Pid,
    started: u64,
}

impl Process {
    /// `None` if it has ended.
    fn read(pid: Pid) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').take(20).collect();
        let [state, parent, .., threads, _, started] = fields[..] else { return None };
        // A process whose first thread alone has ended also shows as a zombie.
        if state == "Z" && threads == "1" {
            return None;
        }
        Some(Self {
            pid,
            parent: Pid::from_raw(parent.parse().ok()?),
            started: started.parse().ok()?,
        })
    }

    fn is_alive(&self) -> bool {
        Self::read(self.pid).is_some_and(|now| now.started == self.started)
    }
}

pub fn kill_and_reap(child: Pid) {
    let _ = kill(child, Signal::SIGKILL);
    let _ = waitpid(child, None);
}

/// Asks `child` and its descendants to end, and kills those that do not.
pub fn end_family(child: Pid, was_interrupted: bool) {
    let mut family = with_descendants(Process::read(child).into_iter().collect());
    if was_interrupted {
        wait_for(&mut family, OWN_ACCORD);
    }
    for (signal, patience) in [(Signal::SIGTERM, AFTER_SIGTERM), (Signal::SIGKILL, OWN_ACCORD)] {
        family = with_descendants(family);
        for process in &family {
            let _ = kill(process.pid, signal);
        }
        wait_for(&mut family, patience);
    }
    kill_and_reap(child);
}

fn with_descendants(mut family: Vec<Process>) -> Vec<Process> {
    if family.is_empty() {
        return family;
    }
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mut others: Vec<_> = pids.map(Pid::from_raw).filter_map(Process::read).collect();
    others.retain(|other| family.iter().all(|member| member.pid != other.pid));
    let mut next = 0;
    while let Some(parent) = family.get(next).map(|member| member.pid) {
        family.extend(others.extract_if(.., |other| other.parent == parent));
        next += 1;
    }
    family
}

fn wait_for(family: &mut Vec<Process>, patience: Duration) {
    let start = Instant::now();
    loop {
        family.retain(Process::is_alive);
        if family.is_empty() || start.elapsed() >= patience {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
