//! Samples of the threads that are asleep already when a recording begins.
//!
//! `/proc` gives a sleeper's stack pointer and program counter, and its memory. That is enough to
//! unwind code that keeps no frame pointer.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};

use linux_perf_event_reader::SampleFormat as Part;
use linux_perf_event_reader::constants::{PERF_CONTEXT_USER, PERF_RECORD_MISC_USER};

use crate::attr::Attr;
use crate::cursor::Put;
use crate::host;
use crate::live::scope::Scope;
use crate::metadata::Event;
use crate::record::{HEADER_SIZE, kind, put_record, words};
use crate::unwind::Arch;

/// For the registers that are not known. No code lies there, so a stack that needs one of them is
/// seen to be cut short; 0 would pass for its end.
const NO_ADDRESS: u64 = 8;
/// What a record's size leaves for the stack beside all other fields.
const LARGEST_COPY: u32 = 65_024;
/// The inode of the first pid namespace.
const OUTSIDE_CONTAINERS: u64 = 0xefff_fffc;

pub(super) struct Sleeper {
    pid: u32,
    pub tid: u32,
    /// The number and the arguments of its system call, if it is in one.
    pub call: Vec<u64>,
    stack_pointer: u64,
    program_counter: u64,
}

/// The fields of a sample that are filled in last.
pub(super) struct Stamp {
    pub time: u64,
    /// `None` leaves it as it is.
    pub cpu: Option<u32>,
    pub period: u64,
}

impl Stamp {
    pub(super) fn apply(&self, sample: &mut [u8], attr: &Attr) {
        let after = |parts| HEADER_SIZE + 8 * words(attr, parts) as usize;
        let before_time = Part::IDENTIFIER | Part::IP | Part::TID;
        let before_cpu = before_time | Part::TIME | Part::ADDR | Part::ID | Part::STREAM_ID;
        sample[after(before_time)..][..8].copy_from_slice(&self.time.to_ne_bytes());
        if let Some(cpu) = self.cpu {
            sample[after(before_cpu)..][..4].copy_from_slice(&cpu.to_ne_bytes());
        }
        sample[after(before_cpu | Part::CPU)..][..8].copy_from_slice(&self.period.to_ne_bytes());
    }
}

/// In a container there are none: nothing would tie their ids to those in the kernel's events.
pub(super) fn find(scope: &Scope) -> Vec<Sleeper> {
    let namespace = std::fs::metadata("/proc/self/ns/pid");
    let threads = match scope {
        _ if namespace.is_ok_and(|file| file.ino() != OUTSIDE_CONTAINERS) => Vec::new(),
        Scope::Processes(_) | Scope::Threads(_) => {
            scope.threads().into_iter().flatten().flatten().collect()
        }
        Scope::System => {
            let processes = host::ids_in("/proc").into_iter();
            processes.flat_map(|pid| host::ids_in(format!("/proc/{pid}/task"))).collect()
        }
        _ => Vec::new(),
    };
    threads.into_iter().filter_map(Sleeper::find).collect()
}

impl Sleeper {
    /// `None` for a thread that runs, or that this user may not look into.
    fn find(tid: u32) -> Option<Self> {
        let number = |word: &str| match word.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => word.parse().ok(),
        };
        let text = host::read(format!("/proc/{tid}/syscall"))?;
        let mut call = Vec::from_iter(text.split(' ').filter_map(number));
        let (program_counter, stack_pointer) = (call.pop()?, call.pop()?);
        let pid = crate::live::existing::process_of(tid)?;
        // Both are 0 in a kernel thread, and in one that has ended.
        (program_counter != 0).then_some(Self { pid, tid, call, stack_pointer, program_counter })
    }

    /// A record that is yet to get its [`Stamp`].
    pub(super) fn sample(&self, event: &Event, data_address: u64) -> Vec<u8> {
        let (attr, mut record) = (&event.attr, Vec::new());
        put_record(&mut record, kind::SAMPLE, PERF_RECORD_MISC_USER, |out| {
            if attr.samples(Part::IDENTIFIER) {
                out.put_u64(event.ids[0]);
            }
            out.put_u64(self.program_counter);
            [self.pid, self.tid].into_iter().for_each(|id| out.put_u32(id));
            out.put_u64(0);
            if attr.samples(Part::ADDR) {
                out.put_u64(data_address);
            }
            (0..words(attr, Part::CPU | Part::PERIOD)).for_each(|_| out.put_u64(0));
            match host::arch().filter(|_| attr.samples(Part::STACK_USER)) {
                Some(arch) => {
                    out.put_u64(0);
                    self.put_registers(arch, attr, out);
                    self.put_stack(attr.user_stack_size.min(LARGEST_COPY), out);
                }
                None if attr.samples(Part::CALLCHAIN) => {
                    [2, PERF_CONTEXT_USER, self.program_counter]
                        .into_iter()
                        .for_each(|word| out.put_u64(word));
                }
                None => {}
            }
        });
        record
    }

    fn put_registers(&self, arch: Arch, attr: &Attr, out: &mut Vec<u8>) {
        let is_32_bit = u32::try_from(self.stack_pointer).is_ok();
        // As the kernel's `perf_regs.h` numbers them.
        let (stack_pointer, program_counter) = match arch {
            Arch::X86_64 | Arch::X86 => (7, 8),
            Arch::Arm64 if !is_32_bit => (31, 32),
            Arch::Arm | Arch::Arm64 => (13, 15),
        };
        out.put_u64(if is_32_bit { 1 } else { 2 });
        for number in (0..u64::BITS).filter(|number| attr.user_registers >> number & 1 == 1) {
            out.put_u64(match number {
                _ if number == stack_pointer => self.stack_pointer,
                _ if number == program_counter => self.program_counter,
                _ => NO_ADDRESS,
            });
        }
    }

    fn put_stack(&self, size: u32, out: &mut Vec<u8>) {
        let mut stack = vec![0; size as usize];
        let memory = File::open(format!("/proc/{}/mem", self.tid));
        let read = memory.and_then(|memory| memory.read_at(&mut stack, self.stack_pointer));
        stack.truncate(read.unwrap_or(0) / 8 * 8);
        out.put_u64(stack.len() as u64);
        if !stack.is_empty() {
            out.extend_from_slice(&stack);
            out.put_u64(stack.len() as u64);
        }
    }
}
