//! Traces that are text.

mod agreement;
mod damage;
mod forms;
mod graph;
mod latency;
mod lines;
mod run;
mod saved;
