//! Builds the programs, with no C library, for each instruction set.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{here, run};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionSet {
    X86_64,
    Arm64,
    Arm,
    Thumb,
}

/// gcc and rustc build position-independent code, and clang code at a fixed address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    Gcc,
    Clang,
    Rustc,
}

impl InstructionSet {
    pub const ALL: [Self; 4] = [Self::X86_64, Self::Arm64, Self::Arm, Self::Thumb];

    /// The GNU target, Rust's, and a flag for C compilers.
    fn names(self) -> [&'static str; 3] {
        match self {
            Self::X86_64 => ["x86_64-linux-gnu", "x86_64-unknown-linux-gnu", "-m64"],
            Self::Arm64 => ["aarch64-linux-gnu", "aarch64-unknown-linux-gnu", "-march=armv8-a"],
            Self::Arm => ["arm-linux-gnueabihf", "armv7-unknown-linux-gnueabihf", "-marm"],
            Self::Thumb => ["arm-linux-gnueabihf", "armv7-unknown-linux-gnueabihf", "-mthumb"],
        }
    }
}

pub fn build(
    source: &str,
    compiler: Compiler,
    set: InstructionSet,
    level: &str,
    folder: &Path,
) -> PathBuf {
    let ([gnu, rust, flag], programs) = (set.names(), here().join("programs"));
    let program = folder.join(format!("{source}-{compiler:?}-{set:?}-O{level}"));
    let (object, is_cpp) = (folder.join("code.a"), source.ends_with(".cc"));
    let mut command = Command::new(match compiler {
        Compiler::Gcc => format!("{gnu}-gcc"),
        Compiler::Clang => "clang".to_owned(),
        Compiler::Rustc => "rustc".to_owned(),
    });
    if compiler == Compiler::Rustc {
        command.args([
            "--edition=2024",
            "--crate-type=staticlib",
            "-Cpanic=abort",
            "--target",
            rust,
        ]);
        command.arg(format!("-Copt-level={level}"));
        command.args((set == InstructionSet::Thumb).then_some("-Ctarget-feature=+thumb-mode"));
    } else {
        command.args(["-c", flag, &format!("-O{level}")]);
        command.args(["-std=c++17", "-fno-exceptions", "-fno-rtti"].iter().filter(|_| is_cpp));
    }
    if compiler == Compiler::Clang {
        command.args(["-target", gnu, "-fno-pie", "-gdwarf-4"]);
    }
    run(command.arg("-g").arg(programs.join(source)).arg("-o").arg(&object));
    let mut link = Command::new(format!("{gnu}-gcc"));
    link.args([
        flag,
        "-nostdlib",
        "-fno-builtin",
        "-Wl,-e,run,-u,run,--no-dynamic-linker,-Bstatic",
    ]);
    link.args((compiler == Compiler::Rustc).then_some("-Wl,--gc-sections,-z,muldefs"));
    link.args((compiler == Compiler::Clang).then_some("-no-pie"));
    link.arg(programs.join("runtime.c")).arg(&object).args(is_cpp.then_some("-lstdc++"));
    run(link.args(["-lgcc", "-o"]).arg(&program));
    program
}
