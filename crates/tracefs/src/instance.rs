//! One ring buffer and its settings.

use std::fmt;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::control_file::{self, ControlFile};
use crate::{Error, Result};

/// A ring buffer with its settings. The top level is an instance too.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Instance {
    path: PathBuf,
    name: Option<String>,
}

impl Instance {
    pub(crate) fn new(path: PathBuf, name: Option<String>) -> Self {
        Self { path, name }
    }

    /// The instance's name; the top one has none.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The instance's folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the instance is still there.
    pub fn exists(&self) -> bool {
        self.path.is_dir()
    }

    /// Whether this kernel has `file`, which is how its features are detected.
    pub fn has(&self, file: &str) -> bool {
        self.path.join(file).exists()
    }

    /// The text of `file`.
    pub fn read(&self, file: &str) -> Result<String> {
        control_file::read(&self.path.join(file))
    }

    /// The bytes of `file`.
    pub fn read_bytes(&self, file: &str) -> Result<Vec<u8>> {
        control_file::read_bytes(&self.path.join(file))
    }

    /// The lines of the list in `file`, without comments. A file that is absent has none.
    pub fn entries(&self, file: &str) -> Result<Vec<String>> {
        match self.read(file) {
            Ok(text) => Ok(control_file::entries(&text).map(String::from).collect()),
            Err(error) if error.errno() == Some(libc::ENOENT) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    /// Opens `file` for reading.
    pub fn open(&self, file: &str) -> Result<File> {
        let path = self.path.join(file);
        File::open(&path).map_err(|error| Error::io("open", &path, error))
    }

    /// Replaces the value in `file`. Nothing is journalled.
    pub fn write(&self, file: &str, value: &str) -> Result<()> {
        ControlFile::replacing(&self.path.join(file))?.send(value)
    }

    /// Adds `value` to the list in `file`. Nothing is journalled.
    pub fn append(&self, file: &str, value: &str) -> Result<()> {
        ControlFile::appending(&self.path.join(file))?.send(value)
    }

    pub(crate) fn value(&self, file: &str) -> Result<String> {
        Ok(self.read(file)?.trim().into())
    }

    fn parse<T: FromStr>(&self, file: &str, text: &str) -> Result<T> {
        text.parse()
            .map_err(|_| Error::Unexpected { path: self.path.join(file), text: text.into() })
    }

    /// The current tracer; `nop` is none.
    pub fn tracer(&self) -> Result<String> {
        self.value("current_tracer")
    }

    /// What the instance is tracing, such as `the function tracer`; `None` if it is idle.
    pub fn activity(&self) -> Result<Option<String>> {
        let tracer = self.tracer()?;
        if tracer != "nop" {
            return Ok(Some(format!("the {tracer} tracer")));
        }
        Ok(match self.enabled_events()?.as_slice() {
            [] => self.has_pipe_reader().then(|| "a reader of trace_pipe".into()),
            [event] => Some(format!("the event {event}")),
            [event, rest @ ..] => Some(format!("{event} and {} more", rest.len())),
        })
    }

    /// Such a reader would take events away from a recording. The kernel allows only one.
    fn has_pipe_reader(&self) -> bool {
        self.open("trace_pipe").is_err_and(|error| error.errno() == Some(libc::EBUSY))
    }

    /// The tracers that this instance can run.
    pub fn tracers(&self) -> Result<Vec<String>> {
        Ok(self.read("available_tracers")?.split_whitespace().map(String::from).collect())
    }

    /// The clock that stamps events.
    pub fn clock(&self) -> Result<String> {
        let text = self.value("trace_clock")?;
        match text.split(['[', ']']).nth(1) {
            Some(clock) => Ok(clock.into()),
            None if !text.contains(' ') => Ok(text),
            None => Err(Error::Unexpected { path: self.path.join("trace_clock"), text }),
        }
    }

    pub(crate) fn clocks(&self) -> Result<Vec<String>> {
        let text = self.read("trace_clock")?;
        Ok(text.split_whitespace().map(|word| word.trim_matches(['[', ']']).into()).collect())
    }

    /// Whether the buffer accepts events.
    pub fn is_on(&self) -> Result<bool> {
        Ok(self.value("tracing_on")? != "0")
    }

    /// Lets events into the buffer, or keeps them out.
    pub fn set_on(&self, on: bool) -> Result<()> {
        self.write("tracing_on", if on { "1" } else { "0" })
    }

    /// Empties the buffer and zeroes its counts.
    pub fn clear(&self) -> Result<()> {
        self.write("trace", "")
    }

    /// Writes a marker into the buffer.
    pub fn mark(&self, text: &str) -> Result<()> {
        self.append("trace_marker", text)
    }

    /// The size of one CPU's buffer once it is in use; the largest, if they differ.
    pub fn buffer_size_kb(&self) -> Result<u64> {
        Ok(self.buffer_sizes()?.into_iter().map(|(_, size)| size).max().unwrap_or(0))
    }

    /// The size files with their values: one for all CPUs, or one for each if they differ.
    pub(crate) fn buffer_sizes(&self) -> Result<Vec<(String, u64)>> {
        let mut files = vec!["buffer_size_kb".to_owned()];
        if self.value(&files[0])? == "X" {
            files =
                self.cpus()?.iter().map(|cpu| format!("per_cpu/cpu{cpu}/buffer_size_kb")).collect();
        }
        let with_size = |file: String| {
            // An unused buffer reads "7 (expanded: 1408)".
            let text = self.value(&file)?;
            let last = text.rsplit(' ').next().unwrap_or_default().trim_end_matches(')');
            let size = self.parse(&file, last)?;
            Ok((file, size))
        };
        files.into_iter().map(with_size).collect()
    }

    /// The size in bytes of a sub-buffer, the unit in which raw data is read.
    pub fn subbuf_size(&self) -> Result<usize> {
        const FILE: &str = "buffer_subbuf_size_kb";
        if !self.has(FILE) {
            return Ok(page_size());
        }
        Ok(self.parse::<usize>(FILE, &self.value(FILE)?)? * 1024)
    }

    /// Every CPU that may ever be online, in order.
    pub fn cpus(&self) -> Result<Vec<u32>> {
        let names = control_file::folders(&self.path.join("per_cpu"))?;
        let mut cpus: Vec<u32> =
            names.iter().filter_map(|name| name.strip_prefix("cpu")?.parse().ok()).collect();
        cpus.sort_unstable();
        Ok(cpus)
    }

    pub(crate) fn create(&self) -> Result<()> {
        fs::create_dir(&self.path).map_err(|error| Error::io("create", &self.path, error))
    }

    /// Deletes the instance and its data. The kernel refuses while any of its files is open.
    pub fn remove(self) -> Result<()> {
        if self.name.is_none() {
            return Err(Error::invalid("the top buffer cannot be deleted", "name an instance"));
        }
        fs::remove_dir(&self.path).map_err(|error| Error::io("remove", &self.path, error))
    }
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "instance {name}"),
            None => f.write_str("the top buffer"),
        }
    }
}

pub(crate) fn page_size() -> usize {
    let size = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE);
    size.ok().flatten().and_then(|size| usize::try_from(size).ok()).unwrap_or(4096)
}
