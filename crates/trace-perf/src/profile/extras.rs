//! The parts of a sample that only scripts ask for, and which are taken apart only for them.

#![allow(missing_docs, reason = "only for the tcmd binary")]

use std::ops::Range;

use debug_info::BuildId;
use linux_perf_event_reader::SampleFormat as Part;
use linux_perf_event_reader::constants::{
    PERF_RECORD_MISC_KERNEL, PERF_RECORD_MISC_USER, PERF_TYPE_SOFTWARE,
};

use super::{Machine, Profile};
use crate::attr::Attr;
use crate::cursor::Cursor;
use crate::metadata::{Event, KERNEL};
use crate::raw_sample::RawSample;
use crate::record::{Record, words};
use crate::sample::{Frame, Site};

#[doc(hidden)]
#[derive(Debug, Default)]
pub struct Extras {
    pub cpu_mode: u16,
    pub id: Option<u64>,
    pub stream_id: Option<u64>,
    /// The process's mapping in which the sample hit.
    pub mapping: Option<Range<u64>>,
    /// The code at its data address, if that lies in a process's code.
    pub touched_code: Option<Frame>,
    /// The ids and values of the counters that it read.
    pub counts: Vec<(u64, u64)>,
    pub branches: Vec<Branch>,
    /// Each with its number in the kernel's `perf_regs.h`.
    pub user_registers: Vec<(u8, u64)>,
    pub sampled_registers: Vec<(u8, u64)>,
    pub weight: Option<u64>,
    pub instruction_latency: Option<u16>,
    pub data_source: Option<u64>,
    pub transaction: Option<u64>,
    pub physical_address: Option<u64>,
}

#[doc(hidden)]
#[derive(Debug)]
pub struct Branch {
    pub from: Frame,
    pub to: Frame,
    pub mispredicted: bool,
    pub predicted: bool,
    pub in_transaction: bool,
    pub aborts: bool,
    pub cycles: u16,
}

impl Event {
    /// Its `struct perf_event_attr`, in this machine's byte order.
    #[doc(hidden)]
    pub fn attr_bytes(&self) -> Vec<u8> {
        self.attr.encode()
    }

    /// Whether its samples are page faults with their addresses.
    #[doc(hidden)]
    pub fn has_fault_addresses(&self) -> bool {
        // All faults, the minor ones and the major ones.
        matches!((self.attr.kind, self.attr.config), (PERF_TYPE_SOFTWARE, 2 | 5 | 6))
            && self.attr.samples(Part::ADDR)
    }

    /// Whether its user stacks were copied, to be unwound when they are read.
    #[doc(hidden)]
    pub fn copies_stacks(&self) -> bool {
        self.attr.samples(Part::STACK_USER)
    }
}

impl Profile {
    /// The rest of the sample that [`Self::next_sample`] gave last.
    #[doc(hidden)]
    pub fn latest_extras(&mut self) -> Option<Extras> {
        let (current, metadata) = (self.current.as_ref()?, &self.records.metadata);
        let attr = &metadata.events[current.leader].attr;
        let record = Record::parse(&mut Cursor::new(&current.bytes, metadata.big_endian))?;
        let raw = RawSample::parse(record.body, attr)?;
        let word = |part: Part, before: Part| {
            record.body.at(8 * words(attr, before)).filter(|_| attr.samples(part))?.u64()
        };
        let before_id = Part::IDENTIFIER | Part::IP | Part::TID | Part::TIME | Part::ADDR;
        let mapping = self.machine.tasks.space(raw.pid).and_then(|space| space.find(raw.ip));
        let user_register = |number| Some((number, raw.registers?.get(number)?));
        let mut extras = Extras {
            cpu_mode: record.cpu_mode(),
            id: word(Part::ID, before_id).or(word(Part::IDENTIFIER, Part::empty())),
            stream_id: word(Part::STREAM_ID, before_id | Part::ID),
            mapping: mapping.map(|mapping| mapping.start..mapping.end),
            counts: raw.counts.into_iter().flat_map(|counts| counts.iter()).collect(),
            user_registers: raw
                .registers
                .iter()
                .flat_map(|_| 0..64)
                .filter_map(user_register)
                .collect(),
            ..Extras::default()
        };
        let space = self.machine.tasks.space(raw.pid);
        let in_code = raw.data_address.filter(|&at| space.is_some_and(|it| it.find(at).is_some()));
        extras.touched_code =
            in_code.map(|at| self.machine.frame(PERF_RECORD_MISC_USER, raw.pid, at, false));
        if let Some(mut branches) = raw.branches {
            let next = || self.machine.branch(&mut branches, raw.pid);
            extras.branches.extend(std::iter::from_fn(next));
        }
        // A record that ends early keeps what it had.
        raw.rest.and_then(|rest| extras.read_rest(rest, attr));
        Some(extras)
    }

    /// The build id of a site's object, as it was recorded or else as it was found.
    #[doc(hidden)]
    pub fn build_id_at(&self, site: &Site) -> Option<&BuildId> {
        let recorded = match &*site.object {
            KERNEL => self.metadata().kernel_build_id(),
            path => self.metadata().build_id(path),
        };
        self.code_at(site).and_then(|(binary, _)| binary.elf().build_id()).or(recorded)
    }

    /// How far the recorded kernel lay behind the given kallsyms.
    #[doc(hidden)]
    pub fn kallsyms_slide(&self) -> u64 {
        self.machine.symbols.kallsyms_slide()
    }
}

impl Extras {
    /// Reads the fields behind the user stack.
    fn read_rest(&mut self, mut rest: Cursor<'_>, attr: &Attr) -> Option<()> {
        if attr.samples(Part::WEIGHT_STRUCT) {
            let weights = rest.u64()?;
            self.weight = Some(weights & u64::from(u32::MAX));
            self.instruction_latency = Some((weights >> 32) as u16);
        } else if attr.samples(Part::WEIGHT) {
            self.weight = Some(rest.u64()?);
        }
        if attr.samples(Part::DATA_SRC) {
            self.data_source = Some(rest.u64()?);
        }
        if attr.samples(Part::TRANSACTION) {
            self.transaction = Some(rest.u64()?);
        }
        if attr.samples(Part::REGS_INTR) && rest.u64()? != 0 {
            for number in (0..64).filter(|number| attr.sampled_registers >> number & 1 == 1) {
                self.sampled_registers.push((number, rest.u64()?));
            }
        }
        if attr.samples(Part::PHYS_ADDR) {
            self.physical_address = Some(rest.u64()?);
        }
        Some(())
    }
}

impl Machine {
    /// Takes one `struct perf_branch_entry`, which does not say on which side its addresses lie.
    fn branch(&mut self, entries: &mut Cursor<'_>, pid: i32) -> Option<Branch> {
        let [from, to] = [entries.u64()?, entries.u64()?].map(|address| {
            let is_mapped =
                self.tasks.space(pid).is_some_and(|space| space.find(address).is_some());
            let mode = if is_mapped { PERF_RECORD_MISC_USER } else { PERF_RECORD_MISC_KERNEL };
            self.frame(mode, pid, address, false)
        });
        let word = entries.u64()?;
        // Big-endian compilers fill a C bit field from its highest bit.
        let (flags, cycles) = if entries.is_big_endian() {
            (word.reverse_bits(), word >> 44)
        } else {
            (word, word >> 4)
        };
        let [mispredicted, predicted, in_transaction, aborts] =
            [1, 2, 4, 8].map(|bit| flags & bit != 0);
        let cycles = cycles as u16;
        Some(Branch { from, to, mispredicted, predicted, in_transaction, aborts, cycles })
    }
}
