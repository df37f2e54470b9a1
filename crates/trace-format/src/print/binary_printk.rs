//! `trace_printk` with arguments: the record holds the address of a format, and the packed values.

use super::packing::{Argument, Arguments};
use super::pointer::write_symbol;
use super::program::MAX_TEXT_BYTES;
use super::template::Spec;
use super::{Tables, number};
use crate::format::{Abi, EventFormat, Field, Value};

#[derive(Debug, Clone)]
pub(super) struct BinaryPrintk {
    caller: Field,
    format: Field,
    arguments: Field,
}

impl BinaryPrintk {
    pub fn recognise(event: &EventFormat) -> Option<Self> {
        if (event.system(), event.name()) != ("ftrace", "bprint") {
            return None;
        }
        let field = |name| event.field(name).cloned();
        Some(Self { caller: field("ip")?, format: field("fmt")?, arguments: field("buf")? })
    }

    pub fn print(&self, abi: Abi, data: &[u8], tables: Tables<'_>, out: &mut Vec<u8>) {
        let (Some(caller), Some(address)) = (self.caller.u64(data), self.format.u64(data)) else {
            return out.extend_from_slice(Value::UNAVAILABLE);
        };
        let bytes = self.arguments.bytes(data).unwrap_or_default();
        write_symbol(tables.symbols, caller, out);
        out.extend_from_slice(b": ");
        let Some(template) = tables.printk.template(address) else {
            return write_without_format(address, bytes, out);
        };
        let mut arguments = Arguments::new(template, bytes, abi, tables.printk.kernel_release());
        let limit = out.len() + MAX_TEXT_BYTES;
        for (literal, spec) in &template.pieces {
            out.extend_from_slice(literal);
            match arguments.take(*spec) {
                Some((spec, argument)) => write_argument(&spec, argument, abi, tables, out),
                None => out.extend_from_slice(Value::UNAVAILABLE),
            }
            if out.len() > limit {
                return out.extend_from_slice(b"...");
            }
        }
        out.extend_from_slice(&template.tail);
    }
}

fn write_argument(spec: &Spec, argument: Argument, abi: Abi, tables: Tables, out: &mut Vec<u8>) {
    match argument {
        Argument::Integer(value) => spec.write_integer(value, out),
        Argument::String(string) => {
            let start = out.len();
            out.extend_from_slice(string);
            spec.fit(start, out);
        }
        Argument::Formatted(text) => out.extend_from_slice(text),
        Argument::Address(extension, address) if extension.dereferences() => {
            extension.write_unavailable(address, out);
        }
        Argument::Address(extension, address) => extension.write_address(address, abi, tables, out),
    }
}

fn write_without_format(address: u64, arguments: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(b"(NO FORMAT FOUND at ");
    number::hex(out, address);
    out.push(b')');
    if !arguments.is_empty() {
        out.extend_from_slice(b" buf=ARRAY[");
        number::hex_bytes(out, arguments, b", ");
        out.push(b']');
    }
}
