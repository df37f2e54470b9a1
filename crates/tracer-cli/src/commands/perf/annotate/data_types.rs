//! `tcmd perf annotate --data-type`: the types and members that samples touched.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Result, bail};
use trace_perf::data_types::{DataTypes, Tally};
use trace_perf::{Profile, Sample};
use trace_print::perf::data_types;

use crate::commands::perf::{Format, input};
use crate::console;
use crate::exit::Outcome;

#[derive(Debug, clap::Args)]
#[group(id = "data_types", conflicts_with_all = ["print_line", "disassembler_style"])]
#[command(next_help_heading = "Data types")]
pub struct Args {
    /// Show the members that samples touched, of every type or of this one
    #[arg(long, value_name = "NAME", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    data_type: Option<String>,
    /// Count why samples have no type
    #[arg(long)]
    type_stat: bool,
    /// Count the samples with and without a type, by instruction
    #[arg(long)]
    insn_stat: bool,
}

impl Args {
    pub fn is_asked_for(&self) -> bool {
        self.data_type.is_some() || self.type_stat || self.insn_stat
    }
}

pub fn run(
    args: &Args,
    profile: &mut Profile,
    accepts: impl Fn(&Sample<'_>) -> bool,
    format: Format,
) -> Result<Outcome> {
    let (mut types, mut tallies) = (DataTypes::default(), BTreeMap::<usize, Tally>::new());
    while let Some((sample, touch)) = profile.next_sample_and_touch(&mut types) {
        if accepts(&sample) {
            tallies.entry(sample.event_index).or_default().add(touch, &sample);
        }
    }
    types.resolve(profile)?;
    let outcome = input::conclude(profile);
    if tallies.is_empty() {
        bail!(
            "no sample is left to find a type for\n  `tcmd perf report --no-children` lists the functions that were hit; a type is named as --data-type=NAME"
        );
    }
    data_types::cautions(&types, profile.metadata()).iter().for_each(|caution| warn!("{caution}"));
    let mut out = console::stdout();
    let mut is_found = false;
    for (&event, tally) in &tallies {
        let (event, statistics) =
            (&*profile.metadata().events[event].name, tally.statistics(&types));
        let one_of_several = (tallies.len() > 1).then_some(event);
        match format {
            _ if !args.type_stat && !args.insn_stat => {}
            Format::Json => data_types::write_statistics_as_json(&statistics, event, &mut out)?,
            Format::Text => {
                if args.type_stat {
                    data_types::write_reasons(&statistics, one_of_several, &mut out)?;
                }
                if args.insn_stat {
                    data_types::write_instructions(&statistics, one_of_several, &mut out)?;
                }
            }
        }
        let Some(wanted) = &args.data_type else { continue };
        for counts in tally.by_type(&types) {
            if wanted.is_empty() || counts.data_type.is_called(wanted) {
                match format {
                    Format::Text => data_types::write_layout(&counts, one_of_several, &mut out)?,
                    Format::Json => {
                        data_types::write_layout_as_json(&counts, &types, event, &mut out)?
                    }
                }
                is_found = true;
            }
        }
    }
    out.flush()?;
    match args.data_type.as_deref().filter(|_| !is_found) {
        Some("") => bail!("no sample has a known type\n  --type-stat counts the reasons"),
        Some(name) => bail!(
            "no sample is known to have touched {name}\n  `tcmd perf report -s type` lists the types that were touched"
        ),
        None => Ok(outcome),
    }
}
