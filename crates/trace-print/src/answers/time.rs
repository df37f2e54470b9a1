//! The times of a function's calls.

use std::io::{self, Write};

use serde::Serialize;
use trace_analysis::Summary;
use trace_analysis::endpoints::number_in;
use trace_analysis::root_cause::Kind;
use trace_analysis::spans::{Span, SpanReport};

use crate::answers::causes::{DelayJson, ShareJson, describe_main};
use crate::answers::names::TaskNames;
use crate::answers::root_cause::{RootCauseJson, RootCauses};
use crate::safe::printable;
use crate::table::{Figures, Table, timestamp, write_histogram};
use crate::units::format_nanos;
use crate::words::counted;

pub struct View<'a> {
    pub subject: String,
    pub noun: &'static str,
    /// The field that pairs the events, if one does.
    pub key_name: String,
    pub report: &'a SpanReport,
    pub wall: &'a Summary,
    pub names: &'a TaskNames<'a>,
    pub roots: RootCauses<'a>,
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
        self.roots.write_verdict(self.noun, out)?;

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

        let mut slowest = Table::new(&[
            ">#",
            ">wall",
            "task",
            ">CPU",
            ">time",
            &self.key_name,
            "where it went",
            "root cause",
        ]);
        for (index, span) in self.report.slowest.iter().enumerate() {
            slowest.row([
                (index + 1).to_string(),
                format_nanos(span.duration_ns),
                self.names.task(span.pid),
                span.cpu.to_string(),
                timestamp(span.ts),
                self.key_name(span).or(number_in(span.key).map(key_text)).unwrap_or_default(),
                describe_main(&span.causes, span.duration_ns, self.names),
                self.root_beyond(index, span),
            ]);
        }
        slowest.write("slowest", out)?;
        write_histogram(self.wall, out)
    }

    /// The root cause, unless the nearest causes have named it.
    fn root_beyond(&self, index: usize, span: &Span) -> String {
        let root = self.roots.row(index).and_then(|row| row.root());
        let is_named = root.is_none_or(|root| match root.kind {
            Kind::Preempted | Kind::Interrupts => root.chain.len() == 1 && !span.causes.is_empty(),
            Kind::Running => root.chain.len() == 1 && root.at.is_none(),
            kind => kind == Kind::Unknown,
        });
        if is_named { String::new() } else { self.roots.brief(index) }
    }

    /// The kernel function whose address is the span's key.
    fn key_name(&self, span: &Span) -> Option<String> {
        let address = number_in(span.key)?;
        let symbol = self.roots.places.symbols().lookup(address)?;
        // The address of a Thumb function has its lowest bit set.
        (address != 0 && symbol.address | 1 == address | 1).then(|| symbol.name.to_owned())
    }

    pub fn to_json(&self) -> impl Serialize {
        let span = |(index, span): (usize, &Span)| SpanJson {
            root_cause: self.roots.root_to_json(index),
            key_name: self.key_name(span),
            delay: DelayJson::new(span.ts, span.duration_ns, span.cpu, span.pid, self.names),
            key: number_in(span.key),
            causes: ShareJson::of_all(&span.causes, self.names),
        };
        TimeJson {
            wall: Figures::of(self.wall),
            unfinished: self.report.unfinished,
            unstarted: self.report.unstarted,
            left_out: self.report.left_out,
            on_cpu: self.report.on_cpu.as_ref().map(Figures::of),
            root_cause: self.roots.verdict_to_json(),
            worst: self.report.slowest.iter().enumerate().map(span).collect(),
        }
    }
}

#[derive(Serialize)]
struct TimeJson {
    #[serde(flatten)]
    wall: Figures,
    unfinished: u64,
    unstarted: u64,
    left_out: u64,
    on_cpu: Option<Figures>,
    root_cause: Option<RootCauseJson>,
    worst: Vec<SpanJson>,
}

#[derive(Serialize)]
struct SpanJson {
    #[serde(flatten)]
    delay: DelayJson,
    key: Option<u64>,
    key_name: Option<String>,
    root_cause: Option<RootCauseJson>,
    causes: Vec<ShareJson>,
}

/// A key that is too wide for 32 bits is most likely an address.
fn key_text(key: u64) -> String {
    match i32::try_from(key.cast_signed()) {
        Ok(small) => small.to_string(),
        Err(_) => format!("{key:#x}"),
    }
}
