//! Records the kernel's events into a trace.dat, or watches them live.
