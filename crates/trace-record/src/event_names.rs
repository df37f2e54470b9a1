//! The metadata that a file needs before its events can be decoded.

use std::collections::BTreeMap;

use trace_format::format::{Abi, EventFormat};
use trace_format::write::Addition;
use trace_format::{Description, FileOption, Metadata};
use tracefs::{EventName, Formats, Tracefs};

use crate::Result;
use crate::counts::Counts;
use crate::destination::Store;
use crate::error::Context;
use crate::ring_buffers::RingBuffers;

/// The names of the events whose formats are in the file.
pub struct EventNames {
    names: BTreeMap<u16, EventName>,
}

impl EventNames {
    pub fn new(formats: &Formats) -> Self {
        Self { names: texts(formats).filter_map(|(system, text)| identify(system, text)).collect() }
    }

    pub fn of(metadata: &Metadata) -> Self {
        let entry = |format: &EventFormat| (format.id(), name_of(format));
        Self { names: metadata.formats().iter().map(entry).collect() }
    }

    pub fn name(&self, id: u16) -> Option<&EventName> {
        self.names.get(&id)
    }

    /// Whether events came without being enabled, as markers, `trace_printk` and stacks do.
    pub fn has_surprises(&self, seen: &[Counts]) -> bool {
        let surprising = |id| self.name(id).is_none_or(|name| name.system == "ftrace");
        seen.iter().flat_map(Counts::hits).any(|(id, _)| surprising(id))
    }

    /// Stores the formats of events that came unannounced, as when a trigger enables one.
    pub fn complete(
        &mut self,
        tracefs: &Tracefs,
        seen: &[Counts],
        store: &dyn Store,
    ) -> Result<()> {
        let ids = seen.iter().flat_map(Counts::hits).map(|(id, _)| id);
        let unknown: Vec<_> = ids.filter(|id| !self.names.contains_key(id)).collect();
        if unknown.is_empty() {
            return Ok(());
        }
        for (system, text) in texts(&tracefs.all_formats()?) {
            if let Some((id, name)) = identify(system, text).filter(|(id, _)| unknown.contains(id))
            {
                let format = Addition::Format { system: system.to_owned(), text: text.into() };
                store.add(&format).with_context(|| format!("cannot store the format of {name}"))?;
                self.names.insert(id, name);
            }
        }
        Ok(())
    }
}

fn identify(system: &str, text: &str) -> Option<(u16, EventName)> {
    let format = EventFormat::parse(system, text.as_bytes(), Abi::NATIVE).ok()?;
    Some((format.id(), name_of(&format)))
}

fn name_of(format: &EventFormat) -> EventName {
    EventName::new(format.system(), format.name())
}

/// Each format's text, with its system.
fn texts(formats: &Formats) -> impl Iterator<Item = (&str, &str)> {
    let systems = formats.systems.iter().map(|(system, texts)| (system.as_str(), texts));
    let all = [("ftrace", &formats.ftrace)].into_iter().chain(systems);
    all.flat_map(|(system, texts)| texts.iter().map(move |text| (system, text.as_str())))
}

/// This machine's description, without its symbols and task names, which come as additions.
pub fn describe(tracefs: &Tracefs, rings: &RingBuffers, formats: Formats) -> Result<Description> {
    // Readers that know of one page size take the file's, so let that be the first buffer's.
    let first = rings.instances().next().context("there is no buffer to record")?;
    let mut description = Description::native(first.subbuf_size()? as u32);
    description.cpu_count = rings.cpus.last().map_or(0, |cpu| cpu + 1);
    for (system, text) in texts(&formats) {
        description.add_format(system, text);
    }
    description.header_page =
        first.read_bytes("events/header_page").unwrap_or(formats.header_page.into());
    description.header_event = formats.header_event.into();
    description.printk_formats = tracefs.printk_formats()?;
    description.options.push(FileOption::TraceClock(first.read("trace_clock")?));
    description.options.extend(uname().map(FileOption::Uname));
    description.options.push(FileOption::Version(format!("tcmd {}", env!("CARGO_PKG_VERSION"))));
    Ok(description)
}

fn uname() -> Option<String> {
    let system = nix::sys::utsname::uname().ok()?;
    let parts = [system.sysname(), system.nodename(), system.release(), system.machine()];
    Some(parts.map(|part| part.to_string_lossy()).join(" "))
}
