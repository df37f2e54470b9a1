//! The screen of `tcmd perf report`, as tmux shows it.

use std::process::Command;
use std::time::{Duration, Instant};

use test_corpus::{fixture, has_program};

struct Terminal(tempfile::TempDir);

impl Terminal {
    fn tmux(&self, words: &[&str]) -> String {
        let mut command = Command::new("tmux");
        command.args(["-f", "/dev/null", "-S"]).arg(self.0.path().join("socket")).args(words);
        String::from_utf8_lossy(&command.output().unwrap().stdout).into_owned()
    }

    /// Presses `keys`, and waits until the screen has `wanted` and lacks `gone`.
    fn press(&self, keys: &[&str], wanted: &str, gone: &str) {
        self.tmux(&[&["send-keys"], keys].concat());
        let start = Instant::now();
        loop {
            let screen = self.tmux(&["capture-pane", "-p"]);
            if screen.contains(wanted) && !screen.contains(gone) {
                return;
            }
            assert!(start.elapsed() < Duration::from_secs(60), "after {keys:?}:\n{screen}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux(&["kill-session"]);
    }
}

#[test]
fn keys_zoom_expand_scroll_and_explain() {
    if !has_program("tmux") {
        return;
    }
    let (terminal, folder) = (Terminal(tempfile::tempdir().unwrap()), fixture("writers"));
    let report =
        [env!("CARGO_BIN_EXE_tcmd"), "perf", "report", "--no-children", "--group", "--symfs", "."];
    let session = ["new-session", "-d", "-x", "130", "-y", "40", "-c", folder.to_str().unwrap()];
    terminal.tmux(&[&session[..], &report].concat());
    terminal.press(&[], "ld-linux", "<- main");
    terminal.press(&["d"], "object: writers", "ld-linux");
    terminal.press(&["t"], "thread: writers(", "ld-linux");
    terminal.press(&["E"], "<- main", "ld-linux");
    terminal.press(&["C"], "often", "<- main");
    terminal.press(&["d"], "ld-linux", "object:");
    terminal.press(&["c"], "Children", "Overhead");
    terminal.press(&["H"], "Overhead", "Children");
    terminal.press(&["H"], "Children", "Overhead");
    terminal.press(&["c"], "Overhead", "Children");
    terminal.press(&["?"], "Scroll sideways", "often");
    terminal.tmux(&["resize-window", "-x", "30"]);
    terminal.press(&["q"], "75.00%", "Shared");
    terminal.press(&[">"], "Shared", "75.00%");
}
