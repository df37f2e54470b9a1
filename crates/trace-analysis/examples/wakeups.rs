//! Prints the five longest waits for a CPU in a trace of scheduler events.
//!
//!     cargo run -p trace-analysis --example wakeups trace.dat

use trace_analysis::Decoder;
use trace_analysis::scheduler::Scheduler;
use trace_analysis::sections::Ranking;
use trace_format::Trace;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let trace = Trace::open(std::env::args_os().nth(1).unwrap_or_else(|| "trace.dat".into()))?;
    let decoder = Decoder::new(trace.metadata());
    let mut scheduler = Scheduler::default();
    let mut ranking = Ranking::new(5);

    let mut records = trace.records();
    while let Some(record) = records.next_record() {
        scheduler.observe(&decoder.decode(&record), |stretch| ranking.add_wakeup(stretch));
    }

    for wait in ranking.finish().worst {
        let comm = scheduler.task(wait.pid).and_then(|task| task.comm()).unwrap_or_default();
        println!("{comm:?} ({}) waited {} ns for CPU {}", wait.pid, wait.duration_ns, wait.cpu);
    }
    Ok(())
}
