//! Finds source files, which may have moved since they were compiled.

use std::fs;
use std::path::{Path, PathBuf};

/// Reads the file that the compiler knew as `path`, and tells where it was found.
///
/// In `folder` it may lie under any tail of that path; the longest wins. `symfs` is tried next.
pub fn read_source(
    path: &str,
    folder: Option<&Path>,
    symfs: Option<&Path>,
) -> Option<(PathBuf, Vec<String>)> {
    let parts: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
    let moved = folder
        .into_iter()
        .flat_map(|folder| (0..parts.len()).map(|skipped| folder.join(parts[skipped..].join("/"))));
    let on_target = symfs.map(|root| root.join(parts.join("/")));
    let found = moved.chain(on_target).chain([path.into()]).find(|path| path.is_file())?;
    let bytes = fs::read(&found).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    Some((found, text.trim_start_matches('\u{feff}').lines().map(str::to_owned).collect()))
}
