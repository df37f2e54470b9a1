//! The snapshots in `tests/release`: one line for each thing that a release has promised.

use std::collections::BTreeSet;
use std::fs;

/// Fails the test unless `present` has every line of the snapshot. With `TCMD_PIN` set, the
/// snapshot first gains the lines that are new.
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
        assert!(!promised.is_empty(), "{snapshot} is empty");
    }
    let gone: Vec<_> = promised.difference(&present).map(String::as_str).collect();
    assert!(gone.is_empty(), "{snapshot} promises what is gone or changed:\n{}", gone.join("\n"));
}
