//! Any bytes as a text of events. What is imported must read back without further damage.

#![no_main]

use libfuzzer_sys::fuzz_target;
use trace_format::Content;
use trace_input::import::{self, InputKind};

fuzz_target!(|data: &[u8]| {
    let Ok(content) = Content::from_bytes(data.to_vec()) else { return };
    if InputKind::of_content(&content) != Some(InputKind::EventText) {
        return;
    }
    let Ok(trace) = import::from_content(content) else { return };
    let (mut records, mut text) = (trace.records(), Vec::new());
    while let Some(event) = records.next_event() {
        let format = event.format().expect("each event has a format");
        text.clear();
        format.print(event.data(), event.metadata().tables(), &mut text);
        format.print_raw(event.data(), event.metadata().tables(), &mut text);
    }
    for damage in trace.damage() {
        let damage = damage.to_string();
        assert!(!(damage.starts_with("a ") && damage.contains("is broken")), "{damage}");
    }
});
