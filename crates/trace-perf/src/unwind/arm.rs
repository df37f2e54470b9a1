//! 32-bit ARM code without `.debug_frame`.
//!
//! `.ARM.exidx` describes a function's body only, is wrong in its prologue and epilogue, and is
//! missing from most C code. So the instructions themselves are followed as well.

mod decode;
mod exidx;
mod state;
mod walk;

use debug_info::{Binary, ElfFile};

use super::FramePc;
use super::rule::Rule;
use crate::cursor::Cursor;
use decode::Op;

const SP: u8 = 13;
const LR: u8 = 14;
const PC: u8 = 15;

/// The ways to the caller, best first.
pub(super) fn rules(binary: &Binary, place: FramePc) -> Vec<Rule> {
    let (elf, pc) = (binary.elf(), place.pc & !1);
    let inside = place.inside(super::Arch::Arm);
    let thumb = if place.interrupted { is_thumb(binary, pc) } else { place.pc & 1 == 1 };
    let code = |address| decode::at(elf.bytes_at(address)?, address, thumb);
    let indexed = exidx::rule(elf, inside);
    let from_entry = || walk::from_entry(&code, binary.symbols().function_at(inside)?.address, pc);
    let to_return = || walk::to_return(&code, pc, place.interrupted);
    let rules = match indexed {
        Some(rule) if !place.interrupted || rule.returns_from_signal => return vec![rule],
        _ if place.interrupted => [to_return(), from_entry(), indexed],
        _ => [from_entry(), to_return(), None],
    };
    rules.into_iter().flatten().collect()
}

/// Whether this is where a stripped glibc calls a thread's function. That code has no symbol and
/// never returns, so no rule can be found for it; it lies just before `pthread_create`.
pub(super) fn calls_threads_function(binary: &Binary, place: FramePc) -> bool {
    const NEAR: u64 = 2048;
    let (pc, symbols) = (place.pc & !1, binary.symbols());
    let call = || Cursor::new(binary.elf().bytes_at(pc.checked_sub(4)?)?, false).u32();
    let is_indirect = |word: u32| match place.pc & 1 {
        1 => word >> 16 & 0xff87 == 0x4780,
        _ => word & 0x0fff_fff0 == 0x012f_ff30,
    };
    !place.interrupted
        && call().is_some_and(is_indirect)
        && symbols.function_at(pc).is_none()
        && symbols.named("pthread_create").any(|create| create.address.wrapping_sub(pc) < NEAR)
}

/// A sample does not hold the processor's state bit.
fn is_thumb(binary: &Binary, pc: u64) -> bool {
    const ALWAYS: u32 = 0xe;
    if !pc.is_multiple_of(4) {
        return true;
    }
    binary.symbols().is_thumb(pc).unwrap_or_else(|| {
        // Most ARM instructions are unconditional; few pairs of Thumb instructions look so.
        let mut code = Cursor::new(binary.elf().bytes_at(pc).unwrap_or_default(), false);
        std::iter::from_fn(|| code.u32()).take(8).filter(|word| word >> 28 == ALWAYS).count() < 4
    })
}

/// Whether a function could return to `address`: it follows a call, or ends a signal handler.
pub(super) fn is_return_address(elf: &ElfFile, address: u64) -> bool {
    let (pc, thumb) = (address & !1, address & 1 == 1);
    let follows_call = [4, 2].into_iter().any(|size| {
        let call = pc.checked_sub(size).and_then(|at| decode::at(elf.bytes_at(at)?, at, thumb));
        call.is_some_and(|call| call.op == Op::Call && u64::from(call.size) == size)
    });
    follows_call || exidx::rule(elf, pc).is_some_and(|rule| rule.returns_from_signal)
}
