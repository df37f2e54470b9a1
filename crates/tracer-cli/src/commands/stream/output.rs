//! Prints live events as `report` would.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use trace_format::{Event, Record};
use trace_print::line::{Options, Printer};
use trace_record::live::Watcher;
use trace_record::patient_write::write_all;

use crate::workload::stop_requested;

const WRITE_SIZE: usize = 64 * 1024;
/// A reader that has stalled must not keep tracing on after Ctrl-C.
const PATIENCE_AFTER_STOP: Duration = Duration::from_secs(2);

pub struct Output {
    printer: Printer,
    options: Options,
    text: Vec<u8>,
}

impl Output {
    pub fn new(options: Options) -> Self {
        let (printer, mut text) = (Printer::new(options.clone()), Vec::new());
        printer.header(&mut text);
        Self { printer, options, text }
    }

    fn write(&mut self) -> io::Result<()> {
        let mut before_stop = Duration::ZERO;
        write_all(io::stdout().as_fd(), &self.text, |stalled| {
            before_stop = if stop_requested() { before_stop.min(stalled) } else { stalled };
            (stalled - before_stop >= PATIENCE_AFTER_STOP)
                .then(|| io::Error::other("nothing reads the output, so the last events are lost"))
        })?;
        self.text.clear();
        Ok(())
    }
}

impl Watcher for Output {
    fn take(
        &mut self,
        record: Record<'_>,
        next: Option<Event<'_>>,
        task: Option<&[u8]>,
    ) -> io::Result<bool> {
        let folded = self.printer.print(record, next, task, &mut self.text);
        if self.text.len() >= WRITE_SIZE {
            self.write()?;
        }
        Ok(folded)
    }

    fn forget_symbols(&mut self) {
        self.printer = Printer::new(self.options.clone());
    }

    fn end_round(&mut self) -> io::Result<()> {
        self.write()?;
        // `| head` must end the stream even if no further event comes.
        if crate::console::stdout_is_closed() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        Ok(())
    }
}
