//! The flags that send a recording across a network: `record -N` and `--ssh`.

pub mod board;
mod job;
pub mod ssh;

use anyhow::Result;
use trace_record::Request;
use trace_record::destination::Destination;
use trace_record::local::Storage;
use trace_remote::connect::to_listener;
use trace_remote::{Notice, Notifier};

use crate::exit::UsageError;

/// Prints what either end of a link has to tell.
pub fn notifier() -> Notifier {
    Notifier::new(
        |notice: Notice| if notice.is_warning() { warn!("{notice}") } else { note!("{notice}") },
    )
}

#[derive(Debug, clap::Args)]
pub struct RemoteArgs {
    /// Send the trace to `tcmd listen` as it is made, instead of writing a file
    #[arg(short = 'N', value_name = "HOST:PORT", value_parser = parse_listener, conflicts_with = "output")]
    listener: Option<String>,

    /// Use TCP for -N, as tcmd always does
    #[arg(short = 't', requires = "listener")]
    tcp: bool,
}

impl RemoteArgs {
    /// The listener that takes the recording, if one was named.
    pub fn connect(
        &self,
        request: &Request,
        storage: &Storage,
    ) -> Result<Option<Box<dyn Destination>>> {
        let Some(listener) = &self.listener else { return Ok(None) };
        let local_flags = [
            ("-m", storage.keep_newest.is_some()),
            ("--temp", storage.temp.is_some()),
            ("--compress-later", storage.compress_later),
        ];
        if let Some((flag, _)) = local_flags.iter().find(|(_, given)| *given) {
            let refusal =
                format!("{flag} needs a spool on this machine, and -N keeps none\n  leave one out");
            return Err(UsageError::new(refusal).into());
        }
        let stop = crate::workload::stop_handle()?;
        Ok(Some(to_listener(listener, request, storage.encoding, &stop, &notifier())?))
    }
}

/// A bare port is this machine's, as for trace-cmd.
fn parse_listener(text: &str) -> Result<String, String> {
    let (host, port) = text.rsplit_once(':').unwrap_or(("localhost", text));
    match port.parse::<u16>() {
        Ok(1..) if !host.is_empty() => Ok(format!("{host}:{port}")),
        _ => Err("expected HOST:PORT, such as pc:7000".to_owned()),
    }
}
