//! `tcmd perf` and `tcmd flame` on files, beside perf and inferno.

#[path = "perf/flags.rs"]
mod flags;
#[cfg(feature = "tui")]
#[path = "perf/screen.rs"]
mod screen;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use regex::Regex;
use test_corpus::{corpus, corpus_files, fixture, has_program};

/// perf 6.1 cannot read these, or names their events otherwise.
const NOT_FOR_PERF: [&str; 3] = ["sleep-zstd", "fibo-zstd2", "simpleperf"];

/// With an empty symfs, so that no file of this machine lends its names.
fn tcmd(words: &[&str], input: &Path) -> Output {
    let nowhere = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_tcmd"));
    command.args(words).arg("-i").arg(input);
    if !input.to_string_lossy().ends_with(".dat") {
        command.arg("--symfs").arg(nowhere.path());
    }
    command.output().unwrap()
}

fn perf(words: &[&str], input: &Path) -> String {
    let nowhere = tempfile::tempdir().unwrap();
    let mut command = Command::new("perf");
    command.args(words).args(["--force", "--kallsyms=/dev/null", "--symfs"]).arg(nowhere.path());
    stdout(&command.arg("-i").arg(input).output().unwrap())
}

fn stdout(output: &Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

fn public_files() -> Vec<PathBuf> {
    corpus_files(&["public/perf"], ".perf.data").unwrap_or_default()
}

fn files_for_perf() -> Vec<PathBuf> {
    let is_readable =
        |path: &PathBuf| !NOT_FOR_PERF.iter().any(|name| path.to_string_lossy().contains(name));
    public_files().into_iter().filter(is_readable).filter(|_| has_program("perf")).collect()
}

fn folded(text: &str) -> BTreeMap<String, u64> {
    let line = |line: &str| {
        line.rsplit_once(' ').map(|(stack, count)| (stack.to_owned(), count.parse().unwrap()))
    };
    text.lines().map(|text| line(text).unwrap()).collect()
}

#[test]
fn script_prints_what_perf_prints() {
    for path in files_for_perf() {
        // Without the program, perf drops a copied stack whole; tcmd keeps the frame that it knows.
        let copies_stacks = path.to_string_lossy().contains("kdab");
        let is_compared =
            |line: &&str| !copies_stacks || !line.starts_with('\t') || line.starts_with("\tffff");
        let (ours, theirs) = (stdout(&tcmd(&["perf", "script"], &path)), perf(&["script"], &path));
        let [ours, theirs] =
            [&ours, &theirs].map(|text| Vec::from_iter(text.lines().filter(is_compared)));
        let difference = ours.iter().zip(&theirs).find(|(ours, theirs)| ours != theirs);
        assert_eq!((difference, ours.len()), (None, theirs.len()), "{}", path.display());
    }
}

#[test]
fn report_gives_perfs_overheads() {
    let row = Regex::new(r"(?m)^ +([0-9.]+%) +(\d+) +(.*?) *$").unwrap();
    let rows = |text: &str| {
        let mut rows: Vec<_> =
            row.captures_iter(text).map(|found| found.extract::<3>().1.join(" ")).collect();
        rows.sort();
        rows
    };
    for path in files_for_perf() {
        let flags = ["report", "--stdio", "--no-children", "-n", "-g", "none", "--sort", "comm"];
        let ours = rows(&stdout(&tcmd(&[&["perf"], &flags[..]].concat(), &path)));
        assert!(!ours.is_empty());
        assert_eq!(
            ours,
            rows(&perf(&[&flags[..], &["--no-group", "-w", "10,12,20"]].concat(), &path)),
            "{}",
            path.display()
        );
    }
}

#[test]
fn inferno_folds_script_to_the_stacks_of_flame() {
    for path in public_files().iter().filter(|path| path.to_string_lossy().contains("callgraph")) {
        if !has_program("inferno-collapse-perf") {
            return;
        }
        let text = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&text, stdout(&tcmd(&["perf", "script"], path))).unwrap();
        let theirs =
            stdout(&Command::new("inferno-collapse-perf").arg(text.path()).output().unwrap());
        assert_eq!(
            folded(&stdout(&tcmd(&["flame", "--folded"], path))),
            folded(&theirs),
            "{}",
            path.display()
        );
    }
}

