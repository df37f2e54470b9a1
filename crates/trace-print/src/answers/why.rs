//! The verdict on an event's rate, and the evidence for it.

use std::io::{self, Write};

use serde::Serialize;
use trace_analysis::gaps::{Gap, GapReport, Series};
use trace_analysis::root_cause::Kind;
use trace_analysis::{Cause, Share, Summary};

use crate::answers::causes::{DelayJson, ShareJson, describe};
use crate::answers::names::TaskNames;
use crate::answers::root_cause::{ExplanationJson, RootCauseJson, RootCauses};
use crate::safe::printable;
use crate::table::{Figures, Table, timestamp};
use crate::units::format_nanos;
use crate::words::{counted, fact, percent, priority};

const ROWS: usize = 8;

pub struct View<'a> {
    pub event: &'a str,
    pub report: &'a GapReport,
    pub summary: &'a Summary,
    pub names: &'a TaskNames<'a>,
    pub roots: RootCauses<'a>,
    /// A thread's time without a hit at the end of the trace, and its explanation.
    pub open_gap: Option<(&'a Gap, RootCauses<'a>)>,
}

impl View<'_> {
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { report, summary, .. } = *self;
        let [median, max] = [summary.median_ns, summary.totals.max_ns].map(format_nanos);
        let who = match report.series.as_slice() {
            [only] => self.series_name(only),
            several if several.iter().all(|own| own.pid.is_none()) => {
                counted(several.len() as u64, "CPU")
            }
            several => counted(several.len() as u64, "thread"),
        };
        let (event, hits) = (printable(self.event), counted(report.hits, "hit"));
        writeln!(out, "{event} in {who}: {hits}; gap: median {median}, max {max}")?;
        if report.left_out > 0 {
            writeln!(out, "{} left out for lost events", counted(report.left_out, "more gap"))?;
        }
        self.write_open_gap(out)?;
        if report.series.iter().all(|own| limit_of(own).is_none()) {
            writeln!(out, "Too few gaps to tell a long one; --long sets a limit.")?;
            return self.write_shares("where the time goes", &report.usual_causes, out);
        }
        if report.long_gaps == 0 {
            let (gaps, min) =
                (counted(summary.totals.count, "gap"), format_nanos(summary.totals.min_ns));
            let rate = if self.open_gap.is_some() { "Until then the rate" } else { "The rate" };
            writeln!(out, "{rate} is steady: of {gaps}, from {min} to {max}, none stands out.")?;
            return self.write_shares("where the time goes", &report.usual_causes, out);
        }
        self.write_verdict(out)?;
        self.roots.write_other_findings("gap", out)?;
        self.write_shares("where the long gaps went", &report.causes, out)?;
        self.write_series(out)?;

        let mut longest = Table::new(&[">#", ">gap", "task", ">time", "root cause"]);
        for (index, gap) in report.longest.iter().enumerate() {
            let task = match (report.series.len(), gap.pid) {
                (1, _) => String::new(),
                (_, 0) => format!("CPU {}", gap.cpu),
                (_, pid) => self.names.task(pid),
            };
            longest.row([
                (index + 1).to_string(),
                format_nanos(gap.duration_ns),
                task,
                timestamp(gap.ts),
                self.roots.brief(index),
            ]);
        }
        longest.write("longest of the long gaps (--show N opens one)", out)
    }

    /// Writes the gap of row `index`, link by link.
    pub fn write_gap(&self, index: usize, gap: &Gap, out: &mut impl Write) -> io::Result<()> {
        let (event, length) = (printable(self.event), format_nanos(gap.duration_ns));
        writeln!(out, "{event}: long gap {} of {}, {length}", index + 1, self.report.long_gaps)?;
        fact(out, "task", self.names.task(gap.pid))?;
        let end = gap.ts.saturating_add(gap.duration_ns);
        fact(out, "time", format!("{} to {}", timestamp(gap.ts), timestamp(end)))?;
        self.roots.write_explanation(index, out)?;
        if !self.roots.stack(index).is_empty() {
            writeln!(out)?;
        }
        self.roots.write_stack(index, out)
    }

    fn write_open_gap(&self, out: &mut impl Write) -> io::Result<()> {
        let Some((gap, roots)) = self.open_gap else { return Ok(()) };
        let (task, length) = (self.names.task(gap.pid), format_nanos(gap.duration_ns));
        writeln!(
            out,
            "{task} has no hit in the last {length} of the trace: its loop hangs, or is over."
        )?;
        match roots.verdict().filter(|finding| finding.cause.kind != Kind::Unknown) {
            Some(finding) => writeln!(out, "  {}.", printable(&roots.sentence(&finding.cause, 1))),
            None => Ok(()),
        }
    }

    fn write_verdict(&self, out: &mut impl Write) -> io::Result<()> {
        let GapReport { long_gaps, series, .. } = self.report;
        let verb = if *long_gaps == 1 { "is" } else { "are" };
        write!(out, "{long_gaps} of {} {verb} long", counted(self.summary.totals.count, "gap"))?;
        if let [only] = series.as_slice() {
            write!(out, " ({} or more)", format_nanos(only.long_from_ns))?;
        }
        let root = self.roots.verdict().map(|finding| &finding.cause);
        let Some(root) = root.filter(|root| root.kind != Kind::Unknown || root.missing.is_some())
        else {
            writeln!(out, ".")?;
            if series.iter().any(|own| own.pid.is_none() && own.long_gaps > 0) {
                writeln!(
                    out,
                    "Hits in interrupts or the idle task belong to no thread, so no cause can be named."
                )?;
            }
            return Ok(());
        };
        // Where the nearest cause is the root, it is known of every long gap, not only the longest.
        match self.report.culprit() {
            Some(&Share {
                cause: Cause::Preempted { pid, priority: level, cpu }, count, ..
            }) if (root.kind, root.pid, root.chain.len()) == (Kind::Preempted, Some(pid), 1) => {
                let gaps = match count {
                    1 if *long_gaps == 1 => "it".to_owned(),
                    count if count == *long_gaps => format!("all {count}"),
                    count => format!("{count} of them"),
                };
                let (task, level) = (self.names.task(pid), priority(level));
                writeln!(out, ". In {gaps} the task was preempted by")?;
                writeln!(out, "  {task}  {level}  CPU {cpu}{}", self.rhythm(pid))?;
                self.roots.write_advice(root, out)
            }
            _ => {
                writeln!(out, ".")?;
                self.roots.write_verdict("gap", out)
            }
        }
    }

    fn rhythm(&self, pid: i32) -> String {
        self.names.rhythm(pid).map_or(String::new(), |rhythm| {
            let [run, period] = [rhythm.run_ns, rhythm.period_ns].map(format_nanos);
            format!(
                "  runs {run} every {period}{}",
                if rhythm.is_regular { "" } else { " on average" }
            )
        })
    }

    fn write_shares(&self, title: &str, shares: &[Share], out: &mut impl Write) -> io::Result<()> {
        let whole = shares.iter().fold(0u64, |sum, share| sum.saturating_add(share.total_ns));
        let mut table = Table::new(&[">total", ">share", ">gaps", ">each", ">usually", "cause"]);
        let shares =
            shares.iter().filter(|share| share.cause != Cause::Unknown || shares.len() > 1);
        for share in shares.take(ROWS).filter(|share| share.total_ns >= whole / 100) {
            let usual = (self.report.long_gaps > 0)
                .then(|| format_nanos(self.report.usual_ns(&share.cause)));
            table.row([
                format_nanos(share.total_ns),
                percent(share.total_ns, whole),
                share.count.to_string(),
                format_nanos(share.total_ns / share.count.max(1)),
                usual.unwrap_or_default(),
                describe(&share.cause, self.names),
            ]);
        }
        table.write(title, out)
    }

    fn write_series(&self, out: &mut impl Write) -> io::Result<()> {
        let mut table = Table::new(&["thread", ">gaps", ">long", ">long from"]);
        for own in self.report.series.iter().take(ROWS).filter(|_| self.report.series.len() > 1) {
            table.row([
                self.series_name(own),
                own.gaps.to_string(),
                own.long_gaps.to_string(),
                limit_of(own).map(format_nanos).unwrap_or_default(),
            ]);
        }
        table.write("by thread", out)
    }

    fn series_name(&self, series: &Series) -> String {
        series.pid.map_or_else(|| format!("CPU {}", series.cpu), |pid| self.names.task(pid))
    }

    fn gap_to_json(&self, index: usize, gap: &Gap) -> GapJson {
        GapJson {
            delay: DelayJson::new(gap.ts, gap.duration_ns, gap.cpu, gap.pid, self.names),
            causes: ShareJson::of_all(&gap.causes, self.names),
            root_cause: self.roots.root_to_json(index),
        }
    }

    pub fn shown_to_json(&self, index: usize, gap: &Gap) -> impl Serialize {
        let explanation = self.roots.explanation_to_json(index);
        ShownJson { gap: self.gap_to_json(index, gap), explanation }
    }

    pub fn to_json(&self) -> impl Serialize {
        let Self { report, names, .. } = *self;
        let usual = |share: &Share| GapShareJson {
            share: ShareJson::of(share, names),
            gaps: share.count,
            usual_ns: None,
        };
        let long = |share: &Share| GapShareJson {
            usual_ns: Some(report.usual_ns(&share.cause)),
            ..usual(share)
        };
        let gap = |(index, gap)| self.gap_to_json(index, gap);
        let thread = |own: &Series| ThreadJson {
            comm: own.pid.map(|pid| names.comm(pid)),
            pid: own.pid,
            cpu: own.cpu,
            gaps: own.gaps,
            long_gaps: own.long_gaps,
            long_from_ns: limit_of(own),
        };
        let mut figures = Figures::of(self.summary);
        WhyJson {
            gaps: figures.count.take(),
            figures,
            event: self.event.to_owned(),
            hits: report.hits,
            long_gaps: report.long_gaps,
            left_out: report.left_out,
            root_cause: self.roots.verdict_to_json(),
            culprit: report.culprit().map(long),
            causes: report.causes.iter().map(long).collect(),
            usual_causes: report.usual_causes.iter().map(usual).collect(),
            worst: report.longest.iter().enumerate().map(gap).collect(),
            threads: report.series.iter().map(thread).collect(),
            open_gap: self.open_gap.map(|(gap, roots)| GapJson {
                root_cause: roots.root_to_json(0),
                ..self.gap_to_json(0, gap)
            }),
        }
    }
}

