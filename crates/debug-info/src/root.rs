//! Paths in another root folder, such as a container's `/proc/PID/root`.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

/// The kernel's limit on the links in one path.
const MAX_LINKS: usize = 40;

/// Splits `/proc/PID/root/PATH` into that root and `PATH`.
pub fn split_process_root(path: &Path) -> Option<(PathBuf, &Path)> {
    let mut parts = path.strip_prefix("/proc").ok()?.components();
    let (process, root) = (parts.next()?, parts.next()?);
    (root.as_os_str() == "root")
        .then(|| (Path::new("/proc").join(process).join(root), parts.as_path()))
}

/// Like [`Path::canonicalize`], but a path in a process's root stays there. To `readlink`, that root
/// is `/`, and to the kernel an absolute link in it leads back to the caller's own files.
pub fn canonicalize(path: &Path) -> io::Result<PathBuf> {
    match split_process_root(path) {
        Some((root, inside)) => resolve(&root, inside),
        // The link of /proc/PID/exe leads to its file even if no path here does any more.
        None if path.starts_with("/proc") && path.is_file() => {
            let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
            let plain = path.canonicalize().ok().filter(|plain| identity(plain) == identity(path));
            Ok(plain.unwrap_or_else(|| path.to_owned()))
        }
        None => path.canonicalize(),
    }
}

/// Follows the links in `inside` as a process whose root is `root` would.
pub fn resolve(root: &Path, inside: &Path) -> io::Result<PathBuf> {
    let (mut done, mut rest, mut links) = (root.to_owned(), inside.to_owned(), 0);
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { return Ok(done) };
        let mut next = parts.as_path().to_owned();
        match part {
            Component::RootDir => done = root.to_owned(),
            Component::ParentDir if done != root => _ = done.pop(),
            Component::Normal(name) if done.join(name).symlink_metadata()?.is_symlink() => {
                links += 1;
                if links > MAX_LINKS {
                    return Err(io::Error::other("too many levels of symbolic links"));
                }
                next = done.join(name).read_link()?.join(next);
            }
            Component::Normal(name) => done.push(name),
            _ => {}
        }
        rest = next;
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_leads_out_of_the_root() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        std::fs::create_dir_all(root.join("usr/lib")).unwrap();
        std::fs::write(root.join("usr/lib/libc.so.6"), "").unwrap();
        symlink("/usr/lib", root.join("lib")).unwrap();
        symlink("../../../../lib/libc.so.6", root.join("usr/lib/libc.so")).unwrap();
        symlink("loop", root.join("loop")).unwrap();
        assert_eq!(resolve(root, "lib/libc.so".as_ref()).unwrap(), root.join("usr/lib/libc.so.6"));
        assert!(resolve(root, "loop".as_ref()).is_err());
    }
}
