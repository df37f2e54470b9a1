//! The events, other than tracepoints, that this machine offers.

use linux_perf_event_reader::AttrFlags;
use linux_perf_event_reader::constants::{PERF_TYPE_HARDWARE, PERF_TYPE_SOFTWARE};

use super::pmu::Pmu;
use super::sys::Descriptor;
use crate::attr::Attr;
use crate::event_names;

/// Where an event comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventClass {
    /// A counter that most processors have.
    Hardware,
    /// Counted by the kernel.
    Software,
    /// An access to a processor cache.
    Cache,
    /// Named by one monitoring unit's driver.
    Pmu,
}

/// An event that [`EventSpec`](crate::EventSpec) understands.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KnownEvent {
    /// Its names, the usual one first.
    pub names: Vec<String>,
    /// Where it comes from.
    pub class: EventClass,
    attr: Option<Attr>,
}

impl KnownEvent {
    /// Whether this machine has the event. Only opening a hardware event tells; it is never started.
    pub fn is_available(&self) -> bool {
        let Some(mut attr) = self.attr else { return true };
        attr.flags = AttrFlags::DISABLED | AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
        let opens = |attr: &Attr| Descriptor::open(attr, (Some(0), None), None, None).is_ok();
        // Some ARM cores cannot tell the kernel from user code.
        opens(&attr) || opens(&Attr { flags: AttrFlags::DISABLED, ..attr })
    }
}

/// The generic events, whether available or not, and those of this machine's monitoring units.
pub fn known_events() -> Vec<KnownEvent> {
    let generic = event_names::generic().into_iter().map(|event| {
        let attr = Some(Attr::new(event.kind, event.config));
        let (class, attr) = match event.kind {
            PERF_TYPE_HARDWARE => (EventClass::Hardware, attr),
            PERF_TYPE_SOFTWARE => (EventClass::Software, None),
            _ => (EventClass::Cache, attr),
        };
        KnownEvent { names: event.names, class, attr }
    });
    let of_units = Pmu::all().into_iter().flat_map(|pmu| {
        let events = pmu.events().into_iter();
        events.map(move |name| KnownEvent {
            names: vec![format!("{}/{name}/", pmu.name)],
            class: EventClass::Pmu,
            attr: None,
        })
    });
    generic.chain(of_units).collect()
}
