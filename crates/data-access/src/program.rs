//! One file, and what has been learnt of its functions and variables.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use debug_info::dwarf::{CallFrames, Die, Index, Type};
use debug_info::{Binary, SymbolKind, demangle};
use gimli::constants::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::data_type::{TypeId, Types};
use crate::function::Function;
use crate::globals::Globals;
use crate::instruction::{Arch, Flow};
use crate::value::{Base, Term, Value};
use crate::{Access, Finding, Reason};

/// Nothing is ever mapped below this, so a smaller constant is no address.
const LOWEST_ADDRESS: u64 = 0x1_0000;
/// The kernel's variables that hold where a CPU's data is.
const CPU_OFFSETS: [&str; 2] = ["this_cpu_off", "__per_cpu_offset"];

/// A program, a library, the kernel or a module.
pub struct Program<'a> {
    pub(crate) binary: &'a Binary,
    pub(crate) arch: Arch,
    pub(crate) types: Types<'a>,
    pub(crate) frames: CallFrames<'a>,
    index: &'a Index<'a>,
    globals: Globals<'a>,
    cpu_offsets: Vec<std::ops::Range<u64>>,
    /// Each stretch of code of the units read so far: its end and its function, by its start.
    code: RefCell<BTreeMap<u64, (u64, Die<'a>)>>,
    read_units: RefCell<FxHashSet<usize>>,
    callees: RefCell<FxHashMap<u64, Callee>>,
    latest: RefCell<Option<Analysed>>,
}

type Analysed = ((usize, usize), Result<Rc<Function>, Reason>);

#[derive(Clone, Copy)]
pub(crate) enum Callee {
    /// An ordinary function, and what its result points to.
    Returns(Option<(TypeId, bool)>),
    /// A hook for ftrace or gprof, which keeps the arguments and takes this much off the stack.
    Profiler { pops: i64 },
}

impl<'a> Program<'a> {
    pub(crate) fn new(binary: &'a Binary, index: &'a Index<'a>, arch: Arch) -> Self {
        let (code, read_units, callees, latest) = Default::default();
        let offsets = CPU_OFFSETS.iter().flat_map(|name| binary.symbols().named(name));
        Self {
            binary,
            arch,
            types: Types::new(index),
            frames: CallFrames::load(binary),
            index,
            globals: Globals::new(index),
            cpu_offsets: offsets.map(|it| it.address..it.address.saturating_add(it.size)).collect(),
            code,
            read_units,
            callees,
            latest,
        }
    }

    /// What the instruction at `address` touches. Asking in the order of addresses is fastest.
    pub fn instruction_at(&self, address: u64) -> Finding {
        self.find(address, |function| {
            function.instructions.binary_search_by_key(&address, |it| it.address).ok()
        })
    }

    /// The same for the instruction that has run when a trap reports `address`.
    pub fn instruction_before(&self, address: u64) -> Finding {
        self.find(address.wrapping_sub(1), |function| {
            let index = function.instructions.binary_search_by_key(&address, |it| it.end()).ok()?;
            let is_repeating = function.instructions.get(index + 1).is_some_and(|it| it.repeats);
            Some(index)
                .filter(|&index| function.instructions[index].flow == Flow::Next && !is_repeating)
        })
    }

    /// The place in a global or static variable that `address` is.
    pub fn variable_at(&self, address: u64) -> Option<Access> {
        let (id, offset) = self.globals.at(address, &self.types)?;
        Access::in_variable(self.types.get(id), offset, 0)
    }

    fn find(&self, address: u64, position: impl Fn(&Function) -> Option<usize>) -> Finding {
        let found = self.function_at(address).ok_or(Reason::NoDebugInfo).and_then(|die| {
            let mut latest = self.latest.borrow_mut();
            latest.take_if(|(id, _)| *id != die.id());
            let analyse = || {
                self.globals.read(die.unit);
                (die.id(), Function::analyse(self, &die).map(Rc::new))
            };
            let function = latest.get_or_insert_with(analyse).1.clone()?;
            Ok(function.finding(position(&function).ok_or(Reason::Undecodable)?))
        });
        found.unwrap_or_else(|reason| Finding::unknown(address, reason))
    }

