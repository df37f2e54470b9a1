//! Counts each CPU's context switches for a second, and leaves the kernel as it was. Run it as root.

use std::time::Duration;

use tracefs::{EventRequest, Mode, Plan, Request, Tracefs};

fn main() -> Result<(), tracefs::Error> {
    let mut request = Request::default();
    request.top.events.push(EventRequest::new("sched:sched_switch"));

    let plan = Plan::check(&Tracefs::locate()?, &request, Mode::Record)?;
    plan.notes().iter().for_each(|note| eprintln!("{note}"));
    let session = plan.apply(None)?;
    session.start()?;
    std::thread::sleep(Duration::from_secs(1));
    session.stop()?;

    let buffer = &session.buffers()[0].instance;
    for cpu in buffer.cpus()? {
        let stats = buffer.stats(cpu)?;
        println!("CPU {cpu}: {} switches", stats.entries + stats.lost());
    }
    session.undo()
}
