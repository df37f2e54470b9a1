//! Takes recordings from many boards at once, one file each.

mod connection;
mod from_tcmd;
mod from_trace_cmd;
mod server;
mod store;

use std::net::SocketAddr;
use std::path::Path;

use ipnet::IpNet;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use trace_record::{Context, Result, StopHandle};

use self::store::Store;
use crate::Notifier;

/// Serves the peers in `allowed`, or all if it is empty, until the stop. Each file's path begins
/// with `stem`. Returns whether every file could be made.
pub fn serve(
    address: SocketAddr,
    allowed: Vec<IpNet>,
    stem: &Path,
    stop: &StopHandle,
    notifier: &Notifier,
) -> Result<bool> {
    let store = Store::open(stem, notifier)?;
    // Each CPU of each recording has a file open.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let _ = setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files);
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(8).build();
    runtime
        .context("cannot start the listener")?
        .block_on(server::serve(address, allowed, store, stop))
}
