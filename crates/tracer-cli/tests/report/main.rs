//! `tcmd report`, against trace-cmd, the kernel's own text, and traces built for one case each.

mod corpus;
mod damage;
mod flags;
mod kernel_forms;
mod latency;
mod run;
mod selection;
mod structured;
mod styles;
mod traces;
