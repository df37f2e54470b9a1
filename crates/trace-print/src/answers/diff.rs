//! `diff`: what changed between two recordings.

mod json;

use std::io::{self, Write};

use trace_analysis::diff::{
    Aspect, Change, Comparison, FALSE_ALARM_RATE, Key, Kind, Part, Per, Unit,
};

use crate::safe::printable;
use crate::table::Table;
use crate::units::format_nanos;
use crate::words::{counted, fact};

/// How many changes get their added time explained, and by how many parts.
const EXPLAINED: usize = 3;
const PARTS: usize = 5;
/// A part that holds less of a change than this is not listed.
const MINOR_PART: f64 = 0.03;
/// Lengths within this ratio are as good as equal.
const SIMILAR_LENGTH: f64 = 1.1;

/// One recording.
pub struct Run {
    pub name: String,
    pub length_ns: u64,
}

pub struct View<'a> {
    pub comparison: &'a Comparison,
    /// Before and after.
    pub sides: [&'a [Run]; 2],
    pub top: usize,
}

impl View<'_> {
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let Comparison { changes, minor, untested, renamed, .. } = self.comparison;
        writeln!(out, "{}", printable(&self.verdict()))?;
        fact(out, "before", describe_runs(self.sides[0]))?;
        fact(out, "after", describe_runs(self.sides[1]))?;
        if let Some((old, new)) = renamed {
            fact(out, "program", format!("the task {old} is taken to be {new}"))?;
        }
        if self.comparison.tests > 0 {
            fact(out, "test", self.test())?;
            fact(out, "totals", self.basis())?;
        }
        if let Some(speed) = self.speed() {
            fact(out, "machine", format!("{speed}, which is put down to the machine's speed"))?;
            fact(out, "", "to be sure, give three runs each to --before and --after")?;
        }
        let (events, timed): (Vec<_>, Vec<_>) =
            changes.iter().partition(|change| change.key.kind == Kind::Event);
        let (waits, costs): (Vec<_>, Vec<_>) = timed.into_iter().partition(|it| it.is_wait);
        let untested = Vec::from_iter(untested);
        self.write_table("changes, the largest source first", &costs, out)?;
        write_explanations(&costs, self.top, out)?;
        self.write_table("waits for work, which grow when there is less to do", &waits, out)?;
        self.write_table("event counts, whose change allows for the lengths", &events, out)?;
        self.write_table(
            "small beside the noise of the whole run, so not counted",
            &Vec::from_iter(minor),
            out,
        )?;
        self.write_table("too few or too uneven to test, so perhaps chance", &untested, out)?;
        write_explanations(&untested, self.top, out)
    }

    pub fn verdict(&self) -> String {
        let Comparison { changes, untested, tests, .. } = self.comparison;
        match (changes.as_slice(), untested.first()) {
            ([], Some(first)) if *tests == 0 => {
                format!("Too few to test: {}, which may be chance.", sentence(first))
            }
            ([], None) if *tests == 0 => "Too few to test.".to_owned(),
            ([], None) => match self.speed() {
                Some(speed) => format!("No change that stands out: {speed}."),
                None => "No change.".to_owned(),
            },
            ([], Some(_)) => match untested.iter().find(|it| it.key.kind == Kind::Span) {
                Some(span) => format!("No certain change, but {}.", sentence(span)),
                None => "No change, in all that occurs often enough to test.".to_owned(),
            },
            ([first, second, ..], _) if is_comparable(first, second) => {
                format!("{}, and {}.", sentence(first), sentence(second))
            }
            ([first, ..], _) => format!("{}.", sentence(first)),
        }
    }

    /// The factor that nearly everything has in common, if it is worth a mention.
    fn speed(&self) -> Option<String> {
        let Comparison { speed_factor: factor, margins, .. } = *self.comparison;
        let (percent, way) =
            ((factor - 1.0).abs() * 100.0, if factor > 1.0 { "more" } else { "less" });
        (factor.ln().abs() > margins.0.ln_1p())
            .then(|| format!("nearly everything takes {percent:.0} % {way} time"))
    }

    fn test(&self) -> String {
        let Comparison { tests, margins, is_by_run, .. } = self.comparison;
        format!(
            "{} {}, beyond {:.0} % ({:.0} % in the kernel), at p < {FALSE_ALARM_RATE} for all together",
            counted(*tests as u64, "t-test"),
            if *is_by_run { "between runs" } else { "within the runs" },
            margins.0 * 100.0,
            margins.1 * 100.0,
        )
    }

    fn basis(&self) -> String {
        let basis = &self.comparison.basis;
        let is_unequal = |ratio: &f64| ratio.ln().abs() > SIMILAR_LENGTH.ln();
        match (&basis.per, &basis.work) {
            (Some(Per::Run), _) => "compared as they are".to_owned(),
            (Some(Per::Second), _) => "compared per second".to_owned(),
            (Some(Per::Occurrence(name)), _) => format!("compared per {name}"),
            (None, Some((work, ratio))) if is_unequal(ratio) => {
                format!("allowed for {ratio:.2} times as many of {}", work.name)
            }
            (None, _) if basis.is_same_job => {
                "taken to be of the same work, since the commands have the same arguments"
                    .to_owned()
            }
            (None, _) => match basis.length_ratio {
                Some(ratio) if is_unequal(&ratio) => format!(
                    "allowed for {ratio:.2} times the length; if both did the same work, give --per run"
                ),
                Some(_) => "of about equal times".to_owned(),
                None => {
                    "allowed for their sums; if both did the same work, give --per run".to_owned()
                }
            },
        }
    }

    fn write_table(&self, title: &str, rows: &[&Change], out: &mut impl Write) -> io::Result<()> {
        let mut table =
            Table::new(&["name", "kind", "of", ">before", ">after", ">change", ">count", ">added"]);
        for change in rows.iter().take(self.top) {
            let Change { key, before, after, .. } = change;
            let ((old, new), unit) = (change.compared(), &key.unit);
            let figure =
                |value: f64| if value == 0.0 { "-".to_owned() } else { amount(value, unit) };
            let count = format!("{:.0} > {:.0}", before.count, after.count);
            table.row([
                key.name.to_string(),
                key.kind.name().replace('_', " "),
                match unit {
                    Unit::Count(name) if key.kind != Kind::Event => name.to_string(),
                    _ => measure(change).to_owned(),
                },
                figure(old),
                figure(new),
                growth(change),
                if key.kind.is_timed() { count } else { String::new() },
                signed(change.added, unit),
            ]);
        }
        table.write(title, out)?;
        match rows.len().saturating_sub(self.top) {
            0 => Ok(()),
            rest => writeln!(out, "  and {rest} more; --top lists them"),
        }
    }
}

