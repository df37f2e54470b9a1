//! The flags that choose samples by task, CPU, object and function.

use trace_input::perf::SampleFilter;
use trace_perf::Metadata;

use super::target::CpuList;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Only these processes
    #[arg(long, value_name = "PID,...", value_delimiter = ',')]
    pid: Vec<u32>,
    /// Only these threads
    #[arg(long, value_name = "TID,...", value_delimiter = ',')]
    tid: Vec<u32>,
    /// Only these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "LIST")]
    cpu: Option<CpuList>,
    /// Only tasks with these names
    #[arg(short, long, visible_alias = "comm", value_name = "NAME,...", value_delimiter = ',')]
    comms: Vec<String>,
    /// Only samples that hit these programs or libraries
    #[arg(short, long, visible_alias = "dso", value_name = "NAME,...", value_delimiter = ',')]
    dsos: Vec<String>,
    /// Only samples that hit these functions
    #[arg(short = 'S', long, value_name = "NAME,...", value_delimiter = ',')]
    symbols: Vec<String>,
}

impl FilterArgs {
    /// Refuses a filter that the file's samples cannot answer.
    pub fn for_file(&self, metadata: &Metadata) -> anyhow::Result<SampleFilter> {
        let filter = SampleFilter {
            pids: self.pid.clone(),
            tids: self.tid.clone(),
            cpus: self.cpu.clone().map(|list| list.0),
            comms: self.comms.clone(),
            dsos: self.dsos.clone(),
            symbols: self.symbols.clone(),
            ..SampleFilter::default()
        };
        filter.check(metadata)?;
        Ok(filter)
    }
}
