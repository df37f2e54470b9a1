//! The canonical frame address (CFA) at each instruction, from the call frame information.

use std::borrow::Cow;
use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, FrameDescriptionEntry, Register,
    RunTimeEndian, UnwindContext, UnwindSection, Vendor,
};

use super::Slice;
use crate::{Binary, Machine};

/// The stack pointer's value before the call, as a register plus an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cfa {
    pub register: Register,
    pub offset: i64,
}

/// `.debug_frame` and `.eh_frame`. Without them no stack slot can be found, so damage to them
/// ends in a refusal and needs no error of its own.
pub struct CallFrames<'a> {
    vendor: Vendor,
    address_size: u8,
    bases: BaseAddresses,
    debug_frame: Cow<'a, [u8]>,
    eh_frame: Cow<'a, [u8]>,
    /// By address.
    descriptions: Vec<Description>,
}

struct Description {
    code: Range<u64>,
    in_eh_frame: bool,
    offset: usize,
}

impl<'a> CallFrames<'a> {
    pub fn load(binary: &'a Binary) -> Self {
        let elf = binary.elf();
        let address_of = |name| elf.section(name).map_or(0, |section| section.address);
        // A module's .eh_frame is relocated only when it is loaded.
        let eh_frame =
            elf.section_data(".eh_frame").ok().flatten().filter(|_| !elf.is_relocatable());
        let mut frames = Self {
            vendor: if elf.machine() == Machine::Arm64 { Vendor::AArch64 } else { Vendor::Default },
            address_size: if elf.is_64() { 8 } else { 4 },
            bases: BaseAddresses::default()
                .set_eh_frame(address_of(".eh_frame"))
                .set_text(address_of(".text")),
            debug_frame: binary
                .debug_elf()
                .section_data(".debug_frame")
                .ok()
                .flatten()
                .unwrap_or_default(),
            eh_frame: eh_frame.unwrap_or_default(),
            descriptions: Vec::new(),
        };
        let mut descriptions = frames.describe(&frames.debug_frame(), false);
        descriptions.extend(frames.describe(&frames.eh_frame(), true));
        let code: Vec<_> = elf.sections().iter().filter(|section| section.executable).collect();
        descriptions.retain(|description| {
            code.iter().any(|section| section.contains(description.code.start))
        });
        descriptions.sort_by_key(|description| description.code.start);
        frames.descriptions = descriptions;
        frames
    }

    /// The CFA over the stretch of code around `address`; `None` where it needs an expression.
    pub fn table(&self, address: u64) -> Vec<(Range<u64>, Option<Cfa>)> {
        let table = match self.description(address) {
            Some(found) if found.in_eh_frame => self.run(&self.eh_frame(), found.offset),
            Some(found) => self.run(&self.debug_frame(), found.offset),
            None => return Vec::new(),
        };
        table.unwrap_or_default()
    }

    /// The function, or the part of one, around `address`.
    pub fn extent(&self, address: u64) -> Option<Range<u64>> {
        self.description(address).map(|description| description.code.clone())
    }

    fn description(&self, address: u64) -> Option<&Description> {
        let after =
            self.descriptions.partition_point(|description| description.code.start <= address);
        self.descriptions[..after].last().filter(|description| description.code.contains(&address))
    }

    fn debug_frame(&self) -> DebugFrame<Slice<'_>> {
        let mut section = DebugFrame::new(&self.debug_frame, RunTimeEndian::Little);
        section.set_address_size(self.address_size);
        section.set_vendor(self.vendor);
        section
    }

    fn eh_frame(&self) -> EhFrame<Slice<'_>> {
        let mut section = EhFrame::new(&self.eh_frame, RunTimeEndian::Little);
        section.set_address_size(self.address_size);
        section.set_vendor(self.vendor);
        section
    }

    fn describe<'s, S: UnwindSection<Slice<'s>>>(
        &self,
        section: &S,
        in_eh_frame: bool,
    ) -> Vec<Description> {
        let mut descriptions = Vec::new();
        let mut entries = section.entries(&self.bases);
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(fde) = partial.parse(S::cie_from_offset)
            {
                descriptions.push(Description {
                    code: fde.initial_address()..fde.end_address(),
                    in_eh_frame,
                    offset: fde.offset(),
                });
            }
        }
        descriptions
    }

    fn run<'s, S: UnwindSection<Slice<'s>>>(
        &self,
        section: &S,
        offset: usize,
    ) -> gimli::Result<Vec<(Range<u64>, Option<Cfa>)>> {
        let fde: FrameDescriptionEntry<_> =
            section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset)?;
        let mut context = UnwindContext::new();
        let mut rows = fde.rows(section, &self.bases, &mut context)?;
        let mut table = Vec::new();
        while let Some(row) = rows.next_row()? {
            let cfa = match *row.cfa() {
                CfaRule::RegisterAndOffset { register, offset } => Some(Cfa { register, offset }),
                CfaRule::Expression(_) => None,
            };
            table.push((row.start_address()..row.end_address(), cfa));
        }
        Ok(table)
    }
}
