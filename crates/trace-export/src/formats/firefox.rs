//! The Firefox Profiler's processed format. The profiler upgrades older versions as it loads them.

mod tables;
mod threads;

use std::io::{self, Write};

use serde::Serialize;

use super::stacks::Stacks;
use tables::{Library, Shared};
use threads::Thread;

/// The first in which all threads share their stacks, and whose sources have ids.
const PROCESSED_VERSION: u32 = 61;
/// The version of Firefox's own format that went with it.
const GECKO_VERSION: u32 = 33;

/// Indices into `CATEGORIES`.
#[derive(Clone, Copy)]
enum Category {
    Other,
    User,
    Kernel,
}

/// The grey one is the default.
const CATEGORIES: [(&str, &str); 3] = [("Other", "grey"), ("User", "yellow"), ("Kernel", "orange")];

/// The one type of marker, which has a text.
const MARKER_TYPE: &str = "Event";

#[derive(Serialize)]
struct Profile<'a> {
    meta: Meta<'a>,
    libs: Vec<Library<'a>>,
    shared: Shared,
    threads: Vec<Thread<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Meta<'a> {
    version: u32,
    preprocessed_profile_version: u32,
    product: &'a str,
    imported_from: &'static str,
    interval: f64,
    start_time: f64,
    process_type: u32,
    stackwalk: u32,
    symbolicated: bool,
    symbolication_not_supported: bool,
    uses_only_one_stack_type: bool,
    source_code_is_not_on_searchfox: bool,
    sample_units: SampleUnits,
    categories: Vec<CategoryStyle>,
    marker_schema: [MarkerSchema; 1],
    extra: [Section<'a>; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SampleUnits {
    time: &'static str,
    event_delay: &'static str,
    #[serde(rename = "threadCPUDelta")]
    cpu_time: &'static str,
}

#[derive(Serialize)]
struct CategoryStyle {
    name: &'static str,
    color: &'static str,
    subcategories: [&'static str; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct MarkerSchema {
    name: &'static str,
    display: [&'static str; 3],
    table_label: &'static str,
    fields: [MarkerField; 1],
}

#[derive(Serialize)]
struct MarkerField {
    key: &'static str,
    label: &'static str,
    format: &'static str,
}

#[derive(Serialize)]
struct Section<'a> {
    label: &'static str,
    entries: Vec<Fact<'a>>,
}

#[derive(Serialize)]
struct Fact<'a> {
    label: &'static str,
    format: &'static str,
    value: &'a str,
}

pub(super) fn write(stacks: &Stacks, out: &mut impl Write) -> io::Result<()> {
    let (mut shared, stack_indices) = Shared::of(stacks);
    let interval = threads::interval_ms(stacks);
    let threads = threads::of(stacks, &stack_indices, interval, &mut shared);
    let libs = stacks.objects.values.iter().map(Library::of).collect();
    let profile = Profile { meta: meta(stacks, interval), libs, shared, threads };
    Ok(serde_json::to_writer(out, &profile)?)
}

fn meta(stacks: &Stacks, interval: f64) -> Meta<'_> {
    let style = |(name, color)| CategoryStyle { name, color, subcategories: ["Other"] };
    let facts = stacks.facts.iter().map(|(label, value)| Fact { label, format: "string", value });
    Meta {
        version: GECKO_VERSION,
        preprocessed_profile_version: PROCESSED_VERSION,
        product: stacks.measures.values.first().map_or("tcmd", |measure| &measure.name),
        imported_from: "tcmd",
        interval,
        start_time: 0.0,
        process_type: 0,
        stackwalk: 1,
        // Else the page would ask Mozilla's symbol server about every library.
        symbolicated: true,
        symbolication_not_supported: true,
        uses_only_one_stack_type: true,
        source_code_is_not_on_searchfox: true,
        sample_units: SampleUnits { time: "ms", event_delay: "ms", cpu_time: "µs" },
        categories: CATEGORIES.map(style).into(),
        marker_schema: [MarkerSchema {
            name: MARKER_TYPE,
            display: ["marker-chart", "marker-table", "timeline-overview"],
            table_label: "{marker.data.text}",
            fields: [MarkerField { key: "text", label: "Details", format: "string" }],
        }],
        extra: [Section { label: "Recording", entries: facts.collect() }],
    }
}
