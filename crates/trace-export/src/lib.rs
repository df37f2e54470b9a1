//! Writes traces and stacks as pictures and in other tools' formats.
//!
//! ```
//! use trace_export::flame::{FoldedStacks, Frame, FrameKind};
//!
//! let mut stacks = FoldedStacks::default();
//! stacks.add(["main", "crc32"].map(|name| Frame { name, kind: FrameKind::User }), 3);
//! let mut folded = Vec::new();
//! stacks.write_folded(&mut folded)?;
//! assert_eq!(folded, b"main;crc32 3\n");
//! # Ok::<(), std::io::Error>(())
//! ```

pub mod flame;
#[cfg(feature = "formats")]
#[doc(hidden)]
pub mod formats;
mod markup;
#[cfg(feature = "timeline")]
#[doc(hidden)]
pub mod timeline;
