//! Accepts peers within the limits, and sees each recording to its file, however it ends.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use ipnet::IpNet;
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::task::JoinSet;
use trace_record::{Context, Error, Result, StopHandle};

use super::connection::Connection;
use super::store::{Incoming, Store};
use super::{from_tcmd, from_trace_cmd};
use crate::frame::Kind;
use crate::reception::{Reception, receipt, refusal};
use crate::{HEARTBEAT_PERIOD, NATIVE_ANSWER, NATIVE_REQUEST, Notice, trace_cmd};

const MOST_RECORDINGS: usize = 64;
/// Peers that have yet to say what they are. The oldest gives way, so silent ones keep nobody out.
const MOST_NEWCOMERS: usize = 256;
const GREETING_LIMIT: Duration = Duration::from_secs(10);

struct Server {
    store: Store,
    recordings: Semaphore,
    /// Making a file takes memory, so only two are made at a time.
    assemblies: Semaphore,
    large_frames: Semaphore,
    stopping: watch::Sender<bool>,
    has_failed: AtomicBool,
}

#[derive(Clone, Copy, PartialEq)]
enum Recorder {
    Tcmd,
    TraceCmd,
}

pub async fn serve(
    address: SocketAddr,
    allowed: Vec<IpNet>,
    store: Store,
    stop: &StopHandle,
) -> Result<bool> {
    let listener = TcpListener::bind(address).await;
    let listener =
        listener.with_context(|| format!("cannot listen on {address}\n  change -p or --bind"))?;
    let stop = UnixStream::from_std(stop.watch()?)?;
    store.finish_leftovers()?;
    announce(listener.local_addr()?, &allowed, &store);
    let server = Arc::new(Server {
        store,
        recordings: Semaphore::new(MOST_RECORDINGS),
        assemblies: Semaphore::new(2),
        large_frames: Semaphore::new(from_tcmd::MOST_LARGE_FRAMES),
        stopping: watch::Sender::new(false),
        has_failed: AtomicBool::new(false),
    });
    let mut peers = JoinSet::new();
    let mut newcomers = VecDeque::<oneshot::Sender<()>>::new();
    loop {
        let (socket, peer) = tokio::select! {
            _ = stop.readable() => break,
            Some(_) = peers.join_next() => continue,
            accepted = accept(&listener) => accepted,
        };
        if !allowed.is_empty() && !allowed.iter().any(|network| network.contains(&peer.ip())) {
            server.store.notifier.tell(Notice::TurnedAway(peer));
            continue;
        }
        newcomers.retain(|place| !place.is_closed());
        if newcomers.len() >= MOST_NEWCOMERS {
            newcomers.pop_front();
        }
        let (place, evicted) = oneshot::channel();
        newcomers.push_back(place);
        let server = Arc::clone(&server);
        peers.spawn(async move {
            if let Err(error) = server.serve_peer(socket, peer, evicted).await {
                server.store.notifier.tell(Notice::PeerFailed { peer, error });
            }
        });
    }
    drop((listener, newcomers));
    server.stopping.send_replace(true);
    while peers.join_next().await.is_some() {}
    Ok(!server.has_failed.load(Ordering::Relaxed))
}

fn announce(address: SocketAddr, allowed: &[IpNet], store: &Store) {
    store.notifier.tell(Notice::Listening { address, folder: store.folder().to_owned() });
    if !address.ip().is_loopback() && allowed.is_empty() {
        store.notifier.tell(Notice::OpenToAll);
    }
}

async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok((socket, peer)) => {
                return (socket, SocketAddr::new(peer.ip().to_canonical(), peer.port()));
            }
            // Out of descriptors, or the peer has left already.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

