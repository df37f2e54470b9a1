//! `tcmd check-events`: whether report can print every event of this kernel.

use std::io::Write;

use anyhow::Result;
use trace_format::format::{Abi, ByteOrder, EventFormat, PageHeader};
use tracefs::Tracefs;

use crate::console;
use crate::exit::Outcome;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  tcmd check-events

It lists each event whose print format needs something that only the kernel has, and exits with 1
if there is any. report prints the rest of such an event, and its fields.")]
pub struct Args {
    /// Use no plugins, which is always so
    #[arg(short = 'N')]
    _no_plugins: bool,
}

pub fn run(_args: Args) -> Result<Outcome> {
    let formats = Tracefs::locate()?.all_formats()?;
    // A 32-bit program may be running on a 64-bit kernel.
    let word_size = PageHeader::parse(formats.header_page.as_bytes())?.word_size();
    let abi = Abi::new(ByteOrder::NATIVE, word_size);
    let own = ("ftrace".to_owned(), formats.ftrace);

    let out = &mut console::stdout();
    let (mut checked, mut failed) = (0, 0);
    for (system, texts) in [own].iter().chain(&formats.systems) {
        checked += texts.len();
        for fault in texts.iter().filter_map(|text| fault(system, text, abi)) {
            failed += 1;
            writeln!(out, "{}", console::printable(&fault))?;
        }
    }
    out.flush()?;
    note!("{} of {checked} event formats can be printed whole", checked - failed);
    Ok(if failed == 0 { Outcome::Done } else { Outcome::Failed })
}

fn fault(system: &str, text: &str, abi: Abi) -> Option<String> {
    match EventFormat::parse(system, text.as_bytes(), abi) {
        Ok(format) => format
            .check_print_format()
            .err()
            .map(|error| format!("{system}:{}: {error}", format.name())),
        Err(error) => Some(format!("{system}: {error}")),
    }
}
