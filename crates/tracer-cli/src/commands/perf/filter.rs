//! The flags that choose samples by time, task, CPU, object and function.

use std::path::Path;

use trace_input::perf::{SampleFilter, TimeSpans, sample_times};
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
    /// Only this time: START,END in seconds, or shares such as 10%/2 (the second tenth) and 0%-10%
    #[arg(long, value_name = "SPAN")]
    time: Option<TimeSpans>,
}

impl FilterArgs {
    /// Whether `--time` was given in seconds.
    pub fn has_clock_times(&self) -> bool {
        matches!(self.time, Some(TimeSpans::Times(_)))
    }

    /// Refuses a filter that the file's samples cannot answer.
    pub fn for_file(&self, metadata: &Metadata) -> anyhow::Result<SampleFilter> {
        self.build(None, metadata)
    }

    /// As [`Self::for_file`]. The file is read again if `--time` needs times that it does not state.
    pub fn for_input(&self, path: &Path, metadata: &Metadata) -> anyhow::Result<SampleFilter> {
        self.build(Some(path), metadata)
    }

    fn build(&self, path: Option<&Path>, metadata: &Metadata) -> anyhow::Result<SampleFilter> {
        let spans = self.time.as_ref().map(|time| time.resolve(|| sample_times(metadata, path)));
        let filter = SampleFilter {
            spans: spans.transpose()?.unwrap_or_default(),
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
