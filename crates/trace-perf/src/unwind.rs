//! Finds a user stack's callers from a copy of its registers and its top few kilobytes.
//!
//! Each source of knowledge (DWARF call frame information, ARM's exception index, the code
//! itself) is compiled into the same kind of [`Rule`], once for an address. Where no source knows,
//! the stack ends as cut short: a frame pointer is never followed on trust, since code that does not
//! keep one would give false callers.

mod arch;
mod arm;
mod cfi;
mod frame_pointer;
mod generated;
mod go;
mod rule;
mod v8;

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use debug_info::{Binary, Machine};
use rustc_hash::FxHashMap;

use crate::cursor::Cursor;
use crate::cut::Cut;
use crate::raw_sample::UserRegisters;
use crate::symbols::{Code, Finder};
use crate::tasks::AddressSpace;
pub(crate) use arch::Arch;
use cfi::CallFrames;
pub(crate) use generated::Runtime;
use rule::{Registers, Rule, Stack, Value};

const DEEPEST_STACK: usize = 8192;
/// How far the code that starts a process or a thread reaches from its first address.
const START_UP_CODE_SIZE: u64 = 128;

/// One object's means of unwinding.
#[derive(Default)]
pub(crate) struct Tables {
    eh_frame: OnceCell<Option<CallFrames>>,
    debug_frame: OnceCell<Option<CallFrames>>,
    holds_v8: OnceCell<bool>,
    plans: RefCell<FxHashMap<FramePc, Rc<Plan>>>,
}

impl Tables {
    /// The addresses of the function around `address`, by its call frame information.
    ///
    /// ARM's index cannot tell: the linker merges the entries of neighbours that unwind alike.
    pub(crate) fn function_at(&self, binary: &Binary, address: u64) -> Option<Range<u64>> {
        self.call_frames(binary).find_map(|frames| frames.function_at(address))
    }

    fn call_frames<'a>(&'a self, binary: &'a Binary) -> impl Iterator<Item = &'a CallFrames> {
        let debug_frame = || self.debug_frame.get_or_init(|| CallFrames::debug_frame(binary));
        let eh_frame = self.eh_frame.get_or_init(|| CallFrames::eh_frame(binary));
        eh_frame.iter().chain(std::iter::once_with(debug_frame).flatten())
    }
}

/// An instruction at which a function stands.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FramePc {
    /// In the ELF file. On ARM a return address keeps its Thumb bit.
    pc: u64,
    /// Whether the function was interrupted here, and not making a call.
    interrupted: bool,
}

impl FramePc {
    /// An address inside the instruction that is being executed.
    fn inside(self, arch: Arch) -> u64 {
        let pc = if arch == Arch::Arm { self.pc & !1 } else { self.pc };
        pc.wrapping_sub((!self.interrupted).into())
    }
}

enum Plan {
    /// Nothing called this function.
    Outermost,
    /// The ways to the caller, best first.
    Rules(Vec<Rule>),
    /// The caller is on a stack that was not copied.
    OtherStack,
    /// V8 made this code when the file was built. The way to the caller depends on the stack.
    Builtin(v8::Builtin),
}

pub(crate) struct Unwinder<'a> {
    pub space: Option<&'a AddressSpace>,
    pub finder: &'a Finder,
}

