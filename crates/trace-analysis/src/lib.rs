//! Finds latencies, call times and the causes of delays in streams of trace events.
