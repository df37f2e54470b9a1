//! Temporary files and folders that are removed even if a signal ends tcmd.

use std::ffi::c_int;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use signal_hook::consts::SIGXFSZ;
use signal_hook::iterator::Signals;
use signal_hook::low_level::{emulate_default_handler, exit};

use crate::workload::{ending_signals, ignored_signals, signals_only_stop};

static PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Something that a fatal signal removes, until this is dropped.
pub struct Scratch<T> {
    pub item: T,
    // Fields drop in order, so the path stays listed until the item has removed it.
    _listing: Listing,
}

struct Listing(Option<PathBuf>);

impl<T> Scratch<T> {
    /// Makes the item, which no signal can come between and the listing of its path.
    pub fn new<E>(
        make: impl FnOnce() -> Result<T, E>,
        path_of: impl FnOnce(&T) -> Option<&Path>,
    ) -> Result<Self, E> {
        static WATCH: Once = Once::new();
        WATCH.call_once(watch_signals);
        let mut paths = paths();
        let item = make()?;
        let path = path_of(&item).map(Path::to_owned);
        paths.extend(path.clone());
        Ok(Self { item, _listing: Listing(path) })
    }

    /// Uses the item up. A signal that comes meanwhile waits.
    pub fn finish<R>(self, finish: impl FnOnce(T) -> R) -> R {
        let paths = paths();
        let result = finish(self.item);
        drop(paths);
        result
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        paths().retain(|path| Some(path) != self.0.as_ref());
    }
}

fn paths() -> MutexGuard<'static, Vec<PathBuf>> {
    PATHS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn watch_signals() {
    let ignored = ignored_signals();
    let fatal = ending_signals().into_iter().chain([SIGXFSZ]).filter(|signal| !ignored(*signal));
    let Ok(mut signals) = Signals::new(fatal) else { return };
    std::thread::spawn(move || {
        // A recording finishes its files instead.
        if let Some(signal) = signals.forever().find(|_| !signals_only_stop()) {
            die(signal);
        }
    });
}

fn die(signal: c_int) -> ! {
    // The lock is never given back, so nothing more is made or put in its place.
    let paths = paths();
    for path in paths.iter() {
        // A writer may still be adding files to a folder.
        for _ in 0..10 {
            if fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).is_ok() {
                break;
            }
        }
    }
    let _ = emulate_default_handler(signal);
    exit(128 + signal)
}
