//! Holds what every incident's file needs besides its events.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use trace_format::Encoding;
use trace_format::write::{Addition, Head};

use crate::destination::{CpuSink, Delivered, Destination, Store};
use crate::{Error, Result};

/// The most text of modules' symbols that is held. Past it, the oldest modules lose their names.
const MOST_SYMBOL_BYTES: usize = 4 << 20;
const NO_EVENTS: &str = "a watch's events go to the files of its incidents";

#[derive(Clone, Default)]
pub struct Memory {
    head: Arc<OnceLock<Head>>,
    additions: Arc<Mutex<Vec<Addition>>>,
}

impl Memory {
    pub fn destination(&self) -> Box<dyn Destination> {
        Box::new(self.clone())
    }

    pub fn head(&self) -> Option<Head> {
        self.head.get().cloned()
    }

    /// What has been learnt since the start, such as the symbols of new modules.
    pub fn additions(&self) -> MutexGuard<'_, Vec<Addition>> {
        self.additions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Destination for Memory {
    fn encoding(&self) -> Encoding {
        Encoding::default()
    }

    fn is_memory(&self) -> bool {
        true
    }

    fn open(self: Box<Self>, head: Head, _: u64) -> Result<Box<dyn Store>> {
        self.head.get_or_init(|| head);
        Ok(self)
    }
}

impl Store for Memory {
    fn cpu_sink(&self, _: usize, _: u32) -> io::Result<Box<dyn CpuSink>> {
        Err(io::Error::other(NO_EVENTS))
    }

    fn add(&self, addition: &Addition) -> io::Result<()> {
        let mut all = self.additions();
        let is_printk = |it: &Addition| matches!(it, Addition::PrintkFormats(_));
        all.retain(|old| old != addition && !(is_printk(old) && is_printk(addition)));
        all.push(addition.clone());
        let size = |it: &Addition| if let Addition::Symbols(text) = it { text.len() } else { 0 };
        while all.iter().map(size).sum::<usize>() > MOST_SYMBOL_BYTES
            && let Some(oldest) = all.iter().position(|it| size(it) > 0)
        {
            all.remove(oldest);
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn size(&self) -> u64 {
        0
    }

    fn finish(self: Box<Self>) -> Result<Delivered> {
        Err(Error::Invalid(NO_EVENTS.into()))
    }

    fn discard(self: Box<Self>) {}
}
