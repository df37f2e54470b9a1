//! Finds the file that a command names, so that a typing error costs no recording.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use crate::{Error, Result};

const PATH_IF_UNSET: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The file that a shell would run for `name`.
pub fn find_executable(name: &OsStr) -> Result<PathBuf> {
    let path = if name.as_bytes().contains(&b'/') { check(name.as_ref())? } else { search(name)? };
    if let Some(interpreter) = interpreter_of(&path).filter(|found| !is_executable(found)) {
        return Err(Error::Command(format!(
            "cannot run {}: its interpreter {interpreter:?} was not found\n  correct its #! line",
            path.display()
        )));
    }
    Ok(path)
}

fn check(path: &Path) -> Result<PathBuf> {
    let shown = path.display();
    match path.metadata() {
        Ok(_) if is_executable(path) => Ok(path.to_owned()),
        Ok(found) if found.is_dir() => {
            Err(Error::Command(format!("cannot run {shown}: it is a folder")))
        }
        Ok(_) => Err(Error::Command(format!(
            "cannot run {shown}: it is not executable\n  allow it with `chmod +x`"
        ))),
        Err(error) => {
            Err(Error::Command(format!("cannot run {shown}: {error}\n  check the command's path")))
        }
    }
}

fn search(name: &OsStr) -> Result<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_else(|| PATH_IF_UNSET.into());
    let mut candidates =
        std::env::split_paths(&folders).map(|folder| Path::new(".").join(folder).join(name));
    let shown = name.display();
    match candidates.find(|path| is_executable(path)) {
        Some(path) => Ok(path),
        None if is_executable(name.as_ref()) => Err(Error::Command(format!(
            "command not found: {shown}\n  for the one in this folder, write ./{shown}"
        ))),
        None => Err(Error::Command(format!(
            "command not found: {shown}\n  check its spelling, or give its path"
        ))),
    }
}

/// Refuses a program for another processor, which `exec` would hand to the shell as a script.
pub(super) fn check_machine(program: &Path) -> Result<()> {
    let emulators = Path::new("/proc/sys/fs/binfmt_misc").read_dir().map_or(0, Iterator::count);
    match (machine_of(program), machine_of("/proc/self/exe".as_ref())) {
        // That folder has two files of its own.
        (Some(theirs), Some(ours)) if theirs != ours && emulators <= 2 => {
            Err(Error::Command(format!(
                "cannot run {}: it is built for another processor\n  `file` says for which",
                program.display()
            )))
        }
        _ => Ok(()),
    }
}

/// An ELF file's machine, with a 64-bit one standing for its 32-bit kin.
fn machine_of(program: &Path) -> Option<u16> {
    let mut head = [0; 20];
    File::open(program).ok()?.read_exact(&mut head).ok()?;
    let machine = head.starts_with(b"\x7fELF").then(|| u16::from_ne_bytes([head[18], head[19]]))?;
    Some(match machine {
        libc::EM_386 => libc::EM_X86_64,
        libc::EM_ARM => libc::EM_AARCH64,
        libc::EM_PPC => libc::EM_PPC64,
        other => other,
    })
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}

fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut head = Vec::new();
    File::open(script).ok()?.take(256).read_to_end(&mut head).ok()?;
    let line = head.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
    let word = line.split(|byte| matches!(byte, b' ' | b'\t')).find(|word| !word.is_empty())?;
    Some(OsStr::from_bytes(word).into())
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn each_reason_not_to_run_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let script = folder.path().join("script");
        let reason = |path: &Path| find_executable(path.as_os_str()).unwrap_err().to_string();
        assert!(reason("no-such-command".as_ref()).contains("not found: no-such-command"));
        assert!(reason(folder.path()).contains("folder"));
        fs::write(&script, "#!/bin/sh\r\n").unwrap();
        assert!(reason(&script).contains("not executable"));
        fs::set_permissions(&script, Permissions::from_mode(0o755)).unwrap();
        assert!(reason(&script).contains(r#""/bin/sh\r""#));
    }
}
