//! Runs the traced command and waits for the end of a recording.
