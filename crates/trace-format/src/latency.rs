//! The text of the kernel's latency tracers.