impl Unwinder<'_> {
    /// Appends an address inside each function of the stack.
    pub(crate) fn unwind(
        &self,
        arch: Arch,
        sampled: &UserRegisters<'_>,
        dump: Cursor<'_>,
        addresses: &mut Vec<u64>,
    ) -> Result<(), Cut> {
        let (mut registers, pc) = arch.registers(sampled).ok_or(Cut::NoUnwinder)?;
        let start = registers.get(arch.stack_pointer()).ok_or(Cut::NoUnwinder)?;
        let highest = self.space.map_or(0, AddressSpace::last_address).max(start);
        let address_mask = arch.address_mask(highest);
        let stack = Stack { start, dump, arch, address_mask, was_exceeded: Cell::new(false) };
        let mut place = FramePc { pc, interrupted: true };
        while addresses.len() < DEEPEST_STACK {
            addresses.push(place.inside(arch));
            let plan = self.plan(arch, place);
            let inferred;
            let rules = match plan.as_deref() {
                Some(Plan::Outermost) => return Ok(()),
                Some(Plan::OtherStack) => return Err(Cut::OtherStack),
                Some(Plan::Rules(rules)) => rules.as_slice(),
                plan => {
                    inferred = generated::rule(self, plan, &registers, &stack, place);
                    inferred.as_slice()
                }
            };
            stack.was_exceeded.set(stack.was_exceeded.get() && rules.is_empty());
            let step = rules.iter().find_map(|rule| self.step(rule, &mut registers, &stack, place));
            (registers, place) = step.ok_or_else(|| self.cause(plan.as_deref(), &stack, place))?;
            stack.was_exceeded.set(false);
            if place.pc == 0 {
                return Ok(());
            }
        }
        Err(self.cause(self.plan(arch, place).as_deref(), &stack, place))
    }

    /// Why no caller was found for `place`.
    fn cause(&self, plan: Option<&Plan>, stack: &Stack<'_>, place: FramePc) -> Cut {
        let Some(mapping) = self.space.and_then(|space| space.find(place.inside(stack.arch)))
        else {
            return Cut::Unmapped;
        };
        let object = &mapping.object;
        let path = || object.path.to_string();
        match plan {
            _ if stack.was_exceeded.get() => Cut::StackUnreadable,
            Some(Plan::Builtin(_)) => Cut::GeneratedCode,
            Some(Plan::Rules(rules)) if rules.iter().any(|rule| !rule.is_inferred) => {
                Cut::NoCaller(path())
            }
            None if object.generated(self.finder).is_some() => Cut::GeneratedCode,
            None if object.code(self.finder).is_none() => Cut::MissingFile(path()),
            _ => Cut::NoUnwindInformation(path()),
        }
    }

    /// Whether code that was sampled at `address` is known to have no frame of its own, so that
    /// following frame pointers misses its caller.
    pub(crate) fn lacks_frame(&self, address: u64) -> bool {
        let any_rule = |arch, test: &dyn Fn(&Rule) -> bool| {
            self.plan(arch, FramePc { pc: address, interrupted: true })
                .is_some_and(|plan| matches!(&*plan, Plan::Rules(rules) if rules.iter().any(test)))
        };
        let stack_pointer = Arch::X86_64.stack_pointer();
        any_rule(
            Arch::X86_64,
            &|rule| matches!(rule.cfa, Value::Register(base, _) if base == stack_pointer),
        ) || any_rule(Arch::Arm64, &|rule| matches!(rule.return_address, Value::Register(..)))
    }

    /// The code at `place`, and the same place in its ELF file.
    fn locate(&self, arch: Arch, place: FramePc) -> Option<(&Code, FramePc)> {
        let inside = place.inside(arch);
        let mapping = self.space?.find(inside)?;
        let code = mapping
            .object
            .code(self.finder)
            .filter(|code| code.binary.elf().machine() == arch.machine())?;
        let in_file = code.binary.elf().address_at(mapping.offset_of(inside))?;
        Some((code, FramePc { pc: in_file.wrapping_add(place.pc.wrapping_sub(inside)), ..place }))
    }

    fn plan(&self, arch: Arch, place: FramePc) -> Option<Rc<Plan>> {
        let (code, place) = self.locate(arch, place)?;
        let mut plans = code.tables.plans.borrow_mut();
        Some(plans.entry(place).or_insert_with(|| Rc::new(make_plan(code, arch, place))).clone())
    }

    /// The caller's registers and place, if the rule leads to a believable one.
    fn step(
        &self,
        rule: &Rule,
        registers: &mut Registers,
        stack: &Stack<'_>,
        place: FramePc,
    ) -> Option<(Registers, FramePc)> {
        let arch = stack.arch;
        let (caller_registers, pc) = rule.apply(registers, stack)?;
        let caller = FramePc { pc, interrupted: rule.returns_from_signal };
        let (old, new) =
            (registers.get(arch.stack_pointer())?, caller_registers.get(arch.stack_pointer())?);
        // A signal handler may run on a stack of its own, and a leaf function need not use any.
        let moves_up = new > old || rule.returns_from_signal || (new == old && place.interrupted);
        let is_code = if rule.is_inferred && arch == Arch::Arm {
            match self.locate(arch, caller) {
                Some((code, caller)) => arm::is_return_address(code.binary.elf(), caller.pc),
                None => self.space?.find(pc).is_some(),
            }
        } else {
            (pc == 0 && !rule.is_inferred) || self.space?.find(caller.inside(arch)).is_some()
        };
        (moves_up && is_code).then_some((caller_registers, caller))
    }
}

fn make_plan(code: &Code, arch: Arch, place: FramePc) -> Plan {
    let (binary, tables, address) = (&*code.binary, &code.tables, place.inside(arch));
    let plan = go::plan(code, arch, address)
        .or_else(|| tables.call_frames(binary).find_map(|frames| frames.plan(address, arch)));
    plan.unwrap_or_else(|| match arch {
        _ if is_start_up_code(binary, address) => Plan::Outermost,
        Arch::X86_64 if let Some(builtin) = v8::Builtin::at(code, address) => {
            Plan::Builtin(builtin)
        }
        Arch::Arm if arm::calls_threads_function(binary, place) => Plan::Outermost,
        Arch::Arm => Plan::Rules(arm::rules(binary, place)),
        _ => Plan::Rules(frame_pointer::rule(code, arch, place).into_iter().collect()),
    })
}

/// Whether `address` is in the few instructions with which a process or a thread begins.
/// Written in assembly, they often have neither unwind information nor a sized symbol.
fn is_start_up_code(binary: &Binary, address: u64) -> bool {
    let symbols = binary.symbols();
    let elf = binary.elf();
    let entry = elf_entry(elf)
        .filter(|&entry| entry != 0 && address.wrapping_sub(entry) < START_UP_CODE_SIZE);
    if let Some(function) = symbols.function_at(address) {
        return Some(function.address) == entry
            || matches!(function.name, "_start" | "_dl_start_user" | "thread_start");
    }
    let mut shortly_before = (0..START_UP_CODE_SIZE)
        .step_by(16)
        .filter_map(|back| symbols.function_at(address.checked_sub(back)?));
    // In a stripped file the entry point's end is unknown, but its call comes early.
    entry.is_some_and(|entry| address - entry < START_UP_CODE_SIZE / 2)
        || shortly_before.next().is_some_and(|function| {
            matches!(function.name.trim_start_matches('_'), "clone" | "clone3")
        })
}

fn elf_entry(elf: &debug_info::ElfFile) -> Option<u64> {
    let mut field = Cursor::new(elf.bytes(), !elf.is_little_endian()).at(24)?;
    let entry = if elf.is_64() { field.u64()? } else { field.u32()?.into() };
    Some(if elf.machine() == Machine::Arm { entry & !1 } else { entry })
}
