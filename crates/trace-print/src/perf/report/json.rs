//! A report as JSON, with a table for each event.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use trace_perf::Profile;
use trace_perf::report::{Column, EventCounts, Row, StackCounts, percent};

use super::{Field, View};
use crate::perf::call_graph::{Branch, CallGraph};
use crate::perf::write_json;

#[derive(Serialize)]
struct ReportJson<'a> {
    cut_short: u64,
    events: Vec<EventJson<'a>>,
    lost: u64,
    missed_cpus: Vec<u32>,
}

#[derive(Serialize)]
struct EventJson<'a> {
    event: &'a str,
    /// The further events of a group.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    members: Vec<&'a str>,
    period: u64,
    rows: Vec<RowJson>,
    samples: u64,
}

/// A row has the keys of the columns that were asked for.
#[derive(Default, Serialize)]
struct RowJson {
    #[serde(skip_serializing_if = "Option::is_none")]
    call_graph: Option<Vec<BranchJson>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    children_percent: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    comm: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dso: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kernel: Option<bool>,
    period: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<String>,
    samples: u64,
    self_percent: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    srcline: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    symbol: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tid: Option<String>,
    #[serde(flatten)]
    more_keys: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    members: Vec<MemberJson>,
}

/// A row's numbers for a further event of a group.
#[derive(Serialize)]
struct MemberJson {
    period: u64,
    samples: u64,
    self_percent: f64,
}

#[derive(Serialize)]
struct BranchJson {
    call_graph: Vec<BranchJson>,
    name: String,
    percent: f64,
}

pub fn write_as_json(
    profile: &Profile,
    events: &EventCounts,
    view: &View,
    out: &mut impl Write,
) -> io::Result<()> {
    let events = events.sampled().map(|(index, counts)| EventJson {
        event: &profile.metadata().events[index].name,
        members: view.group_led_by(index).map_or(Vec::new(), |group| {
            crate::perf::header::members(group, profile.metadata()).split_off(1)
        }),
        period: counts.total().period,
        rows: view.rows(counts).iter().map(|row| row_json(row, counts, view)).collect(),
        samples: counts.total().samples,
    });
    let summary = profile.summary();
    let report = ReportJson {
        cut_short: summary.cut_short,
        events: events.collect(),
        lost: summary.lost,
        missed_cpus: summary.missed_cpus,
    };
    write_json(&report, out)
}

fn row_json(row: &Row, counts: &StackCounts, view: &View) -> RowJson {
    let whole = counts.total().period;
    let members =
        row.others.iter().zip(&counts.totals()[1..]).map(|((own, _), whole)| MemberJson {
            period: own.period,
            samples: own.samples,
            self_percent: percent(own.period, whole.period),
        });
    let graph = view
        .direction()
        .filter(|_| view.is_leaf(row))
        .map(|direction| CallGraph::of(row, counts, direction));
    let mut json = RowJson {
        call_graph: graph.map(|graph| branches_json(graph.root(), whole, view)),
        children_percent: view.children.then(|| percent(row.total.period, whole)),
        period: row.own.period,
        samples: row.own.samples,
        self_percent: percent(row.own.period, whole),
        members: members.collect(),
        ..RowJson::default()
    };
    for (column, cell) in view.columns.iter().zip(&row.cells) {
        let text = Some(cell.clone());
        match column {
            Column::Command => json.comm = text,
            Column::Process => json.pid = text,
            Column::Thread => json.tid = text,
            Column::Cpu => json.cpu = text,
            Column::Object => json.dso = text,
            Column::SourceLine => json.srcline = text,
            Column::Symbol => {
                json.symbol = cell.split_once(' ').map(|(_mark, name)| name.to_owned());
                json.kernel = Some(row.site.kernel);
            }
            other => _ = json.more_keys.insert(Field::Key(*other).name(), cell.clone()),
        }
    }
    json
}

fn branches_json(tree: Branch<'_>, whole: u64, view: &View) -> Vec<BranchJson> {
    let branches =
        view.graph.branches(tree, whole).into_iter().map(|(branch, percent)| BranchJson {
            call_graph: branches_json(branch, whole, view),
            name: branch.name.to_owned(),
            percent,
        });
    branches.collect()
}
