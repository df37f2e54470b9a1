//! Filters on events and their fields.
