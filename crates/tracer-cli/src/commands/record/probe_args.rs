//! The flags that define probes for the length of one recording.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use trace_record::Probes;
use trace_record::probing::ProbeTarget;

use crate::exit::UsageError;
use crate::workload::find_executable;

/// The flags that define probes for the length of one recording.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct ProbeArgs {
    /// Define this probe on the command's program, record it and remove it, as in 'main:35 crc'
    #[arg(long = "probe", value_name = "PROBE", help_heading = "Probes")]
    probes: Vec<String>,

    /// The same for the kernel. Without a value, it makes every --probe a kernel probe
    #[arg(long = "kprobe", value_name = "PROBE", num_args = 0..=1, default_missing_value = "", help_heading = "Probes")]
    kprobes: Vec<String>,

    /// The program or library that --probe is in, if it is not the command's
    #[arg(
        short = 'x',
        long = "exec",
        value_name = "FILE",
        requires = "probes",
        help_heading = "Probes"
    )]
    program: Option<PathBuf>,

    /// The running kernel with its debug information, for --kprobe
    #[arg(long, value_name = "FILE", help_heading = "Probes")]
    pub vmlinux: Option<PathBuf>,

    /// A copy of the root folder in which to find separate debug files
    #[arg(long, value_name = "DIR", help_heading = "Probes")]
    symfs: Option<PathBuf>,
}

impl ProbeArgs {
    /// `command` is the one to be recorded, and may be empty.
    pub fn probes(&self, command: &[OsString]) -> Result<Probes> {
        let mut requests = Vec::new();
        let kernel = || ProbeTarget::Kernel { vmlinux: self.vmlinux.clone() };
        let all_in_kernel = self.kprobes.iter().any(String::is_empty);
        match (&self.program, command.first()) {
            _ if self.probes.is_empty() && all_in_kernel => {
                return Err(UsageError::new(
                    "--kprobe has no probe\n  give one, as in --kprobe 'vfs_read count'",
                )
                .into());
            }
            _ if self.probes.is_empty() => {}
            (Some(_), _) if all_in_kernel => {
                return Err(UsageError::new("-x and a bare --kprobe both say where --probe is\n  give the kernel's probes as --kprobe PROBE").into());
            }
            _ if all_in_kernel => requests.push((kernel(), self.probes.clone())),
            (Some(program), _) => {
                requests.push((ProbeTarget::Program(program.clone()), self.probes.clone()))
            }
            (None, Some(name)) => {
                requests.push((ProbeTarget::Program(find_executable(name)?), self.probes.clone()))
            }
            (None, None) => {
                return Err(UsageError::new("--probe has no program\n  give a command or -x FILE; for the kernel, write --kprobe PROBE").into());
            }
        }
        let kprobes: Vec<_> =
            self.kprobes.iter().filter(|spec| !spec.is_empty()).cloned().collect();
        requests.extend((!kprobes.is_empty()).then(|| (kernel(), kprobes)));
        let mut probes = Probes::default();
        (probes.specs, probes.symfs) = (requests, self.symfs.clone());
        Ok(probes)
    }
}
