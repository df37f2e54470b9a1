//! Facts about a file, in trace-cmd's words.

use std::io::{self, Write};

use kernel_tables::kallsyms::{self, Line};
use trace_format::format::{ByteOrder, EventFormat, SymbolTable};
use trace_format::{FileOption, Metadata};
use trace_input::file::InputFile;

use crate::line::{Options, timestamp};

pub fn write_byte_order(metadata: &Metadata, out: &mut Vec<u8>) -> io::Result<()> {
    let name = |order| if order == ByteOrder::Big { "big" } else { "little" };
    let (recorded, host) = (name(metadata.abi().byte_order), name(ByteOrder::NATIVE));
    writeln!(out, "file is {recorded} endian and host is {host} endian")
}

pub fn write_statistics(file: &InputFile, out: &mut Vec<u8>) -> io::Result<()> {
    writeln!(
        out,
        "\nKernel buffer statistics:\n  \
         Note: \"entries\" are the entries left in the kernel ring buffer and are not\n        \
         recorded in the trace data. They should all be zero.\n"
    )?;
    let start = out.len();
    for option in file.trace.metadata().options() {
        if let FileOption::CpuStat(text) = option {
            writeln!(out, "{text}")?;
        }
    }
    writeln!(out, "{}", if out.len() > start { "" } else { " No stats in this file" })?;
    for data in file.trace.buffers().first().iter().flat_map(|buffer| &buffer.cpus) {
        writeln!(out, "CPU{} data recorded at offset={:#x}", data.cpu, data.offset)?;
        writeln!(out, "    {} bytes in size", data.size)?;
    }
    Ok(())
}

pub fn write_cpus(
    [first_event, last_event]: [bool; 2],
    (file_index, file): (usize, &InputFile),
    options: &Options,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    for (index, buffer) in file.trace.buffers().iter().enumerate() {
        let instance = match buffer.name.as_str() {
            "" => String::new(),
            name => format!(" (instance {name})"),
        };
        writeln!(out, "List of CPUs in {}{instance} with data:", file.path.display())?;
        let unit = options.time_unit(options.buffers[file_index].get(index));
        for cpu in buffer.cpus.iter().map(|data| data.cpu) {
            let Some((first, last)) = file.time_span(index, cpu) else { continue };
            write!(out, "  {cpu}")?;
            let ends = [(first_event, "First", first), (last_event, "Last", last)];
            for (_, name, time) in ends.into_iter().filter(|(is_wanted, ..)| *is_wanted) {
                write!(out, "\t{name} event:")?;
                timestamp(out, time, unit);
            }
            writeln!(out)?;
        }
    }
    Ok(())
}

pub fn write_event_names(metadata: &Metadata, out: &mut Vec<u8>) -> io::Result<()> {
    let mut formats: Vec<_> = stored_formats(metadata).collect();
    formats.sort_by_key(|format| (format.system(), format.name()));
    formats.iter().try_for_each(|format| writeln!(out, "{}:{}", format.system(), format.name()))
}

pub fn write_printk(metadata: &Metadata, out: &mut Vec<u8>) -> io::Result<()> {
    let mut strings: Vec<_> = metadata.printk().iter().collect();
    strings.sort_by_key(|&(address, _)| address);
    for (address, string) in strings {
        let string = String::from_utf8_lossy(string.strip_suffix(b"\n").unwrap_or(string));
        let string = string.replace('\n', "\\n").replace('\t', "\\t").replace('"', "\\\"");
        writeln!(out, "{address:016x} {string}")?;
    }
    Ok(())
}

/// Leaves out the blk tracer's format, which the reader supplies because the kernel has none.
pub fn stored_formats(metadata: &Metadata) -> impl Iterator<Item = &EventFormat> {
    metadata
        .formats()
        .iter()
        .filter(|format| (format.system(), format.name()) != ("ftrace", "blktrace"))
}

/// Lists every name of each address, where a lookup gives only the first.
pub fn write_symbols(symbols: &SymbolTable, out: &mut Vec<u8>) -> io::Result<()> {
    let text = String::from_utf8_lossy(symbols.text());
    let is_listed =
        |line: &Line<'_>| !matches!(line.kind, b'a' | b'A') && !line.name.starts_with('$');
    let mut lines: Vec<_> = kallsyms::lines(&text).filter(is_listed).collect();
    lines.sort_by_key(|line| line.address);
    lines.iter().try_for_each(|Line { address, name, module, .. }| match module {
        Some(module) => writeln!(out, "{address:016x} {name} [{module}]"),
        None => writeln!(out, "{address:016x} {name}"),
    })
}

pub fn write_formats(
    metadata: &Metadata,
    matches: impl Fn(&&EventFormat) -> bool,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    let mut latest_system = "ftrace";
    for format in stored_formats(metadata).filter(matches) {
        if std::mem::replace(&mut latest_system, format.system()) != format.system() {
            writeln!(out, "\nsystem: {}", format.system())?;
        }
        out.extend_from_slice(format.text());
        writeln!(out)?;
    }
    Ok(())
}

/// Lists the print formats that cannot be evaluated in full. Gives their number.
pub fn check_formats(metadata: &Metadata, out: &mut Vec<u8>) -> io::Result<usize> {
    let mut failed = 0;
    for format in stored_formats(metadata) {
        if let Err(error) = format.check_print_format() {
            writeln!(out, "{}:{}: {error}", format.system(), format.name())?;
            failed += 1;
        }
    }
    Ok(failed)
}
