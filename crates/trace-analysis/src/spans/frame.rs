//! Tells one call from another by its place on the stack, as the probes of `tcmd time` record it.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use trace_format::format::{EventFormat, Field};

/// The call that a probe's hit belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Frame {
    pub(super) step: Step,
    /// The goroutine whose stack it is on; 0 for the thread's own stack.
    pub(super) goroutine: u64,
    /// How far down the stack the call began. Its callees are deeper.
    pub(super) depth: u64,
    /// Its return address.
    pub(super) call_site: u64,
}

/// What the probe saw the call do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Entry,
    /// The function may jump back to its first instruction, which then begins no call.
    Loop,
    /// It, or what it tail-called, jumps to a function. If to itself, both calls will end together.
    TailCall,
    /// Some other function is entered: by that jump, or else by a call that takes this one's place.
    OtherCall,
    Return,
    /// A function that it may have tail-called returns.
    TailReturn,
}

/// How the events of one function are named, and whether they can end a call.
#[doc(hidden)]
pub const EVENT_ENDINGS: [(&str, bool); 6] = [
    ("", false),
    ("__loop", false),
    ("__tail_call", false),
    ("__other_call", false),
    ("__return", true),
    ("__tail_return", true),
];
const STEPS: [Step; 6] =
    [Step::Entry, Step::Loop, Step::TailCall, Step::OtherCall, Step::Return, Step::TailReturn];

/// Reads the [`Frame`]s of one event.
#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct FrameFields {
    step: Step,
    call_site: Field,
    stack_pointer: Field,
    /// What to add to the stack pointer: a field of the event, or a number in the field's name.
    offset: (Option<Field>, i64),
    /// The goroutine, the top of its stack, and its process.
    go: [Option<Field>; 3],
}

impl FrameFields {
    /// `None` if the event does not say which call it belongs to.
    pub fn of(format: &EventFormat) -> Option<Self> {
        let named_offset = |field: &Field| match field.name().strip_prefix("call_sp")? {
            "" => Some(0),
            rest => rest.replace("_plus_", "").replace("_minus_", "-").parse().ok(),
        };
        let (stack_pointer, offset) =
            format.fields().iter().find_map(|field| Some((field.clone(), named_offset(field)?)))?;
        let step = EVENT_ENDINGS.iter().rposition(|(ending, _)| format.name().ends_with(ending))?;
        let field = |name| format.field(name).cloned();
        Some(Self {
            step: STEPS[step],
            call_site: field("call_site")?,
            stack_pointer,
            offset: (field("call_sp_offset"), offset),
            go: ["goroutine", "stack_top", "process"].map(field),
        })
    }

    /// The frame in an event's `data`.
    #[inline]
    pub fn read(&self, data: &[u8]) -> Option<Frame> {
        let offset = self.offset.0.as_ref().map_or(Some(self.offset.1), |field| field.i64(data))?;
        let at_entry = self.stack_pointer.u64(data)?.wrapping_add_signed(offset);
        let [goroutine, top, process] = self.go.each_ref().map(|field| field.as_ref()?.u64(data));
        Some(Frame {
            step: self.step,
            goroutine: goroutine
                .map_or(0, |goroutine| FxBuildHasher.hash_one((goroutine, process)).max(1)),
            // Go moves a stack to grow it, but keeps each frame's distance from the top.
            depth: top.unwrap_or(u64::MAX).wrapping_sub(at_entry),
            call_site: self.call_site.u64(data)?,
        })
    }
}
