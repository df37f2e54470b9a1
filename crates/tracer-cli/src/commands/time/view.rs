//! The times of a function's calls.

use std::io::{self, Write};

use serde_json::{Value, json};
use trace_analysis::Summary;
use trace_analysis::spans::{Span, SpanReport};

use crate::answers::causes::{all_to_json, describe_main};
use crate::answers::names::TaskNames;
use crate::answers::table::{Table, summary_to_json, timestamp, write_histogram};
use crate::answers::watch::number_in;
use crate::answers::words::counted;
use crate::console::printable;
use crate::units::format_nanos;

pub struct View<'a> {
    pub subject: String,
    pub noun: &'static str,
    /// The field that pairs the events, if one does.
    pub key_name: String,
    pub report: &'a SpanReport,
    pub wall: &'a Summary,
    pub names: &'a TaskNames<'a>,
}

impl View<'_> {
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let SpanReport { unfinished, unstarted, left_out, .. } = *self.report;
        write!(
            out,
            "{}: {}",
            printable(&self.subject),
            counted(self.wall.totals.count, self.noun)
        )?;
        let others = [
            (unfinished, "unfinished"),
            (unstarted, "without a beginning"),
            (left_out, "left out for lost events"),
        ];
        for (count, words) in others.into_iter().filter(|(count, _)| *count > 0) {
            write!(out, ", {count} {words}")?;
        }
        writeln!(out)?;

        let mut figures = Table::new(&["", ">min", ">median", ">p99", ">max", ">total"]);
        for (name, summary) in [("wall", Some(self.wall)), ("on CPU", self.report.on_cpu.as_ref())]
        {
            let Some(Summary { totals, median_ns, p99_ns, .. }) = summary else { continue };
            let times = [totals.min_ns, *median_ns, *p99_ns, totals.max_ns, totals.total_ns];
            // Spans of the idle task, or of two threads, have no time on the CPU.
            let name = match totals.count {
                count if count == self.wall.totals.count => name.to_owned(),
                count => format!("{name} (of {count})"),
            };
            figures.row([name].into_iter().chain(times.map(format_nanos)));
        }
        figures.write("times", out)?;

        let mut slowest =
            Table::new(&[">#", ">wall", "task", ">CPU", ">time", &self.key_name, "where it went"]);
        for (index, span) in self.report.slowest.iter().enumerate() {
            slowest.row([
                (index + 1).to_string(),
                format_nanos(span.duration_ns),
                self.names.task(span.pid),
                span.cpu.to_string(),
                timestamp(span.ts),
                number_in(span.key).map(key_text).unwrap_or_default(),
                describe_main(&span.causes, span.duration_ns, self.names),
            ]);
        }
        slowest.write("slowest", out)?;
        write_histogram(self.wall, out)
    }

    pub fn to_json(&self) -> Value {
        let span = |span: &Span| {
            json!({
                "duration_ns": span.duration_ns,
                "ts": span.ts,
                "cpu": span.cpu,
                "comm": self.names.comm(span.pid),
                "pid": span.pid,
                "key": number_in(span.key),
                "causes": all_to_json(&span.causes, self.names),
            })
        };
        let mut object = summary_to_json(self.wall);
        object["unfinished"] = self.report.unfinished.into();
        object["unstarted"] = self.report.unstarted.into();
        object["left_out"] = self.report.left_out.into();
        object["on_cpu"] = self.report.on_cpu.as_ref().map(summary_to_json).into();
        object["worst"] = self.report.slowest.iter().map(span).collect();
        object
    }
}

/// A key that is too wide for 32 bits is most likely an address.
fn key_text(key: u64) -> String {
    match i32::try_from(key.cast_signed()) {
        Ok(small) => small.to_string(),
        Err(_) => format!("{key:#x}"),
    }
}
