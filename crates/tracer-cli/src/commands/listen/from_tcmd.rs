//! Receives a recording from `tcmd record -N`.

use anyhow::Result;
use tokio::sync::Semaphore;

use super::connection::Connection;
use super::store::Incoming;
use crate::remote::frame::{Frame, Kind, parse_header};
use crate::remote::reception::Step;

/// Few frames are larger. Those take turns, which bounds the listener's memory.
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
        let _turn = large_frames.acquire_many((length > LARGE_FRAME).into()).await?;
        let frame = Frame { kind, payload: connection.bytes(length).await? };
        match incoming.with(move |reception| reception.take(&frame)).await? {
            Step::Reply(reply) => connection.send(&reply).await?,
            Step::Complete | Step::Abandoned => return Ok(()),
        }
    }
}
