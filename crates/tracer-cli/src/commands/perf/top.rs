//! `tcmd perf top`: the report, live.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use trace_input::perf::{SampleFilter, warnings};
use trace_perf::Profile;
use trace_perf::report::{Column, EventCounts};
use trace_print::perf::report::{Collector, GraphOptions, View, write_table};
use trace_record::perf::Session;

use super::input::SymbolArgs;
use super::session::{self, SamplingArgs};
use super::target::TargetArgs;
use super::view::{ViewArgs, detail_for};
use crate::console;
use crate::exit::Outcome;
use crate::units::parse_duration;
use crate::workload::Ending;

/// Show live where the time goes
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  tcmd perf top\n  tcmd perf top -g -p 1234\n  tcmd perf top --stdio -d 5 --duration 1min"
)]
pub struct Args {
    /// The time between updates
    #[arg(short, long, value_name = "TIME", default_value = "2", value_parser = parse_duration)]
    delay: Duration,
    /// The rows in each table of --stdio
    #[arg(short = 'E', long, value_name = "N", default_value_t = 20)]
    entries: usize,
    /// Forget the samples at each update, instead of letting them fade
    #[arg(short, long)]
    zero: bool,
    /// Only tasks with these names
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    comms: Vec<String>,
    /// Only samples that hit these programs or libraries
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    dsos: Vec<String>,
    #[command(flatten)]
    view: ViewArgs,
    #[command(flatten)]
    sampling: SamplingArgs,
    #[command(flatten)]
    symbols: SymbolArgs,
    #[command(flatten)]
    target: TargetArgs,
}

/// A running session and its recent samples.
pub struct Live {
    pub profile: Profile,
    pub events: EventCounts,
    session: Session,
    collector: Collector,
    delay: Duration,
    forgets: bool,
    next_update: Instant,
}

pub enum Progress {
    Sampling,
    /// It is time to show the table, and then to call [`Live::fade`].
    UpdateDue,
    Ended(Ending),
}

impl Live {
    /// Takes in one round of samples.
    pub fn advance(&mut self, view: &View) -> Result<Progress> {
        let ending = self.session.feed(&mut self.profile)?;
        self.collector.take(&mut self.profile, view, &mut self.events)?;
        Ok(match ending {
            Some(ending) => Progress::Ended(ending),
            None if Instant::now() >= self.next_update => Progress::UpdateDue,
            None => Progress::Sampling,
        })
    }

    pub fn fade(&mut self) {
        self.next_update = Instant::now() + self.delay;
        if self.forgets {
            self.events = EventCounts::default();
        }
        self.events.decay();
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let on_screen = args.view.wants_screen(io::stdout().is_terminal())?;
    let mut view = args.view.view(&[Column::Object, Column::Symbol], GraphOptions::default());
    let mut live = start(args, &mut view)?;
    let ending = match on_screen {
        #[cfg(feature = "tui")]
        true => super::screen::watch(&mut live, view, &args.symbols)?,
        _ => print_tables(&mut live, &view, args.entries)?,
    };
    // The session tells of its own losses.
    let mut summary = live.profile.summary();
    (summary.lost, summary.missed_cpus) = (0, Vec::new());
    console::warn_of(warnings(&summary));
    console::warn_of(live.collector.cautions(live.profile.metadata()));
    session::close(&mut live.session);
    Ok(ending.into())
}

fn start(args: &Args, view: &mut View) -> Result<Live> {
    let symbols = args.symbols.paths();
    symbols.check()?;
    let mut session =
        session::open(&args.target, args.sampling.events()?, &args.sampling.options())?;
    let kallsyms = symbols.kallsyms(&session.metadata)?;
    // Read now: at the first sample it would let the buffers overflow.
    let _ = kallsyms.as_ref().map(|table| table.len());
    let profile = Profile::live(
        session.metadata.clone(),
        symbols.options(&session.metadata, kallsyms, detail_for(view)),
    );
    let filter = SampleFilter {
        comms: args.comms.clone(),
        dsos: args.dsos.clone(),
        ..SampleFilter::default()
    };
    let collector = args.view.collector(view, filter, &session.metadata, &args.symbols)?;
    session.start()?;
    let next_update = Instant::now() + args.delay.min(Duration::from_secs(1));
    Ok(Live {
        profile,
        events: EventCounts::default(),
        session,
        collector,
        delay: args.delay,
        forgets: args.zero,
        next_update,
    })
}

fn print_tables(live: &mut Live, view: &View, most_rows: usize) -> Result<Ending> {
    let mut out = console::stdout();
    loop {
        let progress = live.advance(view)?;
        if matches!(progress, Progress::Sampling) {
            continue;
        }
        for (index, counts) in live.events.sampled() {
            write_table(
                &view.subject(index, live.profile.metadata()),
                counts,
                view,
                most_rows,
                &mut out,
            )?;
        }
        out.flush()?;
        if let Progress::Ended(ending) = progress {
            return Ok(ending);
        }
        live.fade();
    }
}
