//! Chooses samples by task, CPU, object and function.

use trace_perf::{Event, Metadata, Sample};

use super::Error;

/// A sample has to pass every list that is not empty.
#[derive(Debug, Clone, Default)]
pub struct SampleFilter {
    pub pids: Vec<u32>,
    pub tids: Vec<u32>,
    pub cpus: Option<Vec<u32>>,
    pub comms: Vec<String>,
    pub dsos: Vec<String>,
    pub symbols: Vec<String>,
}

impl SampleFilter {
    /// Refuses a filter that the file's samples cannot answer.
    pub fn check(&self, metadata: &Metadata) -> Result<(), Error> {
        let has_cpus = metadata.events.iter().any(Event::has_cpus);
        if self.cpus.is_none() || has_cpus { Ok(()) } else { Err(Error::NoCpus) }
    }

    pub fn accepts_task(&self, pid: i32, tid: i32, cpu: Option<u32>, comm: &str) -> bool {
        allows(&self.pids, |&wanted| wanted.cast_signed() == pid)
            && allows(&self.tids, |&wanted| wanted.cast_signed() == tid)
            && self.cpus.as_ref().is_none_or(|list| cpu.is_some_and(|cpu| list.contains(&cpu)))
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
