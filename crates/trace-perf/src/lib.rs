//! Samples with perf_event_open, reads and writes perf.data, and unwinds stacks.
