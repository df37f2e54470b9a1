//! Lists and removes the probes that the kernel has, whoever defined them.

use std::io::Write;

use anyhow::{Result, bail};
use trace_record::probing::install::lines_of;
use trace_record::probing::parse;
use trace_record::probing::registry::{self, Record};
use tracefs::{DynamicEvent, DynamicKind, Tracefs};
use uprobe_builder::NameFilter;

use super::{Args, print_line};

/// The first definition of each kprobe and uprobe that `pattern` selects.
fn select<'d>(defined: &'d [DynamicEvent], pattern: &str) -> Result<Vec<&'d DynamicEvent>> {
    use DynamicKind::{Kprobe, Kretprobe, Uprobe, Uretprobe};
    let filter: NameFilter = parse(&pattern.replace('/', ":"))?;
    let mut selected: Vec<&DynamicEvent> = Vec::new();
    for site in
        defined.iter().filter(|site| matches!(site.kind, Kprobe | Kretprobe | Uprobe | Uretprobe))
    {
        let name = if pattern.contains([':', '/']) {
            site.event.to_string()
        } else {
            site.event.name.clone()
        };
        if filter.matches(&name) && !selected.iter().any(|other| other.event == site.event) {
            selected.push(site);
        }
    }
    Ok(selected)
}

pub fn list(pattern: &str, out: &mut impl Write) -> Result<()> {
    let defined = Tracefs::locate()?.dynamic_events()?;
    for DynamicEvent { event, .. } in select(&defined, pattern)? {
        let record = Record::load(&defined, event);
        let program = record
            .as_ref()
            .and_then(Record::program)
            .map(|path| format!(" in {}", path.display()))
            .unwrap_or_default();
        let stale =
            if record.as_ref().is_some_and(Record::is_stale) { " [rebuilt since]" } else { "" };
        for (index, line) in lines_of(&defined, event).iter().enumerate() {
            let mut words = line.split_whitespace().skip(1);
            let own_place = words.next().unwrap_or_default().to_owned()
                + if line.starts_with('r') { "%return" } else { "" };
            let place =
                record.as_ref().and_then(|record| record.sites.get(index)).unwrap_or(&own_place);
            let fields: Vec<_> = words.filter_map(|argument| argument.split('=').next()).collect();
            let with = if fields.is_empty() {
                String::new()
            } else {
                format!(" with {}", fields.join(" "))
            };
            print_line(
                out,
                &format!("  {:<20} (on {place}{program}{with}){stale}", event.to_string()),
            )?;
        }
    }
    Ok(())
}

pub fn delete(args: &Args, out: &mut impl Write) -> Result<()> {
    let tracefs = Tracefs::locate()?;
    let defined = tracefs.dynamic_events()?;
    let mut doomed: Vec<&DynamicEvent> = Vec::new();
    for pattern in &args.delete {
        let mut selected = select(&defined, pattern)?;
        // Before a definition, it only clears the way.
        if selected.is_empty() && args.add.is_empty() && pattern != "*" {
            bail!("no probe matches `{pattern}`\n  `tcmd probe -l` lists them");
        }
        selected.retain(|site| !doomed.contains(site));
        doomed.extend(selected);
    }
    if doomed.is_empty() && args.add.is_empty() && !args.quiet {
        note!("There are no probes to remove.");
    }
    let mut failure = None;
    for site in doomed {
        match if args.dry_run { Ok(()) } else { tracefs.remove(site.kind, &site.event) } {
            Ok(()) if args.quiet => {}
            Ok(()) => print_line(
                out,
                &format!(
                    "{} {}",
                    if args.dry_run { "Would remove" } else { "Removed" },
                    site.event
                ),
            )?,
            Err(error) if failure.is_none() => failure = Some(error),
            Err(error) => warn!("{error}"),
        }
    }
    if !args.dry_run {
        registry::prune();
    }
    failure.map_or(Ok(()), |error| Err(error.into()))
}
