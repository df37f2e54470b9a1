//! USDT markers, from the notes that `<sys/sdt.h>` leaves in a file.

use debug_info::ElfFile;
use gimli::{EndianSlice, Reader as _, RunTimeEndian};

use crate::arch::Arch;
use crate::error::some_of;
use crate::events::Draft;
use crate::function::Function;
use crate::program::Program;
use crate::sites::Spot;
use crate::spec::{self, parse_number};
use crate::value::{Column, Reader, Reading, Refusal};
use crate::{Error, Meaning, Result, Site, Spec, naming};

const NT_STAPSDT: u32 = 3;

pub(crate) struct Marker {
    pub provider: String,
    pub name: String,
    address: u64,
    /// A counter that tells the program that someone is listening; 0 if it has none.
    semaphore: u64,
    /// Assembler operands, each as `[-]SIZE[f]@OPERAND`.
    arguments: String,
}

pub(crate) fn read(elf: &ElfFile) -> Result<Vec<Marker>> {
    let data = elf.section_data(".note.stapsdt")?.unwrap_or_default();
    let endian = if elf.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let mut notes = EndianSlice::new(&data, endian);
    let mut markers = Vec::new();
    while !notes.is_empty() {
        let damaged = |error| Error::DamagedDwarf {
            path: elf.path().to_owned(),
            reason: format!(".note.stapsdt: {error}"),
        };
        markers.extend(read_note(elf, &mut notes).map_err(damaged)?);
    }
    Ok(markers)
}

fn read_note(
    elf: &ElfFile,
    notes: &mut EndianSlice<'_, RunTimeEndian>,
) -> gimli::Result<Option<Marker>> {
    let (name_size, size, kind) = (notes.read_u32()?, notes.read_u32()?, notes.read_u32()?);
    let padded = |size: u32| (size as usize).saturating_add(3) & !3;
    notes.skip(padded(name_size))?;
    let mut note = notes.split(padded(size))?;
    if kind != NT_STAPSDT {
        return Ok(None);
    }
    let mut address = || note.read_address(if elf.is_64() { 8 } else { 4 });
    let (address, base, semaphore) = (address()?, address()?, address()?);
    // Prelinking moves the sections but not the notes.
    let shift =
        elf.section(".stapsdt.base").map_or(0, |section| section.address.wrapping_sub(base));
    let mut text =
        || note.read_null_terminated_slice().map(|text| text.to_string_lossy().into_owned());
    Ok(Some(Marker {
        provider: text()?,
        name: text()?,
        arguments: text()?,
        address: address.wrapping_add(shift),
        semaphore: if semaphore == 0 { 0 } else { semaphore.wrapping_add(shift) },
    }))
}

pub(crate) fn drafts(
    program: &Program<'_>,
    spec: &Spec,
    provider: Option<&str>,
    name: &str,
    warnings: &mut Vec<String>,
) -> Result<Vec<Draft>> {
    let glob = |text| spec::glob(text).map_err(|reason| Error::syntax(&spec.place_text, reason));
    let (provider, name) = (glob(provider.unwrap_or("*"))?, glob(name)?);
    let all = read(program.image.binary.elf())?;
    let wanted = |marker: &&Marker| {
        provider.matches(&marker.provider)
            && name.matches(&marker.name)
            && program.index.is_code(marker.address)
    };
    let drafts: Vec<_> = all
        .iter()
        .filter(wanted)
        .map(|marker| draft(program, spec, marker))
        .collect::<Result<_>>()?;
    if drafts.is_empty() {
        let names: std::collections::BTreeSet<_> = all.iter().map(Marker::label).collect();
        let advice = if names.is_empty() {
            "it has none; they come from <sys/sdt.h>".to_owned()
        } else {
            format!("it has {}", some_of(names))
        };
        return Err(Error::not_found(
            format_args!("{} has no marker {}", program.name(), spec.place_text),
            advice,
        ));
    }
    program.options.check_site_count(drafts.len(), &spec.place_text)?;
    for (draft, column) in
        drafts.iter().flat_map(|draft| draft.columns.iter().map(move |column| (draft, column)))
    {
        match &column.reading {
            Err(refusal) if spec.has_values() => {
                return Err(Error::Value {
                    value: column.text.clone(),
                    place: draft.site.description.clone(),
                    reason: refusal.to_string(),
                });
            }
            Err(refusal) => warnings.push(format!(
                "`{}` will be unavailable at {}\n  {refusal}",
                column.name, draft.site.description
            )),
            Ok(_) => {}
        }
    }
    Ok(drafts)
}

