//! Reaches a listener, and finds out whether it is tcmd or trace-cmd.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};

use trace_format::Encoding;
use trace_record::destination::Destination;
use trace_record::{Context, Request, Result, StopHandle};

use crate::link::Link;
use crate::sender::Sender;
use crate::{NATIVE_ANSWER, NATIVE_REQUEST, Notifier, PATIENCE, trace_cmd};

/// The listener at `HOST:PORT`, ready to take what `request` records. If it fails, it stops `stop`.
pub fn to_listener(
    listener: &str,
    request: &Request,
    encoding: Encoding,
    stop: &StopHandle,
    notifier: &Notifier,
) -> Result<Box<dyn Destination>> {
    let mut socket = connect(listener).with_context(|| {
        format!("cannot reach {listener}\n  start `tcmd listen -p PORT --bind ADDRESS` there")
    })?;
    let is_tcmd = greet(&mut socket).with_context(|| {
            format!("{listener} does not take a recording\n  it must be `tcmd listen`, with this machine in any --allow")
        })?;
    if !is_tcmd {
        return Ok(Box::new(trace_cmd::Sender::new(socket, listener, request, stop, notifier)?));
    }
    socket.set_read_timeout(None)?;
    let link = Link::new(listener, socket.try_clone()?, socket.into(), stop)?;
    link.await_ready()?;
    Ok(Box::new(Sender::new(link, encoding)))
}

pub(crate) fn connect(address: impl ToSocketAddrs) -> io::Result<TcpStream> {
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

pub(crate) fn read_word<const LENGTH: usize>(socket: &mut TcpStream) -> Result<[u8; LENGTH]> {
    let mut word = [0; LENGTH];
    match socket.read_exact(&mut word) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => bail!("it does not answer"),
        Err(_) => bail!("it closed the connection"),
        Ok(()) => Ok(word),
    }
}
