//! Everyone's journals: who holds which buffer, and who died holding it.

use std::fmt;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::Read;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::step::{first_failure, undo_all};
use super::{EXTENSION, Entry, Step, VERSION};
use crate::{Error, Instance, Result, Tracefs};

/// The recording that holds a buffer or a setting.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// Its process.
    pub pid: u32,
    /// Whether that process still runs.
    pub alive: bool,
    /// The file that it records to.
    pub output: Option<PathBuf>,
}

impl Holder {
    /// The refusal to take `what` from this recording.
    pub fn refusal(&self, what: impl fmt::Display) -> Error {
        Error::Taken { what: what.to_string(), by: self.to_string(), advice: self.advice() }
    }

    fn advice(&self) -> String {
        match &self.output {
            _ if self.alive => format!("wait for it, or end it with `kill {}`", self.pid),
            Some(output) => format!(
                "`tcmd recover {}` saves its data and restores the settings",
                output.display()
            ),
            None => "`tcmd reset` restores the settings".into(),
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.alive { "another" } else { "a dead" };
        write!(f, "{state} tcmd (pid {})", self.pid)
    }
}

/// One journal, as read back.
#[derive(Debug)]
struct Account {
    path: PathBuf,
    holder: Holder,
    run: u64,
    tracefs: Tracefs,
    claims: Vec<(Option<String>, String)>,
    steps: Vec<Step>,
}

impl Account {
    fn read(path: &Path) -> Option<Self> {
        let mut file = File::open(path).ok()?;
        let alive = file.try_lock_shared().is_err();
        // Its process may have finished, and removed it, since it was opened.
        if !path.exists() {
            return None;
        }
        let mut text = String::new();
        file.read_to_string(&mut text).ok()?;
        let mut entries = text.lines().filter_map(|line| serde_json::from_str(line).ok());
        let Entry::Owner { version: ..=VERSION, pid, run, root, output } = entries.next()? else {
            return None;
        };
        let (mut claims, mut steps) = (Vec::new(), Vec::new());
        for entry in entries {
            match entry {
                Entry::Claim { instance, stored_as } => claims.push((instance, stored_as)),
                Entry::Undo(step) => steps.push(step),
                Entry::Retract => drop(steps.pop()),
                Entry::Owner { .. } => {}
            }
        }
        let holder = Holder { pid, alive, output: output.map(PathBuf::from) };
        let tracefs = Tracefs::at(root, path.parent()?);
        Some(Self { path: path.into(), holder, run, tracefs, claims, steps })
    }
}

/// The journals that exist now, oldest first.
pub(crate) struct Ledger(Vec<Account>);

impl Ledger {
    pub(crate) fn read(run_dir: &Path) -> Self {
        let files = fs::read_dir(run_dir).into_iter().flatten().flatten();
        let mut paths: Vec<_> = files.map(|entry| entry.path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
        paths.sort();
        Self(paths.iter().filter_map(|path| Account::read(path)).collect())
    }

    /// Who records from `instance`.
    pub(crate) fn holder(&self, instance: &Instance) -> Option<&Holder> {
        self.find(|account| {
            account.claims.iter().any(|(name, _)| name.as_deref() == instance.name())
        })
    }

    /// Who changed the setting in `file`, through any instance, and will put it back.
    pub(crate) fn changer(&self, file: &str) -> Option<&Holder> {
        self.find(|account| account.steps.iter().any(|step| step.path().ends_with(file)))
    }

    /// Who will send `line` to a list when it ends, as the owner of a temporary probe does.
    pub(crate) fn sender(&self, line: &str) -> Option<&Holder> {
        let sends = |step: &Step| matches!(step, Step::Append { lines, .. } if lines == &[line]);
        self.find(|account| account.steps.iter().any(sends))
    }

    fn find(&self, wanted: impl Fn(&Account) -> bool) -> Option<&Holder> {
        self.0.iter().find(|account| wanted(account)).map(|account| &account.holder)
    }

    fn into_dead(self) -> Vec<DeadRecording> {
        let mut dead: Vec<DeadRecording> = Vec::new();
        for account in self.0.into_iter().filter(|account| !account.holder.alive) {
            let key = (account.holder.pid, account.run);
            match dead.last_mut() {
                Some(last) if (last.holder.pid, last.accounts[0].run) == key => {
                    last.holder.output =
                        last.holder.output.take().or(account.holder.output.clone());
                    last.accounts.push(account);
                }
                _ => dead.push(DeadRecording {
                    holder: account.holder.clone(),
                    accounts: vec![account],
                }),
            }
        }
        dead.reverse();
        dead
    }
}

/// The recordings whose process died before it restored the kernel's state, newest first.
/// This lists one folder, and touches no file of the kernel's.
pub fn dead_recordings() -> Vec<DeadRecording> {
    Ledger::read(&crate::mount::default_run_dir()).into_dead()
}

impl Tracefs {
    /// As [`dead_recordings`], for this value's own journal folder.
    pub fn dead_recordings(&self) -> Vec<DeadRecording> {
        Ledger::read(self.run_dir()).into_dead()
    }

