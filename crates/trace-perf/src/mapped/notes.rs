//! What tcmd stores about the sampled code, beyond perf's table of one build id for each path.
//!
//! The section is a tag and a zstd frame. That holds a count and each file's path, pid, address and
//! id, then a count and each map's pid and text. Texts and ids follow their 32-bit sizes.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use debug_info::BuildId;

use crate::cursor::{Cursor, Put};

/// A new layout gets a new tag.
const TAG: &[u8] = b"tcmdfl01";
const LARGEST: u64 = 512 << 20;
/// In place of a pid and an address, stands for every mapping of a path that has no note of its own.
pub(super) const USUAL: (i32, u64) = (-1, 0);

/// The ids of the files whose records have none, and the names of generated code.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileNotes {
    /// By path, then by the process and address of a mapping.
    pub(super) ids: BTreeMap<String, BTreeMap<(i32, u64), BuildId>>,
    pub(super) maps: BTreeMap<i32, Arc<str>>,
}

impl FileNotes {
    pub(crate) fn id_of(&self, path: &str, pid: i32, start: u64) -> Option<&BuildId> {
        let ids = self.ids.get(path)?;
        ids.get(&(pid, start)).or_else(|| ids.get(&USUAL))
    }

    pub(crate) fn map_of(&self, pid: i32) -> Option<Arc<str>> {
        self.maps.get(&pid).cloned()
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        if *self == Self::default() {
            return;
        }
        let put_sized = |body: &mut Vec<u8>, bytes: &[u8]| {
            body.put_u32(bytes.len() as u32);
            body.extend(bytes);
        };
        let mut body = Vec::new();
        body.put_u32(self.ids.values().map(BTreeMap::len).sum::<usize>() as u32);
        for (path, ids) in &self.ids {
            for (&(pid, start), id) in ids {
                put_sized(&mut body, path.as_bytes());
                body.put_u32(pid.cast_unsigned());
                body.put_u64(start);
                put_sized(&mut body, id.as_bytes());
            }
        }
        body.put_u32(self.maps.len() as u32);
        for (pid, text) in &self.maps {
            body.put_u32(pid.cast_unsigned());
            put_sized(&mut body, text.as_bytes());
        }
        out.extend(TAG);
        zstd::stream::copy_encode(&*body, out, 1).expect("a Vec takes any write");
    }

    /// `None` if the section is damaged.
    pub(crate) fn parse(section: Cursor<'_>) -> Option<Self> {
        fn sized<'a>(body: &mut Cursor<'a>) -> Option<&'a [u8]> {
            let size = body.u32()?;
            body.bytes(size.into())
        }
        let (mut notes, mut bytes) = (Self::default(), Vec::new());
        let Some(frame) = section.rest().strip_prefix(TAG) else { return Some(notes) };
        let decoder = zstd::Decoder::with_buffer(frame).ok()?.single_frame();
        decoder.take(LARGEST).read_to_end(&mut bytes).ok()?;
        let body = &mut Cursor::new(&bytes, section.is_big_endian());
        for _ in 0..body.u32()? {
            let ids = notes.ids.entry(str::from_utf8(sized(body)?).ok()?.to_owned()).or_default();
            ids.insert((body.i32()?, body.u64()?), BuildId::new(sized(body)?));
        }
        for _ in 0..body.u32()? {
            notes.maps.insert(body.i32()?, str::from_utf8(sized(body)?).ok()?.into());
        }
        Some(notes)
    }
}
