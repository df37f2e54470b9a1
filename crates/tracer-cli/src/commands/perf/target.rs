//! The flags that say which tasks are watched, and for how long.

use std::ffi::OsString;
use std::str::FromStr;
use std::time::Duration;

use trace_perf::Scope;
use trace_record::perf::Target;

use crate::units::parse_duration;

/// CPUs, typed as `0,2-3`.
#[derive(Debug, Clone)]
pub struct CpuList(pub Vec<u32>);

impl FromStr for CpuList {
    type Err = &'static str;

    fn from_str(list: &str) -> Result<Self, Self::Err> {
        trace_perf::parse_cpu_list(&list.replace(':', ","))
            .map(Self)
            .ok_or("expected CPU numbers, such as 0,2-3")
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Target")]
pub struct TargetArgs {
    /// Watch every CPU (the default without a command)
    #[arg(short, long)]
    pub all_cpus: bool,
    /// Watch everything on these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "LIST")]
    pub cpu: Option<CpuList>,
    /// Watch these running processes
    #[arg(short, long, value_name = "PID,...", value_delimiter = ',', conflicts_with_all = ["all_cpus", "cpu", "tid"])]
    pub pid: Vec<u32>,
    /// Watch these running threads
    #[arg(short, long, value_name = "TID,...", value_delimiter = ',', conflicts_with_all = ["all_cpus", "cpu"])]
    pub tid: Vec<u32>,
    /// Stop after this long, such as 10 or 500ms
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// The command to watch, with its children. With -a, -C, -p or -t it only sets the time
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

impl TargetArgs {
    pub fn target(&self) -> Target {
        let scope = match &self.cpu {
            _ if !self.pid.is_empty() => Some(Scope::Processes(self.pid.clone())),
            _ if !self.tid.is_empty() => Some(Scope::Threads(self.tid.clone())),
            Some(cpus) => Some(Scope::Cpus(cpus.0.clone())),
            None => self.all_cpus.then_some(Scope::System),
        };
        Target { scope, command: self.command.clone(), duration: self.duration }
    }
}
