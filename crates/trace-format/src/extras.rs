//! tcmd's own section: what trace.dat has no place for. Nothing needed for decoding is in it.
//!
//! It is `tcmd`, a little-endian `u16` version, and a bincode body. bincode has no optional
//! fields, so a change to any type in the body needs a new version, and a fixture of the old.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::format::ProbeNote;

const MAGIC: &[u8] = b"tcmd";
const VERSION: u16 = 1;
pub(crate) const MAX_EXTRAS_SIZE: usize = 16 << 20;

/// What tcmd knows about a recording beyond what trace-cmd stores.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Extras {
    /// Where each probe is, and what its fields mean.
    pub probes: Vec<ProbeNote>,
    /// The kernel's own count of lost events, for each CPU.
    pub losses: Vec<CpuLoss>,
    /// What was kept out of the recording, one sentence each.
    pub filters: Vec<String>,
    /// Other facts, by name.
    pub notes: BTreeMap<String, String>,
}

/// The events that one CPU's buffer lost.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CpuLoss {
    /// The buffer's name in the file; empty for the top one.
    pub instance: String,
    /// The CPU.
    pub cpu: u32,
    /// Old events that were overwritten. The pages mark these too.
    pub overrun: u64,
    /// New events that found no room. Only this count shows them.
    pub dropped: u64,
}

impl Extras {
    /// Whether there is nothing in it.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds `later`, whose entries replace those about the same thing.
    pub(crate) fn merge(&mut self, later: Self) {
        for probe in later.probes {
            self.probes.retain(|old| (&old.system, &old.event) != (&probe.system, &probe.event));
            self.probes.push(probe);
        }
        for loss in later.losses {
            self.losses.retain(|old| (&old.instance, old.cpu) != (&loss.instance, loss.cpu));
            self.losses.push(loss);
        }
        for filter in later.filters {
            if !self.filters.contains(&filter) {
                self.filters.push(filter);
            }
        }
        self.notes.extend(later.notes);
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        [MAGIC, &VERSION.to_le_bytes(), &to_bincode(self)].concat()
    }

    /// The error is a sentence about the section.
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, String> {
        let broken = || "tcmd's own section is broken: probe notes and loss counts are missing";
        let rest = bytes.strip_prefix(MAGIC).ok_or_else(broken)?;
        let (version, body) = rest.split_first_chunk().ok_or_else(broken)?;
        match u16::from_le_bytes(*version) {
            VERSION => Ok(from_bincode(body).ok_or_else(broken)?),
            other => Err(format!(
                "tcmd's own section has version {other}, which needs a newer tcmd: \
                 probe notes and loss counts are missing"
            )),
        }
    }
}

fn to_bincode(value: &impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, bincode::config::standard())
        .expect("plain data always encodes")
}

fn from_bincode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let config = bincode::config::standard().with_limit::<MAX_EXTRAS_SIZE>();
    let (value, used) = bincode::serde::decode_from_slice(bytes, config).ok()?;
    (used == bytes.len()).then_some(value)
}
