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
mod rule;

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use debug_info::{Binary, Machine};
use rustc_hash::FxHashMap;

use crate::cursor::Cursor;
use crate::raw_sample::UserRegisters;
use crate::symbols::{Code, Finder};
use crate::tasks::AddressSpace;
pub(crate) use arch::Arch;
use cfi::CallFrames;
use rule::{Registers, Rule, Stack, Value};

const DEEPEST_STACK: usize = 8192;
/// How far the code that starts a process or a thread reaches from its first address.
const START_UP_CODE_SIZE: u64 = 128;

/// One object's means of unwinding.
#[derive(Default)]
pub(crate) struct Tables {
    eh_frame: OnceCell<Option<CallFrames>>,
    debug_frame: OnceCell<Option<CallFrames>>,
    plans: RefCell<FxHashMap<FramePc, Rc<Plan>>>,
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
}

pub(crate) struct Unwinder<'a> {
    pub space: Option<&'a AddressSpace>,
    pub finder: &'a Finder,
}

impl Unwinder<'_> {
    /// Appends an address inside each function of the stack. False if it is cut short.
    pub(crate) fn unwind(
        &self,
        arch: Arch,
        sampled: &UserRegisters<'_>,
        dump: Cursor<'_>,
        addresses: &mut Vec<u64>,
    ) -> bool {
        let Some((mut registers, pc)) = arch.registers(sampled) else { return false };
        let Some(start) = registers.get(arch.stack_pointer()) else { return false };
        let highest = self.space.map_or(0, AddressSpace::last_address).max(start);
        let stack = Stack { start, dump, arch, address_mask: arch.address_mask(highest) };
        let mut place = FramePc { pc, interrupted: true };
        while addresses.len() < DEEPEST_STACK {
            addresses.push(place.inside(arch));
            let Some(plan) = self.plan(arch, place) else { return false };
            let Plan::Rules(rules) = &*plan else { return true };
            let step = rules.iter().find_map(|rule| self.step(rule, &mut registers, &stack, place));
            let Some(caller) = step else { return false };
            (registers, place) = caller;
            if place.pc == 0 {
                return true;
            }
        }
        false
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
    let (binary, tables, address) = (&code.binary, &code.tables, place.inside(arch));
    let described = |frames: &OnceCell<Option<CallFrames>>,
                     load: fn(&Binary) -> Option<CallFrames>| {
        frames.get_or_init(|| load(binary)).as_ref()?.plan(address, arch)
    };
    let plan = described(&tables.eh_frame, CallFrames::eh_frame)
        .or_else(|| described(&tables.debug_frame, CallFrames::debug_frame));
    plan.unwrap_or_else(|| match arch {
        _ if is_start_up_code(binary, address) => Plan::Outermost,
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
