//! A recording's way to `trace-cmd listen`.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_channel::RecvTimeoutError;
use tempfile::TempDir;
use trace_format::write::{Addition, Head, Spool};
use trace_format::{Compression, Encoding, FileVersion};
use trace_record::destination::{CpuSink, Delivered, Destination, Store};
use trace_record::{Context, Request, Result, StopHandle, patient_write};

use super::description::{Description, bytes_of};
use super::{
    AGREED, HEADER_SIZE, MAGIC, Message, TCP_OPTION, VERSION_OFFER, VERSION_REQUEST, body_size,
    command, encode,
};
use crate::connect::{connect, read_word};
use crate::link::give_up;
use crate::{HEARTBEAT_PERIOD, Notice, Notifier, PATIENCE, TICK};

const USE_TCMD: &str = "run `tcmd listen` there instead";

pub struct Sender {
    control: TcpStream,
    listener: String,
    recording: StopHandle,
}

impl Sender {
    /// Goes on from the listener's offer of its own protocol.
    pub fn new(
        control: TcpStream,
        listener: &str,
        request: &Request,
        recording: &StopHandle,
        notifier: &Notifier,
    ) -> Result<Self> {
        if let Some(tracer) = request.tracers().find(|name| tracefs::is_latency_tracer(name)) {
            bail!(
                "{listener} is trace-cmd, whose protocol cannot carry the {tracer} tracer\n  {USE_TCMD}"
            );
        }
        if !request.plan.instances.is_empty() {
            bail!(
                "{listener} is trace-cmd, which takes one buffer a file\n  leave out -B, or {USE_TCMD}"
            );
        }
        notifier.tell(Notice::ListenerIsTraceCmd(listener.to_owned()));
        Ok(Self { control, listener: listener.to_owned(), recording: recording.clone() })
    }

    /// Gives each CPU's port.
    fn negotiate(&mut self, head: &Head) -> Result<Vec<u16>> {
        let control = &mut self.control;
        control.write_all(VERSION_REQUEST)?;
        ensure!(read_word(control)? == *VERSION_OFFER, "it does not offer version 3");
        control.write_all(MAGIC)?;
        ensure!(read_word(control)? == *AGREED, "it does not agree on version 3");

        let page_size = head.buffers().first().context("there is no buffer")?.page_size;
        let cpus = head.metadata().cpu_count();
        control.write_all(&encode(command::INIT, &[cpus, page_size, 1], TCP_OPTION))?;
        let header = read_word::<HEADER_SIZE>(control)?;
        let mut body = vec![0; body_size(&header)?];
        control.read_exact(&mut body)?;
        let Message { command, bytes, .. } = Message::parse(&header, &body);
        let ports = String::from_utf8_lossy(&bytes);
        let ports: Vec<_> = ports.split('\0').filter_map(|port| port.parse().ok()).collect();
        ensure!(
            command == command::PORTS && ports.len() == cpus as usize,
            "it gives no port for each CPU"
        );
        Ok(ports)
    }

    fn connect_cpu(&self, port: u16) -> io::Result<TcpStream> {
        let address = (self.control.peer_addr()?.ip(), port);
        // The listener names a port before it listens on it.
        for _ in 0..40 {
            match connect(address) {
                Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
                    std::thread::sleep(Duration::from_millis(50));
                }
                connected => return connected,
            }
        }
        connect(address)
    }
}

impl Destination for Sender {
    fn encoding(&self) -> Encoding {
        Encoding { version: FileVersion::V6, compression: Compression::None }
    }

