//! The JSON of `report -w`: the time from each wakeup until its task ran.

use serde::Serialize;
use trace_analysis::sections::{Section, SectionReport};

use super::causes::DelayJson;
use super::names::TaskNames;
use crate::table::Figures;

#[derive(Serialize)]
pub struct WakeupsJson {
    count: u64,
    #[serde(flatten)]
    figures: Option<Figures>,
    worst: Vec<DelayJson>,
    left_out: u64,
}

impl WakeupsJson {
    pub fn of(report: &SectionReport, names: &TaskNames<'_>) -> Self {
        let mut figures = report.summary.as_ref().map(Figures::of);
        let count = figures.as_mut().and_then(|figures| figures.count.take()).unwrap_or(0);
        let row =
            |wait: &Section| DelayJson::new(wait.ts, wait.duration_ns, wait.cpu, wait.pid, names);
        Self {
            count,
            figures,
            worst: report.worst.iter().map(row).collect(),
            left_out: report.left_out,
        }
    }
}
