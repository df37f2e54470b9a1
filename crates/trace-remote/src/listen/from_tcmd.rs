//! Receives a recording from `tcmd record -N`.

use std::io::{self, Read, Seek, Write};

use tokio::io::AsyncReadExt;
use tokio::sync::Semaphore;
use trace_record::Result;
use trace_record::atomic_file::folder_of;

use super::connection::{Connection, in_time};
use super::store::Incoming;
use crate::frame::{Frame, Kind, parse_header};
use crate::reception::Step;

/// Few frames are larger. Those arrive on the disk and then take turns in memory, so that neither
/// their size nor a slow sender holds up the others.
const LARGE_FRAME: usize = 512 * 1024;
pub const MOST_LARGE_FRAMES: usize = 4;

pub async fn receive(
    connection: &mut Connection,
    incoming: &Incoming,
    large_frames: &Semaphore,
) -> Result<()> {
    connection.send(&Kind::Ready.with(&[])).await?;
    loop {
        let (kind, length) = parse_header(connection.word().await?)?;
        let step = if length > LARGE_FRAME {
            let mut file = in_time(download(connection, incoming, length)).await?;
            let _turn = large_frames.acquire().await.map_err(io::Error::other)?;
            let taken = incoming.with(move |reception| {
                let mut payload = vec![0; length];
                file.read_exact(&mut payload)?;
                reception.take(&Frame { kind, payload: payload.into() })
            });
            taken.await?
        } else {
            let frame = Frame { kind, payload: connection.bytes(length).await? };
            incoming.with(move |reception| reception.take(&frame)).await?
        };
        match step {
            Step::Reply(reply) => connection.send(&reply).await?,
            Step::Complete | Step::Abandoned => return Ok(()),
        }
    }
}

async fn download(
    connection: &mut Connection,
    incoming: &Incoming,
    length: usize,
) -> io::Result<std::fs::File> {
    let mut file = tempfile::tempfile_in(folder_of(&incoming.path))?;
    for start in (0..length).step_by(LARGE_FRAME) {
        let mut part = vec![0; LARGE_FRAME.min(length - start)];
        connection.socket.read_exact(&mut part).await?;
        file = tokio::task::spawn_blocking(move || file.write_all(&part).map(|()| file)).await??;
    }
    file.rewind().map(|()| file)
}
