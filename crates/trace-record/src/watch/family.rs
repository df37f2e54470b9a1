//! Which threads are watched, and which are tcmd's own.

use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use trace_analysis::questions::{LatencyKind, Measure};
use trace_analysis::subject::Subject;

use super::Watch;
use super::alarms::Alarm;
use crate::causes::threads_of;

/// Threads that have ended are forgotten after so many more forks.
const FORKS_PER_PURGE: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// The command or the process, or what they started.
    Watched,
    /// tcmd, or what it started for an incident.
    Own,
}

pub struct Family {
    roles: FxHashMap<i32, Role>,
    /// Those that had ended at the last purge.
    ended: FxHashSet<i32>,
    /// Whether only the watched threads' breaches count.
    is_subject: bool,
    /// Whether a breach holds up a CPU, whichever thread begins or ends it.
    are_sections: bool,
    /// Whether /proc numbers threads as the trace does.
    proc_agrees: bool,
    pub forks: u64,
}

impl Family {
    pub fn new(watch: &Watch, measure: &Measure, command: Option<u32>) -> Self {
        let watched = watch.threads.iter().copied().chain(command.map(u32::cast_signed));
        let proc_agrees = crate::task_names::proc_agrees();
        let own = threads_of("self").filter(|_| proc_agrees).map(|thread| (thread, Role::Own));
        Self {
            roles: own.chain(watched.map(|thread| (thread, Role::Watched))).collect(),
            ended: FxHashSet::default(),
            is_subject: !watch.threads.is_empty() || watch.includes_command && command.is_some(),
            are_sections: matches!(
                measure,
                Measure::Latency(
                    LatencyKind::Irqsoff | LatencyKind::Preemptoff | LatencyKind::Hwlat
                )
            ),
            proc_agrees,
            forks: 0,
        }
    }

    pub fn fork(&mut self, parent: i32, child: i32) {
        self.ended.remove(&child);
        match self.roles.get(&parent) {
            Some(&role) => self.roles.insert(child, role),
            None => self.roles.remove(&child),
        };
        self.forks += 1;
        if self.forks.is_multiple_of(FORKS_PER_PURGE) && self.proc_agrees {
            self.roles.retain(|thread, _| !self.ended.contains(thread));
            let has_ended = |thread: &i32| !Path::new(&format!("/proc/{thread}")).exists();
            self.ended = self.roles.keys().copied().filter(has_ended).collect();
        }
    }

    /// Adds the threads of the known processes, whose forks may have gone unseen.
    pub fn refresh(&mut self) {
        let mut done = FxHashSet::default();
        for (thread, role) in self.roles.clone().into_iter().filter(|_| self.proc_agrees) {
            if !done.contains(&thread) {
                for sibling in threads_of(&thread.to_string()) {
                    self.roles.insert(sibling, role);
                    done.insert(sibling);
                }
            }
        }
    }

    pub fn is_watched(&self, thread: i32) -> bool {
        self.roles.get(&thread) == Some(&Role::Watched)
    }

    /// Whether it is tcmd that waited. Each incident would otherwise cause the next.
    pub fn is_own_wait(&self, thread: i32) -> bool {
        !self.are_sections && self.roles.get(&thread) == Some(&Role::Own)
    }

    /// Whether an alarm may be for a breach that counts.
    pub fn cares_for(&self, alarm: &Alarm) -> bool {
        let is_excluded =
            self.is_own_wait(alarm.pid) || self.is_subject && !self.is_watched(alarm.pid);
        alarm.in_interrupt || self.are_sections || !is_excluded
    }

    pub fn subject(&self) -> Subject {
        let watched = self.roles.keys().copied().filter(|&thread| self.is_watched(thread));
        // No thread has this id, and it keeps a family that has ended from meaning everyone.
        let nobody = i32::MAX;
        if self.is_subject { Subject::of(watched.chain([nobody])) } else { Subject::default() }
    }
}
