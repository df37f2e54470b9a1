//! Unpacks a small Debian armhf user space for the ARM guest, once.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::paths;
use crate::process::Run;

const PACKAGES: &[&str] = &["busybox-static", "bash", "trace-cmd", "libstdc++6"];
const MOUNT_POINTS: &[&str] = &["proc", "sys", "dev", "tmp", "run", "mnt", "srv", "home", "root"];

pub fn arm_root() -> Result<PathBuf> {
    let root = paths::cache().join("arm-root");
    if root.is_dir() {
        return Ok(root);
    }
    let draft = paths::fresh(root.with_extension("part"))?;
    let state = tempfile::tempdir()?;
    let folders = ["lists/partial", "debs/partial"].map(|name| state.path().join(name));
    for folder in folders.into_iter().chain(MOUNT_POINTS.iter().map(|name| draft.join(name))) {
        fs::create_dir_all(folder)?;
    }
    private_apt(state.path()).arg("update").run()?;
    let download = ["install", "--download-only", "--no-install-recommends"];
    private_apt(state.path()).args(download).args(PACKAGES).run()?;
    for package in paths::entries(&state.path().join("debs"))? {
        if package.extension().is_some_and(|extension| extension == "deb") {
            Command::new("dpkg-deb").arg("-x").arg(package).arg(&draft).run()?;
        }
    }
    fs::rename(draft, &root)?;
    Ok(root)
}

/// An apt with lists of its own, so that the host's architectures stay as they are.
fn private_apt(state: &Path) -> Command {
    let state = state.display();
    let options = [
        "APT::Architecture=armhf".to_owned(),
        "APT::Architectures=armhf".to_owned(),
        "APT::Sandbox::User=root".to_owned(),
        "Debug::NoLocking=true".to_owned(),
        "Dir::State::status=/dev/null".to_owned(),
        format!("Dir::State::Lists={state}/lists"),
        format!("Dir::Cache={state}"),
        format!("Dir::Cache::archives={state}/debs"),
    ];
    let mut command = Command::new("apt-get");
    command.args(["-qq", "-y"]).args(options.iter().flat_map(|option| ["-o", option]));
    command
}
