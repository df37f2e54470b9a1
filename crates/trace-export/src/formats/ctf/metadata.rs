//! The TSDL text that describes the streams.

use kernel_tables::lttng;
use rustc_hash::FxHashSet;

use crate::formats::table::{Column, Table, Type, distinct};

const PREAMBLE: &str = r#"/* CTF 1.8 */
typealias integer { size = 32; align = 8; signed = false; } := uint32_t;
typealias integer { size = 64; align = 8; signed = false; } := uint64_t;
trace {
    major = 1;
    minor = 8;
    byte_order = le;
    packet.header := struct { uint32_t magic; uint32_t stream_id; uint64_t stream_instance_id; };
};
clock { name = "monotonic"; freq = 1000000000; offset = 0; };
typealias integer { size = 64; align = 8; signed = false; map = clock.monotonic.value; } := time_t;
stream {
    id = 0;
    packet.context := struct {
        time_t timestamp_begin;
        time_t timestamp_end;
        uint64_t content_size;
        uint64_t packet_size;
        uint64_t packet_seq_num;
        uint64_t events_discarded;
        uint32_t cpu_id;
    };
    event.header := struct { uint32_t id; time_t timestamp; };
    event.context := struct { integer { size = 32; align = 8; signed = true; } _tid; string _procname; };
};
"#;

/// Trace Compass chooses its kernel analysis, and the names that it looks for, by these.
const ENVIRONMENT: &str = r#"    domain = "kernel";
    sysname = "Linux";
    tracer_name = "lttng-modules";
    tracer_major = 2;
    tracer_minor = 13;
    tracer_patchlevel = 0;
    converted_by = "tcmd";
"#;

pub struct Metadata {
    environment: String,
    classes: Vec<String>,
}

impl Metadata {
    /// `uname` is `Linux HOST RELEASE MACHINE`. The release says what the task states mean.
    pub fn new(uname: Option<&str>) -> Self {
        let is_plain = |c: &char| c.is_ascii_graphic() && !matches!(c, '"' | '\\');
        let words = uname.unwrap_or("").split_whitespace().skip(1);
        let entry = |(key, word): (&str, &str)| {
            format!("    {key} = \"{}\";\n", word.chars().filter(is_plain).collect::<String>())
        };
        let entries: String =
            ["hostname", "kernel_release"].into_iter().zip(words).map(entry).collect();
        Self { environment: format!("env {{\n{ENVIRONMENT}{entries}}};\n"), classes: Vec::new() }
    }

    /// Declares a class of event without the `missing` columns, and gives its id.
    pub fn declare(&mut self, table: &Table, missing: &[usize]) -> u32 {
        let id = self.classes.len() as u32;
        let name = distinct(
            &mut FxHashSet::default(),
            &lttng::event(&table.system, &table.event),
            "event",
        );
        let mut taken = FxHashSet::default();
        let present =
            table.columns.iter().enumerate().filter(|(place, _)| !missing.contains(place));
        let fields: String = present.map(|(_, column)| field(table, column, &mut taken)).collect();
        self.classes.push(format!(
            "event {{\n    name = \"{name}\";\n    id = {id};\n    stream_id = 0;\n    fields := struct {{\n{fields}    }};\n}};\n"
        ));
        id
    }

    pub fn text(&self) -> String {
        PREAMBLE.to_owned() + &self.environment + &self.classes.concat()
    }
}

/// Readers drop the leading `_`, which keeps a name from being a keyword.
fn field(table: &Table, column: &Column, taken: &mut FxHashSet<String>) -> String {
    let name = distinct(taken, &lttng::field(&table.system, &column.label), "field");
    let integer =
        |signed| format!("integer {{ size = {}; align = 8; signed = {signed}; }}", column.size * 8);
    let kind = match column.kind {
        Type::Signed => integer(true),
        Type::Unsigned | Type::Bool => integer(false),
        Type::Bytes => "integer { size = 8; align = 8; signed = false; base = 16; }".to_owned(),
        Type::Float => "floating_point { exp_dig = 11; mant_dig = 53; align = 8; }".to_owned(),
        Type::Text => "string".to_owned(),
    };
    if column.is_list || column.kind == Type::Bytes {
        let length = distinct(taken, &format!("_{name}_length"), "field");
        format!("        uint32_t _{length};\n        {kind} _{name}[_{length}];\n")
    } else {
        format!("        {kind} _{name};\n")
    }
}
