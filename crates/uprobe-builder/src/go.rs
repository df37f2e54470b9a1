//! What sets Go's functions apart: its registers, and stacks that move between threads and in memory.

use debug_info::Symbol;
use gimli::Register;

use crate::arch::Arch;
use crate::code::{Code, Flow};
use crate::image::Image;

/// Marks assembly, and the wrappers that it calls, in a program whose other functions take their
/// arguments in registers.
const STACK_ABI: &str = ".abi0";
/// Holds a time that differs in every process, where stacks and goroutines have the same addresses.
const PROCESS_MARK: &str = "runtime.runtimeInitTime";

/// A function that Go compiled.
#[derive(Clone, Copy)]
pub(crate) struct GoFunction<'a> {
    image: &'a Image,
    arch: Arch,
    symbol: Symbol<'a>,
}

pub(crate) fn is_program(image: &Image) -> bool {
    let elf = image.binary.elf();
    [".go.buildinfo", ".note.go.buildid"].iter().any(|name| elf.section(name).is_some())
}

/// Whether `symbol` of a Go program is Go's: C's names have no dot but before a clone's suffix.
pub(crate) fn is_name(symbol: &str) -> bool {
    symbol.contains('.') && !crate::function::has_clone_suffix(symbol)
}

/// Whether `symbol` only passes calls on to a function of the same name.
pub(crate) fn is_wrapper(image: &Image, symbol: &str) -> bool {
    let plain = symbol.strip_suffix(STACK_ABI);
    plain.is_some_and(|plain| image.binary.symbols().named(plain).next().is_some())
}

pub(crate) fn source_name(symbol: &str) -> &str {
    symbol.strip_suffix(STACK_ABI).unwrap_or(symbol)
}

impl<'a> GoFunction<'a> {
    pub fn at(image: &'a Image, address: u64) -> Option<Self> {
        let symbol = is_program(image).then(|| image.binary.symbols().function_at(address))??;
        is_name(symbol.name).then_some(Self { image, arch: image.arch()?, symbol })
    }

    pub fn start(self) -> u64 {
        self.symbol.address
    }

    /// The first instruction that runs once a call. A function starts by checking its stack, and
    /// starts again after the runtime has grown that or has let another goroutine run.
    pub fn entry(self) -> u64 {
        const LONGEST_CHECK: usize = 8;
        let (elf, start) = (self.image.binary.elf(), self.start());
        let range = start..start.saturating_add(self.symbol.size);
        let code = Code::decode(elf, self.arch, std::slice::from_ref(&range));
        let grows_stack = |target: u64| {
            let call =
                code.within(target..range.end).iter().find_map(|instruction| {
                    match Flow::of(elf, self.arch, std::slice::from_ref(instruction)) {
                        Flow::Next => None,
                        Flow::Call(callee) => Some(callee),
                        _ => Some(None),
                    }
                });
            let callee = call.flatten().and_then(|at| self.image.binary.symbols().function_at(at));
            callee.is_some_and(|callee| callee.name.starts_with("runtime.morestack"))
        };
        let checks = code.instructions.iter().take(LONGEST_CHECK);
        let last = checks.rev().find(|check| check.target().is_some_and(grows_stack));
        last.map_or(start, |check| check.end())
    }

    /// The registers of its arguments and results, in order; `None` if they are on the stack.
    pub fn value_registers(self) -> Option<Vec<Register>> {
        let symbols = self.image.binary.symbols();
        let has_registers = !self.symbol.name.ends_with(STACK_ABI)
            && symbols.named(&format!("runtime.morestack{STACK_ABI}")).next().is_some();
        let numbers = match self.arch {
            Arch::X86_64 => vec![0, 3, 2, 5, 4, 8, 9, 10, 11],
            Arch::Arm64 => (0..16).collect(),
            Arch::Arm => return None,
        };
        has_registers.then(|| numbers.into_iter().map(Register).collect())
    }

    /// The register that points at the running goroutine, in the kernel's syntax.
    pub fn goroutine(self) -> Option<&'static str> {
        match self.arch {
            Arch::X86_64 => self.value_registers().map(|_| "%r14"),
            Arch::Arm64 => Some("%x28"),
            Arch::Arm => Some("%r10"),
        }
    }

    /// The address of a number that tells one process of the program from another.
    pub fn process_mark(self) -> Option<u64> {
        Some(self.image.binary.symbols().named(PROCESS_MARK).next()?.address)
    }
}
