//! Finds a control group by its path below the root of the hierarchy.

use std::fs::File;
use std::path::Path;

use crate::error::{Error, Result};
use crate::host;

/// The folder of the control group, which the kernel takes in the place of a thread.
pub(super) fn open(name: &str, event: &str) -> Result<File> {
    let refused = |cause, remedy| Error::Refused { event: event.to_owned(), cause, remedy };
    let mounts = host::read("/proc/self/mounts").unwrap_or_default();
    let root = hierarchy(&mounts).ok_or_else(|| {
        let remedy = "no control groups are mounted: `mount -t cgroup2 none /sys/fs/cgroup`";
        refused(nix::Error::ENOENT.into(), remedy.to_owned())
    })?;
    let folder =
        Path::new(root).join(name.strip_prefix(root).unwrap_or(name).trim_start_matches('/'));
    File::open(&folder).map_err(|cause| {
        refused(
            cause,
            format!(
                "there is no control group {}: /proc/PID/cgroup names a process's",
                folder.display()
            ),
        )
    })
}

/// A hierarchy of version 1 that has the controller takes it away from that of version 2.
fn hierarchy(mounts: &str) -> Option<&str> {
    let find = |wanted: fn(&str, &str) -> bool| {
        mounts.lines().find_map(|line| match Vec::from_iter(line.split(' '))[..] {
            [_, folder, kind, options, ..] if wanted(kind, options) => Some(folder),
            _ => None,
        })
    };
    find(|kind, options| kind == "cgroup" && options.split(',').any(|it| it == "perf_event"))
        .or_else(|| find(|kind, _| kind == "cgroup2"))
}
