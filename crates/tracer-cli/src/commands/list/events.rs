//! `tcmd list -e`.

use std::io::Write;

use anyhow::Result;
use tracefs::{EventName, Instance, Tracefs};

use super::pattern;
use crate::exit::UsageError;

/// What to show of each event.
#[derive(Debug, Default, PartialEq, clap::Args)]
pub struct Details {
    /// With -e REGEX: each event's fields
    #[arg(short = 'F')]
    format: bool,
    /// With -F: its print format too
    #[arg(long, requires = "format")]
    full: bool,
    /// With -e REGEX: each event's filter
    #[arg(short = 'l')]
    filter: bool,
    /// With -e REGEX: each event's triggers
    #[arg(short = 'R')]
    triggers: bool,
}

impl Details {
    pub fn check(&self, regex: Option<&str>) -> Result<(), UsageError> {
        if *self != Self::default() && regex.is_none_or(str::is_empty) {
            return Err(UsageError::new(
                "-F, -l and -R describe the events that -e names\n  as in: tcmd list -e sched_switch -F",
            ));
        }
        Ok(())
    }

    fn show(&self, top: &Instance, event: &EventName, out: &mut impl Write) -> Result<()> {
        if *self == Self::default() {
            writeln!(out, "{event}")?;
        }
        if self.format {
            writeln!(out, "system: {}", event.system)?;
            let format = top.read(&event.file("format"))?;
            let end = format.find("\nprint fmt").filter(|_| !self.full);
            write!(out, "{}", end.map_or(&*format, |end| &format[..=end]))?;
        }
        for (wanted, file) in [(self.filter, "filter"), (self.triggers, "trigger")] {
            // The tracers' own records have neither file.
            if wanted && top.has(&event.file(file)) {
                writeln!(out, "{event}\n{}", top.read(&event.file(file))?)?;
            }
        }
        Ok(())
    }
}

pub fn list(regex: &str, details: &Details, out: &mut impl Write) -> Result<()> {
    if regex.is_empty() {
        return Ok(out.write_all(&Tracefs::locate()?.top().read_bytes("available_events")?)?);
    }
    let both = regex.split_once(':');
    let (of_system, of_name) = both.unwrap_or((regex, regex));
    let (of_system, of_name) = (pattern(of_system)?, pattern(of_name)?);
    let tracefs = Tracefs::locate()?;
    for system in tracefs.systems()? {
        let system_matches = of_system.matches(&system);
        if both.is_some() && !system_matches {
            continue;
        }
        for event in tracefs.system_events(&system)? {
            if (both.is_none() && system_matches) || of_name.matches(&event.name) {
                details.show(&tracefs.top(), &event, out)?;
            }
        }
    }
    Ok(())
}
