//! `trace_printk` with arguments: the record holds the address of a format, and the packed values.

use super::pointer::write_symbol;
use super::program::MAX_TEXT_BYTES;
use super::template::{Conversion, Spec};
use super::{Tables, number};
use crate::format::{Abi, EventFormat, Field, Scalar, Value, until_nul};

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
        let mut arguments = Arguments { bytes, at: 0, abi };
        let limit = out.len() + MAX_TEXT_BYTES;
        for (literal, spec) in &template.pieces {
            out.extend_from_slice(literal);
            if arguments.convert(*spec, tables, out).is_none() {
                out.extend_from_slice(Value::UNAVAILABLE);
            }
            if out.len() > limit {
                return out.extend_from_slice(b"...");
            }
        }
        out.extend_from_slice(&template.tail);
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

/// Values as the kernel's `vbin_printf` packs them.
struct Arguments<'a> {
    bytes: &'a [u8],
    at: usize,
    abi: Abi,
}

impl<'a> Arguments<'a> {
    fn convert(&mut self, mut spec: Spec, tables: Tables<'_>, out: &mut Vec<u8>) -> Option<()> {
        if spec.width_is_argument {
            spec.set_width(self.integer(Scalar::INT)?);
        }
        if spec.precision_is_argument {
            spec.set_precision(self.integer(Scalar::INT)?);
        }
        let (start, operand) = (out.len(), spec.operand(self.abi));
        match spec.conversion {
            Conversion::String => {
                out.extend_from_slice(self.string()?);
                spec.fit(start, out);
            }
            Conversion::Pointer(extension) if extension.dereferences() && self.holds_text() => {
                out.extend_from_slice(self.string()?);
            }
            Conversion::Pointer(extension) => {
                extension.write_address(self.integer(operand)?, self.abi, tables, out)
            }
            _ => spec.write_integer(self.integer(operand)?, out),
        }
        Some(())
    }

    /// Each is aligned to its size, but to no more than four bytes.
    fn integer(&mut self, scalar: Scalar) -> Option<u64> {
        let at = self.at.next_multiple_of(scalar.bytes().min(4));
        self.at = at + scalar.bytes();
        scalar.read(self.abi, self.bytes, at)
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let string = until_nul(self.bytes.get(self.at..).filter(|rest| !rest.is_empty())?);
        self.at += string.len() + 1;
        Some(string)
    }

    /// Newer kernels store the finished text of a `%pI4` and its like, older ones the pointer.
    fn holds_text(&self) -> bool {
        let text = until_nul(self.bytes.get(self.at..).unwrap_or_default());
        let word = self.abi.word_at(self.bytes, self.at.next_multiple_of(4));
        let is_kernel_address =
            word.is_some_and(|word| word >> (8 * self.abi.word_bytes() - 1) == 1);
        text.iter().all(|byte| matches!(byte, b' '..=b'~'))
            && (text.len() > 2 || !is_kernel_address)
    }
}