    fn open(mut self: Box<Self>, head: Head, _capacity: u64) -> Result<Box<dyn Store>> {
        let cannot = format!("cannot start a recording at {}", self.listener);
        let ports = self.negotiate(&head).context(cannot.clone())?;
        let folder = tempfile::tempdir()?;
        let tables = Arc::new(Spool::create_scratch(&folder.path().join("tables"), &head)?);
        let description = Description::new(
            self.control.try_clone()?,
            Arc::clone(&tables),
            self.recording.clone(),
        )?;
        let description = Arc::new(Mutex::new(description));
        let keep_alive = keep_alive(Arc::clone(&description), self.recording.clone())?;
        let cpus = ports
            .iter()
            .map(|port| self.connect_cpu(*port))
            .collect::<io::Result<_>>()
            .context(cannot)?;
        let (listener, sent) = (self.listener, Arc::default());
        Ok(Box::new(Sending {
            listener,
            description,
            keep_alive,
            cpus,
            tables,
            _folder: folder,
            recording: self.recording,
            sent,
        }))
    }
}

/// Keeps the listener waiting until the result is dropped.
fn keep_alive(
    description: Arc<Mutex<Description>>,
    recording: StopHandle,
) -> io::Result<crossbeam_channel::Sender<()>> {
    let (guard, dropped) = crossbeam_channel::bounded(0);
    std::thread::Builder::new().name("tcmd-link".into()).spawn(move || {
        while description.lock().unwrap_or_else(PoisonError::into_inner).keep_alive().is_ok() {
            if dropped.recv_timeout(HEARTBEAT_PERIOD) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
        recording.stop();
    })?;
    Ok(guard)
}

struct Sending {
    listener: String,
    description: Arc<Mutex<Description>>,
    keep_alive: crossbeam_channel::Sender<()>,
    cpus: Vec<TcpStream>,
    tables: Arc<Spool>,
    _folder: TempDir,
    recording: StopHandle,
    sent: Arc<AtomicU64>,
}

impl Sending {
    fn close(self) -> Result<u64> {
        let all = bytes_of(&self.tables)?;
        // The CPUs' sockets stay open: the end of a reader there would interrupt the listener's
        // wait for the description.
        drop(self.keep_alive);
        let mut description = self.description.lock().unwrap_or_else(PoisonError::into_inner);
        description.complete(&all)?;
        let size = self.sent.load(Ordering::Relaxed) + description.sent as u64;
        let control = &mut description.control;
        control.write_all(&encode(command::CLOSE, &[], &[]))?;
        // It hangs up when it has written the file, or has failed to.
        control.set_read_timeout(Some(TICK))?;
        let start = Instant::now();
        while give_up(start.elapsed(), PATIENCE, &self.recording).is_none() {
            match control.read(&mut [0]) {
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                    ) => {}
                read => return Ok(read.map(|_| size)?),
            }
        }
        Ok(size)
    }
}

impl Store for Sending {
    fn cpu_sink(&self, _buffer: usize, cpu: u32) -> io::Result<Box<dyn CpuSink>> {
        let socket =
            self.cpus.get(cpu as usize).ok_or_else(|| io::Error::other("the CPU has no port"))?;
        Ok(Box::new(PageSender {
            socket: socket.try_clone()?,
            sent: Arc::clone(&self.sent),
            recording: self.recording.clone(),
        }))
    }

    fn add(&self, addition: &Addition) -> io::Result<()> {
        self.tables.add(addition)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn size(&self) -> u64 {
        self.sent.load(Ordering::Relaxed)
    }

    fn finish(self: Box<Self>) -> Result<Delivered> {
        let listener = self.listener.clone();
        let size = self.close().with_context(|| {
            format!("the recording did not reach {listener}\n  trace-cmd keeps nothing of it; {USE_TCMD}")
        })?;
        Ok(Delivered { place: format!("sent to {listener}, unconfirmed"), size, trimmed: false })
    }

    fn discard(self: Box<Self>) {}
}

struct PageSender {
    socket: TcpStream,
    recording: StopHandle,
    sent: Arc<AtomicU64>,
}

impl CpuSink for PageSender {
    fn write(&mut self, sub_buffers: &[u8]) -> io::Result<()> {
        patient_write::write_all(self.socket.as_fd(), sub_buffers, |stalled| {
            give_up(stalled, PATIENCE, &self.recording)
        })?;
        self.sent.fetch_add(sub_buffers.len() as u64, Ordering::Relaxed);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
