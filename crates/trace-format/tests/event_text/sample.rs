//! Builds a format's text and a record that fits it.

use trace_format::format::{Abi, ByteOrder, EventFormat, PrintkTable, SymbolTable, WordSize};
use trace_format::print::Tables;

pub const X86_64: Abi = Abi::new(ByteOrder::Little, WordSize::Bits64);
pub const ARM: Abi = Abi::new(ByteOrder::Little, WordSize::Bits32);
pub const S390X: Abi = Abi::new(ByteOrder::Big, WordSize::Bits64);
pub const POWERPC: Abi = Abi::new(ByteOrder::Big, WordSize::Bits32);

pub const KALLSYMS: &str = "c0100000 T _stext\nc0100200 T f\nc0100300 T g\nc0100400 T _etext\n";
pub const PRINTK: &str = "0xc0800000 : \"Start context switch\"\n\
    0xc0800100 : \"%d %zu %.*s %d\\n\"\n\
    0xc0800200 : \"%c%c %hd %llx %pI4 %pS %s\"\n";

#[derive(Clone)]
pub struct Sample {
    abi: Abi,
    system: &'static str,
    name: &'static str,
    id: u16,
    fields: String,
    pub data: Vec<u8>,
}

impl Sample {
    pub fn new(abi: Abi) -> Self {
        let data = [&abi.u16_bytes(1)[..], &[0, 0], &abi.u32_bytes(42)].concat();
        Self { abi, system: "test", name: "sample", id: 1, fields: String::new(), data }
    }

    pub fn named(self, system: &'static str, name: &'static str, id: u16) -> Self {
        Self { system, name, id, ..self }
    }

    /// Declares a field at the record's end, and adds no bytes.
    pub fn declare(mut self, declaration: &str, size: usize, signed: bool) -> Self {
        let (offset, signed) = (self.data.len(), u8::from(signed));
        self.fields +=
            &format!("\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{signed};\n");
        self
    }

    pub fn append(mut self, bytes: &[u8]) -> Self {
        self.data.extend_from_slice(bytes);
        self
    }

    pub fn append_integer(self, size: usize, value: u64) -> Self {
        let bytes = self.abi.u64_bytes(value);
        let is_little = self.abi.byte_order == ByteOrder::Little;
        self.append(if is_little { &bytes[..size] } else { &bytes[8 - size..] })
    }

    pub fn unsigned(self, declaration: &str, size: usize, value: u64) -> Self {
        self.declare(declaration, size, false).append_integer(size, value)
    }

    pub fn signed(self, declaration: &str, size: usize, value: i64) -> Self {
        self.declare(declaration, size, true).append_integer(size, value as u64)
    }

    pub fn int(self, name: &str, value: i64) -> Self {
        self.signed(&format!("int {name}"), 4, value)
    }

    pub fn word(self, declaration: &str, value: u64) -> Self {
        let size = self.abi.word_bytes();
        self.unsigned(declaration, size, value)
    }

    pub fn bytes(self, declaration: &str, bytes: &[u8]) -> Self {
        self.declare(declaration, bytes.len(), false).append(bytes)
    }

    /// A `__data_loc` or `__rel_loc` field, with its bytes right behind it.
    pub fn dynamic(self, declaration: &str, bytes: &[u8]) -> Self {
        let place = if declaration.starts_with("__rel_loc") { 0 } else { self.data.len() + 4 };
        self.unsigned(declaration, 4, (bytes.len() << 16 | place) as u64).append(bytes)
    }

    pub fn format(&self, print_format: &str) -> EventFormat {
        let text = format!(
            "name: {}\nID: {}\nformat:\n\
             \tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\
             \tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n{}\nprint fmt: {print_format}\n",
            self.name, self.id, self.fields
        );
        EventFormat::parse(self.system, text.as_bytes(), self.abi).unwrap()
    }

    pub fn print(&self, print_format: &str) -> String {
        text(&self.format(print_format), &self.data)
    }

    pub fn print_raw(&self, print_format: &str) -> String {
        raw_text(&self.format(print_format), &self.data)
    }
}

pub fn with_tables<T>(run: impl FnOnce(Tables<'_>) -> T) -> T {
    run(Tables::new(&SymbolTable::new(KALLSYMS.into()), &PrintkTable::new(PRINTK.into())))
}

pub fn text(format: &EventFormat, data: &[u8]) -> String {
    let mut out = Vec::new();
    with_tables(|tables| format.print(data, tables, &mut out));
    String::from_utf8_lossy(&out).into_owned()
}

pub fn raw_text(format: &EventFormat, data: &[u8]) -> String {
    let mut out = Vec::new();
    with_tables(|tables| format.print_raw(data, tables, &mut out));
    String::from_utf8_lossy(&out).into_owned()
}

/// Checks a case for every byte order and word size.
#[track_caller]
pub fn check(build: impl Fn(Sample) -> Sample, print_format: &str, expected: &str) {
    for abi in [X86_64, ARM, S390X, POWERPC] {
        assert_eq!(
            build(Sample::new(abi)).print(print_format),
            expected,
            "{print_format} on {abi:?}"
        );
    }
}
