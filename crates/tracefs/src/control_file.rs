//! Reading and writing one control file, with the kernel's reason for a refusal.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// More than the kernel puts together for one `read`, and little enough for a sysctl, which
/// allocates what it is asked for.
const FIRST_READ: usize = 16 * 1024;

pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    read_whole(path).map_err(|error| Error::io("read", path, error))
}

/// Files such as `header_page` and `filter` answer only the first `read`, so that one must have
/// room for everything. `fs::read` starts with 32 bytes.
fn read_whole(path: &Path) -> io::Result<Vec<u8>> {
    let mut reader = BufReader::with_capacity(FIRST_READ, File::open(path)?);
    let mut bytes = Vec::new();
    loop {
        let length = match reader.fill_buf() {
            Ok([]) => return Ok(bytes),
            Ok(part) => {
                bytes.extend_from_slice(part);
                part.len()
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
            Err(error) => return Err(error),
        };
        reader.consume(length);
    }
}

pub(crate) fn read(path: &Path) -> Result<String> {
    Ok(String::from_utf8(read_bytes(path)?)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}

/// The folders in `path`, in the kernel's order.
pub(crate) fn folders(path: &Path) -> Result<Vec<String>> {
    let failed = |error| Error::io("list", path, error);
    let mut names = Vec::new();
    for entry in fs::read_dir(path).map_err(failed)? {
        let entry = entry.map_err(failed)?;
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    Ok(names)
}

/// The lines of `text` that are neither empty nor the kernel's comments.
pub(crate) fn entries(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// A control file that is open for writing.
pub(crate) struct ControlFile {
    file: File,
    path: PathBuf,
}

impl ControlFile {
    /// Opens `path` to replace its value. For a list, this alone empties it.
    pub(crate) fn replacing(path: &Path) -> Result<Self> {
        Self::open(path, OpenOptions::new().write(true).truncate(true))
    }

    /// Opens `path` to add to its list. Truncating `kprobe_events`, say, deletes everyone's probes.
    pub(crate) fn appending(path: &Path) -> Result<Self> {
        Self::open(path, OpenOptions::new().append(true))
    }

    fn open(path: &Path, options: &OpenOptions) -> Result<Self> {
        let file = options.open(path).map_err(|error| Error::io("open", path, error))?;
        Ok(Self { file, path: path.into() })
    }

    /// Writes one command. An empty one is no write at all.
    pub(crate) fn send(&mut self, value: &str) -> Result<()> {
        if value.is_empty() {
            return Ok(());
        }
        self.file
            .write_all(format!("{value}\n").as_bytes())
            .map_err(|error| self.refusal(value, error))
    }

    fn refusal(&self, value: &str, source: io::Error) -> Error {
        // Each instance logs its own errors, and the nearest log up the path is that instance's.
        let log = self.path.ancestors().skip(1).find_map(|dir| read(&dir.join("error_log")).ok());
        let reason = log.and_then(|log| logged_reason(&log, value));
        Error::Refused { path: self.path.clone(), value: value.into(), reason, source }
    }
}

/// The last entry of `log` with its caret, if it is about `value` and not an older error.
fn logged_reason(log: &str, value: &str) -> Option<String> {
    const LABEL: &str = "  Command: ";
    let mut lines = log.lines().rev().filter(|line| !line.trim().is_empty());
    let (caret, command, headline) = (lines.next()?, lines.next()?, lines.next()?);
    let command = command.strip_prefix(LABEL)?;
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    let (logged, sent) = (squeeze(command), squeeze(value));
    if !sent.contains(&logged) && !logged.contains(&sent) {
        return None;
    }
    let (_, reason) = headline.split_once("error: ")?;
    let reason = reason.strip_prefix("error: ").unwrap_or(reason);
    Some(format!("{reason}\n  {command}\n  {}", caret.get(LABEL.len()..).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: &str = "\
[   12.000001] trace_kprobe: error: Invalid register name
  Command: p:a/b vfs_read x=%zz
                            ^
";

    #[test]
    fn the_caret_stays_under_the_fault() {
        let reason = logged_reason(LOG, "p:a/b  vfs_read x=%zz").unwrap();
        assert_eq!(reason, "Invalid register name\n  p:a/b vfs_read x=%zz\n                   ^");
    }

    #[test]
    fn an_older_error_is_not_taken_for_the_reason() {
        assert_eq!(logged_reason(LOG, "p:c/d vfs_write"), None);
        assert_eq!(logged_reason("", "p:c/d vfs_write"), None);
    }
}
