//! Leaves out the events that others enabled in a dead recording's buffers.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use trace_format::Metadata;
use trace_format::page::{Page, PageBuilder};

use crate::destination::{CpuSink, Store};
use crate::local::LocalStore;

/// By buffer and CPU.
type LeftOut = Arc<Mutex<BTreeMap<(usize, u32), u64>>>;

/// An event is the recording's own if its format was stored before tracing began.
pub struct OwnEvents<'a> {
    store: &'a LocalStore,
    left_out: LeftOut,
}

impl<'a> OwnEvents<'a> {
    pub fn new(store: &'a LocalStore) -> Self {
        Self { store, left_out: LeftOut::default() }
    }

    pub fn sink(&self, buffer: usize, cpu: u32) -> io::Result<Box<dyn CpuSink>> {
        let head = self.store.head();
        Ok(Box::new(FilteringSink {
            inner: self.store.cpu_sink(buffer, cpu)?,
            metadata: Arc::clone(head.metadata()),
            page_size: head.buffers()[buffer].page_size as usize,
            stream: (buffer, cpu),
            left_out: Arc::clone(&self.left_out),
        }))
    }

    pub fn left_out(&self, buffer: usize, cpu: u32) -> u64 {
        let counts = self.left_out.lock().unwrap_or_else(PoisonError::into_inner);
        counts.get(&(buffer, cpu)).copied().unwrap_or(0)
    }
}

struct FilteringSink {
    inner: Box<dyn CpuSink>,
    metadata: Arc<Metadata>,
    page_size: usize,
    stream: (usize, u32),
    left_out: LeftOut,
}

impl CpuSink for FilteringSink {
    fn make_room(&mut self, bytes: usize) -> io::Result<()> {
        self.inner.make_room(bytes)
    }

    fn write(&mut self, sub_buffers: &[u8]) -> io::Result<()> {
        let (layout, formats) = (self.metadata.page_layout(), self.metadata.formats());
        let is_own = |data: &[u8]| {
            data.first_chunk().is_some_and(|id| formats.by_id(u16::from_ne_bytes(*id)).is_some())
        };
        let (mut own, mut others) = (PageBuilder::new(layout, self.page_size), 0);
        for bytes in sub_buffers.chunks(self.page_size) {
            let page = Page::parse(bytes, layout).map_err(io::Error::other)?;
            page.lost().into_iter().for_each(|lost| own.lost_at(page.timestamp(), lost));
            for (time, data) in page.events() {
                if is_own(data) { own.push(time, data) } else { others += 1 }
            }
        }
        let mut counts = self.left_out.lock().unwrap_or_else(PoisonError::into_inner);
        *counts.entry(self.stream).or_default() += others;
        drop(counts);
        self.inner.write(&own.finish())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
