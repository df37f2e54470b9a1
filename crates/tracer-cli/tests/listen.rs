//! The listener's limits, with peers that the tests play themselves over loopback.

#![cfg(feature = "listen")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use tempfile::TempDir;
use trace_format::page::{PageBuilder, PageLayout};
use trace_format::write::{Addition, BufferSpec, Head, Piece};
use trace_format::{Description, Encoding, Trace};

const READY: u8 = 2;
const PIECE: u8 = 3;
const FINISH: u8 = 5;
const STORED: u8 = 7;
const REFUSED: u8 = 8;

struct Listener {
    process: Child,
    address: String,
    folder: TempDir,
}

impl Listener {
    fn start(flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new("nohup");
        command.stdin(Stdio::null()).stdout(Stdio::null()).arg(env!("CARGO_BIN_EXE_tcmd"));
        command.args(["listen", "-p", "0", "-d"]).arg(folder.path()).args(flags);
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stderr.take().unwrap()).lines();
        let first = lines.next().unwrap().unwrap();
        assert!(
            first.starts_with("listening on 127.0.0.1:") && first.contains("loopback only"),
            "{first}"
        );
        std::thread::spawn(move || lines.count());
        Self { process, address: first.split(' ').nth(2).unwrap().to_owned(), folder }
    }

    fn connect(&self) -> Peer {
        let socket = TcpStream::connect(&self.address).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        Peer(socket)
    }

    fn recorder(&self) -> Peer {
        self.connect().greeted()
    }

    /// Sends a recording of three events, and gives the name of its file.
    fn deliver(&self, mut peer: Peer, buffer_name: &str) -> String {
        let description = Description::native(4096);
        let buffers = vec![BufferSpec::new(buffer_name, "local", 4096)];
        let head = Head::new(&description, buffers, Encoding::default()).unwrap();
        peer.send(PIECE, &Piece::Head(head.clone()).encode());
        let mut pages = PageBuilder::new(PageLayout::of(&description), 4096);
        for time in 1..=3 {
            pages.push(time, &[1; 8]);
        }
        let mut packer = head.packer(0).unwrap();
        packer.push(&pages.finish(), |_| unreachable!()).unwrap();
        let send = |chunk| {
            peer.0.write_all(&frame(PIECE, &Piece::Chunk { buffer: 0, cpu: 0, chunk }.encode()))
        };
        packer.flush(send).unwrap();
        peer.send(FINISH, &[]);

        let name = String::from_utf8(peer.await_frame(STORED)[8..].to_vec()).unwrap();
        let mut records = Trace::open(self.folder.path().join(&name)).unwrap().records();
        let times: Vec<_> =
            std::iter::from_fn(|| Some(records.next_event()?.timestamp())).collect();
        assert_eq!(times, [1, 2, 3]);
        name
    }

    fn peak_mib(&self) -> u64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let peak = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
        peak.parse::<u64>().unwrap() / 1024
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

struct Peer(TcpStream);

fn frame(kind: u8, payload: &[u8]) -> Vec<u8> {
    [&[kind][..], &(payload.len() as u32).to_be_bytes(), payload].concat()
}

impl Peer {
    fn greeted(mut self) -> Self {
        self.0.write_all(b"-1Vtcmd1\0").unwrap();
        let mut greeting = [0; 11];
        self.0.read_exact(&mut greeting).unwrap();
        assert_eq!(&greeting, b"tracecmdT1\0");
        self
    }

    fn send(&mut self, kind: u8, payload: &[u8]) {
        self.0.write_all(&frame(kind, payload)).unwrap();
    }

    fn await_frame(&mut self, wanted: u8) -> Vec<u8> {
        loop {
            let mut header = [0; 5];
            self.0.read_exact(&mut header).unwrap();
            let [kind, length @ ..] = header;
            let mut payload = vec![0; u32::from_be_bytes(length) as usize];
            self.0.read_exact(&mut payload).unwrap();
            if kind == wanted {
                return payload;
            }
        }
    }

    fn refusal(&mut self) -> String {
        String::from_utf8(self.await_frame(REFUSED)).unwrap()
    }
}