fn draft(program: &Program<'_>, spec: &Spec, marker: &Marker) -> Result<Draft> {
    let (image, description) = (program.image, marker.label());
    let mut place = image.place(marker.address, &description)?;
    if marker.semaphore != 0 {
        let unstored = || {
            Error::place(
                &description,
                "its semaphore is not stored in the file; give it an initialised section, as `dtrace -G` does",
            )
        };
        place += &format!(
            "({:#x})",
            image.binary.elf().file_offset(marker.semaphore).ok_or_else(unstored)?
        );
    }
    let body = Function::at(program, marker.address).map(|function| program.body(&function));
    let source = body.as_ref().and_then(|body| {
        let row = body.row_at(marker.address)?;
        Some((body.function.die.unit.file(row.file)?, row.line))
    });
    let function =
        body.as_ref().map(|body| crate::statements::innermost(body, marker.address).clone());
    let spot = Spot { function, source, ..Spot::bare(description.clone(), marker.address, "") };
    let own = marker.columns(program);
    let columns = if spec.has_values() { chosen_columns(program, &spot, spec, &own) } else { own };
    let site = Site {
        place,
        arguments: Vec::new(),
        description,
        source: source.map(|(file, line)| (file.to_owned(), line)),
    };
    let group = naming::fit(
        &naming::identifier(&format!("sdt_{}", marker.provider)),
        naming::MAX_EVENT_NAME,
    );
    Ok(Draft { group, stem: naming::identifier(&marker.name), site, columns })
}

/// The values that a spec lists, in which `$argN` is the marker's own argument.
fn chosen_columns<'a>(
    program: &Program<'a>,
    spot: &Spot<'a>,
    spec: &Spec,
    own: &[Column],
) -> Vec<Column> {
    let mut columns = Reader::new(program, spot, false).columns(&spec.arguments);
    for column in &mut columns {
        let argument = &spec.arguments[column.argument];
        let spec::Expression::Raw(text) = &argument.expression else { continue };
        let Some(original) = own.iter().find(|own| text.strip_prefix('$') == Some(&own.name))
        else {
            continue;
        };
        column.name = argument.name.clone().unwrap_or_else(|| original.name.clone());
        column.reading = original.reading.clone().map(|reading| match &argument.cast {
            Some(cast) if cast.style == spec::Style::String || cast.elements.is_some() => Reading {
                operand: format!("+0({})", reading.operand),
                kernel_type: cast.text.clone(),
                meaning: Meaning::Plain,
            },
            Some(cast)
                if cast.text.starts_with(['s', 'u', 'x']) && cast.style != spec::Style::Kernel =>
            {
                Reading {
                    kernel_type: format!("{}{}", &cast.text[..1], &reading.kernel_type[1..]),
                    meaning: Meaning::Plain,
                    ..reading
                }
            }
            _ => reading,
        });
    }
    columns
}

impl Marker {
    pub fn label(&self) -> String {
        format!("%sdt_{}:{}", self.provider, self.name)
    }

    fn columns(&self, program: &Program<'_>) -> Vec<Column> {
        // An ARM operand such as `[sp, #4]` holds a space.
        let arguments = self.arguments.replace(", ", ",");
        let column = |(index, text): (usize, &str)| Column {
            argument: index,
            name: format!("arg{}", index + 1),
            text: text.to_owned(),
            is_parameter: false,
            reading: self.reading(program, text).ok_or_else(|| {
                Refusal::OutOfReach(format!("the kernel cannot fetch the operand {text}"))
            }),
        };
        arguments.split_whitespace().enumerate().map(column).collect()
    }

    fn reading(&self, program: &Program<'_>, text: &str) -> Option<Reading> {
        let arch = program.image.arch()?;
        let (kind, operand) = text.split_once('@')?;
        let size: u64 = kind
            .trim_matches(['-', 'f'])
            .parse()
            .ok()
            .filter(|size| matches!(size, 1 | 2 | 4 | 8))?;
        let operand = self
            .operand(program, arch, operand)
            .filter(|operand| size <= arch.word_size() || !operand.starts_with(['%', '\\']))?;
        let is_float = kind.ends_with('f');
        let letter = if kind.starts_with('-') && !is_float { 's' } else { 'x' };
        Some(Reading {
            operand,
            kernel_type: format!("{letter}{}", 8 * size),
            meaning: if is_float { Meaning::Float } else { Meaning::Plain },
        })
    }

    fn operand(&self, program: &Program<'_>, arch: Arch, text: &str) -> Option<String> {
        let register =
            |name: &str| Some(format!("%{}", arch.kernel_spelling(name.trim_start_matches('%'))?));
        let (base, displacement) = match (text.strip_suffix(')'), text.strip_suffix(']')) {
            (Some(open), _) => {
                open.split_once('(').map(|(displacement, base)| (base, displacement))?
            }
            (_, Some(open)) => open
                .strip_prefix('[')
                .map(|inside| inside.split_once(',').unwrap_or((inside, "")))?,
            _ => {
                return signed_number(text)
                    .map(|value| format!("\\{value}"))
                    .or_else(|| register(text));
            }
        };
        if base != "%rip" {
            let offset = if displacement.is_empty() { 0 } else { signed_number(displacement)? };
            return Some(format!("{offset:+}({})", register(base)?));
        }
        let term = |term: &str| {
            let mut symbols = program.image.binary.symbols().named(term);
            parse_number(term).or_else(|| {
                symbols.next().filter(|_| symbols.next().is_none()).map(|symbol| symbol.address)
            })
        };
        let address =
            displacement.split('+').try_fold(0_u64, |sum, part| sum.checked_add(term(part)?))?;
        program.image.data_operand(address, self.address).ok()
    }
}

fn signed_number(text: &str) -> Option<i64> {
    let text = text.trim_start_matches(['$', '#']);
    let magnitude = parse_number(text.trim_start_matches('-'))?.cast_signed();
    Some(if text.starts_with('-') { magnitude.wrapping_neg() } else { magnitude })
}
