//! The samples of waits, which the recorder completes or makes itself.

mod futex_waiters;
mod off_cpu;
mod sleepers;

use linux_perf_event_reader::AttrFlags;

use super::scope::Scope;
use super::setup::{CallGraph, Rate};
use super::spec::EventSpec;
use crate::metadata::Metadata;
use crate::record::Layouts;
use futex_waiters::FutexWaiters;
use off_cpu::OffCpuTimer;

#[doc(hidden)]
impl EventSpec {
    /// Whatever the recording's rate.
    pub fn at_every_hit(self) -> Self {
        Self { rate: Some(Rate::Period(1)), ..self }
    }

    /// Records the event for all tasks, as evidence about those that are watched. That has to be
    /// cheap, so at most the kernel's part of the stack is kept.
    pub fn for_all_tasks(mut self, with_kernel_stack: bool) -> Self {
        self.attr.flags.set(AttrFlags::EXCLUDE_CALLCHAIN_USER, with_kernel_stack);
        let call_graph = Some(with_kernel_stack.then_some(CallGraph::FramePointer));
        Self { on_all_cpus: true, call_graph, ..self }.at_every_hit()
    }
}

/// It does nothing unless one of its events is recorded.
#[derive(Default)]
pub(super) struct Waits {
    off_cpu: Option<OffCpuTimer>,
    futex_waiters: Option<FutexWaiters>,
}

impl Waits {
    /// Call it once the events are enabled.
    pub(super) fn start(metadata: &Metadata, scope: &Scope) -> Self {
        Self {
            off_cpu: OffCpuTimer::start(metadata, scope),
            futex_waiters: FutexWaiters::find(metadata, scope),
        }
    }

    /// Takes the round that begins at `start`, before its end is marked.
    pub(super) fn rewrite(&mut self, out: &mut Vec<u8>, start: usize, layouts: &Layouts) {
        self.futex_waiters.take_if(|waiters| waiters.put(out, start, layouts));
        if let Some(timer) = &mut self.off_cpu {
            timer.rewrite(out, start, layouts);
        }
    }

    pub(super) fn finish(&mut self, out: &mut Vec<u8>) {
        if let Some(timer) = &mut self.off_cpu {
            timer.finish(out);
        }
    }
}
