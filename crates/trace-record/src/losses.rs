//! Accounts for every event that the kernel took and the file lacks.

use std::collections::BTreeMap;

use trace_format::write::Addition;
use trace_format::{CpuLoss, Extras};
use tracefs::CpuStats;

use crate::Result;
use crate::counts::Counts;
use crate::destination::Store;
use crate::error::Context;
use crate::ring_buffers::RingBuffers;

/// One CPU of one buffer.
#[derive(Default, Clone)]
pub struct CpuAccount {
    /// Overwritten before they were read.
    pub overrun: u64,
    /// Turned away by a full buffer.
    pub dropped: u64,
    /// Read from the kernel, or still in it, but not stored.
    pub unsaved: u64,
    /// Read by others before the recording.
    read_before: u64,
    /// `None` where it is not known.
    saved: Option<u64>,
    /// Replaces the kernel's count of overwritten events.
    marked_lost: Option<u64>,
    /// The overwritten events that the pages tell of. Clearing a buffer zeroes the kernel's count.
    least_overrun: u64,
    /// Still in the kernel.
    left: u64,
    /// Still in the kernel, or read from it.
    pub kept_by_kernel: u64,
}

impl CpuAccount {
    pub fn lost(&self) -> u64 {
        self.overrun + self.dropped + self.unsaved
    }

    fn update(&mut self, stats: &CpuStats) {
        self.overrun = self.marked_lost.unwrap_or(stats.overrun.max(self.least_overrun));
        self.left = stats.entries;
        self.dropped = stats.dropped + stats.commit_overrun;
        self.kept_by_kernel = (stats.read + stats.entries).saturating_sub(self.read_before);
        self.unsaved = self.saved.map_or(0, |saved| self.kept_by_kernel.saturating_sub(saved));
    }
}

/// The accounts by buffer and CPU.
#[derive(Default)]
pub struct Losses(BTreeMap<(usize, u32), CpuAccount>);

impl Losses {
    /// Opens the accounts, before anything is read.
    pub fn before(rings: &RingBuffers) -> Result<Self> {
        Self::read(rings, |account, stats| account.read_before = stats.read)
    }

    /// What the kernel has counted until now.
    pub fn so_far(rings: &RingBuffers) -> Result<Self> {
        Self::read(rings, CpuAccount::update)
    }

    fn read(rings: &RingBuffers, enter: impl Fn(&mut CpuAccount, &CpuStats)) -> Result<Self> {
        let mut losses = Self::default();
        for (buffer, cpu) in rings.streams() {
            let stats = rings.binary[buffer].instance.stats(cpu)?;
            enter(losses.0.entry((buffer, cpu)).or_default(), &stats);
        }
        Ok(losses)
    }

    /// Enters how many events were stored.
    pub fn saved(&mut self, buffer: usize, cpu: u32, events: u64) {
        self.0.entry((buffer, cpu)).or_default().saved = Some(events);
    }

    /// Enters how many overwritten events the stored pages tell of.
    pub fn overrun_at_least(&mut self, buffer: usize, cpu: u32, events: u64) {
        self.0.entry((buffer, cpu)).or_default().least_overrun = events;
    }

    /// Goes by the marks in what was read. The kernel's own count includes what an earlier reader
    /// lost, and says nothing of a snapshot.
    pub fn marked(&mut self, buffer: usize, cpu: u32, counts: &Counts) {
        let account = self.0.entry((buffer, cpu)).or_default();
        account.overrun = counts.marked_lost;
        account.marked_lost = (!counts.has_uncounted_loss).then_some(counts.marked_lost);
    }

    /// The events that the kernel still held when the accounts were closed.
    pub fn left_in_kernel(&self) -> u64 {
        self.0.values().map(|account| account.left).sum()
    }

    /// Closes the accounts, and stores them with the kernel's own statistics.
    pub fn settle(&mut self, rings: &RingBuffers, store: &dyn Store) -> Result<()> {
        let mut statistics = Vec::new();
        for (buffer, cpu) in rings.streams() {
            let instance = &rings.binary[buffer].instance;
            let mut stats = instance.stats(cpu)?;
            // A trigger has turned it on again, so what it holds came after the end.
            if stats.entries > 0 && instance.is_on()? {
                stats.entries = 0;
            }
            let account = self.0.entry((buffer, cpu)).or_default();
            account.update(&stats);
            let [all, own] =
                [stats.overrun, account.overrun].map(|count| format!("\noverrun: {count}\n"));
            statistics.push(Addition::CpuStats {
                buffer,
                cpu,
                text: stats.text.replace(&all, &own),
            });
        }
        self.store(rings, store)?;
        statistics.iter().try_for_each(|addition| store.add(addition)).context(CANNOT_STORE)
    }

    pub fn store(&self, rings: &RingBuffers, store: &dyn Store) -> Result<()> {
        let mut extras = Extras::default();
        extras.losses.extend(self.losing().map(|(buffer, cpu, account)| CpuLoss {
            instance: rings.binary[buffer].name.clone(),
            cpu,
            overrun: account.overrun,
            dropped: account.dropped + account.unsaved,
        }));
        store.add(&Addition::Extras(extras)).context(CANNOT_STORE)
    }

    /// The buffers and CPUs that lost events.
    pub fn losing(&self) -> impl Iterator<Item = (usize, u32, &CpuAccount)> {
        let accounts = self.0.iter().map(|((buffer, cpu), account)| (*buffer, *cpu, account));
        accounts.filter(|(.., account)| account.lost() > 0)
    }

    pub fn total(&self) -> u64 {
        self.0.values().map(CpuAccount::lost).sum()
    }

    /// The events that the kernel did not lose.
    pub fn kept_by_kernel(&self) -> u64 {
        self.0.values().map(|account| account.kept_by_kernel).sum()
    }
}

const CANNOT_STORE: &str = "cannot store the counts of lost events";
