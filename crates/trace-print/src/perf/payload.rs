//! Prints the fields of tracepoint samples.

use std::rc::Rc;

use trace_format::format::{EventFormat, EventFormats, PrintkTable, SymbolTable};
use trace_format::print::Tables;
use trace_input::perf::{abi_of, moved_kallsyms};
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
        let mut formats = EventFormats::new();
        for (system, text) in &tracepoints.formats {
            if let Ok(format) = EventFormat::parse(system, text, abi_of(metadata)) {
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

    pub fn formats(&self) -> &EventFormats {
        &self.formats
    }

    pub fn format_of(&self, sample: &Sample<'_>) -> Option<&EventFormat> {
        self.formats.of_record(sample.raw)
    }

    /// The fields as the kernel would print them; their bytes if the format is lost.
    pub fn text(&mut self, sample: &Sample<'_>) -> String {
        if sample.kallsyms_slide != self.slide {
            let text =
                moved_kallsyms(&self.kallsyms, sample.kallsyms_slide.wrapping_sub(self.slide));
            (self.kallsyms, self.slide) = (Rc::new(SymbolTable::new(text)), sample.kallsyms_slide);
        }
        let mut text = Vec::new();
        match self.format_of(sample) {
            Some(format) => {
                format.print(sample.raw, Tables::new(&self.kallsyms, &self.printk), &mut text)
            }
            // A member of a group is counted, and has no fields.
            None if sample.raw.is_empty() => {}
            None => text = format!("[no format] {:02x?}", sample.raw).into_bytes(),
        }
        printable(String::from_utf8_lossy(&text).trim_end_matches('\n')).into_owned()
    }
}
