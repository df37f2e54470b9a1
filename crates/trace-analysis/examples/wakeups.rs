//! Prints the five longest waits for a CPU in a trace of scheduler events.
//!
//!     cargo run -p trace-analysis --example wakeups trace.dat

use trace_analysis::scheduler::Scheduler;
use trace_analysis::sections::Ranking;
use trace_analysis::{Observation, Observer, Pass, analyse};
use trace_format::Trace;

struct Waits(Scheduler, Ranking);

impl Observer for Waits {
    fn observe(&mut self, seen: &Observation<'_>, _: &Pass<'_>) {
        self.0.observe(seen, |wait| self.1.add_wakeup(wait));
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let trace = Trace::open(std::env::args_os().nth(1).unwrap_or_else(|| "trace.dat".into()))?;
    let done = analyse(&trace, || Waits(Scheduler::default(), Ranking::new(5)));
    for wait in done.observer.1.finish().worst {
        let comm = done.threads.name(wait.pid);
        println!("{comm:?} ({}) waited {} ns for CPU {}", wait.pid, wait.duration_ns, wait.cpu);
    }
    Ok(())
}
