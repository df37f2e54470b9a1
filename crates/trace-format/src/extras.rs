//! tcmd's own section: what trace.dat has no place for. Nothing needed for decoding is in it.
//!
//! It is `tcmd`, a little-endian `u16` version, and a body. Version 2's body is a list of parts:
//! a `u16` tag, a `u32` size, and a value in bincode. A reader skips the tags that it does not know.
//! bincode has no optional fields, so a part's type never changes: add a part instead.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::format::{ByteOrder, ProbeNote};
use crate::wire::{Composer, Parser};

const MAGIC: &[u8] = b"tcmd";
pub(crate) const MAX_EXTRAS_SIZE: usize = 16 << 20;

/// This note says that the pages mark any trimmed start. As a part, it would keep every file from
/// release 0.1.0.
const TRIMMING_IS_MARKED: &str = "trimming_is_marked";

/// The tags are stored in files, and never change.
mod tag {
    pub const PROBES: u16 = 1;
    pub const LOSSES: u16 = 2;
    pub const FILTERS: u16 = 3;
    pub const NOTES: u16 = 4;
    pub const MISSED_HITS: u16 = 5;
    pub const INTERFERENCE: u16 = 6;
    pub const MISSING: u16 = 7;
    pub const TRIMMED: u16 = 8;
}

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
    /// For each recorded kernel probe, by `system:name`, the hits that the kernel missed. They are
    /// lost events whose times are not known.
    #[serde(default)]
    pub missed_hits: BTreeMap<String, u64>,
    /// What other programs did to the buffers in mid-recording, one sentence each.
    #[serde(default)]
    pub interference: Vec<String>,
    /// What never reached the file, one sentence each. A reader reports each as damage.
    #[serde(default)]
    pub missing: Vec<String>,
    /// Each buffer's name and CPU whose older events a flight recorder gave up.
    #[doc(hidden)]
    #[serde(default)]
    pub trimmed: Vec<(String, u32)>,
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
        add_new(&mut self.filters, later.filters);
        self.notes.extend(later.notes);
        self.missed_hits.extend(later.missed_hits);
        add_new(&mut self.interference, later.interference);
        add_new(&mut self.missing, later.missing);
        add_new(&mut self.trimmed, later.trimmed);
    }

    /// The oldest version that holds it all, so that an older tcmd still reads an ordinary recording.
    pub(crate) fn encode(&self, trimming_is_marked: bool) -> Vec<u8> {
        let Self { probes, losses, filters, notes, missed_hits, interference, missing, trimmed } =
            self;
        let mut notes = notes.clone();
        notes.extend(trimming_is_marked.then(|| (TRIMMING_IS_MARKED.to_owned(), "yes".to_owned())));
        let parts = [
            (tag::PROBES, to_bincode(probes)),
            (tag::LOSSES, to_bincode(losses)),
            (tag::FILTERS, to_bincode(filters)),
            (tag::NOTES, to_bincode(&notes)),
            (tag::MISSED_HITS, to_bincode(missed_hits)),
            (tag::INTERFERENCE, to_bincode(interference)),
            (tag::MISSING, to_bincode(missing)),
            (tag::TRIMMED, to_bincode(trimmed)),
        ];
        // That is an empty list or map.
        let used = parts.iter().filter(|(_, value)| value != &[0]);
        let mut out = Composer::new(ByteOrder::Little);
        if used.clone().all(|(tag, _)| *tag <= tag::NOTES) {
            out.raw(MAGIC).u16(1).raw(&to_bincode(&(probes, losses, filters, notes)));
        } else {
            out.raw(MAGIC).u16(2);
            for (tag, value) in used {
                out.u16(*tag).u32(value.len() as u32).raw(value);
            }
        }
        out.bytes
    }

    /// Also gives whether trimming is marked in the pages. The error is a sentence about the section.
    pub(crate) fn decode(bytes: &[u8]) -> Result<(Self, bool), String> {
        let broken = || "tcmd's own section is broken: probe notes and loss counts are missing";
        let rest = bytes.strip_prefix(MAGIC).ok_or_else(broken)?;
        let (version, body) = rest.split_first_chunk().ok_or_else(broken)?;
        let mut extras = match u16::from_le_bytes(*version) {
            1 => {
                let (probes, losses, filters, notes) = from_bincode(body).ok_or_else(broken)?;
                Self { probes, losses, filters, notes, ..Self::default() }
            }
            2 => Self::from_parts(body).ok_or_else(broken)?,
            other => {
                return Err(format!(
                    "tcmd's own section has version {other}, which needs a newer tcmd: \
                     probe notes and loss counts are missing"
                ));
            }
        };
        let trimming_is_marked = extras.notes.remove(TRIMMING_IS_MARKED).is_some();
        Ok((extras, trimming_is_marked))
    }

    fn from_parts(body: &[u8]) -> Option<Self> {
        let mut extras = Self::default();
        let mut parts = Parser::new(body, ByteOrder::Little);
        while !parts.rest.is_empty() {
            let (tag, size) = (parts.u16()?, parts.u32()?);
            let value;
            (value, parts.rest) = parts.rest.split_at_checked(size as usize)?;
            match tag {
                tag::PROBES => extras.probes = from_bincode(value)?,
                tag::LOSSES => extras.losses = from_bincode(value)?,
                tag::FILTERS => extras.filters = from_bincode(value)?,
                tag::NOTES => extras.notes = from_bincode(value)?,
                tag::MISSED_HITS => extras.missed_hits = from_bincode(value)?,
                tag::INTERFERENCE => extras.interference = from_bincode(value)?,
                tag::MISSING => extras.missing = from_bincode(value)?,
                tag::TRIMMED => extras.trimmed = from_bincode(value)?,
                _ => {}
            }
        }
        Some(extras)
    }
}

fn add_new<T: PartialEq>(known: &mut Vec<T>, later: Vec<T>) {
    for item in later {
        if !known.contains(&item) {
            known.push(item);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_of_a_later_release_is_skipped() {
        let unknown: &[u8] = &[0xff, 0x7f, 3, 0, 0, 0, b'n', b'e', b'w'];
        let one_filter: &[u8] = &[3, 0, 3, 0, 0, 0, 1, 1, b'f'];
        let section = [b"tcmd\x02\0", unknown, one_filter].concat();
        assert_eq!(Extras::decode(&section).unwrap().0.filters, ["f"]);
        assert!(Extras::decode(&section[..section.len() - 1]).is_err());
    }
}
