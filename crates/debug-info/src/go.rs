//! The table by which Go's runtime names and unwinds its own code. Stripping leaves it in place.
//!
//! The layouts of Go 1.18 and later are read.

use std::ops::Range;

use object::Object;

use crate::ElfFile;

const MAGIC_1_18: u32 = 0xffff_fff0;
/// Adds a field to each function.
const MAGIC_1_20: u32 = 0xffff_fff1;

/// Places among the 32-bit fields that describe a function.
mod field {
    pub const NAME: usize = 1;
    pub const FRAME_SIZES: usize = 4;
    pub const FILES: usize = 5;
    pub const LINES: usize = 6;
    pub const UNIT: usize = 8;
}

/// A program's `pclntab`.
#[derive(Debug)]
pub struct GoTable {
    elf: ElfFile,
    instruction_size: u64,
    count: usize,
    /// The address that the functions' places count from.
    text: u64,
    /// Where in a function's description its flags are.
    flags_at: usize,
    // Where each part starts in the file.
    names: usize,
    units: usize,
    file_names: usize,
    values: usize,
    functions: usize,
}

/// One function of a [`GoTable`].
#[derive(Debug)]
pub struct GoFunction<'a> {
    /// Such as `main.(*Server).handle`.
    pub name: &'a str,
    /// Its addresses.
    pub range: Range<u64>,
    /// Whether stacks begin in it.
    pub is_outermost: bool,
    /// Whether it moves to another stack, so that its frame's size says nothing.
    pub switches_stack: bool,
    table: &'a GoTable,
    description: usize,
}

impl GoTable {
    /// `None` unless `elf` is a Go program with a sound table.
    pub fn of(elf: &ElfFile) -> Option<Self> {
        let named = [".gopclntab", ".data.rel.ro.gopclntab"].map(|name| elf.section(name));
        if let Some(section) = named.into_iter().flatten().next() {
            return Self::at(elf, section.address);
        }
        // The system's linker merges the table of a position-independent program into this section.
        let section = elf.section(".go.buildinfo").and(elf.section(".data.rel.ro"))?;
        let stored = elf.bytes_at(section.address)?.len() as u64;
        let mut places = (0..section.size.min(stored)).step_by(4);
        places.find_map(|place| Self::at(elf, section.address.checked_add(place)?))
    }

    fn at(elf: &ElfFile, address: u64) -> Option<Self> {
        let start = usize::try_from(elf.file_offset(address)?).ok()?;
        let flags_at = match integer(elf, start, 4)? as u32 {
            MAGIC_1_18 => 37,
            MAGIC_1_20 => 41,
            _ => return None,
        };
        let word_size = word_size(elf);
        let &[0, 0, instruction_size @ (1 | 2 | 4), size] =
            elf.bytes().get(start + 4..start + 8)?
        else {
            return None;
        };
        let word = |index: usize| integer(elf, start + 8 + index * word_size, word_size);
        let part = |index| {
            let at = start.checked_add(word(index)?.try_into().ok()?)?;
            (at < elf.bytes().len()).then_some(at)
        };
        let mut table = Self {
            elf: elf.clone(),
            instruction_size: instruction_size.into(),
            count: word(0)?.try_into().ok().filter(|&count| count < elf.bytes().len() / 8)?,
            text: 0,
            flags_at,
            names: part(3)?,
            units: part(4)?,
            file_names: part(5)?,
            values: part(6)?,
            functions: part(7)?,
        };
        let first = table.start_of(0)?;
        let stated = pointer(elf, address.checked_add(8 + 2 * word_size as u64)?);
        table.text = stated.or_else(|| text_of_module(elf, first))?;
        let is_code = |address| {
            elf.sections().iter().any(|section| section.executable && section.contains(address))
        };
        let last = table.start_of(table.count)?.checked_sub(1)?;
        (usize::from(size) == word_size && is_code(table.start_of(0)?) && is_code(last))
            .then_some(table)
    }

