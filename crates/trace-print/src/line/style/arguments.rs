//! A traced call's arguments and result. With the kernel's BTF in the file, they have names and types.

mod prototype;

use kernel_tables::btf::Btf;
use rustc_hash::FxHashMap;
use trace_format::format::{EventFormat, Field};

use self::prototype::{Prototype, Type};
use super::{Subject, decimal, hex, signed, text};
use crate::line::StyleOptions;

const LARGEST_ERROR_NUMBER: i64 = 4095;

/// The prototypes of the functions met so far, by their addresses.
#[derive(Default)]
struct Known {
    by_address: FxHashMap<u64, Option<Prototype>>,
    file_has_none: bool,
}

impl Known {
    #[inline(always)]
    fn of(&mut self, subject: &Subject<'_>, address: u64) -> Option<&Prototype> {
        if self.file_has_none { None } else { self.look_up(subject, address) }
    }

    fn look_up(&mut self, subject: &Subject<'_>, address: u64) -> Option<&Prototype> {
        let (event, symbols) = (subject.line.event, subject.symbols());
        let parse = || Btf::parse(event.metadata().btf()?.to_vec(), None);
        let buffer = subject.options.buffer(event.stream());
        let btf = buffer.and_then(|buffer| buffer.prototypes.get_or_init(parse).as_ref());
        self.file_has_none = btf.is_none();
        let (btf, symbol) = (btf?, symbols.lookup(address)?);
        // BTF goes by name alone, and so could give the prototype of another function.
        let prototype = || {
            let function = btf.function(symbol.name).filter(|_| !symbols.is_shared(symbol.name))?;
            Some(Prototype::new(function, event.metadata()))
        };
        self.by_address.entry(symbol.address).or_insert_with(prototype).as_ref()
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
    #[inline(always)]
    pub(super) fn write(
        &mut self,
        subject: &Subject<'_>,
        function: u64,
        out: &mut Vec<u8>,
    ) -> bool {
        self.field.is_some() && self.write_list(subject, function, out)
    }

    fn write_list(&mut self, subject: &Subject<'_>, function: u64, out: &mut Vec<u8>) -> bool {
        let registers = self.field.as_ref().and_then(|field| field.array(subject.data));
        let Some(registers) = registers.filter(|registers| !registers.is_empty()) else {
            return false;
        };
        let parameters =
            self.known.of(subject, function).and_then(|known| known.parameters.as_ref());
        out.push(b'(');
        let Some(parameters) = parameters else {
            for (index, value) in registers.iter().enumerate() {
                hex(out, if index == 0 { "0x" } else { ", 0x" }, value);
            }
            out.push(b')');
            return true;
        };
        for (index, parameter) in parameters.iter().enumerate() {
            text(out, if index == 0 { "" } else { ", " });
            let words = &parameter.words;
            if words.end > registers.len() {
                text(out, "...");
                break;
            }
            parameter.write(registers.iter().take(words.end).skip(words.start), out);
        }
        out.push(b')');
        true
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
    #[inline(always)]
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
    #[inline(never)]
    pub(super) fn write(&self, value: u64, kind: Option<Type>, out: &mut Vec<u8>) {
        let guess = u32::try_from(value).map_or(value as i64, |int| (int as i32).into());
        let is_error = (-LARGEST_ERROR_NUMBER..0).contains(&guess);
        match kind {
            _ if self.options.hex_return_value => hex(out, " = 0x", value),
            Some(kind @ Type::Integer { is_signed: true, .. }) => {
                signed(out, " = ", kind.value(value).cast_signed());
            }
            Some(kind @ Type::Integer { .. }) => decimal(out, " = ", kind.value(value)),
            _ if is_error || self.options.decimal_return_value => signed(out, " = ", guess),
            _ => hex(out, " = 0x", value),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use trace_format::{Event, Metadata, Record, Stream, Trace};

    use crate::line::{BufferLabel, Options, Printer};

    /// A little-endian record of the `ftrace` event `name`, with words at its fields.
    fn record(metadata: &Metadata, name: &str, values: &[(&str, &[u64])]) -> Vec<u8> {
        let format = metadata.formats().find("ftrace", name).unwrap();
        let mut data = format.id().to_le_bytes().to_vec();
        for (field, words) in values {
            data.resize(format.field(field).unwrap().offset(), 0);
            data.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        }
        data
    }

    /// The BTF that gcc writes for `source`.
    fn compiled_types(source: &str) -> Option<Vec<u8>> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.c"), source).unwrap();
        let script = "gcc -gbtf -c a.c && objcopy --dump-section .BTF=btf a.o";
        let mut compiler = std::process::Command::new("sh");
        if !compiler.args(["-c", script]).current_dir(&folder).status().unwrap().success() {
            test_corpus::skip("gcc writes no BTF");
        }
        std::fs::read(folder.path().join("btf")).ok()
    }

    #[test]
    fn btf_types_name_the_arguments_and_hide_a_void_result() {
        let Some(path) = test_corpus::corpus("public/dat/x86_64-7.1-v7-zstd-tc3.4-empty.dat")
        else {
            return;
        };
        let trace = Trace::open(path).unwrap();
        let metadata = trace.metadata();
        let source =
            "long ksys_write(unsigned int fd, const char *buf, unsigned long count) { return 0; }
            void schedule(void) {}";
        let Some(btf) = compiled_types(source) else { return };
        let prototypes = Arc::new(super::Btf::parse(btf, None).into());
        let stream = Stream::new(Arc::clone(metadata), "", 0);
        let symbols = b"1000 T ksys_write\n2000 T schedule\n3000 T last\n".to_vec();
        let mut printer = Printer::new(Options {
            buffers: vec![vec![BufferLabel { prototypes, ..BufferLabel::default() }]],
            symbols: Some(Arc::new(trace_format::format::SymbolTable::new(symbols))),
            ..Options::default()
        });
        let mut call = |function: u64| {
            let registers = [0xdead_0000_0001, 0x7000, 12, 4, 5, 6];
            let entry = [("func", &[function][..]), ("args", &registers)];
            let exit = [("func", &[function][..]), ("retval", &[12]), ("rettime", &[1000])];
            let entry = record(metadata, "funcgraph_entry", &entry);
            let exit = record(metadata, "funcgraph_exit", &exit);
            let [entry, exit] = [&entry, &exit].map(|data| Event::new(&stream, 0, data));
            let mut line = Vec::new();
            assert!(printer.print(Record::Event(entry), Some(exit), None, &mut line));
            String::from_utf8(line).unwrap().split_once("|  ").unwrap().1.to_owned()
        };
        assert_eq!(call(0x1000), "ksys_write(fd=0x1, buf=0x7000, count=0xc); /* = 12 */\n");
        assert_eq!(call(0x2000), "schedule();\n");
    }
}
