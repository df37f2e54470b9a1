//! Event formats, their text and their filters, on records built for each case.

mod fields;
mod filters;
mod helpers;
mod language;
mod limits;
mod sample;
mod tables;
mod trace_printk;
