//! Every sample, in perf's layout or as JSON.

mod fields;
mod side_band;
mod text;

use std::io::{self, Write};

use serde::Serialize;
use trace_perf::Sample;

use super::{Hex, Payloads, write_json};
pub use fields::{Field, Fields};
pub use side_band::Shown;
pub use text::{Layout, TimeOrigin};

#[derive(Serialize)]
struct SampleJson<'a> {
    comm: &'a str,
    cpu: Option<u32>,
    cut_short: bool,
    event: &'a str,
    period: u64,
    pid: i32,
    stack: Vec<FrameJson<'a>>,
    tid: i32,
    trace: Option<String>,
    ts: Option<u64>,
}

#[derive(Serialize)]
struct FrameJson<'a> {
    address: Hex,
    file: Option<&'a str>,
    inlined: Vec<&'a str>,
    kernel: bool,
    line: Option<u32>,
    object: &'a str,
    symbol: Option<&'a str>,
}

pub fn write_as_json(
    sample: &Sample<'_>,
    payloads: &mut Payloads,
    out: &mut impl Write,
) -> io::Result<()> {
    let stack = sample.stack.iter().map(|frame| FrameJson {
        address: Hex(frame.address),
        file: frame.site.file.as_deref(),
        inlined: frame.site.inlined.iter().map(|name| &**name).collect(),
        kernel: frame.site.kernel,
        line: frame.site.line,
        object: &frame.site.object,
        symbol: frame.site.symbol.as_deref(),
    });
    let json = SampleJson {
        comm: sample.comm,
        cpu: sample.cpu,
        cut_short: sample.cut_short,
        event: &sample.event.name,
        period: sample.period,
        pid: sample.pid,
        stack: stack.collect(),
        tid: sample.tid,
        trace: sample.event.is_tracepoint().then(|| payloads.text(sample)),
        ts: sample.time_ns,
    };
    write_json(&json, out)
}
