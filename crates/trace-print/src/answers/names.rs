//! What an answer says of a task.

use trace_analysis::Threads;
use trace_analysis::scheduler::{Rhythm, Scheduler};

use crate::safe::printable;
use crate::words;

pub struct TaskNames<'a> {
    threads: &'a Threads,
    scheduler: &'a Scheduler,
}

impl<'a> TaskNames<'a> {
    pub fn new(threads: &'a Threads, scheduler: &'a Scheduler) -> Self {
        Self { threads, scheduler }
    }

    pub fn comm(&self, pid: i32) -> String {
        self.threads.name(pid).into_owned()
    }

    /// `hog-83`, or `bash-84 (later df)`.
    pub fn task(&self, pid: i32) -> String {
        let task = words::task(&self.threads.name(pid), pid);
        match self.threads.later_name(pid) {
            Some(later) => format!("{task} (later {})", printable(&later)),
            None => task,
        }
    }

    pub fn rhythm(&self, pid: i32) -> Option<Rhythm> {
        self.scheduler.task(pid)?.rhythm()
    }
}
