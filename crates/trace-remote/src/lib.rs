//! Carries a recording from one machine to another: to a listener, or back through ssh.
//!
//! Both ways carry the same frames. A link sends a recording from the board, and a reception spools
//! it on the PC. The crate serves tcmd's `record -N`, `listen` and `--ssh`, and promises no
//! interface of its own yet.

#![cfg_attr(not(feature = "listen"), allow(dead_code, reason = "only a listener uses some of it"))]

/// Returns the fault of the other end.
macro_rules! bail {
    ($($words:tt)*) => { return Err(trace_record::Error::Peer(format!($($words)*))) };
}

/// Returns the fault of the other end, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($words:tt)*) => {
        if !$condition {
            bail!($($words)*);
        }
    };
}

#[doc(hidden)]
pub mod board;
#[doc(hidden)]
pub mod connect;
#[doc(hidden)]
pub mod incidents;
#[doc(hidden)]
pub mod link;
#[cfg(feature = "listen")]
#[doc(hidden)]
pub mod listen;
#[doc(hidden)]
pub mod sender;
#[doc(hidden)]
pub mod ssh;

mod download;
mod frame;
mod notice;
mod reception;
mod trace_cmd;

use std::time::Duration;

#[doc(hidden)]
pub use notice::{Notice, Notifier};

/// How long either end waits for the other to answer or to take data.
const PATIENCE: Duration = Duration::from_secs(30);
/// The same after a second stop signal. A peer that is busy says so sooner than this.
const URGENT_PATIENCE: Duration = Duration::from_secs(3);
/// How often an end that has nothing to send says that it is there.
const HEARTBEAT_PERIOD: Duration = Duration::from_secs(2);
/// How soon a wait notices a stop signal.
const TICK: Duration = Duration::from_millis(50);
/// What a tcmd recorder answers the listener's greeting with. trace-cmd takes it for a newer
/// version of its own protocol, and offers the one that it knows.
const NATIVE_REQUEST: &[u8] = b"-1Vtcmd1\0";
/// A tcmd listener's agreement, as long as trace-cmd's offer.
const NATIVE_ANSWER: &[u8; 3] = b"T1\0";
