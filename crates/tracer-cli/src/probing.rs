//! Defines, records and removes probes.

pub mod install;
pub mod locate;
pub mod registry;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tracefs::{Journal, Tracefs};
use uprobe_builder::{Options, Spec};

use self::install::{Clash, Installer};
pub use self::locate::running_symbols;
use self::locate::{Locator, Use};
pub use self::registry::{check_unchanged, notes};
use crate::exit::UsageError;
pub use crate::workload::find_executable as find_program;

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
    vmlinux: Option<PathBuf>,

    /// A copy of the root folder in which to find separate debug files
    #[arg(long, value_name = "DIR", help_heading = "Probes")]
    symfs: Option<PathBuf>,
}

impl ProbeArgs {
    pub fn is_empty(&self) -> bool {
        self.probes.is_empty() && self.kprobes.is_empty()
    }

    /// Defines all the probes or none. `command` is the one to be recorded, and may be empty.
    pub fn define(&self, command: &[OsString]) -> Result<TemporaryProbes> {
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
                requests.push((ProbeTarget::Program(find_program(name)?), self.probes.clone()))
            }
            (None, None) => {
                return Err(UsageError::new("--probe has no program\n  give a command or -x FILE; for the kernel, write --kprobe PROBE").into());
            }
        }
        let kprobes: Vec<_> =
            self.kprobes.iter().filter(|spec| !spec.is_empty()).cloned().collect();
        requests.extend((!kprobes.is_empty()).then(|| (kernel(), kprobes)));
        TemporaryProbes::define_all(&requests, self.symfs.clone(), &Options::default())
    }
}

/// What a probe is in.
#[derive(Clone, Debug)]
pub enum ProbeTarget {
    Program(PathBuf),
    Kernel { vmlinux: Option<PathBuf> },
}

/// Probes that are removed on drop. Their events must be disabled by then.
#[derive(Debug, Default)]
pub struct TemporaryProbes {
    /// Each event as `group:name`, with the number of its spec.
    events: Vec<(usize, String)>,
    journal: Option<Journal>,
}

impl TemporaryProbes {
    /// Defines `specs`. A function whose return is also probed is probed only where it has one.
    pub fn define(target: &ProbeTarget, specs: &[String]) -> Result<Self> {
        let mut options = Options::default();
        options.no_inlines = specs.iter().any(|spec| specs.contains(&format!("{spec}%return")));
        Self::define_all(&[(target.clone(), specs.to_vec())], None, &options)
    }

    fn define_all(
        requests: &[(ProbeTarget, Vec<String>)],
        symfs: Option<PathBuf>,
        options: &Options,
    ) -> Result<Self> {
        if requests.is_empty() {
            return Ok(Self::default());
        }
        let parsed: Vec<_> =
            requests.iter().map(|(_, specs)| parse_specs(specs)).collect::<Result<_>>()?;
        let (tracefs, locator) = (Tracefs::locate()?, Locator::new(symfs, Use::Live));
        let mut installer = Installer::new(&tracefs, Clash::RenameTemporary)?;
        let (mut events, mut earlier_specs) = (Vec::new(), 0);
        for ((target, _), specs) in requests.iter().zip(parsed) {
            let target = match target {
                ProbeTarget::Program(path) => locator.program(path)?,
                ProbeTarget::Kernel { vmlinux } => locator.kernel(vmlinux.as_deref())?,
            };
            for mut event in resolve(&target, &specs, options, Use::Live, false)? {
                installer.install(&target, &mut event)?;
                events
                    .push((earlier_specs + event.spec, format!("{}:{}", event.group, event.name)));
            }
            earlier_specs += specs.len();
        }
        Ok(Self { events, journal: Some(installer.into_journal()) })
    }

    /// Every event, as `group:name`.
    pub fn events(&self) -> Vec<String> {
        self.events.iter().map(|(_, event)| event.clone()).collect()
    }

    /// The events of one spec. Overloads and globs give several.
    pub fn events_of(&self, spec_index: usize) -> Vec<String> {
        self.events
            .iter()
            .filter(|(spec, _)| *spec == spec_index)
            .map(|(_, event)| event.clone())
            .collect()
    }

    /// Leaves the probes defined.
    pub fn keep(mut self) {
        if let Some(Err(error)) = self.journal.take().map(Journal::keep) {
            warn!("{error}");
        }
    }
}

impl Drop for TemporaryProbes {
    fn drop(&mut self) {
        let Some(journal) = self.journal.take() else { return };
        if let Err(error) = journal.undo() {
            warn!("a probe could not be removed: {error}");
        }
        registry::prune();
    }
}

pub fn parse_specs(texts: &[String]) -> Result<Vec<Spec>> {
    texts.iter().map(|text| parse(text)).collect()
}

/// Parses any of the probe syntaxes; a mistake in one is wrong usage.
pub fn parse<T: std::str::FromStr<Err = uprobe_builder::Error>>(text: &str) -> Result<T> {
    text.parse().map_err(|error: uprobe_builder::Error| UsageError::new(error.to_string()).into())
}

/// Resolves `specs`, and warns of what their events will miss.
pub fn resolve(
    target: &uprobe_builder::Target,
    specs: &[Spec],
    options: &Options,
    purpose: Use,
    quiet: bool,
) -> Result<Vec<uprobe_builder::Event>> {
    let resolution = target.resolve(specs, options).or_else(|error| {
        // A vmlinux does not hold the functions of loaded modules.
        let may_be_in_module = purpose == Use::Live
            && target.is_vmlinux()
            && matches!(error, uprobe_builder::Error::NotFound { .. });
        let symbols = may_be_in_module.then(locate::running_symbols).and_then(Result::ok);
        symbols
            .and_then(|symbols| {
                uprobe_builder::Target::kernel_symbols(symbols, None).resolve(specs, options).ok()
            })
            .ok_or(error)
    })?;
    for warning in resolution.warnings.iter().filter(|_| !quiet) {
        warn!("{warning}");
    }
    Ok(resolution.events)
}

/// Whether `program` has a function that `function` names, even one that cannot be probed.
pub fn has_function(program: &Path, function: &str) -> bool {
    let (Ok(target), Ok(spec)) =
        (Locator::new(None, Use::Offline).program(program), function.parse())
    else {
        return false;
    };
    !matches!(
        target.resolve(&[spec], &Options::default()),
        Err(uprobe_builder::Error::NotFound { .. })
    )
}
