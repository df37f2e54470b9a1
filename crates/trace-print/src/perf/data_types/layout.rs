//! One type's members, with their samples, the holes between them and the cache lines.

use std::io::{self, Write};

use serde::Serialize;
use trace_perf::data_types::{CACHE_LINE, DataType, DataTypes, Member, Shape, TypeCounts};
use trace_perf::report::{Count, percent};

use crate::perf::{Hex, write_json};
use crate::safe::printable;

/// The width of the columns before a member's type.
const MARGIN: usize = 32;

/// A member, at its offset in the outermost type.
#[derive(Serialize)]
struct Row<'a> {
    #[serde(rename = "type")]
    type_name: &'a str,
    name: Option<&'a str>,
    offset: u64,
    size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    bits: Option<u64>,
    samples: u64,
    percent: f64,
    /// The unused bytes that follow it.
    hole: u64,
    /// Those of a struct that was touched, or of the first element of such an array.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    members: Vec<Row<'a>>,
}

fn rows<'a>(counts: &TypeCounts, record: &'a DataType, start: u64) -> Vec<Row<'a>> {
    let mut used_to = 0;
    let mut rows = Vec::new();
    for (index, member) in record.members().iter().enumerate() {
        let (offset, count) =
            (start.saturating_add(member.offset), touching(counts, member, start));
        used_to = member.offset.saturating_add(member.size).max(used_to);
        let next = record.members().get(index + 1).map_or(record.size, |next| next.offset);
        let mut inner = &*member.data_type;
        while let Shape::Array { element, .. } = &inner.shape {
            inner = element;
        }
        let is_open = count.samples > 0 || member.name.is_none();
        rows.push(Row {
            type_name: &member.type_name,
            name: member.name.as_deref(),
            offset,
            size: member.size,
            bits: member.bits,
            samples: count.samples,
            percent: percent(count.period, counts.total.period),
            hole: if matches!(record.shape, Shape::Struct(_)) {
                next.saturating_sub(used_to)
            } else {
                0
            },
            members: if is_open { element_rows(counts, member, inner, offset) } else { Vec::new() },
        });
    }
    rows
}

/// The rows of `inner`, which is the member's type or that of its elements, with all elements summed.
fn element_rows<'a>(
    counts: &TypeCounts,
    member: &Member,
    inner: &'a DataType,
    start: u64,
) -> Vec<Row<'a>> {
    let touches = counts.touches.iter().filter_map(|&(id, offset, count)| {
        let into = offset
            .checked_sub(start)
            .filter(|into| member.holds(member.offset.saturating_add(*into)))?;
        Some((id, start + into.checked_rem(inner.size)?, count))
    });
    let folded = TypeCounts {
        data_type: counts.data_type.clone(),
        object: counts.object.clone(),
        total: counts.total,
        touches: touches.collect(),
    };
    rows(&folded, inner, start)
}

fn touching(counts: &TypeCounts, member: &Member, start: u64) -> Count {
    let mut sum = Count::default();
    for &(_, offset, count) in &counts.touches {
        if offset.checked_sub(start).is_some_and(|offset| member.holds(offset)) {
            sum += count;
        }
    }
    sum
}

fn whole(counts: &TypeCounts) -> Row<'_> {
    Row {
        type_name: &counts.data_type.name,
        name: None,
        offset: 0,
        size: counts.data_type.size,
        bits: None,
        samples: counts.total.samples,
        percent: 100.0,
        hole: 0,
        members: rows(counts, &counts.data_type, 0),
    }
}

pub fn write_layout(
    counts: &TypeCounts,
    event: Option<&str>,
    out: &mut impl Write,
) -> io::Result<()> {
    let (name, object) = (printable(&counts.data_type.name), printable(&counts.object));
    writeln!(out, "Annotate type: '{name}' in {object} ({} samples):", counts.total.samples)?;
    super::write_event(event, out)?;
    writeln!(out, "{}\n{:>8} {:>10} {:>10}  field", "=".repeat(76), "Percent", "offset", "size")?;
    write_row(&whole(counts), 0, &mut 0, out)?;
    writeln!(out)
}

fn write_row(row: &Row<'_>, indent: usize, line: &mut u64, out: &mut impl Write) -> io::Result<()> {
    let margin = MARGIN + indent;
    if row.offset / CACHE_LINE > *line {
        *line = row.offset / CACHE_LINE;
        writeln!(out, "{:margin$}/* cache line {line}, from {:#x} */", "", *line * CACHE_LINE)?;
    }
    let [offset, size] =
        [row.offset, row.size].map(|it| if it == 0 { "0".into() } else { format!("{it:#x}") });
    let (type_name, name) = (printable(row.type_name), printable(row.name.unwrap_or_default()));
    let bits = row.bits.map(|bits| format!(":{bits}")).unwrap_or_default();
    write!(
        out,
        "{:8.2} {offset:>10} {size:>10}  {:indent$}{type_name}\t{name}{bits}",
        row.percent, ""
    )?;
    if !row.members.is_empty() {
        writeln!(out, " {{")?;
        row.members.iter().try_for_each(|member| write_row(member, indent + 4, line, out))?;
        write!(out, "{:margin$}}}", "")?;
    }
    writeln!(out, ";")?;
    match row.hole {
        0 => Ok(()),
        1 => writeln!(out, "{:margin$}/* hole of 1 byte */", ""),
        bytes => writeln!(out, "{:margin$}/* hole of {bytes} bytes */", ""),
    }
}

#[derive(Serialize)]
struct TypeJson<'a> {
    event: &'a str,
    #[serde(rename = "type")]
    name: &'a str,
    object: &'a str,
    size: u64,
    samples: u64,
    members: Vec<Row<'a>>,
    sites: Vec<SiteJson<'a>>,
}

#[derive(Serialize)]
struct SiteJson<'a> {
    symbol: Option<&'a str>,
    address: Hex,
    offset: u64,
    member: String,
    writes: Option<bool>,
    samples: u64,
}

pub fn write_layout_as_json(
    counts: &TypeCounts,
    types: &DataTypes,
    event: &str,
    out: &mut impl Write,
) -> io::Result<()> {
    let sites = counts.touches.iter().map(|&(id, offset, count)| {
        let touch = types.touch(id);
        SiteJson {
            symbol: touch.site.symbol.as_deref(),
            address: Hex(touch.finding.address),
            offset,
            member: counts.data_type.member_name(offset),
            writes: touch.finding.writes,
            samples: count.samples,
        }
    });
    let Row { type_name: name, size, samples, members, .. } = whole(counts);
    let object = &counts.object;
    write_json(
        &TypeJson { event, name, object, size, samples, members, sites: sites.collect() },
        out,
    )
}
