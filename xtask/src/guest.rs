//! A throwaway QEMU guest whose kernel has every tracer.

mod arm_root;
mod kernel;
mod qemu;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::arch::Arch;
use crate::build;

pub use arm_root::arm_root;
pub use kernel::kernel_folder;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value = "x86_64")]
    arch: Arch,
    /// The cargo profile to build tcmd with
    #[arg(long, default_value = "dev")]
    profile: String,
    #[arg(long, default_value_t = 2)]
    cpus: u32,
    /// In seconds
    #[arg(long, default_value_t = 300)]
    timeout: u64,
    /// More kernel arguments
    #[arg(long, default_value = "")]
    append: String,
    /// A bash script
    script: String,
}

pub fn run(args: &Args) -> Result<u8> {
    let mut guest = Guest::new(args.arch, &std::env::current_dir()?);
    guest.programs.push(build::tcmd(args.arch, &args.profile)?);
    guest.cpus = args.cpus;
    guest.timeout = Duration::from_secs(args.timeout);
    guest.append.clone_from(&args.append);
    guest.status_of(&args.script)
}

/// A guest's shape. Each script gets a boot of its own.
///
/// The x86-64 guest sees the host's files, read-only; the ARM guest has busybox, bash and
/// trace-cmd. `/tmp` is guest memory, `/mnt` an empty ext4 disk, `$MODULES` holds the test modules
/// and, on x86-64, `$VMLINUX` is the kernel with its DWARF.
#[derive(Clone)]
pub struct Guest {
    pub arch: Arch,
    /// The host's folder in which scripts start, and the only one that they can write to.
    pub folder: PathBuf,
    /// The host's programs to copy into the guest's memory, onto its `PATH`.
    pub programs: Vec<PathBuf>,
    pub cpus: u32,
    pub memory_mib: u32,
    pub disk_mib: u32,
    pub timeout: Duration,
    /// More kernel arguments.
    pub append: String,
    /// Without it the CPU is emulated. `GUEST_ACCEL=kvm` sets it, for x86-64.
    pub kvm: bool,
}

impl Guest {
    pub fn new(arch: Arch, folder: &Path) -> Self {
        let wants_kvm = std::env::var_os("GUEST_ACCEL").is_some_and(|name| name == "kvm");
        Self {
            arch,
            folder: folder.to_owned(),
            programs: Vec::new(),
            cpus: 2,
            memory_mib: 2048,
            disk_mib: 2048,
            timeout: Duration::from_secs(600),
            append: String::new(),
            kvm: wants_kvm && arch == Arch::X86_64,
        }
    }

    /// Runs a bash script, passing its output on, and gives its exit status. A guest that dies,
    /// times out or has a kernel oops is an error.
    pub fn status_of(&self, script: &str) -> Result<u8> {
        self.status_into(script, &mut std::io::stdout())
    }

    /// Like `status_of`, writing the script's stdout and stderr to `output`.
    pub fn status_into(&self, script: &str, output: &mut dyn Write) -> Result<u8> {
        qemu::boot(self, script, output)
    }

    /// Runs a bash script, passing its output on, and fails if it does.
    pub fn run(&self, script: &str) -> Result<()> {
        let status = self.status_of(script)?;
        ensure!(status == 0, "the guest's script ended with status {status}");
        Ok(())
    }

    /// Like `run`, giving the script's stdout and stderr as one text.
    pub fn read(&self, script: &str) -> Result<String> {
        let mut output = Vec::new();
        let status = self.status_into(script, &mut output);
        let output = String::from_utf8_lossy(&output).into_owned();
        let status = status.inspect_err(|_| eprint!("{output}"))?;
        ensure!(status == 0, "the guest's script ended with status {status}:\n{output}");
        Ok(output)
    }
}
