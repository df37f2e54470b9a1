//! function_graph: nested calls with their durations, arguments and return values.
//!
//! Inlined into the report's loop, a `write` would seem rare, and its copies would become calls.

use trace_format::Metadata;
use trace_format::format::{EventFormat, Field};
use trace_format::print::number::{self, three_digits};
use trace_format::print::snippet::append;

use super::arguments::{Arguments, ReturnValue};
use super::names::FunctionNames;
use super::{Subject, fields, pad, signed, spaces};
use crate::line::StyleOptions;

const INDENT: usize = 2;
/// Far beyond the kernel's own limit, so that only a damaged record meets it.
const DEEPEST: i32 = 512;

pub(in crate::line) struct Entry {
    function: Field,
    depth: Field,
    arguments: Arguments,
    caller: Option<Field>,
    /// For a return that shares the line.
    exit: Exit,
}

pub(in crate::line) struct Exit {
    function: Field,
    depth: Field,
    start: Field,
    end: Field,
    value: ReturnValue,
    names: FunctionNames,
    options: StyleOptions,
}

impl Entry {
    pub fn new(format: &EventFormat, metadata: &Metadata, options: StyleOptions) -> Option<Self> {
        let [function, depth] = fields(format, ["func", "depth"])?;
        let exit = Exit::new(metadata.formats().find("ftrace", "funcgraph_exit")?, options)?;
        let (arguments, caller) =
            (Arguments::new(format, options), format.field("retaddr").cloned());
        Some(Self { function, depth, arguments, caller, exit })
    }

    #[inline(never)]
    pub fn write(&mut self, subject: &Subject<'_>, out: &mut Vec<u8>) -> Option<()> {
        let (data, returned, exit) = (subject.data, subject.line.exit, &mut self.exit);
        let (function, depth) = (self.function.u64(data)?, depth_in(&self.depth, data)?);
        match returned {
            Some(returned) => exit.write_duration(returned, out)?,
            None => append(out, b"             |  "),
        }
        write_indent(depth, out);
        exit.names.write(subject, function, out);
        if !self.arguments.write(subject, function, out) {
            append(out, b"()");
        }
        match returned {
            Some(_) => append(out, b";"),
            None => append(out, b" {"),
        }

        let caller = self.caller.as_ref().and_then(|caller| caller.u64(data));
        let value = returned.and_then(|returned| exit.value.read(subject, function, returned));
        if caller.is_some() || value.is_some() {
            append(out, b" /*");
            if let Some(caller) = caller {
                append(out, b" <-");
                exit.names.write(subject, caller, out);
            }
            if let Some((value, kind)) = value {
                exit.value.write(value, kind, out);
            }
            append(out, b" */");
        }
        exit.write_depth(depth, out);
        Some(())
    }
}

impl Exit {
    pub fn new(format: &EventFormat, options: StyleOptions) -> Option<Self> {
        let [function, depth, start, end] =
            fields(format, ["func", "depth", "calltime", "rettime"])?;
        let (value, names) = (ReturnValue::new(format, options), FunctionNames::new("", false));
        Some(Self { function, depth, start, end, value, names, options })
    }

    #[inline(never)]
    pub fn write(&mut self, subject: &Subject<'_>, out: &mut Vec<u8>) -> Option<()> {
        let data = subject.data;
        let (function, depth) = (self.function.u64(data)?, depth_in(&self.depth, data)?);
        self.write_duration(data, out)?;
        write_indent(depth, out);
        let value = self.value.read(subject, function, data);
        if value.is_some() || self.options.tail && subject.symbols().lookup(function).is_some() {
            append(out, b"} /* ");
            self.names.write(subject, function, out);
            if let Some((value, kind)) = value {
                self.value.write(value, kind, out);
            }
            append(out, b" */");
        } else {
            append(out, b"}");
        }
        self.write_depth(depth, out);
        Some(())
    }

    #[inline(always)]
    fn write_duration(&self, data: &[u8], out: &mut Vec<u8>) -> Option<()> {
        match self.end.u64(data)?.wrapping_sub(self.start.u64(data)?) {
            nanoseconds @ ..1_000_000 => append(out, &short_duration(nanoseconds as u32)),
            nanoseconds => write_long_duration(nanoseconds, out),
        }
        Some(())
    }

    #[inline(always)]
    fn write_depth(&self, depth: i32, out: &mut Vec<u8>) {
        if self.options.depth {
            signed(out, " (", depth.into());
            out.push(b')');
        }
    }
}

/// The column for less than a millisecond, such as `+ 12.345 us  |  `. It is made without branches,
/// since the next duration cannot be predicted.
#[inline(always)]
fn short_duration(nanoseconds: u32) -> [u8; 16] {
    let mark = b" +!"[usize::from(nanoseconds > 10_000) + usize::from(nanoseconds > 100_000)];
    let (whole, fraction) = (three_digits(nanoseconds / 1000), three_digits(nanoseconds % 1000));
    let zeros = u32::from(nanoseconds < 10_000) + u32::from(nanoseconds < 100_000);
    let number = u64::from(whole) | u64::from(fraction) << 32;
    let text =
        (u128::from(number) | u128::from_le_bytes(*b"\0\0\0.\0\0\0 us      ")) >> (8 * zeros);
    let frame = u128::from_le_bytes(*b"\0 \0\0\0\0\0\0\0\0\0\0\0|  ") | u128::from(mark);
    (frame | text << 40 >> 24).to_le_bytes()
}

#[inline(never)]
fn write_long_duration(nanoseconds: u64, out: &mut Vec<u8>) {
    let mark = match nanoseconds {
        ..=1_000_000 => b"! ",
        1_000_001..=1_000_000_000 => b"# ",
        _ => b"$ ",
    };
    append(out, mark);
    let start = out.len();
    number::decimal(out, nanoseconds / 1000);
    if nanoseconds < 1_000_000_000 {
        out.push(b'.');
        number::decimal_padded(out, nanoseconds % 1000, 3, b'0');
    }
    append(out, b" us ");
    pad(out, start, 11);
    append(out, b"|  ");
}

/// The field is an `int`, or in newer kernels a `long` that holds one.
#[inline(always)]
fn depth_in(field: &Field, data: &[u8]) -> Option<i32> {
    Some(field.u64(data)? as i32)
}

#[inline(always)]
fn write_indent(depth: i32, out: &mut Vec<u8>) {
    spaces(out, INDENT * depth.clamp(0, DEEPEST) as usize);
}
