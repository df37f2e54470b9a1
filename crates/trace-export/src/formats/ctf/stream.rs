//! One CPU's packets, laid out as `metadata.rs` declares.

use std::io;
use std::path::PathBuf;

const MAGIC: u32 = 0xc1fc_1fc1;
const PACKET_SIZE: usize = 64 * 1024;
/// The header, and the context that follows it.
const HEAD_SIZE: usize = (4 + 4 + 8) + (6 * 8 + 4);

pub struct StreamFile {
    path: PathBuf,
    id: u64,
    cpu: u32,
    events: Vec<u8>,
    packet_start: u64,
    time: u64,
    sequence_number: u64,
    discarded: u64,
}

impl StreamFile {
    pub fn new(path: PathBuf, id: u64, cpu: u32, time: u64) -> Self {
        Self {
            path,
            id,
            cpu,
            events: Vec::new(),
            packet_start: time,
            time,
            sequence_number: 0,
            discarded: 0,
        }
    }

    /// The time of the latest event, before which none may come.
    pub fn time(&self) -> u64 {
        self.time
    }

    /// Writes an event's header, and gives the place for the rest of it.
    pub fn begin_event(&mut self, class: u32, timestamp: u64) -> io::Result<&mut Vec<u8>> {
        if self.events.len() >= PACKET_SIZE {
            self.end_packet()?;
        }
        self.time = self.time.max(timestamp);
        self.events.extend(class.to_le_bytes());
        self.events.extend(self.time.to_le_bytes());
        Ok(&mut self.events)
    }

    /// Readers find a loss between two packets: counted events in their totals, and any others as a
    /// packet that is missing.
    pub fn lose(&mut self, count: Option<u64>, until: u64) -> io::Result<()> {
        self.end_packet()?;
        self.time = self.time.max(until);
        self.packet_start = self.time;
        match count {
            Some(count) => self.discarded = self.discarded.saturating_add(count),
            None => self.sequence_number += 1,
        }
        self.end_packet()
    }

    pub fn end_packet(&mut self) -> io::Result<()> {
        let bits = 8 * (HEAD_SIZE + self.events.len()) as u64;
        let mut packet = Vec::with_capacity(HEAD_SIZE + self.events.len());
        packet.extend([MAGIC, 0].map(u32::to_le_bytes).as_flattened());
        let numbers = [
            self.id,
            self.packet_start,
            self.time,
            bits,
            bits,
            self.sequence_number,
            self.discarded,
        ];
        packet.extend(numbers.map(u64::to_le_bytes).as_flattened());
        packet.extend(self.cpu.to_le_bytes());
        packet.append(&mut self.events);
        self.packet_start = self.time;
        self.sequence_number += 1;
        crate::formats::append(&self.path, &packet)
    }
}
