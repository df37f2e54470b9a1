//! Opens, merges and selects traces as one stream of events.
