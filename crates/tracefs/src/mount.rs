//! Finding the tracefs mount and its instances.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, eaccess, geteuid};

use crate::{Error, Instance, Result, control_file};

const USUAL_PLACES: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];

/// A mounted tracefs.
#[derive(Debug, Clone)]
pub struct Tracefs {
    root: PathBuf,
    run_dir: PathBuf,
}

impl Tracefs {
    /// Finds the mount, and checks that this user can read it. It mounts nothing.
    pub fn locate() -> Result<Self> {
        let listed = std::iter::once_with(|| {
            mount_points(&fs::read_to_string("/proc/mounts").unwrap_or_default())
        });
        let [usual, older] = USUAL_PLACES.map(PathBuf::from);
        for root in [usual].into_iter().chain(listed.flatten()).chain([older]) {
            match fs::File::open(root.join("tracing_on")) {
                Ok(_) => return Ok(Self::at(root, default_run_dir())),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    return Err(Error::NotPermitted { path: root });
                }
                Err(_) => {}
            }
        }
        match fs::read_to_string("/proc/filesystems") {
            Ok(known) if !known.contains("tracefs") => {
                Err(Error::Unsupported { what: "tracefs".into(), config: "CONFIG_FTRACE" })
            }
            _ => Err(Error::NotMounted),
        }
    }

    /// The tracefs at `root`, with its journals kept in `run_dir`.
    pub fn at(root: impl Into<PathBuf>, run_dir: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), run_dir: run_dir.into() }
    }

    /// The mount point.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn run_dir(&self) -> &Path {
        &self.run_dir
    }

    /// Fails unless this user can change the settings as well as read them.
    pub fn check_writable(&self) -> Result<()> {
        eaccess(&self.root.join("tracing_on"), AccessFlags::W_OK)
            .map_err(|errno| Error::io("write to", &self.root, errno.into()))
    }

    /// The top-level buffer.
    pub fn top(&self) -> Instance {
        Instance::new(self.root.clone(), None)
    }

    /// The existing instance called `name`.
    pub fn instance(&self, name: &str) -> Result<Instance> {
        let instance = self.instance_to_be(name)?;
        if instance.exists() {
            return Ok(instance);
        }
        let known = self.instances()?;
        let names = known.iter().filter_map(Instance::name);
        Err(Error::unknown("instance", name, names, "`tcmd list -B` lists them"))
    }

    /// The instance called `name`, whether or not it exists.
    pub(crate) fn instance_to_be(&self, name: &str) -> Result<Instance> {
        if matches!(name, "" | "." | "..") || name.contains(['/', '\0', '\n']) {
            return Err(Error::invalid(
                format!("`{name}` cannot be an instance's name"),
                "give one word, without a slash",
            ));
        }
        Ok(Instance::new(self.root.join("instances").join(name), Some(name.into())))
    }

    /// Every instance but the top one.
    pub fn instances(&self) -> Result<Vec<Instance>> {
        let parent = self.root.join("instances");
        if !parent.is_dir() {
            return Ok(Vec::new());
        }
        let names = control_file::folders(&parent)?;
        Ok(names.into_iter().map(|name| Instance::new(parent.join(&name), Some(name))).collect())
    }
}

/// Where journals go. A member of the tracing group cannot write to `/run`.
pub(crate) fn default_run_dir() -> PathBuf {
    match std::env::var_os("XDG_RUNTIME_DIR") {
        Some(dir) if !geteuid().is_root() => Path::new(&dir).join("tcmd"),
        _ => "/run/tcmd".into(),
    }
}

fn mount_points(mounts: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for line in mounts.lines() {
        let mut words = line.split(' ').skip(1);
        let place = PathBuf::from(words.next().unwrap_or_default().replace("\\040", " "));
        match words.next() {
            Some("tracefs") => found.insert(0, place),
            Some("debugfs") => found.push(place.join("tracing")),
            _ => {}
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tracefs_mounts_come_before_debugfs() {
        let mounts =
            "none /d debugfs rw 0 0\nproc /proc proc rw 0 0\nnone /my\\040t tracefs rw 0 0";
        assert_eq!(mount_points(mounts), [Path::new("/my t"), Path::new("/d/tracing")]);
    }

    #[test]
    fn an_instance_name_cannot_leave_its_folder() {
        let tracefs = Tracefs::at("/nowhere", "/nowhere");
        for name in ["", "..", "../x", "a/b"] {
            assert!(matches!(tracefs.instance(name), Err(Error::Invalid { .. })), "{name}");
        }
    }
}
