//! What the suites that record share. Numbered markers from `./load` are their truth.

#![allow(dead_code, reason = "each suite uses a part")]

use std::ops::Deref;
use std::path::Path;

use kernel_tests::{Finished, Guest, Running, TRACEFS, TracefsState, wait_until};

macro_rules! irq_delay {
    ($parameters:literal) => {
        concat!(
            "insmod $MODULES/preemptirq_delay_test.ko test_mode=irq ",
            $parameters,
            "; rmmod preemptirq_delay_test"
        )
    };
    () => {
        irq_delay!("delay=50000 burst_size=10")
    };
}

/// Keeps interrupts off for 50 ms, ten times. The tracer drops a section during which another CPU
/// sets a new maximum, and that gets rarer with each one.
pub const IRQ_DELAY: &str = irq_delay!();

/// The same for 500 ms, where it must be the worst section: the emulator stretches others at random.
/// Shorter delays first raise the maximum above what ordinary sections reach.
pub const WORST_IRQ_DELAY: &str =
    concat!(irq_delay!(), "; ", irq_delay!("delay=500000 burst_size=3"));

/// An event that stays silent unless a test calls `./load syscalls`; bash calls it at its start.
pub const GETPPID: &str = "sys_enter_getppid";

/// A guest with `./load`, which fails the test if the tracing state ends other than it began.
pub struct Rig {
    guest: Guest,
    before: TracefsState,
}

impl Rig {
    pub fn new() -> Self {
        let guest = Guest::enter();
        guest.sh("ln -s $PROGRAMS/load $PROGRAMS/cost .").succeeds();
        Self { before: guest.tracefs_state(), guest }
    }

    /// Takes the state as it is now for the one to come back to.
    pub fn accept_state(&mut self) {
        self.before = self.guest.tracefs_state();
    }

    #[track_caller]
    pub fn assert_restored(&self) {
        assert_eq!(self.guest.tracefs_state().changes_since(&self.before), [""; 0]);
    }

    /// Starts `tcmd record FLAGS`, and waits until tracing is on.
    pub fn start(&self, flags: &str) -> Running {
        let mut recorder = self.spawn(&format!("exec tcmd record {flags}"));
        recorder.wait_for("Ctrl-C");
        recorder
    }

    pub fn report(&self, flags: &str) -> String {
        self.sh(&format!("exec tcmd report {flags}")).succeeds().stdout
    }

    /// The numbers of the markers in a file, in its order.
    pub fn markers(&self, file: &str) -> Vec<u64> {
        numbers(&self.report(&format!("-i {file}")), "mark")
    }

    /// [`Rig::assert_markers`] for a file that must say that its end is missing.
    #[track_caller]
    pub fn assert_partial_markers(&self, file: &str, count: u64) {
        let report = self.sh(&format!("tcmd report -i {file}")).exits(3).says("its end is missing");
        assert_run(&numbers(&report.stdout, "mark"), 0, count);
    }

    #[track_caller]
    pub fn assert_markers(&self, file: &str, count: u64) {
        assert_run(&self.markers(file), 0, count);
    }

    /// The names in the test's folder, but for the programs.
    pub fn files(&self) -> Vec<String> {
        let entries = self.path("").read_dir().unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.retain(|name| name != "load" && name != "cost");
        names.sort();
        names
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.path(file)).unwrap()
    }

    /// Waits until a running recorder has taken all from the top buffer and passed it on. Then the
    /// buffer is empty, and no task but this one is at work.
    pub fn wait_until_delivered(&self) {
        wait_until("the recorder has emptied the buffer", || {
            let cpus = Path::new(TRACEFS).join("per_cpu").read_dir().unwrap();
            let mut stats = cpus.map(|cpu| format!("{}/stats", cpu.unwrap().path().display()));
            stats.all(|file| self.read_tracefs(&file).starts_with("entries: 0\n"))
        });
        // Between two tasks, data can be in a socket for a moment.
        let mut idle_polls = 0;
        wait_until("the guest is idle", || {
            let stat = std::fs::read_to_string("/proc/stat").unwrap();
            let is_idle = stat.contains("procs_running 1\nprocs_blocked 0\n");
            idle_polls = if is_idle { idle_polls + 1 } else { 0 };
            idle_polls == 10
        });
    }

    pub fn wait_for_file(&self, file: &str) {
        wait_until(&format!("{file} exists"), || self.path(file).exists());
    }
}

impl Deref for Rig {
    type Target = Guest;

    fn deref(&self) -> &Guest {
        &self.guest
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.assert_restored();
        }
    }
}

/// Each N of `TAG=N;` in `text`.
pub fn numbers(text: &str, tag: &str) -> Vec<u64> {
    let opening = format!("{tag}=");
    text.split(&opening).skip(1).filter_map(|rest| rest.split_once(';')?.0.parse().ok()).collect()
}

/// Fails unless `found` is every number from `first` up to `end`, in order.
#[track_caller]
pub fn assert_run(found: &[u64], first: u64, end: u64) {
    let wrong = found.iter().zip(first..).find(|(found, wanted)| **found != *wanted);
    assert_eq!(wrong, None, "a marker and the one that should be there");
    assert_eq!(found.len() as u64, end - first, "markers");
}

pub fn lines_with(text: &str, part: &str) -> usize {
    text.lines().filter(|line| line.contains(part)).count()
}

/// The number just before `words` in what a command said.
#[track_caller]
pub fn number_before(finished: &Finished, words: &str) -> u64 {
    let said = &finished.stderr;
    let number = said
        .match_indices(words)
        .find_map(|(at, _)| said[..at].split_whitespace().next_back()?.parse().ok());
    number.unwrap_or_else(|| panic!("no number before {words:?} in:\n{said}"))
}
