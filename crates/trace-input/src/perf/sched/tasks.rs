//! The threads of a perf.data, by the records of their births and names.

use std::ops::Index;

use rustc_hash::FxHashMap;
use trace_perf::{Profile, SideBandKind};

/// Tells apart the threads that had one id in turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId(usize);

#[derive(Debug, Clone)]
pub struct Task {
    pub tid: i32,
    pub process: Option<i32>,
    pub parent: Option<i32>,
    pub comm: String,
    /// Whether a record gave the name. It may say more than the scheduler's, as for a kworker.
    has_recorded_name: bool,
}

#[derive(Default)]
pub struct Tasks {
    tasks: Vec<Task>,
    current: FxHashMap<i32, TaskId>,
    /// In a container the records have other ids than the scheduler's events, and are of no use.
    is_in_container: bool,
}

impl Index<TaskId> for Tasks {
    type Output = Task;

    fn index(&self, id: TaskId) -> &Task {
        &self.tasks[id.0]
    }
}

impl Tasks {
    /// Takes in the records that come before the next sample.
    pub(super) fn follow(&mut self, profile: &mut Profile) {
        while let Some(record) = profile.next_side_band() {
            match &record.kind {
                _ if self.is_in_container => {}
                SideBandKind::Comm { pid, tid, name, .. } => {
                    let TaskId(index) = self.id(*tid, &[]);
                    let task = &mut self.tasks[index];
                    (task.process, task.comm, task.has_recorded_name) =
                        (Some(*pid), name.to_string(), true);
                }
                SideBandKind::Fork { pid, tid, ptid, .. } => {
                    let parent = self.id(*ptid, &[]);
                    let inherited = self[parent].clone();
                    self.add(Task {
                        tid: *tid,
                        process: Some(*pid),
                        parent: Some(*ptid),
                        ..inherited
                    });
                }
                _ => {}
            }
        }
    }

    /// Compares the ids that a sample and its fields give for the running thread.
    pub(super) fn check_ids(&mut self, in_sample: i32, in_fields: i32) {
        if in_sample >= 0 && in_sample != in_fields && !self.is_in_container {
            self.is_in_container = true;
            self.current.clear();
        }
    }

    /// `comm` is the thread's name in an event, or empty.
    pub(super) fn id(&mut self, tid: i32, comm: &[u8]) -> TaskId {
        let id = self.current.get(&tid).copied().unwrap_or_else(|| {
            self.add(Task {
                tid,
                process: None,
                parent: None,
                comm: format!(":{tid}"),
                has_recorded_name: false,
            })
        });
        let task = &mut self.tasks[id.0];
        if !task.has_recorded_name && !comm.is_empty() && task.comm.as_bytes() != comm {
            task.comm = String::from_utf8_lossy(comm).into_owned();
        }
        id
    }

    fn add(&mut self, task: Task) -> TaskId {
        let id = TaskId(self.tasks.len());
        self.current.insert(task.tid, id);
        self.tasks.push(task);
        id
    }
}
