//! Samples of the threads that are asleep already when a recording begins.
//!
//! `/proc` gives a sleeper's stack pointer and program counter, and its memory. That is enough to
//! unwind code that keeps no frame pointer.

use std::fs::File;
use std::os::unix::fs::FileExt;

use linux_perf_event_reader::SampleFormat as Part;
use linux_perf_event_reader::constants::{PERF_CONTEXT_USER, PERF_RECORD_MISC_USER};

use crate::attr::Attr;
use crate::cursor::Put;
use crate::host;
use crate::live::scope::Scope;
use crate::metadata::Event;
use crate::record::{kind, put_record, words};
use crate::unwind::Arch;

/// For the registers that are not known. No code lies there, so a stack that needs one of them is
/// seen to be cut short; 0 would pass for its end.
const NO_ADDRESS: u64 = 8;
/// What a record's size leaves for the stack beside all other fields.
const LARGEST_COPY: u32 = 65_024;

struct Sleeper {
    pid: u32,
    tid: u32,
    stack_pointer: u64,
    program_counter: u64,
}

/// A record for each thread. Its time and period are yet to be filled in.
pub(super) fn samples(event: &Event, scope: &Scope) -> Vec<(i32, Vec<u8>)> {
    let threads = match scope {
        Scope::Processes(_) | Scope::Threads(_) => scope.threads().unwrap_or_default(),
        _ => Vec::new(),
    };
    let sleepers = threads.into_iter().flatten().filter_map(Sleeper::find);
    sleepers.map(|sleeper| (sleeper.tid.cast_signed(), sleeper.sample(event))).collect()
}

impl Sleeper {
    /// `None` for a thread that runs, or that this user may not look into.
    fn find(tid: u32) -> Option<Self> {
        let call = host::read(format!("/proc/{tid}/syscall"))?;
        let mut addresses =
            call.rsplit(' ').map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let (program_counter, stack_pointer) = (addresses.next()??, addresses.next()??);
        let pid = crate::live::existing::process_of(tid)?;
        // Both are 0 in a kernel thread, and in one that has ended.
        (program_counter != 0).then_some(Self { pid, tid, stack_pointer, program_counter })
    }

    fn sample(&self, event: &Event) -> Vec<u8> {
        let (attr, mut record) = (&event.attr, Vec::new());
        put_record(&mut record, kind::SAMPLE, PERF_RECORD_MISC_USER, |out| {
            if attr.samples(Part::IDENTIFIER) {
                out.put_u64(event.ids[0]);
            }
            out.put_u64(self.program_counter);
            [self.pid, self.tid].into_iter().for_each(|id| out.put_u32(id));
            (0..words(attr, Part::TIME | Part::ADDR | Part::CPU | Part::PERIOD))
                .for_each(|_| out.put_u64(0));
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