#[test]
fn a_peer_neither_chooses_a_path_nor_overwrites_a_file() {
    let listener = Listener::start(&["-o", "rig"]);
    let peer = listener.connect();
    let stem = format!("rig.{}", peer.0.local_addr().unwrap());
    let taken = listener.folder.path().join(format!("{stem}.dat"));
    std::fs::write(&taken, "precious").unwrap();

    assert_eq!(listener.deliver(peer.greeted(), "../escaped"), format!("{stem}-2.dat"));
    assert_eq!(std::fs::read_to_string(taken).unwrap(), "precious");
    assert_eq!(listener.folder.path().read_dir().unwrap().count(), 2);
}

#[test]
fn random_and_oversized_frames_end_only_their_own_connection() {
    let listener = Listener::start(&[]);
    let mut peer = listener.recorder();
    peer.0.write_all(&[PIECE, 0xff, 0xff, 0xff, 0xff]).unwrap();
    assert!(peer.refusal().contains("over the limit of 8 MiB"));

    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
    let mut noise = vec![0; 8 << 20];
    random.fill_bytes(&mut noise);
    for (round, noise) in (0..60).zip(noise.chunks(4096)) {
        let _ = listener.connect().0.write_all(noise);
        let _ = listener.recorder().0.write_all(noise);
        let _ = listener.connect().0.write_all(&[b"-1V3\0", &b"766679\0\0"[..], noise].concat());
        let mut peer = listener.recorder();
        peer.send(PIECE + round % 2, noise);
        assert_ne!(peer.refusal(), "");
    }
    std::thread::scope(|scope| {
        for _ in 0..32 {
            scope.spawn(|| listener.recorder().send(PIECE, &noise));
        }
    });
    listener.deliver(listener.recorder(), "");
    assert!(
        listener.peak_mib() < 128,
        "{} MiB after 256 MiB of frames at once",
        listener.peak_mib()
    );
}

#[test]
fn silent_and_stalled_peers_hold_nobody_up() {
    let listener = Listener::start(&[]);
    let _silent: Vec<_> = (0..300).map(|_| listener.connect()).collect();
    let stall = |size| {
        let mut peer = listener.recorder();
        peer.0.write_all(&frame(PIECE, &vec![0; size])[..50]).unwrap();
        peer
    };
    let _stalled: Vec<_> = [100, 1 << 20].repeat(8).into_iter().map(stall).collect();
    let mut large = listener.recorder();
    large.send(PIECE, &vec![0; 1 << 20]);
    assert!(large.refusal().contains("unknown version"));
    listener.deliver(listener.recorder(), "");
}

#[test]
fn the_sixty_fifth_recorder_is_told_why_not() {
    let listener = Listener::start(&[]);
    let mut recorders: Vec<_> = (0..64).map(|_| listener.recorder()).collect();
    for recorder in &mut recorders {
        recorder.await_frame(READY);
    }
    assert!(listener.recorder().refusal().contains("64 recordings already"));
}

#[test]
fn allow_limits_the_peers() {
    let closed = Listener::start(&["--allow", "127.9.0.0/16"]);
    assert_eq!(closed.connect().0.read(&mut [0; 8]).unwrap(), 0);
    let open = Listener::start(&["--allow", "127.9.0.0/16", "--allow", "127.0.0.1"]);
    open.deliver(open.recorder(), "");
}

#[test]
fn statistics_cannot_fill_the_memory() {
    let listener = Listener::start(&[]);
    let mut peer = listener.recorder();
    let stats = Addition::CpuStats { buffer: 0, cpu: 0, text: "x".repeat(1 << 20) };
    peer.send(PIECE, &Piece::Addition(stats).encode());
    assert!(peer.refusal().contains("statistics"));
}

#[test]
fn under_nohup_it_outlives_its_terminal() {
    let listener = Listener::start(&[]);
    let pid = Pid::from_raw(listener.process.id().cast_signed());
    kill(pid, Signal::SIGHUP).unwrap();
    listener.deliver(listener.recorder(), "");
}
