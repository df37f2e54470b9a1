//! Joins the kernel's call chain and the unwound user stack into one list of frames.

use linux_perf_event_reader::SampleFormat;
use linux_perf_event_reader::constants::{
    PERF_CONTEXT_KERNEL, PERF_CONTEXT_MAX, PERF_CONTEXT_USER, PERF_RECORD_MISC_GUEST_KERNEL,
    PERF_RECORD_MISC_KERNEL, PERF_RECORD_MISC_USER,
};

use crate::attr::Attr;
use crate::cursor::Cursor;
use crate::metadata::Metadata;
use crate::profile::Machine;
use crate::record::RawSample;
use crate::sample::Frame;
use crate::unwind::{Arch, Unwinder};

#[derive(Default)]
pub(crate) struct Quality {
    pub cut_short: bool,
    pub frameless: bool,
}

pub(crate) struct StackBuilder {
    frames: Vec<Frame>,
    addresses: Vec<u64>,
    arch: Option<String>,
    big_endian: bool,
}

impl StackBuilder {
    pub(crate) fn new(metadata: &Metadata) -> Self {
        Self {
            frames: Vec::new(),
            addresses: Vec::new(),
            arch: metadata.arch.clone(),
            big_endian: metadata.big_endian,
        }
    }

    /// The latest stack, innermost first.
    pub(crate) fn frames(&self) -> &[Frame] {
        &self.frames
    }

    pub(crate) fn build(
        &mut self,
        machine: &mut Machine,
        sample: &RawSample<'_>,
        cpu_mode: u16,
        attr: &Attr,
    ) -> Quality {
        self.frames.clear();
        let mut quality = Quality::default();
        let mut first_user = None;
        if let Some(chain) = sample.callchain {
            first_user = self.add_chain(machine, chain, sample.pid, cpu_mode);
            quality.cut_short = attr.max_stack != 0 && self.frames.len() >= attr.max_stack.into();
        }
        if self.frames.is_empty() && cpu_mode != PERF_RECORD_MISC_USER {
            self.frames.push(machine.frame(cpu_mode, sample.pid, sample.ip, false));
        }
        match first_user {
            Some(address) => {
                quality.frameless = self.unwinder(machine, sample.pid).lacks_frame(address)
            }
            None if attr.samples(SampleFormat::STACK_USER) => {
                quality.cut_short |= !self.add_unwound(machine, sample)
            }
            None => {}
        }
        if quality.cut_short {
            if self.frames.is_empty() {
                self.frames.push(machine.frame(cpu_mode, sample.pid, sample.ip, false));
            }
            self.frames.push(Frame {
                address: 0,
                is_return_address: false,
                site: machine.symbols.truncated(),
            });
        }
        quality
    }

    /// Gives the first address in user space.
    fn add_chain(
        &mut self,
        machine: &mut Machine,
        mut chain: Cursor<'_>,
        pid: i32,
        mut cpu_mode: u16,
    ) -> Option<u64> {
        let mut first_user = None;
        let mut is_return_address = false;
        while let Some(entry) = chain.u64() {
            if entry >= PERF_CONTEXT_MAX {
                cpu_mode = match entry {
                    PERF_CONTEXT_KERNEL => PERF_RECORD_MISC_KERNEL,
                    PERF_CONTEXT_USER => PERF_RECORD_MISC_USER,
                    _ => PERF_RECORD_MISC_GUEST_KERNEL,
                };
                is_return_address = false;
                continue;
            }
            if cpu_mode == PERF_RECORD_MISC_USER {
                first_user.get_or_insert(entry);
            }
            self.frames.push(machine.frame(cpu_mode, pid, entry, is_return_address));
            is_return_address = true;
        }
        first_user
    }

    /// False if the stack could not be followed to its start.
    fn add_unwound(&mut self, machine: &mut Machine, sample: &RawSample<'_>) -> bool {
        // A kernel thread has no user stack.
        let Some(registers) = &sample.registers else { return true };
        let Some(arch) = Arch::of(self.arch.as_deref(), registers) else { return false };
        let mut addresses = std::mem::take(&mut self.addresses);
        addresses.clear();
        let stack = Cursor::new(sample.stack, self.big_endian);
        let whole =
            self.unwinder(machine, sample.pid).unwind(arch, registers, stack, &mut addresses);
        let frames = addresses
            .iter()
            .map(|&address| machine.frame(PERF_RECORD_MISC_USER, sample.pid, address, false));
        self.frames.extend(frames);
        self.addresses = addresses;
        whole
    }

    fn unwinder<'a>(&self, machine: &'a Machine, pid: i32) -> Unwinder<'a> {
        Unwinder { space: machine.tasks.space(pid), finder: &machine.symbols.finder }
    }
}
