//! Prints the fields of tracepoint samples.

use std::fmt::Write;
use std::rc::Rc;

use trace_format::format::{
    Abi, ByteOrder, EventFormat, EventFormats, PageHeader, PrintkTable, SymbolTable, WordSize,
};
use trace_format::print::Tables;
use trace_perf::{Metadata, Sample};

use crate::safe::printable;

pub struct Payloads {
    formats: EventFormats,
    printk: PrintkTable,
    kallsyms: Rc<SymbolTable>,
    /// How far `kallsyms` has been moved.
    slide: u64,
}

impl Payloads {
    pub fn new(metadata: &Metadata, kallsyms: Option<Rc<SymbolTable>>) -> Self {
        let tracepoints = metadata.tracepoints.clone().unwrap_or_default();
        let byte_order = if metadata.big_endian { ByteOrder::Big } else { ByteOrder::Little };
        let word_size = PageHeader::parse(&tracepoints.header_page)
            .map_or(WordSize::NATIVE, |page| page.word_size());
        let mut formats = EventFormats::new();
        for (system, text) in &tracepoints.formats {
            if let Ok(format) = EventFormat::parse(system, text, Abi::new(byte_order, word_size)) {
                formats.insert(format);
            }
        }
        Self {
            formats,
            printk: PrintkTable::new(tracepoints.printk_formats),
            kallsyms: kallsyms.unwrap_or_default(),
            slide: 0,
        }
    }

    pub fn format_of(&self, sample: &Sample<'_>) -> Option<&EventFormat> {
        self.formats.of_record(sample.raw)
    }

    /// The fields as the kernel would print them; their bytes if the format is lost.
    pub fn text(&mut self, sample: &Sample<'_>) -> String {
        if sample.kallsyms_slide != self.slide {
            self.move_kallsyms(sample.kallsyms_slide);
        }
        let mut text = Vec::new();
        match self.format_of(sample) {
            Some(format) => {
                format.print(sample.raw, Tables::new(&self.kallsyms, &self.printk), &mut text)
            }
            None => text = format!("[no format] {:02x?}", sample.raw).into_bytes(),
        }
        printable(String::from_utf8_lossy(&text).trim_end_matches('\n')).into_owned()
    }

    /// A list from another boot names the addresses in fields only once it lies where the kernel did.
    fn move_kallsyms(&mut self, slide: u64) {
        let mut text = String::new();
        for symbol in self.kallsyms.iter().filter(|symbol| symbol.module.is_none()) {
            let _ = writeln!(
                text,
                "{:x} t {}",
                symbol.address.wrapping_add(slide.wrapping_sub(self.slide)),
                symbol.name
            );
        }
        (self.kallsyms, self.slide) = (Rc::new(SymbolTable::new(text.into_bytes())), slide);
    }
}
