//! A watch's incidents: one line each, and grouped by cause.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;

use super::root_cause::RootCauses;
use crate::safe::printable;
use crate::table::Table;
use crate::units::format_nanos;
use crate::words::counted;

/// The kinds of root cause whose place in the code is a matter of chance.
const PLACELESS: &[&str] =
    &["preempted", "priority_inversion", "throttled", "interrupts", "timer_late", "runnable"];

/// One incident's file, and what it shows.
#[derive(Debug, Clone, Default, Serialize)]
pub struct IncidentView {
    pub file: String,
    /// Such as `time handle_request`.
    pub subject: String,
    /// `breach`, `request` or `crash`.
    pub trigger: &'static str,
    pub ts: u64,
    pub duration_ns: u64,
    pub unix_ns: u64,
    pub pid: i32,
    pub comm: String,
    pub cpu: u32,
    /// False if some of its events had been overwritten.
    pub whole: bool,
    /// What happened, as a sentence.
    pub text: String,
    pub root_cause: Option<Value>,
    /// What it has in common with the incidents of its group.
    #[serde(skip)]
    pub group: String,
}

impl IncidentView {
    /// Gives it the root cause of row `index`.
    pub fn explain(&mut self, roots: &RootCauses<'_>, index: usize) {
        let Ok(Some(root)) = roots.root_to_json(index).map(serde_json::to_value).transpose() else {
            return;
        };
        let text = |key: &str| root[key].as_str().unwrap_or_default();
        let function = text("at").split('+').next().filter(|_| !PLACELESS.contains(&text("kind")));
        let place = function.unwrap_or_default();
        self.group =
            [text("kind"), text("comm"), text("call"), text("interrupt"), place].join("\0");
        self.text = text("text").to_owned();
        self.root_cause = Some(root);
    }

    pub fn line(&self) -> String {
        let length = self.length().map(|length| format!("{length}: ")).unwrap_or_default();
        printable(&format!("{}  {}  {length}{}", utc(self.unix_ns), self.file, self.text))
            .into_owned()
    }

    fn length(&self) -> Option<String> {
        (self.duration_ns > 0).then(|| format_nanos(self.duration_ns))
    }
}

/// All that a watch has found.
#[derive(Serialize)]
pub struct View<'a> {
    breaches: u64,
    /// How often events were lost in which a breach may have gone unseen.
    blind_spells: u64,
    incidents: &'a [IncidentView],
    causes: Vec<Group<'a>>,
}

#[derive(Serialize)]
struct Group<'a> {
    count: usize,
    max_ns: u64,
    /// These three are the worst incident's.
    text: &'a str,
    root_cause: &'a Option<Value>,
    file: &'a str,
    files: Vec<&'a str>,
}

impl<'a> View<'a> {
    pub fn new(incidents: &'a [IncidentView], breaches: u64, blind_spells: u64) -> Self {
        let mut worst_first = Vec::from_iter(incidents);
        worst_first.sort_by_key(|it| (&it.subject, &it.group, Reverse(it.duration_ns)));
        let groups = worst_first.chunk_by(|a, b| (&a.subject, &a.group) == (&b.subject, &b.group));
        let mut causes = Vec::from_iter(groups.map(|group| Group {
            count: group.len(),
            max_ns: group[0].duration_ns,
            text: &group[0].text,
            root_cause: &group[0].root_cause,
            file: &group[0].file,
            files: group.iter().map(|it| it.file.as_str()).collect(),
        }));
        causes.sort_by_key(|group| Reverse((group.count, group.max_ns)));
        Self { breaches: breaches.max(kept_breaches(incidents)), blind_spells, incidents, causes }
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let breaches = match self.breaches {
            0 => "No breach".to_owned(),
            1 => "1 breach".to_owned(),
            count => format!("{count} breaches"),
        };
        let kept = match self.incidents.len() as u64 {
            0 => String::new(),
            count => format!("; {} kept", counted(count, "incident")),
        };
        let rest = match self.breaches - kept_breaches(self.incidents) {
            0 => String::new(),
            count => format!("; {count} only counted"),
        };
        writeln!(out, "{breaches}{kept}{rest}.")?;
        if self.blind_spells > 0 {
            let times = counted(self.blind_spells, "time");
            writeln!(out, "Events were lost {times}, so there may have been more.")?;
        }
        let mut table = Table::new(&[">count", ">longest", "worst file", "cause"]);
        for Group { count, max_ns, text, file, .. } in &self.causes {
            let longest = if *max_ns > 0 { format_nanos(*max_ns) } else { String::new() };
            table.row([count.to_string(), longest, (*file).to_owned(), (*text).to_owned()]);
        }
        table.write("incidents by cause", out)?;
        let commonest = self.causes.first().and_then(|group| group.root_cause.as_ref());
        match commonest.and_then(|root| root["advice"].as_str()) {
            Some(advice) => writeln!(out, "\nWhat to do about the first: {}.", printable(advice)),
            None => Ok(()),
        }
    }
}

fn kept_breaches(incidents: &[IncidentView]) -> u64 {
    incidents.iter().filter(|it| it.trigger == "breach").count() as u64
}

/// `2024-02-29 23:59:59.999 UTC`
fn utc(unix_ns: u64) -> String {
    let (seconds, millis) = (unix_ns / 1_000_000_000, unix_ns / 1_000_000 % 1000);
    let (mut days, mut year, mut month) = (seconds / 86_400, 1970_u64, 1);
    loop {
        let is_leap =
            year.is_multiple_of(4) && !year.is_multiple_of(100) || year.is_multiple_of(400);
        let length = match month {
            2 => 28 + u64::from(is_leap),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        if days < length {
            break;
        }
        (days, year, month) = (days - length, year + month / 12, month % 12 + 1);
    }
    let (hour, minute, second) = (seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    format!("{year}-{month:02}-{:02} {hour:02}:{minute:02}:{second:02}.{millis:03} UTC", days + 1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_time_reads_as_date_prints_it() {
        // date -u -d @1709251199
        assert_eq!(super::utc(1_709_251_199_999_000_000), "2024-02-29 23:59:59.999 UTC");
        assert_eq!(super::utc(0), "1970-01-01 00:00:00.000 UTC");
    }
}
