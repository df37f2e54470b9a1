//! Receives a recording from `trace-cmd record -N HOST:PORT -t`.

use std::io::{self, Write};
use std::net::IpAddr;
use std::time::Duration;

use tempfile::NamedTempFile;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use trace_format::write::{BufferSpec, Head};
use trace_format::{Encoding, FileOption, Trace};
use trace_record::atomic_file::folder_of;
use trace_record::{Context, Result};

use super::connection::{Connection, in_time};
use super::store::Incoming;
use crate::reception::Reception;
use crate::trace_cmd::{FLYRECORD, HEADER_SIZE, Message, TCP_OPTION, body_size, command, encode};

/// As many ports as one message can name.
const MOST_CPUS: u32 = 1024;
const LARGEST_PAGE: u32 = 1 << 20;
const MOST_DESCRIPTION_BYTES: usize = 64 << 20;
/// A CPU's connection can be accepted after the recorder has said goodbye, but not much later.
const LATE_CONNECTION: Duration = Duration::from_millis(500);

pub async fn receive(
    control: &mut Connection,
    incoming: &Incoming,
    assemblies: &Semaphore,
) -> Result<()> {
    let Message { command: command::INIT, numbers, bytes: options } = message(control).await?
    else {
        bail!("it does not begin as trace-cmd does");
    };
    let &[cpus @ 1..=MOST_CPUS, page_size @ 1..=LARGEST_PAGE, ..] = &numbers[..] else {
        bail!("its number of CPUs or its page size is impossible");
    };
    ensure!(
        options.starts_with(TCP_OPTION),
        "trace-cmd would send by UDP, which loses events\n  give it -t"
    );
    let ports = open_ports(control, cpus).await?;

    let description = receive_description(control, incoming, cpus).await?;
    let turn = assemblies.acquire().await.map_err(io::Error::other)?;
    incoming.with(move |reception| reception.begin(&head_of(&description, page_size)?)).await?;
    drop(turn);

    let closed = watch::Sender::new(false);
    let peer = control.socket.peer_addr()?.ip();
    let mut readers = JoinSet::new();
    for (port, cpu) in ports.into_iter().zip(0..) {
        let (incoming, closed) = (incoming.clone(), closed.subscribe());
        readers.spawn(async move {
            let Some(socket) = accept_cpu(port, peer, closed).await? else { return Ok(()) };
            receive_pages(Connection::new(socket)?, &incoming, cpu, page_size as usize).await
        });
    }
    let goodbye = await_close(control, &mut readers).await;
    closed.send_replace(true);
    while let Some(read) = in_time(async { Ok(readers.join_next().await) }).await? {
        read.map_err(io::Error::from)??;
    }
    goodbye?;
    incoming.with(Reception::mark_complete).await
}

async fn message(control: &mut Connection) -> Result<Message> {
    let header = control.word::<HEADER_SIZE>().await?;
    Ok(Message::parse(&header, &control.bytes(body_size(&header)?).await?))
}

async fn open_ports(control: &mut Connection, cpus: u32) -> Result<Vec<TcpListener>> {
    let (mut ports, mut names) = (Vec::new(), String::new());
    for _ in 0..cpus {
        let port = TcpListener::bind((control.socket.local_addr()?.ip(), 0)).await?;
        names += &format!("{}\0", port.local_addr()?.port());
        ports.push(port);
    }
    control.send(&encode(command::PORTS, &[cpus], names.as_bytes())).await?;
    Ok(ports)
}

/// The start of a trace.dat, completed to a file without events.
async fn receive_description(
    control: &mut Connection,
    incoming: &Incoming,
    cpus: u32,
) -> Result<NamedTempFile> {
    let mut file =
        tempfile::Builder::new().prefix(".tcmd-").tempfile_in(folder_of(&incoming.path))?;
    let mut size = 0;
    loop {
        let Message { command, bytes, .. } = message(control).await?;
        size += bytes.len();
        ensure!(
            size <= MOST_DESCRIPTION_BYTES,
            "its description is over {} MiB",
            MOST_DESCRIPTION_BYTES >> 20
        );
        match command {
            command::DATA => file.write_all(&bytes)?,
            command::DATA_END => break,
            _ => bail!("it broke off its description"),
        }
    }
    // Version 6 goes on with each CPU's offset and size; version 7 never looks here.
    file.write_all(&[FLYRECORD, &vec![0; cpus as usize * 16 + size_of::<u64>()]].concat())?;
    Ok(file)
}

fn head_of(description: &NamedTempFile, page_size: u32) -> Result<Head> {
    let trace = Trace::open(description.path()).context("its description is unreadable")?;
    let clock = trace.metadata().options().iter().find_map(|option| match option {
        FileOption::TraceClock(clocks) => Some(clocks.split_once('[')?.1.split_once(']')?.0),
        _ => None,
    });
    let buffer = BufferSpec::new("", clock.unwrap_or("local"), page_size);
    Ok(Head::new(&trace.metadata().description(), vec![buffer], Encoding::default())?)
}

/// The recorder is silent while it records. A CPU whose data cannot be stored ends the wait.
async fn await_close(control: &mut Connection, readers: &mut JoinSet<Result<()>>) -> Result<()> {
    loop {
        let mut first_byte = [0];
        tokio::select! {
            _ = control.socket.peek(&mut first_byte) => break,
            Some(read) = readers.join_next() => read.map_err(io::Error::from)??,
        }
    }
    ensure!(message(control).await?.command == command::CLOSE, "it sent a message out of turn");
    Ok(())
}

async fn accept_cpu(
    port: TcpListener,
    peer: IpAddr,
    mut closed: watch::Receiver<bool>,
) -> Result<Option<TcpStream>> {
    let too_late = async {
        drop(closed.wait_for(|closed| *closed).await);
        tokio::time::sleep(LATE_CONNECTION).await;
    };
    tokio::pin!(too_late);
    loop {
        let (socket, from) = tokio::select! {
            accepted = port.accept() => accepted?,
            () = &mut too_late => return Ok(None),
        };
        if from.ip() == peer {
            return Ok(Some(socket));
        }
    }
}

async fn receive_pages(
    mut data: Connection,
    incoming: &Incoming,
    cpu: u32,
    page_size: usize,
) -> Result<()> {
    let mut held = Vec::new();
    loop {
        data.socket.readable().await?;
        held.reserve(page_size.max(64 * 1024));
        if data.socket.read_buf(&mut held).await? == 0 {
            ensure!(held.is_empty(), "the last page of CPU {cpu} was cut short");
            return Ok(());
        }
        let rest = held.split_off(held.len() - held.len() % page_size);
        let pages = std::mem::replace(&mut held, rest);
        let stored = incoming.with(move |reception| {
            reception.cpu(0, cpu)?.write_pages(&pages)?;
            Ok(reception.sync_if_due()?)
        });
        stored.await?;
    }
}
