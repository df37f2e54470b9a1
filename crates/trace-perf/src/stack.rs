//! Joins the kernel's call chain and the unwound user stack into one list of frames.

use linux_perf_event_reader::SampleFormat;
use linux_perf_event_reader::constants::{
    PERF_CONTEXT_KERNEL, PERF_CONTEXT_MAX, PERF_CONTEXT_USER, PERF_RECORD_MISC_GUEST_KERNEL,
    PERF_RECORD_MISC_KERNEL, PERF_RECORD_MISC_USER,
};

use crate::attr::Attr;
use crate::cursor::Cursor;
use crate::cut::Cut;
use crate::error::Warning;
use crate::metadata::Metadata;
use crate::profile::Machine;
use crate::raw_sample::{CONTEXT_USER_DEFERRED, RawSample};
use crate::sample::Frame;
use crate::unwind::{Arch, Unwinder};

/// The default of `kernel.perf_event_max_stack`. perf does not store the limit that applied.
const USUAL_MAX_STACK: usize = 127;
/// How many branch records Intel's processors keep, for a file that does not say.
const USUAL_MAX_BRANCHES: [usize; 2] = [16, 32];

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
    max_branches: Option<usize>,
}

impl StackBuilder {
    pub(crate) fn new(metadata: &Metadata) -> Self {
        Self {
            frames: Vec::new(),
            addresses: Vec::new(),
            arch: metadata.arch.clone(),
            big_endian: metadata.big_endian,
            max_branches: metadata.max_branches,
        }
    }

    /// The latest stack, innermost first.
    pub(crate) fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// Takes a better description of the innermost frame.
    pub(crate) fn restate_first(&mut self, frame: &Frame) {
        if let Some(first) = self.frames.first_mut().filter(|first| first.address == frame.address)
        {
            first.clone_from(frame);
        }
    }

    pub(crate) fn build(
        &mut self,
        machine: &mut Machine,
        sample: &RawSample<'_>,
        deferred: Option<&[u64]>,
        cpu_mode: u16,
        attr: &Attr,
    ) -> Quality {
        self.frames.clear();
        let mut quality = Quality::default();
        let (mut first_user, mut cut) = (None, None);
        if let Some(mut chain) = sample.callchain {
            let entries = std::iter::from_fn(|| chain.u64());
            let entries = entries.take_while(|&entry| entry != CONTEXT_USER_DEFERRED);
            let later = [PERF_CONTEXT_USER].iter().chain(deferred.unwrap_or_default()).copied();
            first_user = self.add_chain(machine, entries.chain(later), sample.pid, cpu_mode);
            let is_full = match usize::from(attr.max_stack) {
                0 => self.frames.len() == USUAL_MAX_STACK,
                limit => self.frames.len() >= limit,
            };
            let is_lost = deferred.is_none() && sample.deferred_cookie().is_some();
            cut = is_full.then_some(Cut::KernelLimit(self.frames.len()));
            cut = cut.or(is_lost.then_some(Cut::DeferredLost));
        }
        let branches = sample.branches.filter(|_| attr.has_branch_call_stack());
        if self.frames.is_empty() && (cpu_mode != PERF_RECORD_MISC_USER || branches.is_some()) {
            self.frames.push(machine.frame(cpu_mode, sample.pid, sample.ip, false));
        }
        match first_user {
            _ if let Some(branches) = branches => {
                let is_whole = self.add_branches(machine, branches, sample.pid, first_user);
                cut = (!is_whole).then_some(Cut::BranchRecordsFull);
            }
            Some((_, address)) => {
                quality.frameless = self.unwinder(machine, sample.pid).lacks_frame(address)
            }
            None if attr.samples(SampleFormat::STACK_USER) => {
                cut = self.add_unwound(machine, sample, attr.user_stack_size).err().or(cut)
            }
            None => {}
        }
        if let Some(cause) = cut {
            quality.cut_short = true;
            if self.frames.is_empty() {
                self.frames.push(machine.frame(cpu_mode, sample.pid, sample.ip, false));
            }
            self.frames.push(Frame {
                address: 0,
                is_return_address: false,
                site: machine.symbols.truncated(cause),
            });
        }
        quality
    }

    /// Gives the place and the address of the first frame in user space.
    fn add_chain(
        &mut self,
        machine: &mut Machine,
        chain: impl Iterator<Item = u64>,
        pid: i32,
        mut cpu_mode: u16,
    ) -> Option<(usize, u64)> {
        let mut first_user = None;
        let mut is_return_address = false;
        for entry in chain {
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
                first_user.get_or_insert((self.frames.len(), entry));
            }
            self.frames.push(machine.frame(cpu_mode, pid, entry, is_return_address));
            is_return_address = true;
        }
        first_user
    }

    /// Puts the calls that the processor recorded in the place of the user callers that the kernel
    /// guessed from frame pointers. False if the processor's records were full.
    fn add_branches(
        &mut self,
        machine: &mut Machine,
        mut branches: Cursor<'_>,
        pid: i32,
        first_user: Option<(usize, u64)>,
    ) -> bool {
        self.frames.truncate(first_user.map_or(usize::MAX, |(index, _)| index + 1));
        let mut count = 0;
        while let Some(call) = branches.words(3).and_then(|mut branch| branch.u64()) {
            count += 1;
            if call != 0 {
                self.frames.push(machine.frame(PERF_RECORD_MISC_USER, pid, call, false));
            }
        }
        self.max_branches.map_or(!USUAL_MAX_BRANCHES.contains(&count), |most| count < most)
    }

    fn add_unwound(
        &mut self,
        machine: &mut Machine,
        sample: &RawSample<'_>,
        copy_size: u32,
    ) -> Result<(), Cut> {
        // A kernel thread has no user stack.
        let Some(registers) = &sample.registers else { return Ok(()) };
        let Some(arch) = Arch::of(self.arch.as_deref(), registers) else {
            let name = self.arch.as_deref().unwrap_or("this machine");
            machine.symbols.finder.warn(Warning::NoUnwinder(name.to_owned()));
            return Err(Cut::NoUnwinder);
        };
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
        // The kernel makes the largest copies a little smaller, to fit them into a record.
        let is_full = sample.stack.len() >= (copy_size as usize).min(60 << 10);
        whole.map_err(|cause| match cause {
            Cut::StackUnreadable if is_full => Cut::CopyTooSmall(copy_size),
            cause => cause,
        })
    }

    fn unwinder<'a>(&self, machine: &'a Machine, pid: i32) -> Unwinder<'a> {
        Unwinder { space: machine.tasks.space(pid), finder: &machine.symbols.finder }
    }
}
