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
    /// The file that holds the function, or `kernel`, if that is known.
    pub owner: Option<&'a str>,
    pub coverage: Coverage,
    /// How long an unfinished call had been open when the trace ended, if longer than any other took.
    pub open_for_ns: Option<u64>,
}

/// Whether the figures are of all the spans.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coverage {
    Whole,
    /// Some are missing, so the extremes and the total are bounds.
    Partial,
    /// Those that are missing are the deepest, or the ones that overlapped most. So the quantiles of the
    /// rest mean nothing.
    Skewed,
}

impl View<'_> {
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        self.write_counts(out)?;
        self.roots.write_verdict(self.noun, out)?;

        let mut figures = Table::new(&["", ">min", ">median", ">p99", ">max", ">total"]);
        let outermost = self.report.outermost;
        let rows = [
            ("wall", Some(self.wall), outermost.wall_ns),
            ("on CPU", self.report.on_cpu.as_ref(), outermost.on_cpu_ns),
        ];
        for (name, summary, total_ns) in rows {
            let Some(Summary { totals, median_ns, p99_ns, .. }) = summary else { continue };
            let bound = |sign, time_ns| match self.coverage {
                Coverage::Whole => format_nanos(time_ns),
                _ => format!("{sign}{}", format_nanos(time_ns)),
            };
            let quantile = |time_ns| self.quantile(time_ns).map(format_nanos).unwrap_or_default();
            // Spans of the idle task, or of two threads, have no time on the CPU.
            let name = match totals.count {
                count if count == self.wall.totals.count => name.to_owned(),
                count => format!("{name} (of {count})"),
            };
            let (min, max) = (bound("<=", totals.min_ns), bound(">=", totals.max_ns));
            figures.row([
                name,
                min,
                quantile(*median_ns),
                quantile(*p99_ns),
                max,
                bound(">=", total_ns),
            ]);
        }
        figures.write("times", out)?;
        if outermost.wall_ns != self.wall.totals.total_ns {
            writeln!(out, "  The {}s nest, and the total is of the outermost.", self.noun)?;
        }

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

    fn write_counts(&self, out: &mut impl Write) -> io::Result<()> {
        let SpanReport { unfinished, unstarted, left_out, abandoned, doubted, .. } = *self.report;
        let all = counted(self.wall.totals.count + abandoned, self.noun);
        write!(out, "{}: {all}", printable(&self.subject))?;
        match self.owner {
            Some("kernel") => write!(out, " in the kernel")?,
            Some(file) => write!(out, " in {}", printable(file))?,
            None => {}
        }
        let others = [
            (abandoned, "of them left by an exception or a jump, and not timed"),
            (unfinished - abandoned, "unfinished"),
            (unstarted, "without a beginning"),
            (left_out, "left out for lost events"),
            (doubted, "left out for missing returns"),
        ];
        for (count, words) in others.into_iter().filter(|(count, _)| *count > 0) {
            write!(out, ", {count} {words}")?;
        }
        writeln!(out)?;
        self.open_for_ns.map_or(Ok(()), |time_ns| {
            writeln!(
                out,
                "One had not returned after {}, when the trace ended.",
                format_nanos(time_ns)
            )
        })
    }

    fn quantile(&self, time_ns: u64) -> Option<u64> {
        (self.coverage != Coverage::Skewed).then_some(time_ns)
    }

    fn figures(&self, summary: &Summary, total_ns: u64) -> Figures {
        let mut figures = Figures::of(summary);
        figures.total_ns = total_ns;
        (figures.median_ns, figures.p99_ns) =
            (self.quantile(summary.median_ns), self.quantile(summary.p99_ns));
        figures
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
            wall: self.figures(self.wall, self.report.outermost.wall_ns),
            found_in: self.owner.map(str::to_owned),
            bounds: self.coverage != Coverage::Whole,
            abandoned: self.report.abandoned,
            open_for_ns: self.open_for_ns,
            unfinished: self.report.unfinished,
            unstarted: self.report.unstarted,
            left_out: self.report.left_out + self.report.doubted,
            on_cpu: self
                .report
                .on_cpu
                .as_ref()
                .map(|on_cpu| self.figures(on_cpu, self.report.outermost.on_cpu_ns)),
            root_cause: self.roots.verdict_to_json(),
            worst: self.report.slowest.iter().enumerate().map(span).collect(),
        }
    }
}

#[derive(Serialize)]
struct TimeJson {
    #[serde(flatten)]
    wall: Figures,
    found_in: Option<String>,
    bounds: bool,
    unfinished: u64,
    abandoned: u64,
    open_for_ns: Option<u64>,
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
