//! Finds the type and the member that a machine instruction loads or stores.
//!
//! DWARF says which variable some registers and stack slots hold at some instructions. From there
//! types are followed through a function's moves, sums, loads and calls. Where two paths or two
//! variables disagree, or an access does not fit the type, the answer is "unknown".

#![allow(missing_docs, reason = "only for tcmd's own crates")]

mod data_type;
mod function;
mod globals;
mod graph;
mod instruction;
mod program;
mod state;
mod value;
mod variables;

use std::rc::Rc;

use debug_info::dwarf::Index;
use debug_info::{Binary, DebugSearch, ElfFile};

#[doc(hidden)]
pub use data_type::{DataType, Member, Pointee, Shape};
#[doc(hidden)]
pub use program::Program;

/// What one instruction touches.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Finding {
    pub address: u64,
    pub mnemonic: Option<String>,
    /// Whether it writes memory or only reads it, if it is known to do either.
    pub writes: Option<bool>,
    pub target: Target,
}

#[derive(Clone, Debug)]
#[doc(hidden)]
pub enum Target {
    Data(Access),
    /// A push, a pop, a call, or the saving of a caller's register.
    StackOperation,
    StackCanary,
    Unknown(Reason),
}

/// A place in a type. In an array whose index is not known, it is in the first element.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Access {
    pub data_type: Rc<DataType>,
    pub offset: u64,
}

/// Why an instruction has no type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(hidden)]
pub enum Reason {
    NoFile,
    NoDebugInfo,
    DamagedDebugInfo,
    OtherProcessor,
    Undecodable,
    NoMemoryOperand,
    InstructionFetch,
    NoVariable,
    UnnamedSlot,
    UnnamedData,
    BadOffset,
    Conflict,
    SharedCode,
}

impl Finding {
    pub fn unknown(address: u64, reason: Reason) -> Self {
        Self { address, mnemonic: None, writes: None, target: Target::Unknown(reason) }
    }
}

/// Runs `questions` on `binary`. Damage to the DWARF that they read overrules their result.
#[doc(hidden)]
pub fn examine<T>(binary: &Binary, questions: impl FnOnce(&Program<'_>) -> T) -> Result<T, Reason> {
    if !binary.debug_elf().has_dwarf() {
        return Err(Reason::NoDebugInfo);
    }
    let arch = instruction::Arch::of(binary.elf()).ok_or(Reason::OtherProcessor)?;
    let index = Index::new(binary).map_err(|_| Reason::DamagedDebugInfo)?;
    let result = questions(&Program::new(binary, &index, arch));
    index.damage().map_or(Ok(result), |_| Err(Reason::DamagedDebugInfo))
}

/// Counts the instructions of the program `bytes` that have a type, for fuzzing: it may not panic or hang.
#[doc(hidden)]
pub fn exercise(bytes: &[u8]) -> usize {
    let Ok(elf) = ElfFile::from_bytes("fuzz", bytes.to_vec()) else { return 0 };
    let binary = Binary::new(elf, &DebugSearch::default());
    let symbols = binary.symbols().iter().take(256);
    let addresses = symbols.flat_map(|it| it.address..it.address.saturating_add(it.size.min(512)));
    let count = |program: &Program<'_>| {
        let names = addresses.filter_map(|address| match program.instruction_at(address).target {
            Target::Data(access) => Some(access.data_type.member_name(access.offset)),
            _ => None,
        });
        names.count()
    };
    examine(&binary, count).unwrap_or(0)
}
