//! Judges the analysis by what programs truly touch when an emulator runs them.
//!
//! With `--nocapture` each test prints its figures, and perf's where perf can give any.

mod build;
mod damage;
mod perf;

use std::path::Path;
use std::process::Command;

use build::{Compiler, InstructionSet};
use data_access::{Access, Shape, Target};
use debug_info::{Binary, DebugSearch};

/// A load or store that touched a declared object.
struct Site {
    address: u64,
    touches_struct: bool,
    /// The types around the byte, with its offset in each.
    truths: Vec<(String, u64)>,
}

/// What a tool says of a site. A pointer's type is `*`.
struct Claim {
    name: String,
    offset: u64,
    is_struct: bool,
}

#[derive(Default)]
struct Score {
    sites: usize,
    named: usize,
    wrong: Vec<String>,
}

impl Claim {
    fn of(access: &Access) -> Self {
        let name = match (&access.data_type.shape, &access.data_type.name) {
            (Shape::Pointer(_), _) => "*",
            (_, name) if name.contains("(unnamed at ") => "(unnamed)",
            (_, name) => name,
        };
        Self {
            name: name.to_owned(),
            offset: access.offset,
            is_struct: access.data_type.is_record(),
        }
    }

    fn is_true_of(&self, site: &Site) -> bool {
        site.truths.iter().any(|(name, offset)| {
            let scope = self.name.strip_suffix(name.as_str());
            *offset == self.offset
                && scope.is_some_and(|it| {
                    ["", "struct ", "union ", "enum "].contains(&it) || it.ends_with("::")
                })
        })
    }
}

impl Score {
    fn of(sites: &[Site], claim: impl Fn(&Site) -> Option<Claim>) -> Self {
        let mut score = Self::default();
        for site in sites {
            score.sites += usize::from(site.touches_struct);
            match claim(site) {
                Some(claim) if claim.is_true_of(site) => {
                    score.named += usize::from(claim.is_struct)
                }
                Some(Claim { name, offset, .. }) => score.wrong.push(format!(
                    "{:x}: {name}+{offset} is none of {:?}",
                    site.address, site.truths
                )),
                None => {}
            }
        }
        score
    }

    fn describe(&self) -> String {
        let Self { sites, named, wrong } = self;
        format!("{named:3} of {sites:3} ({:3} %), {} wrong", 100 * named / sites, wrong.len())
    }
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn here() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/known_accesses"))
}

/// The sites in code that has debug information, which leaves out the runtime and libstdc++.
fn emulate(binary: &Binary) -> Vec<Site> {
    let site = |line: &str| {
        let mut fields = line.split('\t');
        let address = u64::from_str_radix(fields.next()?, 16).ok()?;
        let touches_struct = fields.next()? == "1";
        let truths = fields.map(|field| {
            field.rsplit_once('+').and_then(|(name, at)| Some((name.to_owned(), at.parse().ok()?)))
        });
        Some(Site { address, touches_struct, truths: truths.collect::<Option<_>>()? })
    };
    let mut python = Command::new("/usr/bin/python3");
    let listed = run(python.arg(here().join("emulate.py")).arg(binary.elf().path()));
    let lines = binary.symbolizer().unwrap();
    let has_source = |site: &Site| lines.frames(site.address).iter().any(|it| it.file.is_some());
    listed.lines().map(|line| site(line).unwrap()).filter(has_source).collect()
}

/// No site may be misnamed, and `least_named` percent of those that touch a struct must be named.
fn judge(source: &str, compiler: Compiler, least_named: usize) {
    let folder = tempfile::tempdir().unwrap();
    let mut faults = Vec::new();
    for set in InstructionSet::ALL {
        for level in ["0", "2"] {
            let program = build::build(source, compiler, set, level, folder.path());
            let binary = Binary::open(&program, &DebugSearch::default()).unwrap();
            let sites = emulate(&binary);
            let score = data_access::examine(&binary, |program| {
                Score::of(&sites, |site| match program.instruction_at(site.address).target {
                    Target::Data(access) => Some(Claim::of(&access)),
                    Target::StackOperation | Target::StackCanary => {
                        Some(Claim { name: "(stack)".to_owned(), offset: 0, is_struct: false })
                    }
                    Target::Unknown(_) => None,
                })
            });
            let (score, build) =
                (score.unwrap(), format!("{source} {compiler:?} {set:?} -O{level}"));
            let theirs = (set == InstructionSet::X86_64).then(|| perf::score(&binary, &sites));
            // perf may use a typedef's name, which the emulator does not know, so its misses are shown.
            let theirs = theirs.flatten().map(|it| {
                let wrong = it.wrong.iter().map(|wrong| format!("\n    perf at {wrong}"));
                format!("; perf {}{}", it.describe(), String::from_iter(wrong))
            });
            println!("{build:30} {}{}", score.describe(), theirs.unwrap_or_default());
            if score.sites < 30 || score.named * 100 < score.sites * least_named {
                faults.push(format!("{build}: only {}", score.describe()));
            }
            faults.extend(score.wrong.iter().map(|wrong| format!("{build}: {wrong}")));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn c_from_gcc() {
    judge("systems.c", Compiler::Gcc, 80);
}

#[test]
fn c_from_clang() {
    judge("systems.c", Compiler::Clang, 80);
}

#[test]
fn cpp_from_gcc() {
    judge("classes.cc", Compiler::Gcc, 80);
}

#[test]
fn cpp_from_clang() {
    judge("classes.cc", Compiler::Clang, 80);
}

#[test]
fn rust() {
    judge("owners.rs", Compiler::Rustc, 80);
}

#[test]
fn code_that_invites_a_wrong_answer() {
    judge("traps.c", Compiler::Gcc, 25);
    judge("traps.c", Compiler::Clang, 25);
}
