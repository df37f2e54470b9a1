//! How a script's failures, exits and interruptions end tcmd.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Output, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::run::{reading, recording, stderr, tcmd, with_script};

fn run(source: &str, flags: &[&str]) -> Output {
    let mut command = reading(tcmd(&["perf", "script"]), "dwarf", flags);
    let folder = with_script(source);
    command.current_dir(&folder).output().unwrap()
}

fn run_script(source: &str) -> (Option<i32>, String, String) {
    let output = run(source, &["-s", "script.py"]);
    (output.status.code(), String::from_utf8_lossy(&output.stdout).into(), stderr(&output))
}

#[test]
fn an_exception_shows_the_scripts_traceback_and_exits_1() {
    let source =
        "def trace_end(): print('end')\ndef process_event(e):\n    print('one')\n    e['nope']\n";
    let (status, out, errors) = run_script(source);
    assert_eq!((status, &*out), (Some(1), "one\n"));
    let start =
        "Traceback (most recent call last):\n  File \"script.py\", line 4, in process_event";
    assert!(errors.starts_with(start) && errors.ends_with("KeyError: 'nope'\n"), "{errors}");
    let (status, _, errors) = run_script("def broken(:\n");
    assert!(status == Some(1) && errors.contains("SyntaxError"), "{errors}");
}

#[test]
fn a_scripts_own_exit_is_tcmds() {
    assert_eq!(run_script("import sys\ndef process_event(e): sys.exit(7)").0, Some(7));
    assert_eq!(run_script("import sys\nsys.exit()").0, Some(0));
    let (status, _, errors) = run_script("import os\nos.kill(os.getpid(), 9)");
    assert!(status == Some(1) && errors.contains("killed by signal 9"), "{errors}");
}

#[test]
fn a_script_that_handles_nothing_is_told_what_would() {
    let (status, _, errors) = run_script("def process_events(e): pass");
    assert!(status == Some(0) && errors.contains("they would go to process_event"), "{errors}");
}

#[test]
fn what_cannot_be_run_is_refused_by_name() {
    let cases: [(&[&str], i32, &str); 5] = [
        (&["-s", "missing.py"], 1, "there is no script missing.py"),
        (&["-s", "old.pl"], 2, "only Python"),
        (&["-g", "perl"], 2, "only Python"),
        (&["record", "syscall-counts"], 2, "does not take `record`"),
        (&["-s", "script.py", "-F", "ip"], 2, "--fields"),
    ];
    for (flags, status, text) in cases {
        let output = run("", flags);
        assert!(
            output.status.code() == Some(status) && stderr(&output).contains(text),
            "{output:?}"
        );
    }
    let folder = with_script("");
    let mut command = reading(tcmd(&["perf", "script"]), "dwarf", &["-s", "script.py"]);
    let output = command.current_dir(&folder).env("PATH", folder.path()).output().unwrap();
    assert!(stderr(&output).contains("cannot start python3"), "{output:?}");
}

#[test]
fn a_script_has_its_arguments_and_neighbours_and_not_the_current_folders_modules() {
    let folder = with_script("import sys, Util\nprint(sys.argv[1:], Util.mine)");
    std::fs::write(folder.path().join("Util.py"), "mine = 5").unwrap();
    let elsewhere = tempfile::tempdir().unwrap();
    std::fs::write(elsewhere.path().join("json.py"), "raise SystemExit(9)").unwrap();
    let mut command = reading(tcmd(&["perf", "script"]), "dwarf", &[]);
    command.arg(folder.path().join("script.py")).args(["a b", "-i"]).current_dir(&elsewhere);
    assert_eq!(crate::run::stdout(&mut command), "['a b', '-i'] 5\n");
}

#[test]
fn a_closed_pipe_is_quiet() {
    let folder = with_script("def process_event(e):\n    while True: print('more')");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = reading(tcmd(&["perf", "script"]), "fp", &["-s", "script.py"]);
    let output = command.current_dir(&folder).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), stderr(&output)), (Some(0), String::new()));
}

#[test]
fn a_cut_file_is_partial_and_still_ends_the_script() {
    let folder = with_script("def process_event(e): pass\ndef trace_end(): print('end')");
    let whole = std::fs::read(recording("dwarf")).unwrap();
    std::fs::write(folder.path().join("perf.data"), &whole[..whole.len() / 2]).unwrap();
    let output =
        tcmd(&["perf", "script", "-s", "script.py"]).current_dir(&folder).output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(3), &b"end\n"[..]));
}

#[test]
fn ctrl_c_ends_the_events_and_lets_the_script_sum_up() {
    // A shell starts a job in the background with SIGINT ignored, which would stay so.
    let folder = with_script(
        "seen = 0\ndef process_event(e):\n    global seen\n    seen += 1\n    \
         print('waiting', flush=True)\n    input()\ndef trace_end(): print('saw', seen)",
    );
    let mut restored = std::process::Command::new("env");
    restored.args(["--default-signal=INT", env!("CARGO_BIN_EXE_tcmd"), "perf", "script"]);
    let mut command = reading(restored, "dwarf", &["-s", "script.py"]);
    command.current_dir(&folder).process_group(0).stdin(Stdio::piped());
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "waiting");
    killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGINT).unwrap();
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert_eq!(Vec::from_iter(lines), ["saw 1"]);
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.code() == Some(3) && stderr(&output).contains("interrupted"),
        "{output:?}"
    );
}
