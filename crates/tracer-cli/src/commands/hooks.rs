//! Runs a Python script on a profile or a trace, for `perf script -s` and `report --script`.

#[cfg(feature = "script")]
pub mod python;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::exit::UsageError;

const ONLY_PYTHON: &str =
    "tcmd runs only Python scripts\n  `--gen-script python` writes one to start from";
const NOT_BUILT: &str = "this build of tcmd runs no scripts\n  run it on the PC, or build with the cargo feature `script`";

pub enum Job {
    Run { path: PathBuf, arguments: Vec<OsString> },
    WriteStarter,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Scripts")]
pub struct ScriptArgs {
    /// Give the events to this Python script, as `perf script -s` does
    #[arg(long, value_name = "FILE", conflicts_with_all = ["format", "summary", "profile", "wakeups"])]
    script: Option<PathBuf>,
    /// Write perf-script.py, with a handler for each event
    #[arg(long, value_name = "python", conflicts_with_all = ["script", "format", "summary", "profile", "wakeups"])]
    gen_script: Option<String>,
    /// The script's arguments
    #[arg(last = true, value_name = "ARG")]
    script_arguments: Vec<OsString>,
}

impl ScriptArgs {
    /// Without a script, what follows `--` names traces.
    pub fn take_files(&mut self) -> Vec<PathBuf> {
        let count = if self.script.is_some() { 0 } else { self.script_arguments.len() };
        self.script_arguments.drain(..count).map(PathBuf::from).collect()
    }

    pub fn job(&self) -> anyhow::Result<Option<Job>> {
        Job::of(self.script.as_deref(), self.gen_script.as_deref(), &self.script_arguments)
    }
}

impl Job {
    pub fn of(
        script: Option<&Path>,
        starter: Option<&str>,
        arguments: &[OsString],
    ) -> anyhow::Result<Option<Self>> {
        Ok(match (script, starter) {
            (Some(_), _) | (_, Some(_)) if !cfg!(feature = "script") => {
                return Err(UsageError::new(NOT_BUILT).into());
            }
            (Some(script), _) => {
                Some(Self::Run { path: find(script)?, arguments: arguments.into() })
            }
            (None, Some(language)) if is_python(language) => Some(Self::WriteStarter),
            (None, Some(_)) => return Err(UsageError::new(ONLY_PYTHON).into()),
            (None, None) => None,
        })
    }
}

fn is_python(language: &str) -> bool {
    ["python", "py"].iter().any(|name| name.eq_ignore_ascii_case(language))
}

/// As in perf, the name may start with its language, and may be that of a packaged script.
fn find(name: &Path) -> anyhow::Result<PathBuf> {
    let with_language =
        name.to_str().and_then(|name| name.split_once(':')).filter(|_| !name.exists());
    let (language, name) = match with_language {
        Some((language, rest)) => (Some(language), Path::new(rest)),
        None => (None, name),
    };
    let is_perl = name.extension().is_some_and(|extension| extension == "pl");
    if name == "lang" || language.map_or(is_perl, |language| !is_python(language)) {
        return Err(UsageError::new(ONLY_PYTHON).into());
    }
    let packaged = std::env::var_os("PERF_EXEC_PATH")
        .map(|folder| Path::new(&folder).join("scripts/python").join(name));
    let mut places = [name.to_owned()].into_iter().chain(packaged);
    places.find(|path| path.exists() && !path.is_dir()).ok_or_else(|| {
        anyhow::anyhow!(
            "there is no script {}\n  give its path; Debian keeps perf's in /usr/lib/perf-core/scripts/python",
            name.display()
        )
    })
}
