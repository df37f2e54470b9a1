//! The open spans of one thread or goroutine.
//!
//! Each span adds to the total only the time that no span inside it has added. So the total is that
//! of the outermost spans, even if one that seemed to enclose others never ends.

use rustc_hash::FxHashMap;

use super::frame::{Frame, Step};
use crate::scheduler::Mark;

/// Time on the wall clock, and the part of it on a CPU.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Times {
    /// On the wall clock.
    pub wall_ns: u64,
    /// On a CPU.
    pub on_cpu_ns: u64,
}

impl Times {
    pub(super) fn add(&mut self, other: Self) {
        self.wall_ns = self.wall_ns.saturating_add(other.wall_ns);
        self.on_cpu_ns = self.on_cpu_ns.saturating_add(other.on_cpu_ns);
    }

    pub(super) fn without(self, other: Self) -> Self {
        Self {
            wall_ns: self.wall_ns.saturating_sub(other.wall_ns),
            on_cpu_ns: self.on_cpu_ns.saturating_sub(other.on_cpu_ns),
        }
    }
}

#[derive(Debug)]
pub(super) struct Open {
    pub mark: Mark,
    pub frame: Option<Frame>,
    /// What the spans inside it have added to the total.
    pub inner: Times,
    /// The jump to the function's entry that it was last seen to take.
    pub jump: Option<Step>,
    /// Whether a call around it has returned. Unless it is on a coroutine's stack, it is over.
    pub is_outlived: bool,
    /// Whether a later span has begun.
    pub is_buried: bool,
}

impl Open {
    /// Whether it has the return address of `frame`. On ARM, the lowest bit marks Thumb code.
    pub fn returns_to(&self, frame: Frame) -> bool {
        self.frame.is_some_and(|own| own.call_site | 1 == frame.call_site | 1)
    }

    fn depth(&self) -> u64 {
        self.frame.map_or(0, |frame| frame.depth)
    }
}

/// Open spans, oldest first.
#[derive(Debug, Default)]
pub(super) struct Stack {
    open: Vec<Open>,
    /// How many calls are open at each depth. It spares a deep recursion a search at each entry.
    depths: FxHashMap<u64, u32>,
}

impl Stack {
    pub fn open(&self) -> &[Open] {
        &self.open
    }

    #[inline]
    pub fn push(&mut self, mark: Mark, frame: Option<Frame>) {
        if let Some(frame) = frame {
            *self.depths.entry(frame.depth).or_default() += 1;
        }
        if let Some(last) = self.open.last_mut() {
            last.is_buried = true;
        }
        let inner = Times::default();
        self.open.push(Open {
            mark,
            frame,
            inner,
            jump: None,
            is_outlived: false,
            is_buried: false,
        });
    }

    /// The latest call at the depth of `frame`, and its position.
    #[inline]
    pub fn find(&mut self, frame: Frame) -> Option<(usize, &mut Open)> {
        self.depths.get(&frame.depth)?;
        self.open.iter_mut().enumerate().rfind(|(_, open)| open.depth() == frame.depth)
    }

    /// Takes out the span at `index`, with what the spans inside it have added.
    #[inline]
    pub fn remove(&mut self, index: usize) -> Open {
        let mut removed = self.open.remove(index);
        self.forget_depth(&removed);
        for later in &mut self.open[index..] {
            if later.depth() > removed.depth() {
                later.is_outlived = true;
                removed.inner.add(std::mem::take(&mut later.inner));
            }
        }
        removed
    }

    /// Tells the span around `removed`, which was at `index`, that `times` are in the total.
    #[inline]
    pub fn credit(&mut self, index: usize, removed: &Open, times: Times) {
        let around = self.open[..index].iter_mut().rfind(|open| open.depth() <= removed.depth());
        if let Some(around) = around {
            around.inner.add(times);
        }
    }

    #[cold]
    pub fn drop_oldest(&mut self, count: usize) {
        for open in self.open.drain(..count).collect::<Vec<_>>() {
            self.forget_depth(&open);
        }
    }

    #[inline]
    fn forget_depth(&mut self, open: &Open) {
        let Some(frame) = open.frame else { return };
        match self.depths.get_mut(&frame.depth) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = self.depths.remove(&frame.depth),
        }
    }
}
