//! Counts a trace's events by name: `cargo run --example count_events -- trace.dat`.

use std::collections::BTreeMap;
use std::error::Error;

use trace_format::{Record, Trace};

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: count_events FILE")?;
    let trace = Trace::open(path)?;

    let mut counts = BTreeMap::<u16, u64>::new();
    let mut records = trace.records();
    while let Some(record) = records.next_record() {
        match record {
            Record::Event(event) => *counts.entry(event.id()).or_default() += 1,
            Record::Lost(loss) => {
                eprintln!("CPU {} lost events: {:?}", loss.stream.cpu, loss.count)
            }
        }
    }

    for (id, count) in counts {
        match trace.metadata().formats().by_id(id) {
            Some(format) => println!("{count:>10} {}:{}", format.system(), format.name()),
            None => println!("{count:>10} id {id}, which has no format"),
        }
    }
    for damage in trace.damage() {
        eprintln!("damaged: {damage}");
    }
    Ok(())
}
