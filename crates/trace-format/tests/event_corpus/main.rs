//! The text of every event in the corpus, against the kernel's and trace-cmd's.

mod bodies;
mod compiling;
mod kernel;
mod trace_cmd;
