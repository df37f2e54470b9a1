//! What wrote a trace, and so what its numbers mean.
//!
//! The versions are those at which `instrumentation/events/sched.h` changed in lttng-modules.

use rustc_hash::FxHashMap;

use super::messages::parse_integer;

type Version = [u64; 3];

/// LTTng subtracts `MAX_RT_PRIO` from priorities.
const PRIORITY_OFFSET: u64 = 100;

/// `prev_state`, as Linux reports it from 4.14 on.
mod state {
    pub const UNINTERRUPTIBLE: u64 = 0x2;
    pub const DEAD: u64 = 0x10;
    pub const PARKED: u64 = 0x40;
    pub const IDLE: u64 = 0x80;
    pub const PREEMPTED: u64 = 0x100;
    /// The bits that have the same meaning in every kernel.
    pub const STABLE: u64 = 0x3f;
    /// In the scheduler's own flags, this makes an uninterruptible sleep idle.
    pub const NO_LOAD: u64 = 0x400;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    LttngKernel(Version),
    LttngUser,
    Perf,
    /// `tcmd export` writes LTTng's names and the kernel's values.
    Tcmd,
    Other,
}

pub struct Tracer {
    pub tool: Tool,
    kernel: Option<Version>,
    /// In the form that a trace.dat keeps it.
    pub uname: Option<String>,
}

impl Tracer {
    /// From the environment in the first message of a stream.
    pub fn new(stream_beginning: &str) -> Self {
        let entries = stream_beginning.lines().filter_map(|line| line.strip_prefix("      "));
        let environment: FxHashMap<_, _> =
            entries.filter_map(|line| line.split_once(": ")).collect();
        let first = |keys: &[&str]| keys.iter().find_map(|key| environment.get(key).copied());
        let number = |key| parse_integer(first(&[key])?.as_bytes());
        let tool = match first(&["converted_by", "tracer_name"]) {
            Some("tcmd") => Tool::Tcmd,
            Some("perf") => Tool::Perf,
            Some("lttng-ust") => Tool::LttngUser,
            Some("lttng-modules") => Tool::LttngKernel([
                number("tracer_major").unwrap_or(u64::MAX),
                number("tracer_minor").unwrap_or(0),
                number("tracer_patchlevel").unwrap_or(0),
            ]),
            _ => Tool::Other,
        };
        let release = first(&["kernel_release", "release"]);
        let uname = release.map(|release| {
            let host = first(&["hostname", "host"]).unwrap_or("unknown");
            format!("Linux {host} {release} {}", first(&["machine"]).unwrap_or("unknown"))
        });
        Self { tool, kernel: release.and_then(kernel_version), uname }
    }

    pub fn is_lttng(&self) -> bool {
        matches!(self.tool, Tool::LttngKernel(_) | Tool::LttngUser)
    }

    pub fn is_lttng_before(&self, version: Version) -> bool {
        matches!(self.tool, Tool::LttngKernel(own) if own < version)
    }

    /// What to add to the priorities of a `sched` event.
    pub fn priority_offset(&self, event: &str) -> u64 {
        let is_lowered = matches!(self.tool, Tool::LttngKernel(_))
            && !(event.starts_with("sched_wak") && self.is_lttng_before([2, 7, 1]));
        if is_lowered { PRIORITY_OFFSET } else { 0 }
    }

    /// Gives `prev_state` the meaning that it has in today's kernels.
    pub fn task_state(&self, recorded: u64) -> u64 {
        let is_old_kernel = match self.kernel {
            Some(kernel) => kernel < [4, 14, 0],
            None => self.is_lttng_before([2, 8, 0]),
        };
        // These went on recording the scheduler's own flags after the kernel had stopped.
        let has_own_flags = self.is_lttng_before([2, 9, 15])
            || self.is_lttng_before([2, 10, 12]) && !self.is_lttng_before([2, 10, 0]);
        let has_parking = self.kernel.is_some_and(|kernel| kernel >= [3, 9, 0]);
        match recorded {
            0 => 0,
            _ if recorded == state::UNINTERRUPTIBLE | state::NO_LOAD => state::IDLE,
            _ if recorded & state::STABLE != 0 => recorded & state::STABLE,
            0x40 if is_old_kernel => state::DEAD,
            0x200 if is_old_kernel && has_parking => state::PARKED,
            0x80 if has_own_flags => state::DEAD,
            state::PARKED | state::IDLE => recorded,
            // The mark of preemption is the bit above all others, wherever that was.
            _ => state::PREEMPTED,
        }
    }
}

/// `4.15.0` of `4.15.0-65-generic`.
fn kernel_version(release: &str) -> Option<Version> {
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(str::parse);
    Some([numbers.next()?.ok()?, numbers.next()?.ok()?, 0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_mean_the_same_from_any_kernel_and_tracer() {
        // The recorded values are those of include/linux/sched.h in each kernel.
        for (lttng, kernel, recorded, reported) in [
            ([2, 4, 0], "3.2.0", [0x200, 0x40, 0x82], [0x100, 0x10, 0x2]),
            ([2, 5, 0], "3.13.0", [0x400, 0x40, 0x200], [0x100, 0x10, 0x40]),
            ([2, 10, 8], "4.15.0", [0x1000, 0x80, 0x402], [0x100, 0x10, 0x80]),
            ([2, 13, 0], "4.9.0", [0x1000, 0x40, 0x402], [0x100, 0x10, 0x80]),
            ([2, 13, 0], "6.1.0", [0x100, 0x40, 0x80], [0x100, 0x40, 0x80]),
        ] {
            let tracer = Tracer {
                tool: Tool::LttngKernel(lttng),
                kernel: kernel_version(kernel),
                uname: None,
            };
            assert_eq!(recorded.map(|state| tracer.task_state(state)), reported, "{kernel}");
        }
    }
}
