//! Prints events.
