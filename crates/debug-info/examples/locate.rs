//! Prints the source lines at an offset into a function.
//!
//! ```text
//! cargo run -p debug-info --example locate -- vmlinux schedule 32
//! ```

use std::env;
use std::error::Error;

use debug_info::{Binary, DebugSearch};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [path, function, offset] = arguments.as_slice() else {
        return Err("usage: locate FILE FUNCTION OFFSET".into());
    };
    let binary = Binary::open(path, &DebugSearch::default())?;
    let symbol = binary.symbols().named(function).next().ok_or("no such symbol")?;
    for frame in binary.symbolizer()?.frames(symbol.address + offset.parse::<u64>()?) {
        println!(
            "{} at {}:{}{}",
            frame.function.as_deref().unwrap_or("?"),
            frame.file.as_deref().unwrap_or("?"),
            frame.line.unwrap_or(0),
            if frame.inlined { " (inlined)" } else { "" },
        );
    }
    Ok(())
}