    /// The recording that reads `instance`, if any does.
    pub fn holder(&self, instance: &Instance) -> Option<Holder> {
        Ledger::read(self.run_dir()).holder(instance).cloned()
    }
}

/// What a killed process left set up. It displays as a warning, with the remedy.
#[derive(Debug)]
pub struct DeadRecording {
    holder: Holder,
    accounts: Vec<Account>,
}

impl DeadRecording {
    /// The process that died.
    pub fn pid(&self) -> u32 {
        self.holder.pid
    }

    /// The file that it was recording to.
    pub fn output(&self) -> Option<&Path> {
        self.holder.output.as_deref()
    }

    /// Its buffers that still exist, each with its name in the file. They may still be tracing.
    pub fn buffers(&self) -> Vec<(String, Instance)> {
        let mut buffers = Vec::new();
        for Account { tracefs, claims, .. } in &self.accounts {
            for (name, stored_as) in claims {
                let instance = name.as_ref().map_or(Ok(tracefs.top()), |n| tracefs.instance(n));
                buffers.extend(instance.ok().map(|instance| (stored_as.clone(), instance)));
            }
        }
        buffers
    }

    /// Puts back all that it changed. What its buffers still hold is lost.
    pub fn undo(self) -> Result<()> {
        let _lock = StartLock::take(&self.accounts[0].tracefs)?;
        // Someone else may have undone it, and a new recording may have taken its place.
        let left = self.accounts.iter().rev().filter(|account| account.path.exists());
        first_failure(left.map(|Account { tracefs, steps, path, .. }| {
            undo_all(tracefs, steps)?;
            fs::remove_file(path).map_err(|error| Error::io("remove", path, error))
        }))
    }

    /// Forgets it without restoring anything, for when [`undo`](Self::undo) cannot succeed.
    pub fn discard(self) -> Result<()> {
        first_failure(self.accounts.iter().map(|Account { path, .. }| {
            fs::remove_file(path).map_err(|error| Error::io("remove", path, error))
        }))
    }
}

impl fmt::Display for DeadRecording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target =
            self.output().map(|path| format!(" to {}", path.display())).unwrap_or_default();
        let (pid, advice) = (self.pid(), self.holder.advice());
        write!(f, "a recording{target} (pid {pid}) died and left tracing set up\n  {advice}")
    }
}

pub(super) fn make_run_dir(tracefs: &Tracefs) -> Result<&Path> {
    let dir = tracefs.run_dir();
    let made = DirBuilder::new().recursive(true).mode(0o700).create(dir);
    made.map(|()| dir).map_err(|error| Error::io("create the journal folder", dir, error))
}

/// Held from choosing buffers until they are claimed, so that two recorders never choose the same.
#[derive(Debug)]
pub(crate) struct StartLock(File);

impl StartLock {
    pub(crate) fn take(tracefs: &Tracefs) -> Result<Self> {
        let path = make_run_dir(tracefs)?.join("lock");
        let file = File::create(&path).map_err(|error| Error::io("create", &path, error))?;
        let deadline = Instant::now() + Duration::from_secs(60);
        while Instant::now() < deadline {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
                Err(TryLockError::Error(error)) => return Err(Error::io("lock", &path, error)),
            }
        }
        Err(Error::Taken {
            what: path.display().to_string(),
            by: "another tcmd, which has been setting up for a minute".into(),
            advice: "if it was stopped, continue it or end it".into(),
        })
    }
}

impl Drop for StartLock {
    fn drop(&mut self) {
        // Closing is not enough: a child that has not yet called exec shares the lock.
        let _ = self.0.unlock();
    }
}
