//! Finds inlined functions on a thread of its own, for a reader that needs them only at the end.
//!
//! Unpacking and indexing the C library's debug file takes as long as unwinding a whole profile.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use debug_info::{Binary, Symbolizer};
use rustc_hash::FxHashMap;

use crate::sample::Site;

/// An object's number, and an address in its file.
type Place = (usize, u64);

/// The functions that were inlined at each site.
#[derive(Default)]
pub struct InlinedFunctions {
    names: FxHashMap<Place, Vec<String>>,
    /// For each object that lacks split DWARF, the first such file.
    pub(super) missing_split_files: Vec<PathBuf>,
}

impl InlinedFunctions {
    /// Innermost first.
    pub fn at(&self, site: &Site) -> &[String] {
        site.code.and_then(|place| self.names.get(&place)).map_or(&[], Vec::as_slice)
    }
}

pub(super) struct Inliner {
    places: Sender<(Place, Arc<Binary>)>,
    found: Receiver<InlinedFunctions>,
}

impl Inliner {
    pub(super) fn start() -> std::io::Result<Self> {
        let ((places, asked), (answer, found)) = (channel::<(Place, Arc<Binary>)>(), channel());
        std::thread::Builder::new().spawn(move || {
            let mut symbolizers = FxHashMap::<usize, Option<Symbolizer>>::default();
            let mut all = InlinedFunctions::default();
            for ((object, address), binary) in asked {
                let dwarf = symbolizers.entry(object).or_insert_with(|| binary.symbolizer().ok());
                let frames = dwarf.iter().flat_map(|dwarf| dwarf.frames(address));
                let names = frames.filter(|it| it.inlined).filter_map(|it| it.function);
                all.names.insert((object, address), names.collect());
            }
            for dwarf in symbolizers.values().flatten() {
                let first = dwarf.missing_split_files().first().map(|path| path.to_path_buf());
                all.missing_split_files.extend(first);
            }
            // Sent before the symbolizers are freed, which takes a while.
            let _ = answer.send(all);
        })?;
        Ok(Self { places, found })
    }

    pub(super) fn ask(&self, place: Place, binary: &Arc<Binary>) {
        let _ = self.places.send((place, binary.clone()));
    }

    pub(super) fn finish(self) -> InlinedFunctions {
        drop(self.places);
        self.found.recv().expect("the thread that reads DWARF has panicked")
    }
}