#[derive(Serialize)]
struct WhyJson {
    #[serde(flatten)]
    figures: Figures,
    event: String,
    gaps: Option<u64>,
    hits: u64,
    long_gaps: u64,
    left_out: u64,
    root_cause: Option<RootCauseJson>,
    culprit: Option<GapShareJson>,
    causes: Vec<GapShareJson>,
    usual_causes: Vec<GapShareJson>,
    worst: Vec<GapJson>,
    threads: Vec<ThreadJson>,
    open_gap: Option<GapJson>,
}

#[derive(Serialize)]
struct GapShareJson {
    #[serde(flatten)]
    share: ShareJson,
    gaps: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    usual_ns: Option<u64>,
}

#[derive(Serialize)]
struct GapJson {
    #[serde(flatten)]
    delay: DelayJson,
    causes: Vec<ShareJson>,
    root_cause: Option<RootCauseJson>,
}

#[derive(Serialize)]
struct ShownJson {
    #[serde(flatten)]
    gap: GapJson,
    #[serde(flatten)]
    explanation: ExplanationJson,
}

#[derive(Serialize)]
struct ThreadJson {
    comm: Option<String>,
    pid: Option<i32>,
    cpu: u32,
    gaps: u64,
    long_gaps: u64,
    long_from_ns: Option<u64>,
}

fn limit_of(series: &Series) -> Option<u64> {
    Some(series.long_from_ns).filter(|&limit| limit < u64::MAX)
}
