//! What goes into a file, settled before the first byte so that its index can come first.

use std::io::{self, Seek, Write};

use super::sink::{Output, Sink};
use super::{BufferSpec, v6, v7};
use crate::clock::chosen_clock;
use crate::container::MAGIC;
use crate::format::ByteOrder;
use crate::metadata::Facts;
use crate::option::id;
use crate::table::Table;
use crate::wire::Composer;
use crate::{Encoding, FileOption, FileVersion};

/// What the kernel uses unless told otherwise.
const DEFAULT_CLOCK: &str = "local";

/// A file that has been written.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Assembled {
    /// Its size.
    pub size: u64,
    /// The bytes of the spool that a crash had left unfinished.
    pub torn_bytes: u64,
    /// What the chosen encoding could not hold, and what was done about it.
    pub warnings: Vec<String>,
}

/// A stretch of data that the caller is asked to supply.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Part {
    /// `buffer` counts the calls of [`Plan::add_buffer`].
    Cpu {
        buffer: usize,
        cpu: u32,
    },
    LatencyText,
}

pub(super) type Supply<'a> = dyn FnMut(Part, &mut Sink<'_, '_>) -> io::Result<()> + 'a;

pub(super) struct PlannedBuffer {
    pub index: usize,
    pub spec: BufferSpec,
    /// Those with data, in rising order.
    pub cpus: Vec<u32>,
}

pub(crate) struct Plan {
    pub facts: Facts,
    pub(super) encoding: Encoding,
    pub(super) buffers: Vec<PlannedBuffer>,
    /// Set if there is latency text.
    pub latency_clock: Option<String>,
}

/// Writes a whole file to `out`, which must be empty.
pub(crate) fn write_file(
    out: &mut (impl Write + Seek),
    mut plan: Plan,
    mut supply: impl FnMut(Part, &mut Sink<'_, '_>) -> io::Result<()>,
) -> io::Result<Assembled> {
    if out.stream_position().is_err() {
        let reason = "a trace.dat cannot be written to a pipe, since its index is filled in last";
        return Err(io::Error::new(io::ErrorKind::NotSeekable, reason));
    }
    plan.settle_buffers();
    let mut warnings = plan.settle_encoding();
    warnings.extend(plan.settle_options());
    let mut out = Output::new(out, plan.order());
    match plan.encoding.version {
        FileVersion::V6 => v6::write(&mut out, &plan, &mut supply)?,
        FileVersion::V7 => v7::write(&mut out, &plan, &mut supply)?,
    }
    Ok(Assembled { size: out.position, torn_bytes: 0, warnings })
}

impl Plan {
    pub fn new(facts: Facts, encoding: Encoding) -> Self {
        Self { facts, encoding, buffers: Vec::new(), latency_clock: None }
    }

    pub fn add_buffer(&mut self, spec: BufferSpec, cpus: Vec<u32>) {
        self.buffers.push(PlannedBuffer { index: self.buffers.len(), spec, cpus });
    }

    pub(super) fn order(&self) -> ByteOrder {
        self.facts.tables.order
    }

    /// trace-cmd needs a top buffer, a clock for each, and a CPU.
    fn settle_buffers(&mut self) {
        let stated = self.facts.options.iter().find_map(|option| match option {
            FileOption::TraceClock(text) => chosen_clock(text),
            _ => None,
        });
        let clock = stated.unwrap_or(DEFAULT_CLOCK).to_owned();
        if self.latency_clock.is_some() {
            self.buffers.retain(|buffer| !buffer.cpus.is_empty());
        } else if !self.buffers.iter().any(|buffer| buffer.spec.name.is_empty()) {
            self.add_buffer(BufferSpec::new("", &clock, self.facts.sub_buffer_size()), Vec::new());
        }
        self.buffers.sort_by_key(|buffer| !buffer.spec.name.is_empty());
        let clocks = self.buffers.iter_mut().map(|buffer| &mut buffer.spec.clock);
        for unknown in clocks.chain(&mut self.latency_clock).filter(|clock| clock.is_empty()) {
            unknown.clone_from(&clock);
        }
        let highest = self.buffers.iter().filter_map(|buffer| buffer.cpus.last()).max();
        self.facts.cpu_count = self.facts.cpu_count.max(highest.map_or(1, |cpu| cpu + 1));
    }

    /// Nothing is dropped to fit an encoding if that would lose events.
    fn settle_encoding(&mut self) -> Vec<String> {
        let mut warnings = Vec::new();
        let has_latency_text = self.latency_clock.is_some();
        if self.encoding.version == FileVersion::V6 && has_latency_text && !self.buffers.is_empty()
        {
            self.encoding = Encoding::default();
            warnings
                .push("version 6 cannot hold both latency text and events: wrote version 7".into());
        }
        if self.encoding.version == FileVersion::V6 {
            if !self.facts.extras.is_empty() {
                warnings.push(
                    "version 6 has no place for tcmd's own section: \
                     probe notes and exact loss counts are left out"
                        .into(),
                );
            }
            if !self.facts.attachments.is_empty() {
                warnings.push("version 6 has no place for BTF and module lists".into());
            }
        }
        warnings
    }

    /// Drops options whose ids mean something else to trace-cmd.
    fn settle_options(&mut self) -> Vec<String> {
        let mut warnings = Vec::new();
        // trace-cmd would take the start of the text for the clock that this option announces.
        let has_clock = self.encoding.version != FileVersion::V6 || self.latency_clock.is_none();
        self.facts.options.retain(|option| match option {
            FileOption::TraceClock(text) => has_clock && chosen_clock(text).is_some(),
            FileOption::Other { id, .. } => {
                let taken = [id::DONE, id::BUFFER, id::CPU_COUNT, id::BUFFER_TEXT];
                let is_taken = taken.contains(id) || Table::with_id(*id).is_some();
                if is_taken {
                    warnings.push(format!("option {id} is left out: trace-cmd would misread it"));
                }
                !is_taken
            }
            _ => true,
        });
        warnings
    }

    /// The start of the file, which both versions share.
    pub(super) fn header(&self, page_size: u32) -> Composer {
        let mut header = Composer::new(self.order());
        let big_endian = u8::from(self.order() == ByteOrder::Big);
        header.raw(MAGIC).string(&self.encoding.version.to_string());
        header.raw(&[big_endian, self.facts.long_size]).u32(page_size);
        header
    }

    /// The options that are facts, in the form of both versions.
    pub(super) fn options(&self) -> Composer {
        let mut options = Composer::new(self.order());
        for option in &self.facts.options {
            let (id, data) = option.encode(self.order());
            options.u16(id).sized(4, &data);
        }
        options
    }
}
