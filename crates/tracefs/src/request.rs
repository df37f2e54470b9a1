//! What a user asks to have traced, as plain data.

/// What to trace, in one or more buffers.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// The settings of the top buffer, or of the private instance that stands in for it.
    pub top: BufferRequest,
    /// Named instances with their settings. Those that do not exist are created.
    pub instances: Vec<(String, BufferRequest)>,
    /// Trace only the process given to [`Session::follow`](crate::Session::follow).
    pub follow_command: bool,
    /// Skip event patterns that match nothing, where they would be an error.
    pub ignore_missing: bool,
    /// Add to what the buffers already hold and trace, even if they are in use.
    pub keep_contents: bool,
    /// Make [`Session::hide_threads`](crate::Session::hide_threads) do nothing.
    pub trace_self: bool,
    /// The functions under which `function_graph` traces, as globs. Shared by all instances.
    pub graph_functions: Vec<String>,
    /// How deep `function_graph` goes; 0 is no limit. Shared by all instances.
    pub max_graph_depth: Option<u32>,
    /// How many task names the kernel remembers. Shared by all instances.
    pub cmdlines_size: Option<u32>,
    /// Switch function tracing off for the whole system, through `ftrace_enabled`.
    pub disable_ftrace: bool,
}

/// What to trace in one buffer.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BufferRequest {
    /// The tracer, such as `function`.
    pub tracer: Option<String>,
    /// The events, in order: a later entry overrides an earlier one.
    pub events: Vec<EventRequest>,
    /// The only functions to trace: globs, regular expressions, or `function:command`.
    pub functions: Vec<String>,
    /// Functions not to trace. The top buffer's `function_graph` also leaves out all that they call.
    pub not_functions: Vec<String>,
    /// The module to which `functions` and `not_functions` are confined.
    pub module: Option<String>,
    /// Options: `NAME` is on and `noNAME` is off.
    pub options: Vec<String>,
    /// Record a stack with each function. It needs the function tracer and a filter.
    pub func_stack: bool,
    /// The only tasks to trace.
    pub pids: Vec<u32>,
    /// Also trace the tasks that those create.
    pub children: bool,
    /// The clock, such as `mono`.
    pub clock: Option<String>,
    /// The CPUs to trace, as a hexadecimal mask; `-1` is all.
    pub cpumask: Option<String>,
    /// The size of each CPU's buffer in KiB.
    pub size_kb: Option<u64>,
    /// The size of a sub-buffer in KiB.
    pub subbuf_kb: Option<u64>,
    /// How full a CPU's buffer is when a waiting reader wakes. Older kernels ignore it.
    pub buffer_percent: Option<u8>,
}

/// Events to enable or to leave out.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EventRequest {
    /// A name, a system, `system:name`, globs of these, or `all`.
    pub pattern: String,
    /// A filter in the kernel's syntax.
    pub filter: Option<String>,
    /// Triggers in the kernel's syntax. They are set even on excluded events.
    pub triggers: Vec<String>,
    /// Leave these events out.
    pub exclude: bool,
}

impl EventRequest {
    /// Enables the events that `pattern` selects.
    pub fn new(pattern: impl Into<String>) -> Self {
        Self { pattern: pattern.into(), ..Self::default() }
    }
}

impl BufferRequest {
    /// Whether this names neither a tracer nor an event.
    pub fn is_empty(&self) -> bool {
        self.tracer.is_none() && self.events.is_empty()
    }
}

impl Request {
    /// Whether no buffer has a tracer or an event.
    pub fn is_empty(&self) -> bool {
        self.buffers().all(BufferRequest::is_empty)
    }

    pub(crate) fn buffers(&self) -> impl Iterator<Item = &BufferRequest> {
        std::iter::once(&self.top).chain(self.instances.iter().map(|(_, buffer)| buffer))
    }
}
