//! The layout of events, and the values of their fields.
