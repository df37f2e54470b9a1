//! Opens, merges and selects traces as one stream of events.
//!
//! ```no_run
//! use trace_format::RecordSource;
//!
//! let input = trace_input::Input::open(["trace.dat"])?;
//! input.read(|record| println!("{}", record.timestamp()));
//! for problem in input.problems() {
//!     eprintln!("{problem}");
//! }
//! # Ok::<(), trace_input::Error>(())
//! ```

#[doc(hidden)]
pub mod digest;
mod error;
#[doc(hidden)]
pub mod file;
#[doc(hidden)]
pub mod filter;
#[doc(hidden)]
pub mod import;
mod input;
mod losses;
mod open;
#[doc(hidden)]
pub mod perf;
mod problem;
#[doc(hidden)]
pub mod request;
mod window;

pub use error::Error;
pub use input::Input;
#[doc(hidden)]
pub use open::name_of;
pub use open::open_trace;
pub use problem::Problem;
