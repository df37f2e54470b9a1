//! The Python process, and the pipe to it. The script keeps tcmd's stdin, stdout and stderr.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, BufWriter, ErrorKind, PipeWriter, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use serde::Serialize;

use crate::message::Message;

const BOOT: &str = include_str!("../python/boot.py");

macro_rules! modules {
    ($($folder:literal: $($name:literal),*;)*) => {
        [$($(($name, include_str!(concat!("../python/", $folder, $name, ".py"))),)*)*]
    };
}

const MODULES: &[(&str, &str)] = &modules! {
    "": "tcmd_hooks", "tcmd_machine", "tcmd_memory", "tcmd_runner", "tcmd_samples", "tcmd_tables",
        "tcmd_threads";
    "modules/": "Core", "EventClass", "Util", "perf_trace_context";
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start python3, which runs the script\n  put Python 3.7 or later on the PATH")]
    Start(#[source] io::Error),
    #[error("cannot pass the events to the script")]
    Pipe(#[from] io::Error),
}

pub struct Script {
    pub path: PathBuf,
    pub arguments: Vec<OsString>,
    /// Once it is set, the script gets `trace_end` in place of the remaining events.
    pub stop: Arc<AtomicBool>,
}

pub(crate) struct Runner<'a> {
    pipe: BufWriter<PipeWriter>,
    stop: &'a AtomicBool,
}

impl Script {
    /// Runs the script on the messages that `feed` sends.
    pub(crate) fn run(
        &self,
        feed: impl FnOnce(&mut Runner<'_>) -> io::Result<()>,
    ) -> Result<ExitStatus, Error> {
        let (reader, writer) = io::pipe()?;
        fcntl(&reader, FcntlArg::F_SETFD(FdFlag::empty())).map_err(io::Error::from)?;
        let mut python = Command::new("python3");
        python.args(["-c", BOOT, &reader.as_raw_fd().to_string()]);
        python.arg(&self.path).args(&self.arguments);
        // Scripts look for perf's modules under it, and fail if it is not set.
        if std::env::var_os("PERF_EXEC_PATH").is_none() {
            python.env("PERF_EXEC_PATH", "/dev/null");
        }
        let mut python = python.spawn().map_err(Error::Start)?;
        drop(reader);
        let fed = Runner { pipe: BufWriter::new(writer), stop: &self.stop }.feed(feed);
        let status = python.wait()?;
        match fed {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(status),
        }
    }
}

impl Runner<'_> {
    fn feed(mut self, feed: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        self.write(&BTreeMap::from_iter(MODULES.iter().copied()))?;
        self.flush()?;
        let was_stopped = match feed(&mut self) {
            Err(error) if error.kind() == ErrorKind::Interrupted => true,
            fed => fed.map(|()| false)?,
        };
        self.write(&Message::End(was_stopped))?;
        self.flush()
    }

    pub(crate) fn check_stop(&self) -> io::Result<()> {
        if self.stop.load(Ordering::Relaxed) { Err(ErrorKind::Interrupted.into()) } else { Ok(()) }
    }

    pub(crate) fn send(&mut self, message: &Message<'_>) -> io::Result<()> {
        self.check_stop()?;
        self.write(message)
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.pipe.flush()
    }

    fn write(&mut self, value: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.pipe, value)?;
        self.pipe.write_all(b"\n")
    }
}
