//! Prints a latency tracer's section, answer first.
