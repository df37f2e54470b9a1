//! Parses the kernel's tables: kallsyms, BTF, system calls, machines and CPU lists. It also finds
//! names in such tables, by a pattern or by likeness. Nothing here reads or writes a file.
//!
//! ```
//! use kernel_tables::kallsyms::SymbolTable;
//!
//! let symbols = SymbolTable::new(b"c0100000 T schedule\nc0100200 T yield\n".to_vec());
//! assert_eq!(symbols.lookup(0xc010_0010).map(|symbol| symbol.name), Some("schedule"));
//! ```

#[doc(hidden)]
pub mod btf;
#[doc(hidden)]
pub mod cpus;
pub mod kallsyms;
#[doc(hidden)]
pub mod lttng;
mod machine;
mod nearest;
#[doc(hidden)]
pub mod pattern;
#[cfg(feature = "system-calls")]
#[doc(hidden)]
pub mod system_calls;

pub use machine::Machine;
#[doc(hidden)]
pub use nearest::nearest;
