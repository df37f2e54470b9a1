//! What the kernel tests share. `cargo xtask test` runs the files of `tests/` in a QEMU guest, one
//! test at a time, and then the `host_*` files on the host.
//!
//! ```no_run
//! let guest = kernel_tests::Guest::enter();
//! let before = guest.tracefs_state();
//! guest.sh("tcmd record -e sched_switch true").succeeds();
//! assert!(guest.sh("tcmd report").succeeds().stdout.contains("sched_switch"));
//! assert_eq!(guest.tracefs_state(), before);
//! ```

mod guest;
mod machine;
mod process;
mod state;

pub use guest::{Guest, kept};
pub use nix::sys::signal::Signal;
pub use process::{Finished, Running, host_sh, wait_for_cpu_time, wait_until};
pub use state::{TRACEFS, TracefsState};
