//! Recording across a network: to a listener with `record -N`, or through `--ssh`.
//!
//! Both carry the same [`frame`]s. A [`link::Link`] sends a recording from the board, and a
//! [`reception::Reception`] spools it on the PC.

pub mod board;
pub mod frame;
mod job;
mod landing;
mod link;
pub mod reception;
mod sender;
pub mod ssh;
pub mod trace_cmd;

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use self::link::Link;
use self::sender::Sender;
use crate::exit::UsageError;
use crate::recorder::{Destination, Request, Storage};

/// How long either end waits for the other to answer or to take data.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// How often an end that has nothing to send says that it is there.
pub const BEAT_PERIOD: Duration = Duration::from_secs(2);
/// What a tcmd recorder answers the listener's greeting with. trace-cmd takes it for a newer
/// version of its own protocol, and offers the one that it knows.
pub const NATIVE_REQUEST: &[u8] = b"-1Vtcmd1\0";
/// A tcmd listener's agreement, as long as trace-cmd's offer.
pub const NATIVE_ANSWER: &[u8; 3] = b"T1\0";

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
    /// The other machine that takes the recording, if there is one.
    pub fn destination(
        &self,
        request: &Request,
        storage: &Storage,
    ) -> Result<Option<Box<dyn Destination>>> {
        let Some(listener) = &self.listener else {
            let sender =
                board::link_for_recording().map(|link| Sender::new(link, storage.encoding));
            return Ok(sender.map(|sender| Box::new(sender) as _));
        };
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
        let mut socket = connect(listener).with_context(|| {
            format!("cannot reach {listener}\n  start `tcmd listen -p PORT --bind ADDRESS` there")
        })?;
        let is_tcmd = greet(&mut socket).with_context(|| {
            format!("{listener} does not take a recording\n  it must be `tcmd listen`, with this machine in any --allow")
        })?;
        if !is_tcmd {
            return Ok(Some(Box::new(trace_cmd::Sender::new(socket, listener, request)?)));
        }
        socket.set_read_timeout(None)?;
        let link = Link::new(listener, socket.try_clone()?, socket.into())?;
        link.await_ready()?;
        Ok(Some(Box::new(Sender::new(link, storage.encoding))))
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

fn connect(address: impl ToSocketAddrs) -> io::Result<TcpStream> {
    let mut last_error = io::Error::other("the name has no address");
    for address in address.to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, PATIENCE / 3) {
            Ok(socket) => {
                socket.set_read_timeout(Some(PATIENCE / 3))?;
                socket.set_write_timeout(Some(PATIENCE))?;
                socket.set_nodelay(true)?;
                return Ok(socket);
            }
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}

/// Whether the listener is tcmd rather than trace-cmd.
fn greet(socket: &mut TcpStream) -> Result<bool> {
    if read_word(socket)? != *trace_cmd::GREETING {
        bail!("it greets like another kind of server");
    }
    socket.write_all(NATIVE_REQUEST)?;
    match &read_word(socket)? {
        NATIVE_ANSWER => Ok(true),
        trace_cmd::VERSION_OFFER => Ok(false),
        _ => bail!("it speaks a protocol that this tcmd does not know"),
    }
}

fn read_word<const LENGTH: usize>(socket: &mut TcpStream) -> Result<[u8; LENGTH]> {
    let mut word = [0; LENGTH];
    match socket.read_exact(&mut word) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => bail!("it does not answer"),
        Err(_) => bail!("it closed the connection"),
        Ok(()) => Ok(word),
    }
}
