//! Opens traces and selects their events.