#[test]
fn a_cut_file_is_read_as_far_as_it_goes_and_exits_3() {
    let whole = std::fs::read(fixture("arm64-stack/perf.data")).unwrap();
    let cut = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&cut, [&whole[..], &whole[16..30]].concat()).unwrap();
    for command in [&["perf", "script"][..], &["perf", "report"], &["flame", "--folded"]] {
        let output = tcmd(command, cut.path());
        assert_eq!(output.status.code(), Some(3));
        assert!(
            stderr(&output).contains("cut short: its records end") && !output.stdout.is_empty()
        );
    }
}

#[test]
fn a_stack_through_a_missing_file_is_labelled_and_counted() {
    let output = tcmd(&["flame", "--folded"], &fixture("arm64-stack/perf.data"));
    assert_eq!(stdout(&output), ":1;[truncated];[stack] 1\n");
    assert!(
        stderr(&output).contains("1 of 1 stacks were cut short")
            && stderr(&output).contains("--symfs")
    );
}

#[test]
fn lost_samples_are_reported() {
    let Some(path) = corpus("public/perf/quipper-lost-samples-4.4.perf.data") else { return };
    assert!(stdout(&tcmd(&["perf", "report"], &path)).contains("# Total Lost Samples: 2\n"));
    assert!(stderr(&tcmd(&["perf", "script"], &path)).contains("2 samples were lost"));
}

#[test]
fn other_files_are_refused_with_the_remedy() {
    for (path, remedy) in
        [("arm64-stack/stack.c", "not a perf.data"), ("absent", "tcmd perf record")]
    {
        let output = tcmd(&["perf", "report"], &fixture(path));
        assert!(output.status.code() == Some(1) && stderr(&output).contains(remedy), "{output:?}");
    }
}

#[test]
fn a_function_graph_trace_is_drawn_by_time() {
    let Some(path) = corpus("recorded/x86_64-graph-dd.dat") else { return };
    let stacks = folded(&stdout(&tcmd(&["flame", "--folded"], &path)));
    let in_fsync =
        stacks.iter().filter(|(stack, _)| stack.split(';').any(|name| name == "do_fsync"));
    assert_eq!(in_fsync.map(|(_, time)| time).sum::<u64>(), 96_338_870);
}

#[test]
fn stack_traces_are_drawn_by_count() {
    let Some(path) = corpus("recorded/x86_64-function-stack.dat") else { return };
    let stacks = folded(&stdout(&tcmd(&["flame", "--folded"], &path)));
    assert_eq!(stacks.values().sum::<u64>(), 53);
    assert!(
        stacks.keys().any(|stack| stack.split(';').nth(1).unwrap().starts_with("entry_SYSCALL")),
        "{stacks:?}"
    );
}

#[cfg(feature = "tui")]
#[test]
fn the_screen_ends_when_its_terminal_hangs_up() {
    use std::io::Read;

    let pty = nix::pty::openpty(None, None).unwrap();
    // Unlike the originals, the copies are closed on exec.
    let [mut near, far] =
        [pty.master, pty.slave].map(|end| std::fs::File::from(end.try_clone().unwrap()));
    let mut command = Command::new("timeout");
    command.args(["-sKILL", "20", env!("CARGO_BIN_EXE_tcmd"), "perf", "report", "--tui", "-i"]);
    command.arg(fixture("arm64-stack/perf.data")).stderr(std::process::Stdio::null());
    let mut screen = command.stdin(far.try_clone().unwrap()).stdout(far).spawn().unwrap();
    drop(command);
    near.read_exact(&mut [0]).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(300));
    drop(near);
    assert!(matches!(screen.wait().unwrap().code(), Some(0 | 1)));
}

#[test]
fn the_symbol_list_of_another_kernel_names_nothing() {
    let Some(path) = corpus("public/perf/quipper-callgraph-3.8.perf.data") else { return };
    for start in [0xc000_0198_u64, 0xffff_ffff_8100_0000] {
        let list = tempfile::NamedTempFile::new().unwrap();
        let names = ["_stext", "_text", "false_name"].iter().zip([start, start, start + 64]);
        std::fs::write(
            &list,
            String::from_iter(names.map(|(name, at)| format!("{at:x} T {name}\n"))),
        )
        .unwrap();
        let output =
            tcmd(&["perf", "script", "-f", "--kallsyms", list.path().to_str().unwrap()], &path);
        assert!(
            !stdout(&output).contains("false_name") && stderr(&output).contains("another build")
        );
    }
}
