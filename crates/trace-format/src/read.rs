//! From a file's data to its events in time order.
//!
//! Each CPU's data is read in blocks of whole pages (`blocks`), one block ahead on a pool of
//! threads (`prefetch`). A cursor walks each CPU's events (`cursor`), and the merge copies the
//! earliest into a batch (`records`). Memory is two blocks a CPU, and blocks shrink as CPUs grow
//! in number.

mod batch;
mod blocks;
mod chunks;
mod cursor;
mod event;
mod prefetch;
mod records;
mod selection;
mod text;
mod tournament;
mod trimmed;

pub use batch::Batch;
pub(crate) use blocks::{Block, BlockReader, Scratch, SeekCache};
pub(crate) use chunks::ChunkHeader;
pub(crate) use cursor::time_span;
pub use event::{Event, Loss, Record, Stream};
pub use prefetch::Helper;
pub use records::{Progress, Records};
pub use selection::Selection;
pub(crate) use text::TextReader;
pub(crate) use trimmed::{TrimmedStart, infer as infer_trimmed_starts, is_by_tcmd};
