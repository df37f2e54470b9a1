//! `tcmd perf mem record`: samples loads and stores with their addresses.

use anyhow::Result;
use trace_perf::EventSpec;

use super::record;
use crate::exit::Outcome;

/// Sample memory accesses with their addresses
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  tcmd perf mem record ./program && tcmd perf report --hierarchy --sort type,typeoff"
)]
pub struct Args {
    /// The accesses to sample
    #[arg(short = 't', long = "type", value_name = "KIND,...", value_delimiter = ',', value_parser = ["load", "store"], default_value = "load,store")]
    kinds: Vec<String>,
    /// Only loads that take this many cycles or more, where the processor can tell
    #[arg(long, value_name = "CYCLES", default_value_t = 30, global = true)]
    ldlat: u32,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// As `perf record -d`, with the processor's events for loads and stores
    Record(record::Args),
}

pub fn run(Args { kinds, ldlat, command: Command::Record(mut args) }: Args) -> Result<Outcome> {
    args.data = true;
    let events = &mut args.sampling.event;
    if events.is_empty() {
        let wants = |kind: &str| kinds.iter().any(|wanted| wanted == kind);
        *events = EventSpec::memory_events(wants("load").then_some(ldlat), wants("store"));
    }
    if events.is_empty() {
        warn!(
            "this machine cannot sample these accesses: sampling page faults instead, which are only each page's first touch\n  \
             to see every access to one variable, use -e mem:VARIABLE:rw"
        );
        events.push("page-faults".to_owned());
        args.sampling.count = args.sampling.count.or(args.sampling.freq.is_none().then_some(1));
    }
    record::run(&args)
}
