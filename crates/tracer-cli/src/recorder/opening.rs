//! Hands the destination all that is known before tracing starts.

use anyhow::Result;
use trace_format::FileOption;
use trace_format::write::Head;
use tracefs::Tracefs;

use super::Request;
use super::catalog::{Catalog, describe};
use super::destination::{Destination, Store};
use super::setup::Tracing;
use super::sources::Sources;
use super::symbols::{Symbols, shows_addresses};
use super::tally::Lens;
use crate::units::format_bytes;

/// With less room than this, the symbols cannot wait until the end.
const SMALL_DISK: u64 = 64 * 1024 * 1024;

pub struct Opening {
    pub store: Box<dyn Store>,
    pub catalog: Catalog,
    pub lens: Lens,
}

impl Opening {
    pub fn new(
        tracefs: &Tracefs,
        request: &Request,
        tracing: &Tracing,
        sources: &Sources,
        symbols: &mut Symbols,
        destination: Box<dyn Destination>,
    ) -> Result<Self> {
        let session = tracing.session();
        let formats = if request.all_formats { tracefs.all_formats() } else { session.formats() }?;
        let needs_symbols = session.needs_symbols() || shows_addresses(&formats);
        let catalog = Catalog::new(&formats);
        let mut description = describe(tracefs, sources, formats)?;
        description.kallsyms = first_symbols(symbols, needs_symbols, destination.free_bytes());
        description.extras = tracing.extras(&request.setup);
        description.options.extend(request.date.then(|| sources.date_option()).transpose()?);
        let offset = request.timestamp_offset.map(|offset| FileOption::Offset(offset.to_string()));
        description.options.extend(offset);
        let head = Head::new(&description, sources.specs(), destination.encoding())?;
        let lens = Lens::new(&description, tracefs);
        Ok(Self { store: destination.open(head, sources.capacity())?, catalog, lens })
    }
}

/// The symbols that go into the head, where they are compressed from the start.
fn first_symbols(symbols: &mut Symbols, needed: bool, free_bytes: u64) -> Vec<u8> {
    if needed || free_bytes < SMALL_DISK {
        symbols.load();
    }
    if free_bytes >= SMALL_DISK {
        return Vec::new();
    }
    let text = symbols.take();
    // They shrink to a quarter, and are on the disk twice while the file is put together.
    if !needed && free_bytes < text.len() as u64 * 3 / 4 {
        warn!("only {} is free, so the kernel's symbols are left out", format_bytes(free_bytes));
        symbols.abandon();
        return Vec::new();
    }
    text
}
