//! What an analysis needs of its input.

use std::sync::Arc;

use crate::{Metadata, Record, Trace};

/// Records in time order that can be read more than once: one trace, or a selection from several.
pub trait RecordSource {
    /// The metadata of each file. [`Stream::file`](crate::Stream::file) is an index into it.
    fn files(&self) -> Vec<Arc<Metadata>>;

    /// Visits every record.
    fn read(&self, visit: impl FnMut(Record<'_>));

    /// Whether reading has met damage, so that any CPU's records may end too early.
    fn is_damaged(&self) -> bool;
}

impl RecordSource for Trace {
    fn files(&self) -> Vec<Arc<Metadata>> {
        vec![self.metadata().clone()]
    }

    fn read(&self, mut visit: impl FnMut(Record<'_>)) {
        let mut records = self.records();
        while let Some(record) = records.next_record() {
            visit(record);
        }
    }

    fn is_damaged(&self) -> bool {
        !self.damage().is_empty()
    }
}
