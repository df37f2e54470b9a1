//! Finds the source files that DWARF names, which may have been built elsewhere.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::Sources;

pub struct SourceFiles<'a> {
    sources: &'a Sources,
    /// No lines for a file that was not found.
    read: HashMap<String, Vec<String>>,
}

impl<'a> SourceFiles<'a> {
    pub fn new(sources: &'a Sources) -> Self {
        Self { sources, read: HashMap::new() }
    }

    pub fn line(&mut self, file: &str, number: u32) -> Option<String> {
        let lines = self.read.entry(file.to_owned()).or_insert_with(|| {
            let found =
                places(self.sources, Path::new(file)).into_iter().find(|path| path.is_file());
            let bytes = found.and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
            String::from_utf8_lossy(&bytes).lines().map(|line| line.trim().to_owned()).collect()
        });
        lines.get(number.checked_sub(1)? as usize).cloned()
    }
}

/// In `--source`, ever shorter ends of the path are tried.
fn places(sources: &Sources, file: &Path) -> Vec<PathBuf> {
    let parts: Vec<_> = file.strip_prefix("/").unwrap_or(file).iter().collect();
    let under =
        |folder: &PathBuf, skipped: usize| folder.join(PathBuf::from_iter(&parts[skipped..]));
    let in_folder = sources
        .folder
        .iter()
        .flat_map(|folder| (0..parts.len()).map(move |skipped| under(folder, skipped)));
    in_folder
        .chain(sources.symfs.iter().map(|root| under(root, 0)))
        .chain([file.to_owned()])
        .collect()
}
