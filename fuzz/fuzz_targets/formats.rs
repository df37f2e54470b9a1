//! Any event format, filter and tables, applied to any event.
//!
//! An input is a byte that picks the machine, then, parted by bytes of 1: the format, the filter,
//! the printk table, the symbols and the event.

#![no_main]

use libfuzzer_sys::fuzz_target;
use trace_format::filter::{Candidate, Filter};
use trace_format::format::{
    Abi, ByteOrder, EventFormat, EventFormats, PageHeader, PrintkTable, SymbolTable, WordSize,
};
use trace_format::print::Tables;

fuzz_target!(|data: &[u8]| {
    let Some((target, rest)) = data.split_first() else { return };
    let mut parts = rest.splitn(5, |&byte| byte == 1);
    let [text, filter, printk, symbols, event] =
        std::array::from_fn(|_| parts.next().unwrap_or_default());
    let order = if target & 1 == 0 { ByteOrder::Little } else { ByteOrder::Big };
    let abi = Abi::new(order, if target & 2 == 0 { WordSize::Bits64 } else { WordSize::Bits32 });
    let system = ["sched", "ftrace", "syscalls", "probe"][usize::from(target >> 2 & 3)];

    let _ = PageHeader::parse(text).map(|header| header.page_size());
    let Ok(format) = EventFormat::parse(system, text, abi) else { return };
    let (symbols, printk) = (SymbolTable::new(symbols.to_vec()), PrintkTable::new(printk.to_vec()));
    let tables = Tables::new(&symbols, &printk);
    let mut out = Vec::new();
    let _ = format.check_print_format();
    format.print(event, tables, &mut out);
    format.print_raw(event, tables, &mut out);
    for field in format.fields() {
        field.value(event).write_text(&mut out);
    }

    let mut formats = EventFormats::new();
    formats.insert(format.clone());
    if let Ok(filter) = Filter::compile(&String::from_utf8_lossy(filter), &formats) {
        filter.matches(&Candidate::new(&format, event, 0, b"comm", tables));
    }
});
