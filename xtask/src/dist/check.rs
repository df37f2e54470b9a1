//! Tries what a release ships, away from the checkout.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::arch::Arch;
use crate::guest::Guest;
use crate::paths;
use crate::process::{Run, cargo};

const RECORD_AND_REPORT: &str = r#"
cd /mnt
tcmd record -e sched_switch -- sh -c 'echo installed >/sys/kernel/tracing/trace_marker'
tcmd report | grep 'tracing_mark_write: installed'
"#;

const PACKAGED_FILES: &[&str] = &[
    "man/man1/tcmd-record.1.gz",
    "man/man1/tcmd-watch.1.gz",
    "bash-completion/completions/tcmd",
    "zsh/vendor-completions/_tcmd",
    "fish/vendor_completions.d/tcmd.fish",
];

pub fn debian_package(arch: Arch, package: &Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    // The guests' own roots are read-only, and the ARM one has no dpkg.
    let root = folder.path().join("root");
    Command::new("dpkg-deb").arg("--extract").arg(package).arg(&root).run()?;
    for file in PACKAGED_FILES {
        anyhow::ensure!(root.join("usr/share").join(file).exists(), "the package lacks {file}");
    }
    anyhow::ensure!(root.join(super::UNIT).exists(), "the package lacks {}", super::UNIT);
    let mut install = "cp -r root /tmp/root";
    if arch == Arch::X86_64 {
        paths::copy(package, &folder.path().join("tcmd.deb"))?;
        install = "mkdir /tmp/root; dpkg --root=/tmp/root --log=/dev/null --install tcmd.deb";
    }
    let script = format!("set -e\n{install}\nPATH=/tmp/root/usr/bin:$PATH{RECORD_AND_REPORT}");
    Guest::new(arch, folder.path()).run(&script)
}

/// Installs the last commit, not the working tree.
pub fn git_install() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let url = format!("file://{}", paths::checkout().display());
    let mut install = cargo("install");
    install.args(["--locked", "--git", &url, "tracer-cli", "--root"]).arg(folder.path());
    install.arg("--target-dir").arg(paths::target().join("git-install")).run()?;
    Guest::new(Arch::X86_64, folder.path())
        .run(&format!("set -e\nPATH=$PWD/bin:$PATH{RECORD_AND_REPORT}"))
}

pub fn libraries() -> Result<()> {
    let mut package = cargo("package");
    package.arg("--allow-dirty");
    for folder in paths::entries(&paths::checkout().join("crates"))? {
        if folder.join("src/lib.rs").exists() {
            package.arg("--package").args(folder.file_name());
        }
    }
    package.run()
}
