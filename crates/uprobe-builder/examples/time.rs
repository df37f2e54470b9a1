//! Prints the probes that time a function: `time FUNC PROGRAM [LIBRARY]...`.

use std::error::Error;

use debug_info::{Binary, DebugSearch};
use uprobe_builder::{Options, Target};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let function = arguments.next().ok_or("usage: time FUNC PROGRAM [LIBRARY]...")?.parse()?;
    let open = |path: String| {
        Binary::open(&path, &DebugSearch::default())
            .map(|file| Target::program(file, path.as_ref()))
    };
    let files = arguments.map(open).collect::<Result<Vec<_>, _>>()?;
    let program = files.first().ok_or("give the program")?;
    let timing = program.time(&function, &files, &Options::default())?;
    timing.warnings.iter().for_each(|warning| eprintln!("{warning}"));
    timing.events.iter().flat_map(|event| event.definitions()).for_each(|line| println!("{line}"));
    Ok(())
}