impl Server {
    async fn serve_peer(
        &self,
        socket: TcpStream,
        peer: SocketAddr,
        evicted: oneshot::Receiver<()>,
    ) -> Result<()> {
        let mut connection = Connection::new(socket)?;
        let recorder = tokio::select! {
            recorder = greet(&mut connection) => recorder?,
            () = tokio::time::sleep(GREETING_LIMIT) => bail!("it did not say what it is in time"),
            _ = evicted => bail!("it had not said what it is, and gave way"),
        };
        let stored = self.receive(&mut connection, peer, recorder).await;
        if recorder == Recorder::Tcmd {
            let last_word = stored.as_ref().map_or_else(refusal, Clone::clone);
            let _ = tokio::time::timeout(Duration::from_secs(1), connection.send(&last_word)).await;
        }
        stored.map(drop)
    }

    /// Gives the receipt for a whole recording. What arrived of any other is kept too.
    async fn receive(
        &self,
        connection: &mut Connection,
        peer: SocketAddr,
        recorder: Recorder,
    ) -> Result<Bytes> {
        let place = self.recordings.try_acquire().ok();
        let _place = place
            .with_context(|| format!("the listener has {MOST_RECORDINGS} recordings already"))?;
        let incoming = self.store.receive(peer)?;
        let transfer = async {
            match recorder {
                Recorder::Tcmd => {
                    from_tcmd::receive(connection, &incoming, &self.large_frames).await
                }
                Recorder::TraceCmd => {
                    from_trace_cmd::receive(connection, &incoming, &self.assemblies).await
                }
            }
        };
        let mut stopping = self.stopping.subscribe();
        let ending = tokio::select! {
            ending = transfer => ending,
            _ = stopping.wait_for(|stop| *stop) => Err(Error::Peer("the listener was stopped".into())),
        };
        let assembled = tokio::select! {
            assembled = self.assemble(&incoming) => assembled?,
            never = send_heartbeats(connection), if recorder == Recorder::Tcmd => match never {},
        };
        let Some(size) = assembled else {
            return ending.map(|()| Bytes::new());
        };
        let path = incoming.path.clone();
        self.store.notifier.tell(match (&ending, recorder) {
            (Ok(()), Recorder::Tcmd) => Notice::Received { path, size },
            (Ok(()), Recorder::TraceCmd) => Notice::ReceivedFromTraceCmd { path, size },
            (Err(_), _) => Notice::ReceivedInPart { path, size },
        });
        ending.map(|()| receipt(incoming.path.file_name().unwrap_or_default().as_ref(), size))
    }

    async fn assemble(&self, incoming: &Incoming) -> Result<Option<u64>> {
        let _turn = self.assemblies.acquire().await.map_err(std::io::Error::other)?;
        let assembled = incoming.with(Reception::finish).await;
        assembled.inspect_err(|_| self.has_failed.store(true, Ordering::Relaxed))
    }
}

/// Keeps a recorder waiting while its file queues behind others.
async fn send_heartbeats(connection: &mut Connection) -> Infallible {
    loop {
        tokio::time::sleep(HEARTBEAT_PERIOD).await;
        let _ = connection.send(&Kind::Heartbeat.with(&[])).await;
    }
}

async fn greet(connection: &mut Connection) -> Result<Recorder> {
    connection.send(trace_cmd::GREETING).await?;
    // A newer recorder asks for its own version first, and then for the one that is offered.
    for _ in 0..2 {
        let mut request = Vec::new();
        while request.last() != Some(&0) {
            request.extend(connection.word::<1>().await?);
            let is_plausible =
                request.len() <= 32 && request.iter().zip(b"-1V").all(|(a, b)| a == b);
            ensure!(is_plausible, "it is neither tcmd nor trace-cmd 2.8 or later");
        }
        if request == NATIVE_REQUEST {
            return connection.send(NATIVE_ANSWER).await.map(|()| Recorder::Tcmd);
        }
        connection.send(trace_cmd::VERSION_OFFER).await?;
        if request == trace_cmd::VERSION_REQUEST {
            ensure!(connection.word().await? == *trace_cmd::MAGIC, "it is not trace-cmd");
            return connection.send(trace_cmd::AGREED).await.map(|()| Recorder::TraceCmd);
        }
    }
    bail!("it speaks a protocol that this tcmd does not know")
}
