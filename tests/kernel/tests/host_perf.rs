//! The PC's side: the guests' recordings, symbolised through `--symfs`, and read by perf and inferno.

mod profiling;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use kernel_tests::{Finished, host_sh, kept};
use profiling::{assert_three_to_one, assert_true_callers, count};
use tempfile::TempDir;

/// A folder with one recording as `perf.data`, and the guest's files under `root`.
struct Desk {
    folder: TempDir,
    arch: &'static str,
}

impl Desk {
    fn with(arch: &'static str, recording: &str) -> Option<Self> {
        let recording = kept(arch, recording)?;
        let desk = Self { folder: tempfile::tempdir().unwrap(), arch };
        std::fs::copy(&recording, desk.path("perf.data")).unwrap();
        let shared = recording.ancestors().nth(2).unwrap();
        if arch == "arm" {
            std::fs::create_dir(desk.path("root")).unwrap();
            symlink(shared, desk.path("root/srv")).unwrap();
            for folder in ["lib", "usr", "bin"] {
                symlink(guest_file("ARM_ROOT").join(folder), desk.path("root").join(folder))
                    .unwrap();
            }
        } else {
            symlink("/", desk.path("root")).unwrap();
        }
        Some(desk)
    }

    fn each(recording: &str) -> impl Iterator<Item = Self> {
        ["x86_64", "arm"].into_iter().filter_map(move |arch| Self::with(arch, recording))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn sh(&self, script: &str) -> Finished {
        host_sh(self.folder.path(), &format!("set -o pipefail; {script}"))
    }
}

fn guest_file(variable: &str) -> PathBuf {
    std::env::var_os(variable)
        .unwrap_or_else(|| panic!("`cargo xtask test` sets {variable}"))
        .into()
}

fn vmlinux(arch: &str) -> PathBuf {
    guest_file(&format!("VMLINUX_{}", arch.to_uppercase()))
}

#[test]
fn three_to_one_shows_on_the_pc() {
    for desk in Desk::each("perf.data") {
        assert_three_to_one(
            &desk.sh("tcmd flame --folded --samples --symfs root").succeeds().stdout,
        );
        desk.sh("tcmd perf annotate --symfs root")
            .succeeds()
            .prints("work in ")
            .prints("state ^= state >> 17;");
    }
}

#[test]
fn no_caller_is_false_whatever_the_unwind_information() {
    for desk in Desk::each("maze.data") {
        let folded = desk.sh("tcmd flame --folded --samples --symfs root").succeeds().stdout;
        let mut programs: Vec<_> = folded
            .lines()
            .filter_map(|line| line.split(';').next())
            .filter(|task| task.starts_with("maze-"))
            .collect();
        programs.dedup();
        assert_eq!(programs.len(), if desk.arch == "arm" { 5 } else { 3 });
        for program in programs {
            let own: Vec<_> = folded.lines().filter(|line| line.starts_with(program)).collect();
            assert_true_callers(&format!("{program} on {}", desk.arch), &own.join("\n"));
        }
        assert!(
            count(
                &folded,
                &["main", "(anonymous namespace)::Painter::operator()", "shapes::Grid<int>::fill"]
            ) > 0
        );
    }
}

#[test]
fn inferno_folds_script_to_the_stacks_of_flame() {
    for desk in
        Desk::each("maze.data").filter(|_| test_corpus::has_program("inferno-collapse-perf"))
    {
        // inferno cuts a name at a parenthesis, so the C++ program is left out.
        let tasks = "bash,maze-debug,maze-tables,maze-frames,maze-thumb,maze-arm";
        let flags = format!("--symfs root -k {} --comms {tasks}", vmlinux(desk.arch).display());
        let script = format!(
            "tcmd perf script {flags} | inferno-collapse-perf | sort >theirs; tcmd flame --folded {flags} | sort >ours"
        );
        desk.sh(&format!("{script}; test -s ours && diff ours theirs")).succeeds();
    }
}

#[test]
fn perf_reads_tcmds_files() {
    if !test_corpus::has_program("perf") {
        return;
    }
    for desk in Desk::each("perf.data") {
        desk.sh("perf report --stdio --symfs root --no-children --no-inline -g none --sort sym | grep -m1 %").prints("[.] work");
    }
    if let Some(desk) = Desk::with("x86_64", "perf.data") {
        desk.sh("perf script --no-inline -F ip,sym | awk '{ printf \"%s \", $2 }'")
            .succeeds()
            .prints("work heavy main ");
    }
    for desk in Desk::each("perf.data")
        .chain(Desk::each("reads.data"))
        .chain(Desk::with("x86_64", "piped.data"))
    {
        let fields = "script -G -F comm,pid,tid,time,event";
        desk.sh(&format!(
            "perf {fields} >theirs && tcmd perf {fields} >ours && test -s ours && diff ours theirs"
        ))
        .succeeds();
    }
    for desk in Desk::each("reads.data") {
        desk.sh("perf script -G | grep -c 'count: 0x0*10e1'").prints("500\n");
    }
}

/// The list as another boot with KASLR would give it.
fn moved(kallsyms: &Path, from_symbol: &str, distance: u64) -> String {
    let (text, mut is_moving) = (std::fs::read_to_string(kallsyms).unwrap(), false);
    let line = |line: &str| {
        let (address, rest) = line.split_once(' ').unwrap();
        is_moving |= rest.ends_with(from_symbol);
        format!(
            "{:x} {rest}\n",
            u64::from_str_radix(address, 16).unwrap() + if is_moving { distance } else { 0 }
        )
    };
    text.lines().map(line).collect()
}

#[test]
fn the_kernel_is_named_from_vmlinux_or_the_list_of_any_boot() {
    for desk in Desk::each("reads.data") {
        let Some(kallsyms) = kept(desk.arch, "kallsyms") else { continue };
        std::fs::write(desk.path("moved"), moved(&kallsyms, "", 0x60_0000)).unwrap();
        std::fs::write(desk.path("other"), moved(&kallsyms, " _etext", 64)).unwrap();
        // From a tracepoint, the ARM kernel finds only the first of its own frames.
        let function = if desk.arch == "arm" { "_sched_process_exec" } else { ";bprm_execve" };
        let flame =
            "tcmd flame -i perf.data --folded --no-inline --symfs root -e sched:sched_process_exec";
        let named = desk
            .sh(&format!("{flame} --kallsyms {}", kallsyms.display()))
            .succeeds()
            .prints(function);
        assert!(!named.stderr.contains("another build"));
        assert_eq!(desk.sh(&format!("{flame} --kallsyms moved")).succeeds().stdout, named.stdout);
        desk.sh(&format!("{flame} -k {}", vmlinux(desk.arch).display()))
            .succeeds()
            .prints(function);
        desk.sh(&format!("{flame} --kallsyms other")).says("another build");
        assert!(!desk.sh(flame).succeeds().says("-k").stdout.contains(function));
    }
}

#[test]
fn a_file_of_another_build_is_not_used() {
    let Some(desk) = Desk::with("arm", "perf.data") else { return };
    let swap =
        "mkdir -p wrong/srv/programs && cp root/srv/programs/maze-debug wrong/srv/programs/split";
    let report = desk
        .sh(&format!("{swap} && tcmd perf report --symfs wrong -k root/srv/programs/names"))
        .succeeds();
    assert!(
        !report.stdout.contains("maze_") && report.stderr.matches("it is not used").count() == 2,
        "{report:?}"
    );
}
