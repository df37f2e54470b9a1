//! Hands out each sample together with the instruction and the data that it touched.

use std::rc::Rc;

use debug_info::{Binary, Machine};

use super::Profile;
use crate::Sample;
use crate::cursor::Cursor;
use crate::data_types::{self, DataTypes, FileAddress, Moment, TouchId};
use crate::raw_sample::RawSample;
use crate::record::Record;
use crate::sample::Frame;

/// On x86.
const LONGEST_INSTRUCTION: u64 = 15;

impl Profile {
    /// Like [`Self::next_sample`]. [`DataTypes::resolve`] later finds the touch's type.
    #[doc(hidden)]
    pub fn next_sample_and_touch(
        &mut self,
        types: &mut DataTypes,
    ) -> Option<(Sample<'_>, TouchId)> {
        let touch = self.advance().and_then(|()| self.touch(types));
        Some((self.next_sample()?, touch?))
    }

    pub(crate) fn binary(&self, object: usize) -> Option<&Binary> {
        self.machine.symbols.binary(object)
    }

    fn touch(&self, types: &mut DataTypes) -> Option<TouchId> {
        let current = self.current.as_ref()?;
        let (frame, event) = (&current.frame, &self.metadata().events[current.leader]);
        let record = Record::parse(&mut Cursor::new(&current.bytes, self.metadata().big_endian))?;
        let raw = RawSample::parse(record.body, &event.attr)?;
        let is_exact = data_types::is_exact(event);
        types.inexact_events.extend((!is_exact).then_some(current.leader));
        types.objects.extend(frame.site.code.map(|(object, _)| object));
        let watched = event.is_watchpoint().then_some(event.attr.config1);
        let address = watched.or(raw.data_address).filter(|&address| is_exact && address != 0);
        let is_x86 =
            || self.code_at(&frame.site).is_some_and(|it| it.0.elf().machine() == Machine::X86_64);
        let moment = match address {
            _ if watched.is_some() && is_x86() => Moment::After,
            // An instruction that straddles two pages faults at the start of the second.
            Some(address)
                if address == frame.address
                    || address.wrapping_sub(frame.address) < LONGEST_INSTRUCTION
                        && address.is_multiple_of(4096) =>
            {
                Moment::Fetch
            }
            _ => Moment::At,
        };
        let data = address.and_then(|address| {
            self.in_own_file(frame, address)
                .or_else(|| self.in_mapped_file(raw.pid, address, types))
        });
        Some(types.note(&frame.site, moment, data))
    }

    /// A file's data lies at the same distance from its code wherever it is loaded.
    fn in_own_file(&self, frame: &Frame, address: u64) -> Option<(FileAddress, Rc<str>)> {
        let (object, code) = frame.site.code?;
        let place = (object, address.wrapping_sub(frame.address).wrapping_add(code));
        self.is_data(place).then(|| (place, frame.site.object.clone()))
    }

    /// The same for a file other than the sampled one. Only the mappings of code are known.
    fn in_mapped_file(
        &self,
        pid: i32,
        address: u64,
        types: &DataTypes,
    ) -> Option<(FileAddress, Rc<str>)> {
        self.machine.tasks.space(pid)?.neighbours(address).find_map(|mapping| {
            let object = &mapping.object;
            (object.build_id.is_some() || types.objects.contains(&object.number)).then_some(())?;
            let mapped = mapping.file_offset..mapping.offset_of(mapping.end);
            let segments = self.binary(object.number)?.elf().segments();
            let code =
                segments.iter().find(|it| it.executable && mapped.contains(&it.file_offset))?;
            let loaded_at = mapping.start + (code.file_offset - mapping.file_offset);
            let place = (object.number, address.wrapping_sub(loaded_at).wrapping_add(code.address));
            self.is_data(place).then(|| (place, object.path.clone()))
        })
    }

    fn is_data(&self, (object, address): FileAddress) -> bool {
        let elf = self.binary(object).map(Binary::elf).filter(|elf| !elf.is_relocatable());
        // These sections are patterns for copies, and their addresses are not their own.
        let is_pattern = |name: &str| [".tbss", ".tdata", ".data..percpu"].contains(&name);
        let mut sections = elf.into_iter().flat_map(|elf| elf.sections());
        sections.any(|it| it.contains(address) && !it.executable && !is_pattern(&it.name))
    }
}
