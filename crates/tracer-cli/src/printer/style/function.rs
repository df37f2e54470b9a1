//! The function tracer's calls and stacks.

use trace_format::format::{EventFormat, Field, Symbol};
use trace_format::print::number;

use super::arguments::Arguments;
use super::{Subject, Writer, decimal, fields, hex, spaces, text, writer};
use crate::printer::{StyleOptions, timestamp};

const INDENT: usize = 3;

struct Call {
    ip: Field,
    parent: Field,
    arguments: Arguments,
    options: StyleOptions,
}

impl Call {
    fn new(format: &EventFormat, options: StyleOptions) -> Option<Self> {
        let [ip, parent] = fields(format, ["ip", "parent_ip"])?;
        Some(Self { ip, parent, arguments: Arguments::new(format, options), options })
    }

    #[inline]
    fn write(&mut self, subject: &Subject<'_>, out: &mut Vec<u8>) -> Option<()> {
        spaces(out, INDENT * usize::from(subject.line.notes.indent));
        let function = self.ip.u64(subject.data)?;
        self.write_function(subject, function, out);
        self.arguments.write(subject, function, out);
        if self.options.parent {
            text(out, " <-- ");
            self.write_function(subject, self.parent.u64(subject.data)?, out);
        }
        Some(())
    }

    #[inline]
    fn write_function(&self, subject: &Subject<'_>, address: u64, out: &mut Vec<u8>) {
        match subject.symbols().lookup(address) {
            Some(symbol) => write_symbol(out, symbol, address, self.options),
            None => hex(out, "0x", address),
        }
    }
}

#[inline]
fn write_symbol(out: &mut Vec<u8>, symbol: Symbol<'_>, address: u64, options: StyleOptions) {
    text(out, symbol.name);
    if options.offset {
        hex(out, "+0x", address.wrapping_sub(symbol.address));
        out.push(b' ');
    }
}

pub(super) fn call(format: &EventFormat, options: StyleOptions) -> Option<Writer> {
    let mut call = Call::new(format, options)?;
    writer(move |subject, out| call.write(subject, out))
}

pub(super) fn repeats(format: &EventFormat, options: StyleOptions) -> Option<Writer> {
    let mut call = Call::new(format, options)?;
    let [count, high, low] = fields(format, ["count", "top_delta_ts", "bottom_delta_ts"])?;
    writer(move |subject, out| {
        let (data, event, options) = (subject.data, subject.line.event, subject.options);
        call.write(subject, out)?;
        decimal(out, " (count: ", count.u64(data)?);
        text(out, "  last_ts: ");
        let last = event.timestamp().saturating_sub(high.u64(data)? << 32 | low.u64(data)?);
        timestamp(out, last, options.time_unit(options.source(event.stream())));
        out.push(b')');
        Some(())
    })
}

pub(super) fn stack(format: &EventFormat, options: StyleOptions) -> Option<Writer> {
    let [callers] = fields(format, ["caller"])?;
    writer(move |subject, out| {
        text(out, "<stack trace >");
        // Older kernels end a stack with a word of ones.
        let is_frame = |address: &u64| *address as u32 != u32::MAX;
        for address in callers.array(subject.data)?.iter().take_while(is_frame) {
            text(out, "\n=> ");
            match subject.symbols().lookup(address) {
                Some(symbol) => {
                    write_symbol(out, symbol, address, options);
                    hex(out, " (", address);
                    out.push(b')');
                }
                None => number::hex(out, address),
            }
        }
        Some(())
    })
}

/// What a program wrote to `trace_marker_raw`.
pub(super) fn raw_data(format: &EventFormat) -> Option<Writer> {
    let [id, bytes] = fields(format, ["id", "buf"])?;
    writer(move |subject, out| {
        hex(out, "# ", id.u64(subject.data)?);
        for &byte in subject.data.get(bytes.offset()..)? {
            out.push(b' ');
            number::hex_padded(out, byte.into(), 2, b'0');
        }
        Some(())
    })
}
