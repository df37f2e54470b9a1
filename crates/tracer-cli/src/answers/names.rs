//! The names of a trace's tasks.

use rustc_hash::FxHashMap;
use trace_analysis::scheduler::{Rhythm, Scheduler};
use trace_format::Metadata;

use super::words;

/// The file's table of names is lossy, so the scheduler's events fill its holes.
pub struct TaskNames<'a> {
    metadata: Option<&'a Metadata>,
    scheduler: &'a Scheduler,
    others: FxHashMap<i32, String>,
}

impl<'a> TaskNames<'a> {
    pub fn new(metadata: Option<&'a Metadata>, scheduler: &'a Scheduler) -> Self {
        Self { metadata, scheduler, others: FxHashMap::default() }
    }

    pub fn with(self, others: FxHashMap<i32, String>) -> Self {
        Self { others, ..self }
    }

    pub fn comm(&self, pid: i32) -> String {
        let listed = self
            .metadata
            .and_then(|metadata| metadata.task_name(pid))
            .filter(|name| *name != "<...>");
        let listed = listed.or(self.others.get(&pid).map(String::as_str)).map(str::to_owned);
        let scheduled = || Some(self.scheduler.task(pid)?.comm()?.into_owned());
        listed
            .or_else(scheduled)
            .unwrap_or_else(|| if pid == 0 { "<idle>" } else { "<...>" }.to_owned())
    }

    /// `hog-83`
    pub fn task(&self, pid: i32) -> String {
        words::task(&self.comm(pid), pid)
    }

    pub fn rhythm(&self, pid: i32) -> Option<Rhythm> {
        self.scheduler.task(pid)?.rhythm()
    }
}
