//! Names the stubs through which a program calls its libraries.

pub(super) use debug_info::plt::contains;
use debug_info::{Binary, plt};

use super::Finder;
use super::jit::GeneratedCode;

/// Each stub, as `NAME@plt`.
pub(super) fn stubs(binary: &Binary, finder: &Finder) -> GeneratedCode {
    let mut stubs = GeneratedCode::default();
    for stub in plt::stubs(binary) {
        stubs.insert(stub.address, stub.size, format!("{}@plt", finder.shown(&stub.name)).into());
    }
    stubs
}
