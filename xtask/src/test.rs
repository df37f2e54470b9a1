//! `cargo xtask test`: the unit and browser tests, the kernel tests in each guest, and then the host's checks
//! of what the guests recorded.

use std::ffi::OsString;
use std::fs;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use crate::arch::Arch;
use crate::build::{self, Executable};
use crate::guest::{Guest, arm_root, kernel_folder};
use crate::process::{Run, cargo, quoted, search_path};
use crate::{install, paths, stage};

/// The peers that tcmd is compared with, and the compilers of the probed programs.
const PACKAGES: &[&str] = &[
    "babeltrace2",
    "binutils-arm-linux-gnueabihf",
    "chromium",
    "clang",
    "dropbear-bin",
    "fonts-dejavu-core",
    "g++",
    "g++-arm-linux-gnueabihf",
    "gcc-aarch64-linux-gnu",
    "imagemagick",
    "kernelshark",
    "libc6-dev-arm64-cross",
    "libgl1-mesa-dri",
    "linux-perf",
    "lld",
    "openssh-client",
    "sqlite3",
    "systemtap-sdt-dev",
    "tmux",
    "trace-cmd",
    "xauth",
    "xvfb",
];

/// More failures than this in one suite are not chance.
const MOST_FLAKY: usize = 2;

#[derive(clap::Args)]
pub struct Args {
    /// Run only this guest's kernel tests
    #[arg(long, value_name = "ARCH")]
    guest: Vec<Arch>,
    /// Run only this file of tests/kernel/tests
    #[arg(long, value_name = "NAME")]
    suite: Vec<String>,
    /// Run only the browser tests
    #[arg(long, conflicts_with_all = ["guest", "suite", "filter"])]
    browser: bool,
    /// The cargo profile to build with
    #[arg(long, default_value = "dev")]
    profile: String,
    /// Show what passing kernel tests print
    #[arg(long)]
    nocapture: bool,
    /// Run only the kernel tests whose names contain one of these
    filter: Vec<String>,
}

impl Args {
    fn is_whole_run(&self) -> bool {
        !self.browser && self.guest.is_empty() && self.suite.is_empty() && self.filter.is_empty()
    }

    fn harness_flags(&self) -> Vec<&str> {
        let mut flags = vec!["--include-ignored", "--test-threads=1"];
        flags.extend(self.nocapture.then_some("--nocapture"));
        flags.extend(self.filter.iter().map(String::as_str));
        flags
    }
}

pub fn run(args: &Args) -> Result<()> {
    install::packages(PACKAGES)?;
    install::cargo_tool("inferno", "inferno-collapse-perf")?;
    let mut verdicts = Verdicts::default();
    if args.is_whole_run() {
        verdicts.judge("unit tests", || unit_tests(&args.profile));
    }
    if args.is_whole_run() || args.browser {
        verdicts.judge("browser tests", || browser_tests(&args.profile));
    }
    let (on_host, in_guest): (Vec<_>, Vec<_>) =
        suite_names(args)?.into_iter().partition(|name| name.starts_with("host_"));
    if !in_guest.is_empty() {
        for arch in if args.guest.is_empty() { &Arch::GUESTS[..] } else { &args.guest } {
            guest_suites(args, *arch, &in_guest, &mut verdicts)?;
        }
    }
    for suite in build::kernel_suites(Arch::X86_64, &args.profile, &on_host)? {
        verdicts.judge(&suite.name, || host_suite(args, &suite));
    }
    verdicts.close()
}

fn unit_tests(profile: &str) -> Result<()> {
    let mut command = cargo("test");
    command.args(["--workspace", "--exclude", "kernel-tests", "--no-fail-fast"]);
    command.env("TCMD_PYTHON", install::python_with(&["duckdb", "perfetto"])?);
    command.args(["--profile", profile]).env("PATH", search_path([])).run()
}

fn browser_tests(profile: &str) -> Result<()> {
    install::node_modules()?;
    let mut command = Command::new("npm");
    command.args(["test", "--silent"]).current_dir(paths::checkout());
    command.env("PATH", path_with_tcmd(profile)?).run()
}

fn path_with_tcmd(profile: &str) -> Result<OsString> {
    let tcmd = build::tcmd(Arch::X86_64, profile)?;
    Ok(search_path([tcmd.parent().context("tcmd's folder")?.to_owned()]))
}

fn suite_names(args: &Args) -> Result<Vec<String>> {
    if args.browser || !args.suite.is_empty() {
        return Ok(args.suite.clone());
    }
    let files = paths::entries(&paths::checkout().join("tests/kernel/tests"))?;
    let suites = files.iter().filter(|path| path.is_file() || path.join("main.rs").exists());
    Ok(suites.filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned())).collect())
}

