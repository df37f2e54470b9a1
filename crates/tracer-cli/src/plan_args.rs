//! The flags that say what to trace.