/// Whether `second` is large enough to share the verdict with `first`.
fn is_comparable(first: &Change, second: &Change) -> bool {
    (first.key.unit == second.key.unit && first.is_wait == second.is_wait)
        && second.own_added.abs() >= first.own_added.abs() / 20.0
}

fn describe_runs(runs: &[Run]) -> String {
    let describe = |run: &Run| match run.length_ns {
        0 => run.name.clone(),
        length_ns => format!("{} ({})", run.name, format_nanos(length_ns)),
    };
    Vec::from_iter(runs.iter().map(describe)).join(", ")
}

/// What the two figures of a change are.
fn measure(change: &Change) -> &'static str {
    match change.aspect {
        Aspect::Longest => "longest",
        _ if change.compares_means() => "mean",
        _ => "total",
    }
}

/// A change in a few words, such as `parse takes 3.0 times as long`.
pub fn sentence(change: &Change) -> String {
    let (Change { key, ratio, .. }, subject) = (change, subject(&change.key));
    let by = |factor: &str, more: &str, less: &str| match *ratio {
        2.0.. => format!("{ratio:.1} times as {factor}"),
        1.0.. => format!("{:.0} % {more}", (ratio - 1.0) * 100.0),
        _ => format!("{:.0} % {less}", ((1.0 - ratio) * 100.0).min(99.0)),
    };
    match (change.aspect, &key.unit) {
        (Aspect::New, _) => format!("{subject} is new"),
        (Aspect::Gone, _) => format!("{subject} is gone"),
        (Aspect::Longest, _) => {
            format!("{subject} once took {}", format_nanos(change.after.longest_ns))
        }
        (Aspect::Length, _) => format!("{subject} takes {}", by("long", "longer", "less time")),
        _ if key.kind.is_timed() || key.kind == Kind::Event => {
            format!("{subject} occurs {}", by("often", "more often", "less often"))
        }
        (_, Unit::Nanoseconds) => format!("{subject} uses {} CPU time", by("much", "more", "less")),
        (_, Unit::Count(unit)) => format!("{subject} has {} {unit}", by("many", "more", "fewer")),
    }
}

