//! The stack tracer, which is switched by a sysctl and not through `current_tracer`.

use crate::{Error, Result, Tracefs};

/// Being absolute, this replaces any path that it is joined to.
const SWITCH: &str = "/proc/sys/kernel/stack_tracer_enabled";

impl Tracefs {
    /// Whether the kernel is looking for its deepest stack, which `stack_trace` then shows.
    pub fn stack_tracer_is_on(&self) -> Result<bool> {
        let top = self.top();
        if !top.has("stack_trace") {
            let what = "stack tracer".into();
            return Err(Error::Unsupported { what, config: "CONFIG_STACK_TRACER" });
        }
        Ok(top.value(SWITCH)? != "0")
    }

    /// Starts or stops the stack tracer. Nothing is journalled.
    pub fn set_stack_tracer(&self, on: bool) -> Result<()> {
        if self.stack_tracer_is_on()? == on {
            return Ok(());
        }
        self.top().write(SWITCH, if on { "1" } else { "0" })
    }
}
