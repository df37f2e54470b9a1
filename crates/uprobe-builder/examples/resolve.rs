//! Prints the lines to append to `uprobe_events` for a probe.
//!
//! ```text
//! cargo run -p uprobe-builder --example resolve -- ./crc_random 'main:35 crc'
//! ```

use std::error::Error;
use std::{env, fs};

use debug_info::{Binary, DebugSearch};
use uprobe_builder::{Options, Target};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [program, probe] = arguments.as_slice() else {
        return Err("usage: resolve PROGRAM PROBE".into());
    };
    let path = fs::canonicalize(program)?;
    let target = Target::program(Binary::open(&path, &DebugSearch::default())?, &path);
    let resolution = target.resolve(&[probe.parse()?], &Options::default())?;
    for warning in &resolution.warnings {
        eprintln!("warning: {warning}");
    }
    for event in &resolution.events {
        println!("{}", event.definitions().join("\n"));
    }
    Ok(())
}
