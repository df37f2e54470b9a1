//! The snapshots in `tests/release`: one line for each thing that a release has promised.

use std::collections::BTreeSet;
use std::fs;

/// Fails the test unless `present` has the lines of the snapshot. With `TCMD_PIN` set, the snapshot
/// gains the lines that are new.
#[track_caller]
pub fn assert_kept(snapshot: &str, present: impl IntoIterator<Item = String>) {
    let path = crate::repository().join("tests/release").join(snapshot);
    let text = fs::read_to_string(&path).expect("the snapshot");
    let promised: BTreeSet<String> = text.lines().map(str::to_owned).collect();
    let present = BTreeSet::from_iter(present);
    if std::env::var_os("TCMD_PIN").is_some() {
        let all: String = promised.union(&present).map(|line| format!("{line}\n")).collect();
        fs::write(&path, all).expect("a writable snapshot");
    } else {
        let new = Vec::from_iter(present.difference(&promised).map(String::as_str)).join("\n");
        assert!(new.is_empty(), "{snapshot} lacks these; `cargo xtask pin` promises them:\n{new}");
    }
    let gone: Vec<_> = promised.difference(&present).map(String::as_str).collect();
    assert!(gone.is_empty(), "{snapshot} promises what is gone or changed:\n{}", gone.join("\n"));
}
