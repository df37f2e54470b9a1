//! A traced call's arguments and result. With the kernel's BTF in the file, they have names and types.

use rustc_hash::FxHashMap;
use trace_format::format::{EventFormat, Field};

use super::{Subject, decimal, hex, signed, text};
use crate::printer::StyleOptions;
use crate::printer::prototypes::{Prototype, Prototypes, Type};

const LARGEST_ERROR_NUMBER: i64 = 4095;

/// The prototypes of the functions met so far, by their addresses.
#[derive(Default)]
struct Known(FxHashMap<u64, Option<Prototype>>);

impl Known {
    fn of(&mut self, subject: &Subject<'_>, address: u64) -> Option<&Prototype> {
        let event = subject.line.event;
        let parse = || Prototypes::parse(event.metadata().btf()?, event.metadata().abi());
        let all = subject.options.source(event.stream())?.prototypes.get_or_init(parse).as_ref()?;
        let function = subject.symbols().lookup(address)?;
        self.0.entry(function.address).or_insert_with(|| all.of(function.name)).as_ref()
    }
}

/// The argument registers that newer kernels can record with a call.
pub(super) struct Arguments {
    field: Option<Field>,
    known: Known,
}

impl Arguments {
    pub(super) fn new(format: &EventFormat, options: StyleOptions) -> Self {
        let field = format.field("args").filter(|_| options.arguments).cloned();
        Self { field, known: Known::default() }
    }

    /// Appends the list with its parentheses, if the record has one.
    #[inline]
    pub(super) fn write(
        &mut self,
        subject: &Subject<'_>,
        function: u64,
        out: &mut Vec<u8>,
    ) -> bool {
        let registers = self.field.as_ref().and_then(|field| field.array(subject.data));
        let Some(registers) = registers.filter(|registers| !registers.is_empty()) else {
            return false;
        };
        let parameters = self.known.of(subject, function).map(|known| &known.parameters[..]);
        let count = parameters.map_or(registers.len(), <[_]>::len);
        out.push(b'(');
        for (index, value) in registers.iter().take(count).enumerate() {
            text(out, if index == 0 { "" } else { ", " });
            match parameters.map(|parameters| &parameters[index]) {
                Some((name, kind)) => {
                    text(out, name);
                    write_typed(out, "=", value, *kind);
                }
                None => hex(out, "0x", value),
            }
        }
        text(out, if count > registers.len() { ", ...)" } else { ")" });
        true
    }
}

fn write_typed(out: &mut Vec<u8>, before: &str, value: u64, kind: Type) {
    let Type::Integer { bytes, is_signed } = kind else {
        text(out, before);
        return hex(out, "0x", value);
    };
    let unused_bits = 64 - 8 * bytes;
    if is_signed {
        signed(out, before, (value << unused_bits) as i64 >> unused_bits);
    } else {
        decimal(out, before, value << unused_bits >> unused_bits);
    }
}

/// The register that holds a call's result.
pub(super) struct ReturnValue {
    field: Option<Field>,
    known: Known,
    options: StyleOptions,
}

impl ReturnValue {
    pub(super) fn new(exit: &EventFormat, options: StyleOptions) -> Self {
        let field = exit.field("retval").filter(|_| !options.skip_return_value).cloned();
        Self { field, known: Known::default(), options }
    }

    /// The value in the record `exit`, with its type if that is known. `None` if it returns nothing.
    #[inline]
    pub(super) fn read(
        &mut self,
        subject: &Subject<'_>,
        function: u64,
        exit: &[u8],
    ) -> Option<(u64, Option<Type>)> {
        let value = self.field.as_ref()?.u64(exit)?;
        let kind = self.known.of(subject, function).map(|known| known.result);
        (kind != Some(Type::Void)).then_some((value, kind))
    }

    /// Without a type this guesses as the kernel does: what looks like an error number is decimal,
    /// and the rest is hexadecimal.
    #[inline]
    pub(super) fn write(&self, (value, kind): (u64, Option<Type>), out: &mut Vec<u8>) {
        let guess = u32::try_from(value).map_or(value as i64, |int| (int as i32).into());
        let is_error = (-LARGEST_ERROR_NUMBER..0).contains(&guess);
        match kind {
            _ if self.options.hex_return_value => hex(out, " = 0x", value),
            Some(kind @ Type::Integer { .. }) => write_typed(out, " = ", value, kind),
            _ if is_error || self.options.decimal_return_value => signed(out, " = ", guess),
            _ => hex(out, " = 0x", value),
        }
    }
}
