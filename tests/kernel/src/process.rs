//! Shell scripts that cannot hang a test or outlive it.

use std::fmt::Display;
use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

/// Far longer than any step takes on an emulated CPU.
const PATIENCE: Duration = Duration::from_secs(120);

/// Runs a bash script on the host, in `folder`, with the host's `tcmd` on the `PATH`.
pub fn host_sh(folder: &Path, script: &str) -> Finished {
    Running::start(script, folder).wait()
}

/// Polls until `condition` holds, and fails the test if it never does.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Waits until process `pid` has spent this much more time in its own code.
#[track_caller]
pub fn wait_for_cpu_time(pid: impl Display, more: Duration) {
    const TICK: Duration = Duration::from_millis(10);
    let user_time = || {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).expect("a live process");
        let after_name = stat.rsplit_once(") ").expect("a task's name").1;
        TICK * after_name.split(' ').nth(11).and_then(|ticks| ticks.parse().ok()).expect("utime")
    };
    let end = user_time() + more;
    wait_until(&format!("process {pid} has run for {more:?}"), || user_time() >= end);
}

/// A running script. Its process group is killed on drop.
pub struct Running {
    script: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub(crate) fn start(script: &str, folder: &Path) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().expect("a temporary file"));
        let child = Command::new("bash")
            .args(["-c", script])
            .current_dir(folder)
            .env("T", crate::TRACEFS)
            .stdin(Stdio::null())
            .stdout(stdout.reopen().expect("a temporary file"))
            .stderr(stderr.reopen().expect("a temporary file"))
            .process_group(0)
            .spawn()
            .expect("bash");
        Self { script: script.to_owned(), child, stdout, stderr }
    }

    /// The id of the script's process and of its group.
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    /// Signals the script's process.
    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).expect("a live process");
    }

    /// Signals the whole group, as a terminal does for Ctrl-C.
    pub fn signal_group(&self, signal: Signal) {
        killpg(self.pid(), signal).expect("a live process group");
    }

    /// What it has printed on stdout so far.
    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    /// What it has printed on stderr so far.
    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    /// Whether it has ended.
    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().expect("a child").is_some()
    }

    /// Waits until it has printed `text` on either stream, and fails if it ends first.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        wait_until(&format!("`{}` prints {text:?}", self.script), || {
            let ended = self.has_ended();
            let printed = self.stderr().contains(text) || self.stdout().contains(text);
            assert!(
                printed || !ended,
                "`{}` ended without {text:?}:\n{}",
                self.script,
                self.stderr()
            );
            printed
        });
    }

    /// Waits for its end.
    #[track_caller]
    pub fn wait(mut self) -> Finished {
        wait_until(&format!("`{}` ends", self.script), || self.has_ended());
        let status = self.child.wait().expect("a child");
        Finished {
            script: self.script.clone(),
            status: status.code().or(status.signal().map(|signal| 128 + signal)).expect("a status"),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = killpg(self.pid(), Signal::SIGKILL);
        let _ = self.child.wait();
    }
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).expect("a temporary file")).into_owned()
}

/// A script that has ended.
#[derive(Debug)]
pub struct Finished {
    script: String,
    /// Its exit status as a shell gives it: 128 + N after signal N.
    pub status: i32,
    /// All that it printed on stdout.
    pub stdout: String,
    /// All that it printed on stderr.
    pub stderr: String,
}

impl Finished {
    /// Fails the test unless the status is 0.
    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    /// Fails the test unless the status is `status`.
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert!(self.status == status, "expected status {status}; {}", self.account());
        self
    }

    /// Fails the test unless stdout holds `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "expected {text:?} on stdout; {}", self.account());
        self
    }

    /// Fails the test unless stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?} on stderr; {}", self.account());
        self
    }

    /// Stdout as one JSON value.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}; {}", self.account()))
    }

    /// Stdout as one JSON value a line.
    #[track_caller]
    pub fn json_lines(&self) -> Vec<serde_json::Value> {
        let parse =
            |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
        self.stdout.lines().map(parse).collect()
    }

    fn account(&self) -> String {
        let head = |text: &str| text.lines().take(60).collect::<Vec<_>>().join("\n");
        let (stdout, stderr) = (head(&self.stdout), head(&self.stderr));
        format!("`{}` gave {}\n-- stdout\n{stdout}\n-- stderr\n{stderr}", self.script, self.status)
    }
}
