//! The hardware events that sample loads and stores with their addresses.

use super::pmu::Pmu;
use super::spec::EventSpec;

impl EventSpec {
    /// This machine's, as `-e` names them. `loads` is the least latency in cycles, if they are wanted.
    #[doc(hidden)]
    pub fn memory_events(loads: Option<u32>, stores: bool) -> Vec<String> {
        events_of(&Pmu::all(), loads, stores)
    }
}

fn events_of(units: &[Pmu], loads: Option<u32>, stores: bool) -> Vec<String> {
    let mut events = Vec::new();
    for unit in units {
        let (name, has) = (&unit.name, |event| unit.event(event).is_some());
        if let Some(latency) = loads.filter(|_| has("mem-loads")) {
            let has_latency = unit.event("mem-loads").is_some_and(|terms| terms.contains("ldlat"));
            let terms = if has_latency { format!(",ldlat={latency}") } else { String::new() };
            events.push(format!("{name}/mem-loads{terms}/P"));
        }
        if stores && has("mem-stores") {
            events.push(format!("{name}/mem-stores/P"));
        }
        // AMD samples operations of every kind, and cannot be asked for one.
        if name == "ibs_op" && loads.is_some() && stores {
            events.push("ibs_op//".to_owned());
        }
    }
    events
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_intel_core_gets_the_events_that_perf_mem_asks_for() {
        let devices = tempfile::tempdir().unwrap();
        let cpu = devices.path().join("cpu");
        std::fs::create_dir_all(cpu.join("events")).unwrap();
        for (file, text) in [
            ("type", "4"),
            ("events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
            ("events/mem-stores", "event=0xd0,umask=0x82"),
        ] {
            std::fs::write(cpu.join(file), text).unwrap();
        }
        let units = Pmu::all_in(devices.path());
        assert_eq!(
            events_of(&units, Some(30), true),
            ["cpu/mem-loads,ldlat=30/P", "cpu/mem-stores/P"]
        );
        assert_eq!(events_of(&units, None, true), ["cpu/mem-stores/P"]);
    }
}
