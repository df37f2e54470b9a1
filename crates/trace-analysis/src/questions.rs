//! The observers behind `why`, `time`, `slowest`, `latency`, `hist` and `report`'s summaries.

mod breaches;
mod function_events;
mod gaps;
mod hist;
mod latency;
mod profile;
mod slowest;
mod time;
mod waits;

pub use breaches::{Breach, BreachFinder, Measure};
pub use function_events::{Pairing, SPAN_NAMING, framed_endpoints};
pub use gaps::GapFinder;
pub use hist::CallerCounter;
pub use latency::{Latencies, LatencyKind, LatencyRanker};
pub use slowest::{CallRanker, InnerCalls};
pub use time::SpanTimer;
pub use waits::{Wait, find_waits};
