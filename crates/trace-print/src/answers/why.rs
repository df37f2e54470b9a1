//! The verdict on an event's rate, and the evidence for it.

use std::io::{self, Write};

use serde::Serialize;
use trace_analysis::gaps::{Gap, GapReport, Series};
use trace_analysis::{Cause, Share, Summary};

use crate::answers::causes::{DelayJson, ShareJson, describe, describe_main};
use crate::answers::names::TaskNames;
use crate::safe::printable;
use crate::table::{Figures, Table, timestamp};
use crate::units::format_nanos;
use crate::words::{counted, percent, priority};

const ROWS: usize = 8;

pub struct View<'a> {
    pub event: &'a str,
    pub report: &'a GapReport,
    pub summary: &'a Summary,
    pub names: &'a TaskNames<'a>,
    pub has_interrupts: bool,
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
        if report.series.iter().all(|own| limit_of(own).is_none()) {
            writeln!(out, "Too few gaps to tell a long one; --long sets a limit.")?;
            return self.write_shares("where the time goes", &report.usual_causes, out);
        }
        if report.long_gaps == 0 {
            let (gaps, min) =
                (counted(summary.totals.count, "gap"), format_nanos(summary.totals.min_ns));
            writeln!(out, "The rate is steady: of {gaps}, from {min} to {max}, none stands out.")?;
            return self.write_shares("where the time goes", &report.usual_causes, out);
        }
        self.write_verdict(out)?;
        self.write_shares("where the long gaps went", &report.causes, out)?;
        self.write_series(out)?;

        let mut longest = Table::new(&[">#", ">gap", "task", ">time", "where it went"]);
        for (index, gap) in report.longest.iter().enumerate() {
            let task = match (report.series.len(), gap.pid) {
                (1, _) => String::new(),
                (_, 0) => format!("CPU {}", gap.cpu),
                (_, pid) => self.names.task(pid),
            };
            let causes = describe_main(&gap.causes, gap.duration_ns, self.names);
            longest.row([
                (index + 1).to_string(),
                format_nanos(gap.duration_ns),
                task,
                timestamp(gap.ts),
                causes,
            ]);
        }
        longest.write("longest of the long gaps", out)
    }

    fn write_verdict(&self, out: &mut impl Write) -> io::Result<()> {
        let GapReport { long_gaps, series, .. } = self.report;
        let verb = if *long_gaps == 1 { "is" } else { "are" };
        write!(out, "{long_gaps} of {} {verb} long", counted(self.summary.totals.count, "gap"))?;
        if let [only] = series.as_slice() {
            write!(out, " ({} or more)", format_nanos(only.long_from_ns))?;
        }
        let Some(culprit) = self.report.culprit().filter(|share| share.cause != Cause::Unknown)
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
        let gaps = match culprit.count {
            1 if *long_gaps == 1 => "it".to_owned(),
            count if count == *long_gaps => format!("all {count}"),
            count => format!("{count} of them"),
        };
        let each = format_nanos(culprit.total_ns / culprit.count.max(1));
        let usual = format_nanos(self.report.usual_ns(&culprit.cause));
        write!(out, ". In {gaps} the task was ")?;
        match &culprit.cause {
            &Cause::Preempted { pid, priority: level, cpu } => {
                let (task, level) = (self.names.task(pid), priority(level));
                writeln!(out, "preempted by\n  {task}  {level}  CPU {cpu}{}", self.rhythm(pid))
            }
            Cause::Running if !self.has_interrupts => writeln!(
                out,
                "running for longer\n  {each} a gap, usually {usual}; record -e irq too, to tell interrupts from its own work"
            ),
            Cause::Running => writeln!(
                out,
                "running for longer\n  {each} a gap, usually {usual}: its own work took the time"
            ),
            cause => writeln!(
                out,
                "{}\n  {each} a gap, usually {usual}",
                printable(&describe(cause, self.names))
            ),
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
        let gap = |gap: &Gap| GapJson {
            delay: DelayJson::new(gap.ts, gap.duration_ns, gap.cpu, gap.pid, names),
            causes: ShareJson::of_all(&gap.causes, names),
        };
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
            culprit: report.culprit().map(long),
            causes: report.causes.iter().map(long).collect(),
            usual_causes: report.usual_causes.iter().map(usual).collect(),
            worst: report.longest.iter().map(gap).collect(),
            threads: report.series.iter().map(thread).collect(),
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
    culprit: Option<GapShareJson>,
    causes: Vec<GapShareJson>,
    usual_causes: Vec<GapShareJson>,
    worst: Vec<GapJson>,
    threads: Vec<ThreadJson>,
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