fn guest_suites(args: &Args, arch: Arch, names: &[String], verdicts: &mut Verdicts) -> Result<()> {
    let guest = stage::guest_with_programs(arch, &args.profile, None)?;
    let kept = guest.folder.join("kept");
    if args.is_whole_run() || !kept.exists() {
        paths::fresh(kept)?;
    }
    for suite in build::kernel_suites(arch, &args.profile, names)? {
        let Some(mut guest) = shaped_for(&suite, guest.clone())? else { continue };
        let program = guest.folder.join("suite");
        paths::copy(&suite.path, &program)?;
        guest.programs.push(program);
        let title = format!("{} in the {} guest", suite.name, arch.guest_name());
        verdicts.judge(&title, || guest_suite(&guest, &args.harness_flags()));
    }
    Ok(())
}

/// A busy host stretches the emulated CPU's time at random, so tests that fail get one more boot.
/// One that passes then is named as flaky.
fn guest_suite(guest: &Guest, flags: &[&str]) -> Result<()> {
    let script = |flags: &[&str]| {
        let flags: Vec<_> = flags.iter().map(quoted).collect();
        format!("{}\nset -o pipefail\nsuite {} | tee suite.log", stage::PREAMBLE, flags.join(" "))
    };
    if guest.status_of(&script(flags))? == 0 {
        return Ok(());
    }
    let log = fs::read_to_string(guest.folder.join("suite.log"))?;
    let (_, list) = log.rsplit_once("\nfailures:\n").context("the suite crashed")?;
    let failed: Vec<_> = list.lines().map_while(|line| line.strip_prefix("    ")).collect();
    ensure!(
        std::env::var_os("NO_RETRY").is_none() && (1..=MOST_FLAKY).contains(&failed.len()),
        "{} tests failed",
        failed.len()
    );
    eprintln!("== once more, in a new boot");
    guest.run(&script(
        &[&["--include-ignored", "--test-threads=1", "--exact"], &failed[..]].concat(),
    ))?;
    eprintln!("FLAKY: {}", failed.join(", "));
    Ok(())
}

/// Applies a suite's `// guest: cpus=4 memory=1024 append=ARGUMENTS` line. `None` if the suite is
/// compiled out for this guest.
fn shaped_for(suite: &Executable, mut guest: Guest) -> Result<Option<Guest>> {
    let source = fs::read_to_string(&suite.source)?;
    let only_for = |line: &str| {
        line.strip_prefix("#![cfg(target_arch = \"")?.strip_suffix("\")]").map(str::to_owned)
    };
    if source.lines().filter_map(only_for).any(|arch| arch != guest.arch.guest_name()) {
        return Ok(None);
    }
    let wishes = source.lines().find_map(|line| line.strip_prefix("// guest:")).unwrap_or("");
    let (settings, append) = wishes.split_once("append=").unwrap_or((wishes, ""));
    append.clone_into(&mut guest.append);
    for setting in settings.split_whitespace() {
        match setting.split_once('=') {
            Some(("cpus", count)) => guest.cpus = count.parse()?,
            Some(("memory", size)) => guest.memory_mib = size.parse()?,
            _ => bail!("{}: unknown guest setting `{setting}`", suite.source.display()),
        }
    }
    Ok(Some(guest))
}

fn host_suite(args: &Args, suite: &Executable) -> Result<()> {
    let mut command = Command::new(&suite.path);
    command.args(args.harness_flags()).env("GUEST_FOLDERS", stage::guest_folders());
    command.env("PATH", path_with_tcmd(&args.profile)?);
    command.env("ARM_ROOT", arm_root()?);
    command.env("VMLINUX_X86_64", kernel_folder(Arch::X86_64)?.join("vmlinux"));
    command.env("VMLINUX_ARM", kernel_folder(Arch::Armv7)?.join("vmlinux"));
    if args.is_whole_run() {
        command.env("WHOLE_RUN", "1");
    }
    command.run()
}

/// One failure does not stop the rest.
#[derive(Default)]
struct Verdicts {
    failed: Vec<String>,
}

impl Verdicts {
    fn judge(&mut self, title: &str, tests: impl FnOnce() -> Result<()>) {
        eprintln!("== {title}");
        let start = Instant::now();
        let verdict = tests();
        eprintln!("== {title}: {} s", start.elapsed().as_secs());
        if let Err(error) = verdict {
            eprintln!("error: {error:#}");
            self.failed.push(title.to_owned());
        }
    }

    fn close(self) -> Result<()> {
        ensure!(self.failed.is_empty(), "these failed: {}", self.failed.join("; "));
        Ok(())
    }
}