fn subject(Key { kind, name, .. }: &Key) -> String {
    match kind {
        Kind::Interrupt => format!("the {name} interrupt"),
        Kind::SoftIrq => format!("the {name} softirq"),
        Kind::InterruptsOff => format!("a section with interrupts off in {name}"),
        Kind::PreemptionOff => format!("a section with preemption off in {name}"),
        Kind::Wakeup => format!("a wakeup of {name}"),
        Kind::Latency => format!("the {name}"),
        Kind::SystemCallCpu => format!("the system call {name}"),
        Kind::Task => format!("the task {name}"),
        _ => name.to_string(),
    }
}

fn growth(change: &Change) -> String {
    match (change.aspect, change.ratio) {
        (Aspect::New, _) | (_, f64::INFINITY) => "new".to_owned(),
        (Aspect::Gone, _) => "gone".to_owned(),
        (_, ratio @ 10.0..) => format!("{ratio:.0} x"),
        (_, ratio) => format!("{:+.0} %", (ratio - 1.0) * 100.0),
    }
}

fn amount(value: f64, unit: &Unit) -> String {
    match unit {
        Unit::Nanoseconds => format_nanos(value.round() as u64),
        Unit::Count(_) => format!("{value:.0}"),
    }
}

fn signed(value: f64, unit: &Unit) -> String {
    format!("{}{}", if value < 0.0 { '-' } else { '+' }, amount(value.abs(), unit))
}

fn write_explanations(changes: &[&Change], top: usize, out: &mut impl Write) -> io::Result<()> {
    let has_parts = |change: &&&Change| !(change.parts.is_empty() && change.causes.is_empty());
    let mut explained = Vec::from_iter(changes.iter().take(top).filter(has_parts));
    // What contains the other changes explains them together.
    explained.sort_by(|a, b| b.added.abs().total_cmp(&a.added.abs()));
    for change in explained.into_iter().take(EXPLAINED) {
        let added_ns = change.after.mean() - change.before.mean();
        let mut table = Table::new(&["by", "", ">before", ">after", ">added"]);
        for (heading, parts) in [("code", &change.parts), ("state", &change.causes)] {
            let is_major = |part: &&Part| part.added_ns().abs() >= MINOR_PART * added_ns.abs();
            for (index, part) in parts.iter().filter(is_major).take(PARTS).enumerate() {
                let time = |time_ns: f64| match time_ns.round() as u64 {
                    0 => "-".to_owned(),
                    time_ns => format_nanos(time_ns),
                };
                table.row([
                    if index == 0 { heading } else { "" }.to_owned(),
                    match part.kind {
                        Some(Kind::Function) => format!("in {} (sampled)", part.name),
                        Some(Kind::SystemCall) => format!("in the system call {}", part.name),
                        Some(_) => format!("in {}", part.name),
                        None => part.name.to_string(),
                    },
                    time(part.before_ns),
                    time(part.after_ns),
                    signed(part.added_ns(), &Unit::Nanoseconds),
                ]);
            }
        }
        let (what, way) = if added_ns < 0.0 { ("saved", "came from") } else { ("added", "went") };
        let (name, time) = (subject(&change.key), amount(added_ns.abs(), &Unit::Nanoseconds));
        table.write(&printable(&format!("{name}: where the {what} {time} {way}")), out)?;
    }
    Ok(())
}
