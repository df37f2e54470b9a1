//! `tcmd listen`: takes recordings from many boards at once, one file each.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::Result;
use ipnet::IpNet;
use trace_remote::listen::serve;

use crate::exit::Outcome;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  tcmd listen -p 7000 --bind 0.0.0.0 --allow 192.0.2.0/24 -d traces
and on a board:
  tcmd record -N pc:7000 -e sched_switch")]
pub struct Args {
    /// The TCP port; 0 takes a free one
    #[arg(short, long)]
    port: u16,

    /// The folder for the files
    #[arg(short, long = "dir", value_name = "DIR", default_value = ".")]
    directory: PathBuf,

    /// How the files' names begin: each is NAME.ADDRESS:PORT.dat
    #[arg(short = 'o', long = "output", value_name = "NAME", default_value = "trace")]
    name: PathBuf,

    /// Listen on this address instead of loopback; 0.0.0.0 is all of them
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::LOCALHOST.into())]
    bind: IpAddr,

    /// Take only peers in this network, such as 192.0.2.0/24; can be repeated
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = parse_network)]
    allow: Vec<IpNet>,
}

fn parse_network(text: &str) -> Result<IpNet, String> {
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| "expected an address or a network, such as 192.0.2.0/24".to_owned())
}

pub fn run(args: Args) -> Result<Outcome> {
    let (address, stem) = (SocketAddr::new(args.bind, args.port), args.directory.join(&args.name));
    let stop = crate::workload::catch_stop_signals()?;
    let all_made = serve(address, args.allow, &stem, &stop, &crate::remote::notifier())?;
    Ok(if all_made { Outcome::Done } else { Outcome::Failed })
}
