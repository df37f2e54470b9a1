//! A command that writes a file destroys no input, and leaves nothing behind.

#![cfg(all(feature = "export", feature = "view"))]

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;
use trace_format::synthetic::TraceBuilder;
use trace_format::{Encoding, Trace};

fn folder_with(name: &str, bytes: &[u8]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    folder
}

/// Runs `tcmd WORDS` from a shell, after `setting`.
fn tcmd(folder: &TempDir, setting: &str, words: &str) -> Command {
    // A job in the background inherits an ignored SIGINT, which tcmd would respect.
    let mut shell = Command::new("env");
    shell.args(["--default-signal", "sh"]);
    shell.args(["-c", &format!("{setting}\nexec \"$0\" {words}"), env!("CARGO_BIN_EXE_tcmd")]);
    shell.current_dir(folder);
    shell
}

fn ticks(cpus: u32, each: u64) -> Vec<u8> {
    let mut trace = TraceBuilder::new();
    let id = trace.event_type("test", "tick", &[], r#""tick""#);
    for cpu in 0..cpus {
        for time in 1..=each {
            trace.event(cpu, time * 1000, 1, id, &[]);
        }
    }
    trace.bytes(Encoding::default())
}

#[test]
fn an_input_that_is_the_outputs_old_copy_is_refused() {
    let trace = fs::read(test_corpus::fixture("x86_64-crc-with-hog.dat")).unwrap();
    for words in [
        "convert -i t.1.old -o t.1",
        "convert -i - -o t.1 < t.1.old",
        "convert --input=link -o ./t.1",
        "view -i t.1.old -o t.1",
        "flame -i t.1.old -o t.1",
        "export --format sqlite -i t.1.old -o t.1",
        "split -i t.1.old -o t",
    ] {
        let folder = folder_with("t.1.old", &trace);
        let output = tcmd(&folder, "echo newer > t.1; ln -s t.1.old link", words).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && said.contains("is an input"), "{words}: {said}");
        assert!(fs::read(folder.path().join("t.1.old")).unwrap() == trace, "{words}");
    }
}

#[test]
fn a_signal_leaves_no_hidden_file() {
    let trace = ticks(2, 50_000);
    for (words, signal) in [
        ("convert --compression zlib -o out", Signal::SIGINT),
        ("split -o out", Signal::SIGTERM),
        ("export --format sqlite -o out", Signal::SIGINT),
        ("export --format ctf -o out", Signal::SIGUSR1),
    ] {
        // On a fast machine it may finish before the signal comes.
        let was_interrupted = (0..50).any(|_| {
            let folder = folder_with("trace.dat", &trace);
            let hidden = || {
                let names =
                    folder.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
                names.filter(|name| name.as_encoded_bytes().starts_with(b".")).count()
            };
            let mut child = tcmd(&folder, "", words).stderr(Stdio::null()).spawn().unwrap();
            while child.try_wait().unwrap().is_none() {
                if hidden() > 0 {
                    kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
                    break;
                }
            }
            let status = child.wait().unwrap();
            assert_eq!(hidden(), 0, "{words}");
            status.signal() == Some(signal as i32)
        });
        assert!(was_interrupted, "{words}");
    }
}

#[test]
fn split_takes_more_cpus_than_it_has_descriptors() {
    let folder = folder_with("trace.dat", &ticks(512, 3000));
    let output = tcmd(&folder, "ulimit -n 256", "split").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut records = Trace::open(folder.path().join("trace.dat.1")).unwrap().records();
    assert_eq!(std::iter::from_fn(|| records.next_event().map(drop)).count(), 512 * 3000);
}
