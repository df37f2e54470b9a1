//! Names the stubs through which a program calls its libraries.

pub(super) use debug_info::plt::contains;
use debug_info::{Binary, demangle, plt};

use super::jit::GeneratedCode;

/// Each stub, as `NAME@plt`.
pub(super) fn stubs(binary: &Binary) -> GeneratedCode {
    let mut stubs = GeneratedCode::default();
    for stub in plt::stubs(binary) {
        stubs.insert(stub.address, stub.size, format!("{}@plt", demangle(&stub.name)).into());
    }
    stubs
}
