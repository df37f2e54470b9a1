//! function_graph: nested calls with their durations, arguments and return values.

use trace_format::Metadata;
use trace_format::format::{EventFormat, Field};
use trace_format::print::number;

use super::arguments::{Arguments, ReturnValue};
use super::names::FunctionNames;
use super::{Writer, fields, pad, signed, spaces, writer};
use crate::line::StyleOptions;
use crate::line::columns::three_digits;
use crate::line::snippet::fixed;

const INDENT: usize = 2;
/// Far beyond the kernel's own limit, so that only a damaged record meets it.
const DEEPEST: i64 = 512;

struct Exit {
    function: Field,
    depth: Field,
    start: Field,
    end: Field,
    value: ReturnValue,
}

impl Exit {
    fn new(format: &EventFormat, options: StyleOptions) -> Option<Self> {
        let [function, depth, start, end] =
            fields(format, ["func", "depth", "calltime", "rettime"])?;
        Some(Self { function, depth, start, end, value: ReturnValue::new(format, options) })
    }

    #[inline(always)]
    fn write_duration(&self, data: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let nanoseconds = self.end.u64(data)?.wrapping_sub(self.start.u64(data)?);
        let mark = match nanoseconds {
            ..=10_000 => b' ',
            10_001..=100_000 => b'+',
            100_001..=1_000_000 => b'!',
            1_000_001..=1_000_000_000 => b'#',
            _ => b'$',
        };
        fixed(out, &[mark, b' ']);
        let start = out.len();
        number::decimal(out, nanoseconds / 1000);
        if nanoseconds < 1_000_000_000 {
            let [first, second, third] = three_digits(nanoseconds % 1000);
            fixed(out, &[b'.', first, second, third]);
        }
        fixed(out, b" us ");
        pad(out, start, 11);
        fixed(out, b"|  ");
        Some(())
    }
}

pub(super) fn entry(
    format: &EventFormat,
    metadata: &Metadata,
    options: StyleOptions,
) -> Option<Writer> {
    let [function, depth] = fields(format, ["func", "depth"])?;
    let mut exit = Exit::new(metadata.formats().find("ftrace", "funcgraph_exit")?, options)?;
    let mut arguments = Arguments::new(format, options);
    let caller = format.field("retaddr").cloned();
    let mut names = FunctionNames::new("", false);
    writer(move |subject, out| {
        let (data, returned) = (subject.data, subject.line.exit.map(|exit| exit.data()));
        match returned {
            Some(returned) => exit.write_duration(returned, out)?,
            None => fixed(out, b"             |  "),
        }
        let depth = write_indent(&depth, data, out)?;
        let function = function.u64(data)?;
        names.write(subject, function, out);
        if !arguments.write(subject, function, out) {
            fixed(out, b"()");
        }
        match returned {
            Some(_) => out.push(b';'),
            None => fixed(out, b" {"),
        }

        let caller = caller.as_ref().and_then(|caller| caller.u64(data));
        let value = returned.and_then(|returned| exit.value.read(subject, function, returned));
        if caller.is_some() || value.is_some() {
            fixed(out, b" /*");
            if let Some(caller) = caller {
                fixed(out, b" <-");
                names.write(subject, caller, out);
            }
            if let Some(value) = value {
                exit.value.write(value, out);
            }
            fixed(out, b" */");
        }
        write_depth(depth, options, out);
        Some(())
    })
}

pub(super) fn exit(format: &EventFormat, options: StyleOptions) -> Option<Writer> {
    let mut exit = Exit::new(format, options)?;
    let mut names = FunctionNames::new("", false);
    writer(move |subject, out| {
        let data = subject.data;
        exit.write_duration(data, out)?;
        let depth = write_indent(&exit.depth, data, out)?;
        out.push(b'}');
        let function = exit.function.u64(data)?;
        let value = exit.value.read(subject, function, data);
        if value.is_some() || options.tail && subject.symbols().lookup(function).is_some() {
            fixed(out, b" /* ");
            names.write(subject, function, out);
            if let Some(value) = value {
                exit.value.write(value, out);
            }
            fixed(out, b" */");
        }
        write_depth(depth, options, out);
        Some(())
    })
}

/// Indents to the record's depth, and gives that depth.
#[inline(always)]
fn write_indent(depth: &Field, data: &[u8], out: &mut Vec<u8>) -> Option<i64> {
    // The field is an `int`, or in newer kernels a `long` that holds one.
    let depth = i64::from(depth.u64(data)? as i32);
    spaces(out, INDENT * depth.clamp(0, DEEPEST) as usize);
    Some(depth)
}

#[inline(always)]
fn write_depth(depth: i64, options: StyleOptions, out: &mut Vec<u8>) {
    if options.depth {
        signed(out, " (", depth);
        out.push(b')');
    }
}
