//! Rules from DWARF call frame information: `.eh_frame` and `.debug_frame`.

use std::ops::Range;

use debug_info::{Binary, ElfFile};
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EndianSlice, RegisterRule,
    RunTimeEndian, UnwindContext, UnwindExpression, UnwindSection, Vendor,
};

use super::rule::{CFA, Rule, Value};
use super::{Arch, Plan};

type Slice<'a> = EndianSlice<'a, RunTimeEndian>;

/// One section, with an index of its functions.
pub(super) struct CallFrames {
    data: Vec<u8>,
    is_eh_frame: bool,
    endian: RunTimeEndian,
    address_size: u8,
    bases: BaseAddresses,
    /// Each function's first address, size and the offset of its entry, by address.
    index: Vec<(u64, u64, usize)>,
}

/// Runs `$body` on the section as gimli's type for it.
macro_rules! with_section {
    ($frames:expr, |$section:ident| $body:expr) => {
        if $frames.is_eh_frame {
            with_section!(EhFrame, $frames, $section, $body)
        } else {
            with_section!(DebugFrame, $frames, $section, $body)
        }
    };
    ($kind:ident, $frames:expr, $section:ident, $body:expr) => {{
        let mut $section = $kind::new(&$frames.data, $frames.endian);
        $section.set_address_size($frames.address_size);
        // Only adds the instruction that marks a return address as signed.
        $section.set_vendor(Vendor::AArch64);
        $body
    }};
}

impl CallFrames {
    pub(super) fn eh_frame(binary: &Binary) -> Option<Self> {
        Self::load(binary.elf(), ".eh_frame")
    }

    pub(super) fn debug_frame(binary: &Binary) -> Option<Self> {
        Self::load(binary.debug_elf(), ".debug_frame")
            .or_else(|| Self::load(binary.elf(), ".debug_frame"))
    }

    fn load(elf: &ElfFile, name: &str) -> Option<Self> {
        let address = |name| elf.section(name).map_or(0, |section| section.address);
        let mut frames = Self {
            data: elf.section_data(name).ok()??.into_owned(),
            is_eh_frame: name == ".eh_frame",
            endian: if elf.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big },
            address_size: if elf.is_64() { 8 } else { 4 },
            bases: BaseAddresses::default()
                .set_eh_frame(address(name))
                .set_text(address(".text"))
                .set_got(address(".got")),
            index: Vec::new(),
        };
        frames.index = with_section!(frames, |section| index(&section, &frames.bases));
        Some(frames)
    }

    /// The addresses of the function around `address`, and the offset of its entry.
    fn entry(&self, address: u64) -> Option<(Range<u64>, usize)> {
        let after = self.index.partition_point(|&(start, ..)| start <= address);
        let &(start, size, entry) = self.index[..after].last()?;
        (address - start < size).then_some((start..start.saturating_add(size), entry))
    }

    pub(super) fn function_at(&self, address: u64) -> Option<Range<u64>> {
        Some(self.entry(address)?.0)
    }

    /// `None` if the section does not cover `address`.
    pub(super) fn plan(&self, address: u64, arch: Arch) -> Option<Plan> {
        let (_, entry) = self.entry(address)?;
        with_section!(self, |section| plan(&section, &self.bases, entry, address, arch))
    }
}

fn index<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bases: &BaseAddresses,
) -> Vec<(u64, u64, usize)> {
    let mut index = Vec::new();
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        // The linker leaves the entries of discarded functions at address 0.
        if let CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(S::cie_from_offset)
            && function.initial_address() != 0
        {
            index.push((function.initial_address(), function.len(), function.offset()));
        }
    }
    index.sort_unstable();
    index
}

fn plan<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    entry: usize,
    address: u64,
    arch: Arch,
) -> Option<Plan> {
    let function = section.fde_from_offset(bases, entry.into(), S::cie_from_offset).ok()?;
    let mut context = UnwindContext::new();
    let row = function.unwind_info_for_address(section, bases, &mut context, address).ok()?;
    let bytes = |expression: &UnwindExpression<usize>| {
        expression.get(section).ok().map(|bytes| bytes.0.slice().into())
    };
    let number =
        |register: gimli::Register| u8::try_from(register.0).ok().filter(|&number| number < CFA);
    let value = |own: u8, rule: &RegisterRule<usize>| match rule {
        RegisterRule::SameValue => Value::Register(own, 0),
        RegisterRule::Offset(offset) => Value::Stored(CFA, *offset),
        RegisterRule::ValOffset(offset) => Value::Register(CFA, *offset),
        RegisterRule::Register(other) => {
            number(*other).map_or(Value::Unknown, |other| Value::Register(other, 0))
        }
        RegisterRule::Expression(expression) => {
            bytes(expression).map_or(Value::Unknown, Value::StoredAtComputed)
        }
        RegisterRule::ValExpression(expression) => {
            bytes(expression).map_or(Value::Unknown, Value::Computed)
        }
        _ => Value::Unknown,
    };
    let cfa = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            Value::Register(number(*register)?, *offset)
        }
        CfaRule::Expression(expression) => Value::Computed(bytes(expression)?),
    };
    let link = function.cie().return_address_register();
    let return_address = match row.register(link).unwrap_or(RegisterRule::SameValue) {
        RegisterRule::Undefined => return Some(Plan::Outermost),
        rule => value(number(link)?, &rule),
    };
    let restored = row
        .registers()
        .filter_map(|(register, rule)| number(*register).map(|own| (own, value(own, rule))));
    let restored = restored.filter(|(own, _)| *own != arch.program_counter()).collect();
    let returns_from_signal = function.is_signal_trampoline();
    Some(Plan::Rules(vec![Rule {
        cfa,
        return_address,
        restored,
        returns_from_signal,
        is_inferred: false,
    }]))
}
