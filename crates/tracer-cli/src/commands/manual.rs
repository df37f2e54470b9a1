//! `tcmd manual`: man pages and shell completions, from the argument definitions.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::Cli;
use crate::exit::Outcome;

/// Where Debian's shells look, below /usr/share.
const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/tcmd"),
    (Shell::Zsh, "zsh/vendor-completions/_tcmd"),
    (Shell::Fish, "fish/vendor_completions.d/tcmd.fish"),
];

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  tcmd manual ~/.local/share")]
pub struct Args {
    /// The folder to fill, laid out as /usr/share is
    share: PathBuf,
}

pub fn run(args: Args) -> Result<Outcome> {
    write_all(&args.share)
        .with_context(|| format!("cannot write into {}", args.share.display()))?;
    Ok(Outcome::Done)
}

fn write_all(share: &Path) -> std::io::Result<()> {
    let pages = share.join("man/man1");
    fs::create_dir_all(&pages)?;
    clap_mangen::generate_to(Cli::command(), pages)?;
    for (shell, name) in COMPLETIONS {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Cli::command(), "tcmd", &mut script);
        let path = share.join(name);
        fs::create_dir_all(crate::output_file::folder_of(&path))?;
        fs::write(path, script)?;
    }
    Ok(())
}
