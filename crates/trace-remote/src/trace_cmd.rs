//! trace-cmd's network protocol, version 3, over TCP.
//!
//! After a few fixed words, the recorder sends `Init` and gets `Ports`, one for each CPU. The start
//! of a trace.dat, up to its CPU data, goes over the first connection as `Data` and `DataEnd`, each
//! CPU's raw pages go to its port, and `Close` ends it. The listener confirms nothing.

mod description;
mod sender;

use trace_record::Result;

pub use sender::Sender;

/// From the listener, first of all.
pub const GREETING: &[u8; 8] = b"tracecmd";
pub const VERSION_REQUEST: &[u8] = b"-1V3\0";
pub const VERSION_OFFER: &[u8; 3] = b"V3\0";
pub const MAGIC: &[u8; 8] = b"766679\0\0";
pub const AGREED: &[u8; 2] = b"OK";
/// The option of `Init` without which the pages go by UDP.
pub const TCP_OPTION: &[u8] = b"tcp\0";
/// What follows a version 6 file's options, and precedes its table of CPU data.
pub const FLYRECORD: &[u8] = b"flyrecord\0";

/// Three big-endian `u32`: the whole size, the command, and the size of its numbers.
pub const HEADER_SIZE: usize = 12;
const MAX_MESSAGE: usize = 8192;

pub mod command {
    pub const CLOSE: u32 = 0;
    /// Numbers: CPUs, page size, options. Bytes: the options, each ended by NUL.
    pub const INIT: u32 = 1;
    /// Numbers: CPUs. Bytes: their ports in decimal, each ended by NUL.
    pub const PORTS: u32 = 2;
    pub const DATA: u32 = 3;
    pub const DATA_END: u32 = 4;
}

pub struct Message {
    pub command: u32,
    pub numbers: Vec<u32>,
    pub bytes: Vec<u8>,
}

pub fn encode(command: u32, numbers: &[u32], bytes: &[u8]) -> Vec<u8> {
    let numbers_size = size_of_val(numbers);
    let header = [(HEADER_SIZE + numbers_size + bytes.len()) as u32, command, numbers_size as u32];
    let words = header.iter().chain(numbers).flat_map(|word| word.to_be_bytes());
    words.chain(bytes.iter().copied()).collect()
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_be_bytes).collect()
}

/// How many bytes follow a message's header.
pub fn body_size(header: &[u8; HEADER_SIZE]) -> Result<usize> {
    let size = words(header)[0] as usize;
    ensure!((HEADER_SIZE..=MAX_MESSAGE).contains(&size), "a message claims to have {size} bytes");
    Ok(size - HEADER_SIZE)
}

impl Message {
    pub fn parse(header: &[u8; HEADER_SIZE], body: &[u8]) -> Self {
        let header = words(header);
        let (numbers, bytes) = body.split_at(body.len().min(header[2] as usize));
        Self { command: header[1], numbers: words(numbers), bytes: bytes.to_owned() }
    }
}
