//! Finds the variables that the locks in a recording's events are.

use debug_info::{Binary, SymbolKind, demangle};
use rustc_hash::FxHashMap;
use trace_format::format::{EventFormat, Field, SymbolTable};
use trace_perf::{Frame, Profile, Sample};

use super::Converter;

/// The locks that are variables of a program, a library or the kernel.
#[derive(Default)]
pub struct LockNames {
    /// By event: the field with a lock's address, and whether that lock is the kernel's.
    fields: FxHashMap<usize, Option<(Field, bool)>>,
    /// By thread, which is 0 for the kernel, and address.
    names: FxHashMap<(i32, u64), Option<String>>,
}

pub(super) struct NewLock {
    thread: i32,
    address: u64,
    kallsyms_slide: u64,
    stack: Vec<Frame>,
}

impl LockNames {
    /// The name of a lock for which `thread` has waited, or with `None` of one of the kernel's.
    pub fn get(&self, thread: Option<i32>, address: u64) -> Option<&str> {
        self.names.get(&(thread.unwrap_or(0), address))?.as_deref()
    }

    /// `sample` is the one that the converter took last.
    pub(super) fn new_lock(
        &mut self,
        sample: &Sample<'_>,
        converter: &Converter,
    ) -> Option<NewLock> {
        let field = self.fields.entry(sample.event_index).or_insert_with(|| {
            let (system, text) = converter.tracepoints.format_of(sample.event)?;
            let format = EventFormat::parse(system, text, converter.abi).ok()?;
            let in_kernel = format.name() == "contention_begin";
            Some((format.field(if in_kernel { "lock_addr" } else { "uaddr" })?.clone(), in_kernel))
        });
        let (address, in_kernel) = match field {
            Some((field, in_kernel)) => (field.u64(sample.raw)?, *in_kernel),
            None => (sample.data_address.filter(|_| sample.event.is_futex_waiter())?, false),
        };
        let thread = if in_kernel { 0 } else { converter.latest.pid };
        let kallsyms_slide = sample.kallsyms_slide;
        let is_new = !self.names.contains_key(&(thread, address));
        is_new.then(|| NewLock { thread, address, kallsyms_slide, stack: sample.stack.to_vec() })
    }

    /// Each frame of the stack tells where one file was loaded, and so where its variables lie.
    pub(super) fn look_up(
        &mut self,
        lock: &NewLock,
        profile: &Profile,
        kallsyms: Option<&SymbolTable>,
    ) {
        let in_kernel = lock.thread == 0;
        let mut frames = lock.stack.iter().filter(|frame| frame.site.kernel == in_kernel);
        let in_file = frames.find_map(|frame| {
            let (binary, code) = profile.code_at(&frame.site)?;
            let loaded_code = frame.address.wrapping_sub(frame.is_return_address.into());
            variable_at(binary, lock.address.wrapping_sub(loaded_code.wrapping_sub(code)))
        });
        let name = in_file.or_else(|| {
            let address = lock.address.wrapping_sub(lock.kallsyms_slide);
            let symbol = kallsyms.filter(|_| in_kernel)?.lookup(address)?;
            let offset = address - symbol.address;
            // A list from another boot has its modules elsewhere.
            let is_placed = symbol.module.is_none() || lock.kallsyms_slide == 0;
            (is_placed && offset < symbol.size.max(1)).then(|| with_offset(symbol.name, offset))
        });
        self.names.insert((lock.thread, lock.address), name);
    }
}

fn variable_at(binary: &Binary, address: u64) -> Option<String> {
    let elf = binary.elf();
    if elf.is_relocatable() || !elf.sections().iter().any(|section| section.contains(address)) {
        return None;
    }
    let mut variables = binary.symbols().iter().filter(|symbol| symbol.kind == SymbolKind::Data);
    let variable = variables.find(|symbol| address.wrapping_sub(symbol.address) < symbol.size)?;
    Some(with_offset(&demangle(variable.name), address - variable.address))
}

fn with_offset(name: &str, offset: u64) -> String {
    if offset == 0 { name.to_owned() } else { format!("{name}+{offset:#x}") }
}
