//! The symbol lists that just-in-time compilers leave in `/tmp/perf-PID.map`.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

const PREFIX: &str = "/tmp/perf-";

pub(super) fn is_anonymous(path: &str) -> bool {
    ["//anon", "/dev/zero", "/anon_hugepage", "[heap]", "[stack", "[anon:"]
        .iter()
        .any(|name| path.starts_with(name))
}

pub(super) fn map_path(pid: i32) -> String {
    format!("{PREFIX}{pid}.map")
}

pub(super) fn is_map(path: &str) -> bool {
    path.starts_with(PREFIX) && path.ends_with(".map")
}

/// Named address ranges.
#[derive(Default)]
pub(super) struct GeneratedCode(BTreeMap<u64, (u64, Rc<str>)>);

impl GeneratedCode {
    /// Reads lines of `START SIZE NAME`. Most processes have no such file.
    pub(super) fn read(path: &Path) -> Self {
        let mut code = Self::default();
        let bytes = path.is_file().then(|| std::fs::read(path).ok()).flatten().unwrap_or_default();
        for line in String::from_utf8_lossy(&bytes).lines() {
            let mut words = line.splitn(3, ' ');
            let mut hex = || u64::from_str_radix(words.next()?.trim_start_matches("0x"), 16).ok();
            if let (Some(start), Some(size), Some(name)) = (hex(), hex(), words.next()) {
                code.insert(start, size, name.into());
            }
        }
        code
    }

    pub(super) fn insert(&mut self, start: u64, size: u64, name: Rc<str>) {
        self.0.insert(start, (size, name));
    }

    /// The name, and the distance from its start.
    pub(super) fn find(&self, address: u64) -> Option<(Rc<str>, u64)> {
        let (start, (size, name)) = self.0.range(..=address).next_back()?;
        (address - start < *size).then(|| (name.clone(), address - start))
    }
}
