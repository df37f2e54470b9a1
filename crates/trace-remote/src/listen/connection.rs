//! A peer's socket, on which no read or write waits for ever.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use nix::sys::socket::{setsockopt, sockopt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use trace_record::{Context, Result};

use crate::frame::in_plain_words;

/// A tcmd recorder speaks every two seconds.
const IDLE_LIMIT: Duration = Duration::from_secs(60);

pub struct Connection {
    pub socket: TcpStream,
}

impl Connection {
    /// Where the protocol allows silence, TCP's own probes notice a peer that is gone.
    pub fn new(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        setsockopt(&socket, sockopt::KeepAlive, &true)?;
        setsockopt(&socket, sockopt::TcpKeepIdle, &30)?;
        setsockopt(&socket, sockopt::TcpKeepInterval, &10)?;
        setsockopt(&socket, sockopt::TcpKeepCount, &3)?;
        Ok(Self { socket })
    }

    pub async fn word<const LENGTH: usize>(&mut self) -> Result<[u8; LENGTH]> {
        let mut word = [0; LENGTH];
        in_time(self.socket.read_exact(&mut word)).await?;
        Ok(word)
    }

    pub async fn bytes(&mut self, length: usize) -> Result<Bytes> {
        let mut bytes = vec![0; length];
        in_time(self.socket.read_exact(&mut bytes)).await?;
        Ok(bytes.into())
    }

    pub async fn send(&mut self, bytes: &[u8]) -> Result<()> {
        in_time(self.socket.write_all(bytes)).await
    }
}

pub async fn in_time<T>(transfer: impl Future<Output = io::Result<T>>) -> Result<T> {
    let done = tokio::time::timeout(IDLE_LIMIT, transfer).await.ok();
    Ok(done
        .with_context(|| format!("it stalled for {} s", IDLE_LIMIT.as_secs()))?
        .map_err(in_plain_words)?)
}
