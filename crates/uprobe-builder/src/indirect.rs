//! The versions of an indirect function, of which the loader picks one for the processor.

use std::collections::BTreeSet;

use debug_info::{Symbol, SymbolKind};

use crate::code::addresses_taken;
use crate::exits::CodeFile;
use crate::image::Image;
use crate::{Error, Result};

/// For these the C library picks the kernel's code, which is in no file.
const IN_VDSO: [&str; 3] = ["time", "gettimeofday", "__gettimeofday"];

/// The functions whose addresses `resolver` can return, each under the resolver's name.
pub(crate) fn versions<'a>(image: &'a Image, resolver: Symbol<'a>) -> Result<Vec<Symbol<'a>>> {
    if IN_VDSO.contains(&resolver.name) {
        let reason = "it runs in the kernel's vDSO, which takes no probes; probe its caller";
        return Err(Error::place(resolver.name, reason));
    }
    let file = CodeFile::new(image);
    let taken = || {
        let (arch, range) = (image.arch()?, file.extent(resolver.address)?);
        let instructions = file.instructions(arch, &range).filter(|_| !resolver.thumb)?;
        Some(addresses_taken(file.elf(), arch, &instructions))
    };
    let is_function =
        |address: &u64| file.extent(*address).is_some_and(|range| range.start == *address);
    let addresses: BTreeSet<_> = taken().into_iter().flatten().filter(is_function).collect();
    if addresses.is_empty() {
        let reason = format!(
            "it is an indirect function, and tcmd cannot read which versions it picks from\n  \
             with the library's debug file, probe '__{}_*'",
            resolver.name
        );
        return Err(Error::place(resolver.name, reason));
    }
    let version = |address| {
        let mut symbol = resolver;
        (symbol.address, symbol.size, symbol.kind) = (address, 0, SymbolKind::Function);
        symbol
    };
    Ok(addresses.into_iter().map(version).collect())
}
