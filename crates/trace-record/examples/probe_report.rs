//! Records a program with a probe in it, and prints the report. As root:
//!
//!     probe_report 'main:35 crc' ./crc_random

use std::error::Error;
use std::io::Write;

use trace_input::Input;
use trace_record::{Control, Request, StopHandle};

fn main() -> Result<(), Box<dyn Error>> {
    run(&std::env::args().skip(1).collect::<Vec<_>>(), &mut std::io::stdout())
}

pub(crate) fn run(
    arguments: &[String],
    out: &mut (impl Write + Send),
) -> Result<(), Box<dyn Error>> {
    let [probe, program, ..] = arguments else {
        return Err("usage: probe_report PROBE PROGRAM [ARGUMENT...]".into());
    };
    let mut request = Request::default();
    request.probes.add_user(program, probe);
    request.command = arguments[1..].iter().map(Into::into).collect();

    let stop = StopHandle::new()?;
    stop.stop_on_signal(libc::SIGINT)?;
    let control = Control::new(stop, |notice| eprintln!("{notice}"));
    let summary = trace_record::record(&request, "trace.dat", &control)?;
    eprintln!("{} events, {} lost", summary.events(), summary.lost());

    let input = Input::open(["trace.dat"])?;
    trace_print::write_report(&input, out)?;
    input.problems().iter().for_each(|problem| eprintln!("{problem}"));
    Ok(())
}
