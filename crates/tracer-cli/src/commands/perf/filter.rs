//! Chooses samples by task, CPU, object and function.

use trace_perf::Sample;

use super::target::CpuList;

#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Only these processes
    #[arg(long, value_name = "PID,...", value_delimiter = ',')]
    pub pid: Vec<u32>,
    /// Only these threads
    #[arg(long, value_name = "TID,...", value_delimiter = ',')]
    pub tid: Vec<u32>,
    /// Only these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "LIST")]
    pub cpu: Option<CpuList>,
    /// Only tasks with these names
    #[arg(short, long, visible_alias = "comm", value_name = "NAME,...", value_delimiter = ',')]
    pub comms: Vec<String>,
    /// Only samples that hit these programs or libraries
    #[arg(short, long, visible_alias = "dso", value_name = "NAME,...", value_delimiter = ',')]
    pub dsos: Vec<String>,
    /// Only samples that hit these functions
    #[arg(short = 'S', long, value_name = "NAME,...", value_delimiter = ',')]
    pub symbols: Vec<String>,
}

impl FilterArgs {
    /// Refuses a filter that the file's samples cannot answer.
    pub fn check(&self, metadata: &trace_perf::Metadata) -> anyhow::Result<()> {
        let has_cpus = metadata.events.iter().any(trace_perf::Event::has_cpus);
        anyhow::ensure!(
            self.cpu.is_none() || has_cpus,
            "the samples do not say on which CPU they hit\n  record with -a or --sample-cpu"
        );
        Ok(())
    }

    pub fn accepts_task(&self, pid: i32, tid: i32, cpu: Option<u32>, comm: &str) -> bool {
        allows(&self.pid, |&wanted| wanted.cast_signed() == pid)
            && allows(&self.tid, |&wanted| wanted.cast_signed() == tid)
            && self.cpu.as_ref().is_none_or(|list| cpu.is_some_and(|cpu| list.0.contains(&cpu)))
            && allows(&self.comms, |name| name == comm)
    }

    pub fn accepts(&self, sample: &Sample<'_>) -> bool {
        let site = &sample.frame.site;
        self.accepts_task(sample.pid, sample.tid, sample.cpu, sample.comm)
            && allows(&self.dsos, |name| name == site.object_name() || **name == *site.object)
            && allows(&self.symbols, |name| site.symbol.as_deref() == Some(name))
    }
}

/// An empty list allows everything.
fn allows<T>(list: &[T], matches: impl FnMut(&T) -> bool) -> bool {
    list.is_empty() || list.iter().any(matches)
}
