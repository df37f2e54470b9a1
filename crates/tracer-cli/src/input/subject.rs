//! The flags by which every command selects times, CPUs and tasks.

use trace_input::request::{Moment, Select};

use crate::units::parse_nanos;

type CpuList = Vec<u32>;

/// All of them but `--pid`, which an answer also takes as the process to record.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct ScopeArgs {
    /// Keep these CPUs, such as 0,2-4
    #[arg(long, value_name = "LIST", value_parser = parse_cpus, help_heading = "Selection")]
    cpu: Vec<CpuList>,

    /// Keep the tasks with these names
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', help_heading = "Selection")]
    comm: Vec<String>,

    /// Start at this time, such as 18.5; +200ms counts from the first event
    #[arg(long, value_name = "TIME", value_parser = parse_moment, help_heading = "Selection")]
    since: Option<Moment>,

    /// End at this time, given like --since
    #[arg(long, value_name = "TIME", value_parser = parse_moment, help_heading = "Selection")]
    until: Option<Moment>,
}

#[derive(Debug, Clone, Default, clap::Args)]
pub struct SubjectArgs {
    /// Keep these tasks
    #[arg(long, value_name = "PID,...", value_delimiter = ',', help_heading = "Selection")]
    pid: Vec<i32>,

    #[command(flatten)]
    scope: ScopeArgs,
}

impl ScopeArgs {
    pub fn select(&self, pids: &[i32]) -> Select {
        let mut cpus = self.cpu.concat();
        cpus.sort_unstable();
        cpus.dedup();
        let (pids, comms) = (pids.to_vec(), self.comm.clone());
        Select { cpus, pids, comms, since: self.since, until: self.until, ..Select::default() }
    }
}

impl SubjectArgs {
    pub fn select(&self) -> Select {
        self.scope.select(&self.pid)
    }
}

fn parse_cpus(list: &str) -> Result<CpuList, &'static str> {
    let cpus = kernel_tables::cpus::parse_list(&list.replace(':', ","));
    cpus.filter(|cpus| !cpus.is_empty())
        .ok_or("expected CPU numbers and rising ranges, such as 0,2-4")
}

pub fn parse_moment(text: &str) -> Result<Moment, String> {
    let relative = text.strip_prefix('+');
    let text = relative.unwrap_or(text);
    let (nanoseconds, ticks) = match (parse_nanos(text), text.parse().ok()) {
        (Err(problem), None) => return Err(problem),
        (nanoseconds, ticks) => (nanoseconds.ok(), ticks),
    };
    Ok(Moment { from_first_event: relative.is_some(), nanoseconds, ticks })
}
