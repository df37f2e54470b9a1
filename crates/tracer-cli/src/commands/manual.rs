//! `tcmd manual`: man pages and shell completions, from the argument definitions.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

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
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    write_pages(&command, &pages)?;
    for (shell, name) in COMPLETIONS {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Cli::command(), "tcmd", &mut script);
        let path = share.join(name);
        fs::create_dir_all(crate::output_file::folder_of(&path))?;
        fs::write(path, script)?;
    }
    Ok(())
}

fn write_pages(command: &Command, folder: &Path) -> std::io::Result<()> {
    let page = Man::new(command.clone()).source(concat!("tcmd ", env!("CARGO_PKG_VERSION")));
    let mut roff = Vec::new();
    page.render(&mut roff)?;
    fs::write(folder.join(page.get_filename()), with_examples(&String::from_utf8_lossy(&roff)))?;
    let mut shown = command.get_subcommands().filter(|inner| !inner.is_hide_set());
    shown.try_for_each(|inner| write_pages(inner, folder))
}

/// The text after a command's flags is its examples, whose lines must not be run together.
fn with_examples(roff: &str) -> String {
    let Some((flags, rest)) = roff.split_once(".SH EXTRA\n") else { return roff.to_owned() };
    let rest = rest.trim_start_matches("Examples:\n").trim_start_matches("Example:\n");
    format!("{flags}.SH EXAMPLES\n.nf\n{}", rest.replacen("\n.SH ", "\n.fi\n.SH ", 1))
}
