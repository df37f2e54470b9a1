//! Each answer as text and as JSON.

pub mod causes;
pub mod diff;
pub mod hist;
pub mod latency;
pub mod latency_detail;
pub mod locks;
pub mod names;
pub mod places;
pub mod profile;
pub mod root_cause;
pub mod slowest;
pub mod subtree;
pub mod time;
pub mod watch;
pub mod why;