    fn function_at(&self, address: u64) -> Option<Die<'a>> {
        let known = || {
            let code = self.code.borrow();
            let (_, (end, die)) = code.range(..=address).next_back()?;
            (address < *end).then(|| die.clone())
        };
        known().or_else(|| {
            let unit = self.index.unit_at(address)?;
            self.read_units.borrow_mut().insert(unit.number).then_some(())?;
            let nodes =
                unit.outline().iter().filter(|it| it.tag == DW_TAG_subprogram && it.has_code);
            for die in nodes.filter_map(|node| unit.die(node.offset)) {
                let ranges = die.ranges().into_iter().filter(|range| !range.is_empty());
                self.code.borrow_mut().extend(ranges.map(|it| (it.start, (it.end, die.clone()))));
            }
            known()
        })
    }

    /// Whether the compiler or the linker has folded other functions, with other types, into `die`.
    pub(crate) fn is_shared(&self, die: &Die<'a>, entry: u64) -> bool {
        let symbols = self.binary.symbols().at(entry).filter(|it| it.kind == SymbolKind::Function);
        let names: Vec<_> =
            symbols.map(|it| it.name.split('.').next().unwrap_or(it.name)).collect();
        if names.iter().all(|name| *name == names[0]) {
            return false;
        }
        let compiler = die.unit.compiler();
        if !compiler.is_c {
            // A constructor has several symbols, which read the same.
            return compiler.is_rust
                || names.iter().any(|name| demangle(name) != demangle(names[0]));
        }
        // An alias has no definition of its own.
        let nodes = die.unit.outline().iter().filter(|node| node.tag == DW_TAG_subprogram);
        nodes.filter_map(|node| die.unit.die(node.offset)).any(|other| {
            !other.is_declaration()
                && other
                    .name()
                    .is_some_and(|name| Some(name) != die.name() && names.contains(&name))
        })
    }

    pub(crate) fn callee(&self, address: u64) -> Callee {
        let known = self.callees.borrow().get(&address).copied();
        let callee = known.unwrap_or_else(|| {
            let hook = self.binary.symbols().at(address).find_map(|symbol| match symbol.name {
                "__fentry__" => Some(0),
                "__gnu_mcount_nc" => Some(4),
                _ => None,
            });
            hook.map_or_else(
                || Callee::Returns(self.result(address)),
                |pops| Callee::Profiler { pops },
            )
        });
        self.callees.borrow_mut().insert(address, callee);
        callee
    }

    fn result(&self, address: u64) -> Option<(TypeId, bool)> {
        // A module's calls get their targets when it is loaded.
        let function = self.function_at(address).filter(|_| !self.binary.elf().is_relocatable())?;
        let is_entry = function.ranges().first()?.start == address;
        // C++ returns the address of a class, where Rust returns a small struct itself.
        let is_in_register =
            matches!(Type::of(&function), Type::Pointer { .. }) || function.unit.compiler().is_rust;
        (is_entry && is_in_register && !self.is_shared(&function, address)).then_some(())?;
        let result = self.types.get(self.types.of(&function)?);
        let is_slice = result.name.starts_with('&');
        self.types
            .pointee_at(&result, 0)
            .filter(|_| result.size == self.arch.word_size() || is_slice)
    }

    /// `address` as one in the file, if it is a number and the file is not position-independent.
    pub(crate) fn absolute(&self, address: &Value) -> Option<Term> {
        let number = address.as_number();
        let lowest = self.binary.elf().segments().first()?.address;
        (lowest >= LOWEST_ADDRESS && self.unsigned(number.offset) >= lowest && number.stride != 1)
            .then_some(Term { base: Base::Image, ..number })
    }

    pub(crate) fn global(&self, term: &Term) -> Option<(TypeId, u64)> {
        let (elf, address) = (self.binary.elf(), self.unsigned(term.offset));
        let is_per_cpu = || elf.section(".data..percpu").is_some_and(|it| it.contains(address));
        // A module's code gets its addresses when it is loaded.
        if elf.is_relocatable() || (term.base == Base::PerCpu && !is_per_cpu()) {
            return None;
        }
        self.globals.at(address, &self.types)
    }

    /// The word at `address`, if the file tells it: a constant amid code, or an entry of the GOT.
    pub(crate) fn fixed_word(&self, address: &Value) -> Option<Value> {
        let elf = self.binary.elf();
        let term = (address.term(Base::Image).or_else(|| address.term(Base::PerCpu)))
            .or_else(|| self.absolute(address))
            .filter(|_| !elf.is_relocatable())?;
        let address = self.unsigned(term.offset);
        if self.cpu_offsets.iter().any(|range| range.contains(&address)) {
            return Some(Value::exact(Base::PerCpu, 0));
        }
        let section = elf.sections().iter().find(|section| section.contains(address))?;
        let is_fixed = term.stride == 0 && (section.executable || section.name == ".got");
        let bytes =
            elf.bytes_at(address).filter(|_| is_fixed)?.get(..self.arch.word_size() as usize)?;
        let word = bytes.iter().rev().fold(0, |all, &byte| all << 8 | i64::from(byte));
        match section.executable {
            true => Some(Value::exact(Base::Zero, word)),
            // Only the loader knows the address of another file's variable.
            false => Some(Value::exact(Base::Image, word)).filter(|_| self.is_variable(word)),
        }
    }

    fn is_variable(&self, address: i64) -> bool {
        address != 0
            && self
                .binary
                .symbols()
                .at(self.unsigned(address))
                .any(|it| it.kind == SymbolKind::Data)
    }

    fn unsigned(&self, offset: i64) -> u64 {
        offset.cast_unsigned() & u64::MAX >> (64 - 8 * self.arch.word_size())
    }
}
