//! A file's tables, and tcmd's own section.

use std::io;
use std::mem::take;

use super::Dump;

const HEADERS: u16 = 16;
const FTRACE_EVENTS: u16 = 17;
const EVENT_FORMATS: u16 = 18;
const KALLSYMS: u16 = 19;
const PRINTK: u16 = 20;
const CMDLINES: u16 = 21;
/// The tables' section ids, in the order of a version 6 file.
pub const IDS: [u16; 6] = [HEADERS, FTRACE_EVENTS, EVENT_FORMATS, KALLSYMS, PRINTK, CMDLINES];

impl Dump<'_> {
    pub(super) fn table(&mut self, id: u16) -> io::Result<()> {
        let (topics, description) = (&self.topics, &mut self.description);
        let texts = match id {
            HEADERS => vec![
                ("Header page", take(&mut description.header_page), topics.head_page),
                ("Header event", take(&mut description.header_event), topics.head_event),
            ],
            KALLSYMS => vec![("Kallsyms", take(&mut description.kallsyms), topics.kallsyms)],
            PRINTK => vec![("Trace printk", take(&mut description.printk_formats), topics.printk)],
            CMDLINES => {
                vec![("Saved command lines", take(&mut description.cmdlines), topics.cmd_lines)]
            }
            _ => return self.formats(id),
        };
        if texts.iter().any(|(_, _, is_wanted)| *is_wanted) {
            self.section_with_id(id)?;
        }
        for (title, text, is_wanted) in texts {
            if is_wanted || self.topics.summary {
                writeln!(self.out, "\t[{title}, {} bytes]", text.len())?;
            }
            if is_wanted && !text.is_empty() {
                self.text(text)?;
            }
        }
        Ok(())
    }

    fn formats(&mut self, id: u16) -> io::Result<()> {
        let is_own = id == FTRACE_EVENTS;
        let systems =
            self.description.systems.extract_if(.., |(name, _)| (name == "ftrace") == is_own);
        let systems: Vec<_> = systems.collect();
        let wants_names = !is_own && self.topics.systems;
        let wants_texts = if is_own { self.topics.ftrace_events } else { self.topics.events };
        if wants_names || wants_texts {
            self.section_with_id(id)?;
        } else if !self.topics.summary {
            return Ok(());
        }
        if is_own {
            let count: usize = systems.iter().map(|(_, formats)| formats.len()).sum();
            writeln!(self.out, "\t[Ftrace format, {count} events]")?;
        } else {
            writeln!(self.out, "\t[Events format, {} systems]", systems.len())?;
        }
        for (name, formats) in systems {
            if wants_names {
                self.text(format!("\t\t{name} {} [system, events]", formats.len()))?;
            }
            formats.into_iter().filter(|_| wants_texts).try_for_each(|format| self.text(format))?;
        }
        Ok(())
    }

    pub(super) fn extras(&mut self) -> io::Result<()> {
        let extras = self.trace.metadata().extras();
        if extras.is_empty() || !(self.topics.summary || self.topics.extras) {
            return Ok(());
        }
        let (probes, losses, filters) =
            (extras.probes.len(), extras.losses.len(), extras.filters.len());
        writeln!(
            self.out,
            "\t[tcmd extras, {probes} probes, {losses} loss counts, {filters} filters]"
        )?;
        if !self.topics.extras {
            return Ok(());
        }
        for probe in &extras.probes {
            let line = probe.line.map(|line| format!(":{line}")).unwrap_or_default();
            let place =
                probe.file.as_ref().map(|file| format!(" at {file}{line}")).unwrap_or_default();
            self.text(format!("probe {}:{}{place}", probe.system, probe.event))?;
        }
        for loss in &extras.losses {
            self.text(format!(
                "buffer \"{}\" CPU {}: {} overwritten, {} dropped",
                loss.instance, loss.cpu, loss.overrun, loss.dropped
            ))?;
        }
        for (event, count) in &extras.missed_hits {
            self.text(format!("probe {event}: {count} hits missed"))?;
        }
        for (instance, cpu) in &extras.trimmed {
            self.text(format!("buffer \"{instance}\" CPU {cpu}: older events given up"))?;
        }
        extras
            .interference
            .iter()
            .try_for_each(|what| self.text(format!("interference: {what}")))?;
        extras.missing.iter().try_for_each(|what| self.text(format!("missing: {what}")))?;
        extras.filters.iter().try_for_each(|filter| self.text(format!("filter: {filter}")))?;
        extras.notes.iter().try_for_each(|(name, value)| self.text(format!("{name}: {value}")))
    }
}
