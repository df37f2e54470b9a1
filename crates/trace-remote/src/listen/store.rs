//! The listener's folder. Only the listener chooses names in it.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use trace_record::atomic_file::folder_of;
use trace_record::{Context, Result};

use crate::reception::{Existing, Reception};
use crate::{Notice, Notifier};

pub struct Store {
    /// The folder, and how the names begin.
    stem: PathBuf,
    pub notifier: Notifier,
}

impl Store {
    pub fn open(stem: &Path, notifier: &Notifier) -> Result<Self> {
        let folder = folder_of(stem);
        let usable = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
        usable.with_context(|| {
            format!("cannot write into {}\n  choose another folder with -d", folder.display())
        })?;
        Ok(Self { stem: stem.to_owned(), notifier: notifier.clone() })
    }

    pub fn folder(&self) -> &Path {
        folder_of(&self.stem)
    }

    /// Makes files of what a killed listener had received.
    pub fn finish_leftovers(&self) -> Result<()> {
        let stem = self.stem.with_added_extension("x");
        let prefix = stem.file_name().unwrap_or_default().to_string_lossy();
        let prefix = prefix.trim_end_matches('x');
        for entry in self.folder().read_dir()? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if !(name.starts_with(prefix) && name.contains(':') && name.ends_with(".dat.spool")) {
                continue;
            }
            let path = self.folder().join(name).with_extension("");
            // A spool that another listener still fills is locked.
            let Ok(Some(mut reception)) = Reception::reopen(&path, &self.notifier) else {
                continue;
            };
            self.notifier.tell(match reception.finish() {
                Ok(size) => Notice::FinishedLeftover { path, size: size.unwrap_or(0) },
                Err(error) => Notice::LeftoverFailed(error),
            });
        }
        Ok(())
    }

    /// Starts a file with a name that nothing in the folder has.
    pub fn receive(&self, peer: SocketAddr) -> Result<Incoming> {
        let name = |attempt: u32| {
            let again = if attempt == 1 { String::new() } else { format!("-{attempt}") };
            self.stem.with_added_extension(format!("{}:{}{again}.dat", peer.ip(), peer.port()))
        };
        let is_free = |path: &PathBuf| {
            [path, &path.with_added_extension("spool")]
                .iter()
                .all(|path| path.symlink_metadata().is_err())
        };
        let path = (1..).map(name).find(is_free).context("there is no free name")?;
        let reception =
            Arc::new(Mutex::new(Reception::new(&path, Existing::Refuse, &self.notifier)?));
        Ok(Incoming { path, reception })
    }
}

/// A recording on its way in.
#[derive(Clone)]
pub struct Incoming {
    pub path: PathBuf,
    reception: Arc<Mutex<Reception>>,
}

impl Incoming {
    /// Does disk work on another thread, so that the other peers are served meanwhile.
    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Reception) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let reception = Arc::clone(&self.reception);
        tokio::task::spawn_blocking(move || {
            work(&mut reception.lock().unwrap_or_else(PoisonError::into_inner))
        })
        .await
        .map_err(std::io::Error::from)?
    }
}
