//! pprof's `profile.proto`. An id is an index plus one, since 0 stands for none.

use std::io::{self, Write};

use prost::Message;
use trace_print::safe::printable;

use super::stacks::{self, Interner, Stacks};

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(int64, tag = "10")]
    duration_nanos: i64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(int64, tag = "12")]
    period: i64,
    #[prost(int64, repeated, tag = "13")]
    comment: Vec<i64>,
    #[prost(int64, tag = "14")]
    default_sample_type: i64,
}

#[derive(Clone, Copy, Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    kind: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    label: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(int64, tag = "1")]
    key: i64,
    #[prost(int64, tag = "2")]
    text: i64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    memory_start: u64,
    #[prost(uint64, tag = "3")]
    memory_limit: u64,
    #[prost(uint64, tag = "4")]
    file_offset: u64,
    #[prost(int64, tag = "5")]
    filename: i64,
    #[prost(int64, tag = "6")]
    build_id: i64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
    #[prost(bool, tag = "8")]
    has_filenames: bool,
    #[prost(bool, tag = "9")]
    has_line_numbers: bool,
    #[prost(bool, tag = "10")]
    has_inline_frames: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping_id: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "4")]
    filename: i64,
}

struct Strings(Interner<String>);

impl Strings {
    /// pprof prints names as they are.
    fn of(&mut self, text: &str) -> i64 {
        self.0.index_of(printable(text).into_owned()) as i64
    }
}

fn id_of(index: usize) -> u64 {
    index as u64 + 1
}

fn clamped(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

pub(super) fn write(stacks: &Stacks, out: &mut impl Write) -> io::Result<()> {
    let mut strings = Strings(Interner::default());
    strings.of("");
    let mut profile = Profile::default();
    add_samples(stacks, &mut strings, &mut profile);
    add_places(stacks, &mut strings, &mut profile);
    profile.duration_nanos = stacks.span_ns.map_or(0, |(first, last)| clamped(last - first));
    let comments = stacks.facts.iter().map(|(label, text)| strings.of(&format!("{label}: {text}")));
    profile.comment = comments.collect();
    profile.string_table = strings.0.values;
    out.write_all(&profile.encode_to_vec())
}

/// Each measure has a column of samples, if they were counted, and one of weights.
fn add_samples(stacks: &Stacks, strings: &mut Strings, profile: &mut Profile) {
    let (measures, samples) = (&stacks.measures.values, stacks.samples());
    let columns = if samples == 0 { 1 } else { 2 };
    for measure in measures {
        let count = strings.of("count");
        if samples > 0 {
            let prefix =
                if measures.len() == 1 { String::new() } else { format!("{}_", measure.name) };
            let kind = strings.of(&format!("{prefix}samples"));
            profile.sample_type.push(ValueType { kind, unit: count });
        }
        let unit = if measure.is_time { strings.of("nanoseconds") } else { count };
        profile.sample_type.push(ValueType { kind: strings.of(&measure.name), unit });
    }
    let main = measures.iter().position(|measure| !measure.is_tracepoint).unwrap_or(0);
    profile.period_type = profile.sample_type.get((main + 1) * columns - 1).copied();
    profile.default_sample_type = profile.period_type.map_or(0, |column| column.kind);
    let (mut main_samples, mut main_weight) = (0, 0u64);
    for row in &stacks.rows {
        let mut value = vec![0; profile.sample_type.len()];
        value[row.measure * columns] = clamped(row.samples);
        value[(row.measure + 1) * columns - 1] = clamped(row.weight);
        if row.measure == main {
            (main_samples, main_weight) =
                (main_samples + row.samples, main_weight.saturating_add(row.weight));
        }
        // As text: pprof drops a label whose number is 0, and scales the others.
        let labels = row.task.map(|task| &stacks.tasks.values[task]).into_iter().flat_map(|task| {
            let stacks::Task { pid, tid, comm } = task;
            [("comm", comm.to_string()), ("pid", pid.to_string()), ("tid", tid.to_string())]
        });
        let label =
            labels.map(|(key, text)| Label { key: strings.of(key), text: strings.of(&text) });
        let location_id = stacks.places_of(row.stack).map(id_of).collect();
        profile.sample.push(Sample { location_id, value, label: label.collect() });
    }
    profile.period = clamped(main_weight.checked_div(main_samples).unwrap_or(0));
}

fn add_places(stacks: &Stacks, strings: &mut Strings, profile: &mut Profile) {
    const PAGE: u64 = 4096;
    let objects = stacks.objects.values.iter().enumerate();
    profile.mapping = Vec::from_iter(objects.map(|(index, object)| Mapping {
        id: id_of(index),
        file_offset: u64::MAX,
        filename: strings.of(&object.path),
        build_id: strings.of(&object.build_id_text()),
        ..Mapping::default()
    }));
    // Processes load an object at different addresses. All get those of the first.
    let mut biases = vec![None; profile.mapping.len()];
    let mut functions = Interner::default();
    for (index, place) in stacks.places.iter().enumerate() {
        let mut location =
            Location { id: id_of(index), address: place.address, ..Location::default() };
        for level in place.levels.iter().rev() {
            let names =
                (strings.of(&level.function), strings.of(level.file.as_deref().unwrap_or("")));
            let line = level.line.unwrap_or(0).into();
            location.line.push(Line { function_id: id_of(functions.index_of(names)), line });
        }
        if let Some(object) = place.object {
            let bias = *biases[object].get_or_insert(place.address.wrapping_sub(place.offset));
            let mapping = &mut profile.mapping[object];
            (location.mapping_id, location.address) = (mapping.id, place.offset.wrapping_add(bias));
            mapping.file_offset = mapping.file_offset.min(place.offset / PAGE * PAGE);
            mapping.memory_start = mapping.file_offset.wrapping_add(bias);
            let limit = (location.address | (PAGE - 1)).saturating_add(1);
            mapping.memory_limit = mapping.memory_limit.max(limit);
            // pprof looks for the file of a mapping that has none of these.
            mapping.has_functions |= !place.levels.is_empty();
            mapping.has_filenames |= place.levels.iter().any(|level| level.file.is_some());
            mapping.has_line_numbers = mapping.has_filenames;
            mapping.has_inline_frames = mapping.has_filenames;
        }
        profile.location.push(location);
    }
    let functions = functions.values.into_iter().enumerate();
    profile.function = Vec::from_iter(functions.map(|(index, (name, filename))| Function {
        id: id_of(index),
        name,
        filename,
    }));
    // The first mapping is taken for the program's.
    profile.mapping.sort_by_key(|mapping| {
        let object = &stacks.objects.values[mapping.id as usize - 1];
        (object.is_kernel, object.path.starts_with('[') || object.name().contains(".so"))
    });
}
