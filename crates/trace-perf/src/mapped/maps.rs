//! Opens the `/tmp/perf-PID.map` of each process that generates code, in that process's own `/tmp`.

use std::fmt::Write;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use nix::unistd::{SysconfVar, sysconf};
use rustc_hash::FxHashMap;

use super::roots::Roots;
use crate::host;
use crate::symbols::jit::{self, START_MARK};

/// For how many rounds after a process has mapped memory for code its map is looked for.
const TRIES: u32 = 40;
const MOST_HELD: usize = 128;
const LARGEST_MAP: u64 = 256 << 20;

struct Process {
    root: Option<usize>,
    /// As the process knows it.
    own_pid: u32,
    user: Option<u32>,
    started: SystemTime,
    is_new: bool,
    tries: u32,
    /// With its length at the start of the recording.
    map: Option<(File, u64)>,
}

#[derive(Default)]
pub(super) struct PerfMaps {
    processes: FxHashMap<i32, Process>,
    /// The processes whose map is being looked for.
    awaited: Vec<i32>,
    held: usize,
}

impl PerfMaps {
    pub(super) fn expect(&mut self, pid: i32, root: Option<usize>, is_new: bool) {
        let process = self.processes.entry(pid).or_insert_with(|| Process {
            root,
            own_pid: host::status(pid, "NSpid:").unwrap_or(pid.cast_unsigned()),
            user: host::status(pid, "Uid:"),
            started: SystemTime::now() - age_of(pid).unwrap_or_default(),
            is_new,
            tries: 0,
            map: None,
        });
        if process.map.is_none() && std::mem::replace(&mut process.tries, TRIES) == 0 {
            self.awaited.push(pid);
        }
    }

    pub(super) fn look(&mut self, roots: &Roots) {
        self.awaited.retain(|pid| {
            let Some(process) = self.processes.get_mut(pid) else { return false };
            if let Some(file) = (self.held < MOST_HELD).then(|| process.open(roots)).flatten() {
                let is_old = !process.is_new && process.tries == TRIES;
                let length = file.metadata().map_or(0, |it| if is_old { it.len() } else { 0 });
                process.map = Some((file, length));
                self.held += 1;
            }
            process.tries -= 1;
            process.map.is_none() && process.tries > 0
        });
    }

    /// The map's lines. `None` leaves it to the reader, since some runtimes write theirs on request.
    pub(super) fn text(&self, pid: i32, roots: &Roots) -> Option<String> {
        let process = self.processes.get(&pid)?;
        let late = process.map.is_none().then(|| Some((process.open(roots)?, 0))).flatten();
        let Some((file, old_length)) = process.map.as_ref().or(late.as_ref()) else {
            let is_here = process.root.is_none_or(|root| root == Roots::OWN)
                && process.own_pid == pid.cast_unsigned()
                && roots.open(Roots::OWN, &jit::map_path(pid)).is_none();
            return (!is_here).then(String::new);
        };
        let mut bytes = Vec::new();
        File::open(super::roots::path_of(file))
            .ok()?
            .take(LARGEST_MAP)
            .read_to_end(&mut bytes)
            .ok()?;
        let (mut text, mut read, mut has_started) = (String::new(), 0, false);
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            read += line.len() as u64;
            if read > *old_length && !std::mem::replace(&mut has_started, true) {
                let _ = writeln!(text, "{START_MARK}");
            }
            let line = String::from_utf8_lossy(line.trim_ascii_end());
            if jit::parse_line(&line).is_some() {
                let _ = writeln!(text, "{line}");
            }
        }
        Some(if has_started { text } else { text + START_MARK })
    }
}

impl Process {
    /// A map that is older than the process, or a stranger's, is that of another with the same pid.
    fn open(&self, roots: &Roots) -> Option<File> {
        /// Covers the coarse clock of file times, and a process that ended before it was asked.
        const SLACK: Duration = Duration::from_secs(2);
        let file = roots.open(self.root.unwrap_or(Roots::OWN), &jit::map_path(self.own_pid))?;
        let about = file.metadata().ok()?;
        let is_own = about.uid() == 0 || self.user.is_none_or(|user| user == about.uid());
        (is_own && about.modified().ok()? + SLACK >= self.started).then_some(file)
    }
}

fn age_of(pid: i32) -> Option<Duration> {
    const START_TIME: usize = 19;
    let stat = host::read(format!("/proc/{pid}/stat"))?;
    let ticks: f64 = stat.rsplit_once(") ")?.1.split(' ').nth(START_TIME)?.parse().ok()?;
    let uptime: f64 = host::read("/proc/uptime")?.split(' ').next()?.parse().ok()?;
    Duration::try_from_secs_f64(uptime - ticks / sysconf(SysconfVar::CLK_TCK).ok()?? as f64).ok()
}
