//! The flags that shape an answer, and the exit status that goes with it.

use std::io::{BufWriter, StdoutLock, Write};

use anyhow::Result;
use serde::Serialize;

use crate::console::{self, Format};
use crate::exit::Outcome;
use crate::units::{format_nanos, parse_limit};

#[derive(Debug, clap::Args)]
pub struct AnswerArgs {
    /// List the N longest
    #[arg(long, value_name = "N", default_value_t = Self::TOP)]
    pub top: usize,
    /// Exit with status 1 if the longest takes more than this, such as 200us
    #[arg(long, value_name = "TIME", value_parser = parse_limit)]
    pub max: Option<u64>,
    /// Print text, or one JSON object
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

impl Default for AnswerArgs {
    fn default() -> Self {
        Self { top: Self::TOP, max: None, format: Format::Text }
    }
}

impl AnswerArgs {
    const TOP: usize = 10;

    pub fn is_json(&self) -> bool {
        self.format == Format::Json
    }

    /// Prints the answer in the format that was asked for.
    pub fn print<J: Serialize>(
        &self,
        json: impl FnOnce() -> J,
        text: impl FnOnce(&mut BufWriter<StdoutLock<'static>>) -> std::io::Result<()>,
    ) -> Result<()> {
        let mut out = console::stdout();
        match self.format {
            Format::Json => trace_print::json::write(&json(), &mut out)?,
            Format::Text => text(&mut out)?,
        }
        Ok(out.flush()?)
    }

    /// The command's end: `otherwise`, unless the longest `noun` breaks `--max`.
    pub fn judge(&self, noun: &str, longest_ns: u64, otherwise: Outcome) -> Outcome {
        match self.max.filter(|&limit| longest_ns > limit) {
            Some(limit) => {
                let (longest, limit) = (format_nanos(longest_ns), format_nanos(limit));
                note!("the longest {noun}, {longest}, exceeds --max {limit}");
                Outcome::Failed
            }
            None => otherwise,
        }
    }
}