    /// The function around `address`.
    pub fn function_at(&self, address: u64) -> Option<GoFunction<'_>> {
        const TOP_FRAME: u8 = 1;
        const WRITES_STACK_POINTER: u8 = 2;
        let (mut low, mut high) = (0, self.count);
        while high - low > 1 {
            let middle = low + (high - low) / 2;
            *(if self.start_of(middle)? <= address { &mut low } else { &mut high }) = middle;
        }
        let range = self.start_of(low)?..self.start_of(low + 1)?;
        let description = self.functions.checked_add(self.entry(self.functions, 2 * low + 1)?)?;
        let flags = *self.elf.bytes().get(description.checked_add(self.flags_at)?)?;
        let function = GoFunction {
            name: self.string(self.names, self.entry(description, field::NAME)?)?,
            range,
            is_outermost: flags & TOP_FRAME != 0,
            switches_stack: flags & WRITES_STACK_POINTER != 0,
            table: self,
            description,
        };
        // The range reaches to the next Go function, over padding and any C code in between.
        (function.range.contains(&address) && function.frame_size(address).is_some())
            .then_some(function)
    }

    fn start_of(&self, function: usize) -> Option<u64> {
        self.text.checked_add(self.entry(self.functions, 2 * function)? as u64)
    }

    /// An element of the array of 32-bit numbers at `array`.
    fn entry(&self, array: usize, index: usize) -> Option<usize> {
        integer(&self.elf, array.checked_add(index.checked_mul(4)?)?, 4)?.try_into().ok()
    }

    fn string(&self, part: usize, offset: usize) -> Option<&str> {
        let bytes = self.elf.bytes().get(part.checked_add(offset)?..)?;
        std::ffi::CStr::from_bytes_until_nul(bytes).ok()?.to_str().ok()
    }
}

impl GoFunction<'_> {
    /// How far the stack pointer lies below its place at the function's entry.
    pub fn frame_size(&self, address: u64) -> Option<u32> {
        self.value(field::FRAME_SIZES, address)
    }

    /// The source file and line.
    pub fn line(&self, address: u64) -> Option<(&str, u32)> {
        let table = self.table;
        let unit = table.entry(self.description, field::UNIT)?;
        let file = unit.checked_add(self.value(field::FILES, address)? as usize)?;
        let name = table.string(table.file_names, table.entry(table.units, file)?)?;
        Some((name, self.value(field::LINES, address)?))
    }

    /// Reads pairs of a change in the value and the number of instructions for which that holds.
    fn value(&self, field: usize, address: u64) -> Option<u32> {
        let table = self.table;
        let offset = table.entry(self.description, field).filter(|&offset| offset != 0)?;
        let bytes = table.elf.bytes().get(table.values.checked_add(offset)?..)?;
        let mut bytes = gimli::EndianSlice::new(bytes, gimli::LittleEndian);
        let mut number = || u32::try_from(gimli::leb128::read::unsigned(&mut bytes).ok()?).ok();
        let (mut value, mut end) = (-1i32, self.range.start);
        while end <= address {
            let change = number().filter(|&change| change != 0 || end == self.range.start)?;
            let zigzag = (change >> 1) ^ (change & 1).wrapping_neg();
            value = value.wrapping_add(zigzag.cast_signed());
            end = end.checked_add(u64::from(number()?) * table.instruction_size)?;
        }
        value.try_into().ok()
    }
}

/// Since Go 1.26 only the module's description says where the text starts.
fn text_of_module(elf: &ElfFile, first_function: u64) -> Option<u64> {
    const LOWEST_ADDRESS: u64 = 20;
    const TEXT: u64 = 22;
    let module = elf.section(".go.module")?.address;
    let word = |index| pointer(elf, module.checked_add(index * word_size(elf) as u64)?);
    word(TEXT).filter(|text| word(LOWEST_ADDRESS) == text.checked_add(first_function))
}

/// The address that is stored at `address`, or that the loader puts there.
fn pointer(elf: &ElfFile, address: u64) -> Option<u64> {
    let stored = integer(elf, elf.file_offset(address)?.try_into().ok()?, word_size(elf))?;
    let relocated = || {
        let file = elf.object().ok()?;
        let (_, relocation) = file.dynamic_relocations()?.find(|(slot, _)| *slot == address)?;
        u64::try_from(relocation.addend()).ok()
    };
    Some(stored).filter(|&stored| stored != 0).or_else(relocated)
}

fn word_size(elf: &ElfFile) -> usize {
    if elf.is_64() { 8 } else { 4 }
}

fn integer(elf: &ElfFile, at: usize, size: usize) -> Option<u64> {
    let bytes = elf.bytes().get(at..at.checked_add(size)?)?.iter();
    let append = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
    Some(if elf.is_little_endian() { bytes.rev().fold(0, append) } else { bytes.fold(0, append) })
}
