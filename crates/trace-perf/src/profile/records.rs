//! The kernel's records in time order. The recorder's own are taken in as they come.

use std::borrow::Cow;
use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use bytes::Bytes;
use linux_perf_event_reader::{AttrFlags, SampleFormat};
use rustc_hash::FxHashMap;

use crate::cursor::Cursor;
use crate::error::{Damage, Warning};
use crate::file::{self, Records};
use crate::metadata::Metadata;
use crate::order::Order;
use crate::record::{Layouts, Record, kind};
use crate::undecoded::{self, Handling};

/// A deferred call chain comes when its task leaves the kernel, and is looked for this far ahead.
const LOOK_AHEAD_BYTES: usize = 128 << 20;
/// A late sample can still refer to a chain that has had its turn.
const PAST_CHAINS_KEPT: usize = 1024;
/// A damaged file can hold any type of record.
const MOST_NAMED: usize = 16;

pub(super) struct OrderedRecords {
    pub metadata: Metadata,
    pub layouts: Layouts,
    pub bad_records: u64,
    pub file: Option<Records>,
    order: Order,
    /// The user parts of call chains, by cookie.
    deferred: FxHashMap<u64, Rc<[u64]>>,
    past_cookies: VecDeque<u64>,
    has_hardware_trace: bool,
    passed_over: BTreeSet<Cow<'static, str>>,
}

impl OrderedRecords {
    pub(super) fn new(metadata: Metadata, file: Option<Records>) -> Self {
        Self {
            layouts: Layouts::new(&metadata),
            metadata,
            bad_records: 0,
            file,
            order: Order::default(),
            deferred: FxHashMap::default(),
            past_cookies: VecDeque::new(),
            has_hardware_trace: false,
            passed_over: BTreeSet::new(),
        }
    }

    pub(super) fn feed(&mut self, mut round: Bytes) {
        if round.is_empty() {
            self.order.end_round();
        }
        loop {
            let mut cursor = Cursor::new(&round, self.metadata.big_endian);
            let Some(_) = Record::parse(&mut cursor) else { return };
            let size = round.len() - cursor.rest().len();
            self.enqueue(round.split_to(size));
        }
    }

    pub(super) fn finish(&mut self) {
        self.order.finish();
    }

    pub(super) fn next(&mut self) -> Option<Bytes> {
        let bytes = loop {
            match self.order.pop() {
                Some(bytes) => break bytes,
                None if self.read_one().is_none() => break self.order.pop()?,
                None => {}
            }
        };
        if !self.deferred.is_empty()
            && let Some(mut record) =
                Record::parse(&mut Cursor::new(&bytes, self.metadata.big_endian))
            && record.kind == kind::CALLCHAIN_DEFERRED
        {
            self.past_cookies.extend(record.body.u64());
            if self.past_cookies.len() > PAST_CHAINS_KEPT {
                self.past_cookies.pop_front().map(|cookie| self.deferred.remove(&cookie));
            }
        }
        Some(bytes)
    }

    /// The user part of a call chain, unless it was lost or its task never left the kernel.
    pub(super) fn deferred(&mut self, cookie: u64) -> Option<Rc<[u64]>> {
        while !self.deferred.contains_key(&cookie) && self.order.bytes_held() < LOOK_AHEAD_BYTES {
            self.read_one()?;
        }
        self.deferred.get(&cookie).cloned()
    }

    fn read_one(&mut self) -> Option<()> {
        let Some(record) = self.file.as_mut()?.next() else {
            self.order.finish();
            return None;
        };
        self.enqueue(record);
        Some(())
    }

    fn enqueue(&mut self, bytes: Bytes) {
        let understood = Record::parse(&mut Cursor::new(&bytes, self.metadata.big_endian))
            .and_then(|record| self.take_in(&record, &bytes));
        self.bad_records += u64::from(understood.is_none());
    }

    fn take_in(&mut self, record: &Record<'_>, bytes: &Bytes) -> Option<()> {
        match undecoded::handling_of(record.kind) {
            Handling::Replayed => {
                if record.kind == kind::CALLCHAIN_DEFERRED {
                    let mut body = record.body;
                    let (cookie, count) = (body.u64()?, body.u64()?);
                    let mut chain = body.words(count)?;
                    self.deferred.insert(cookie, std::iter::from_fn(|| chain.u64()).collect());
                }
                // A loss that the recorder noted lies behind what it had read by then.
                let noted = (record.kind == kind::LOST).then(|| self.order.newest());
                self.order.push(self.layouts.time_of(record).or(noted), bytes.clone());
            }
            Handling::Description => {
                file::describe(&mut self.metadata, record, bytes)?;
                if matches!(record.kind, kind::ATTR | kind::SIMPLEPERF_EVENT_ID) {
                    self.layouts = Layouts::new(&self.metadata);
                }
            }
            Handling::EndOfRound => self.order.end_round(),
            Handling::Redundant => {}
            Handling::HardwareTrace => self.has_hardware_trace = true,
            Handling::Undecoded(name) => self.pass_over(name),
        }
        Some(())
    }

    pub(super) fn pass_over(&mut self, name: Cow<'static, str>) {
        if self.passed_over.len() < MOST_NAMED {
            self.passed_over.insert(name);
        }
    }

    pub(super) fn damage(&self) -> Vec<Damage> {
        let skipped = (self.bad_records > 0).then_some(Damage::Records(self.bad_records));
        self.file.iter().flat_map(Records::damage).chain(skipped).collect()
    }

    pub(super) fn warnings(&self) -> Vec<Warning> {
        let attrs = || self.metadata.events.iter().map(|event| &event.attr);
        let mut names = self.passed_over.clone();
        names.extend(attrs().flat_map(undecoded::fields_of));
        let has_ids = attrs().any(|attr| attr.samples(SampleFormat::ID | SampleFormat::IDENTIFIER));
        [
            (self.has_hardware_trace, Warning::HardwareTrace),
            (
                attrs().any(|attr| attr.flags.contains(AttrFlags::WRITE_BACKWARD)),
                Warning::Overwritten,
            ),
            (attrs().len() > 1 && !has_ids, Warning::NoEventIds),
            (
                !names.is_empty(),
                Warning::Undecoded(names.into_iter().map(Cow::into_owned).collect()),
            ),
        ]
        .into_iter()
        .filter_map(|(applies, warning)| applies.then_some(warning))
        .collect()
    }
}
