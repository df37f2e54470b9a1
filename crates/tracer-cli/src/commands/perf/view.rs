//! The flags of a table of overheads, for `report` and `top` alike.

use anyhow::{Result, ensure};
use trace_input::perf::{Detail, SampleFilter};
use trace_perf::Metadata;
use trace_perf::report::Column;
use trace_print::perf::Payloads;
use trace_print::perf::report::{
    Collector, Field, FieldList, GraphOptions, Number, ParentPattern, View, missing_for,
};

use super::input::SymbolArgs;

/// perf's, for the key `parent`.
const USUAL_PARENT: &str = "^sys_|^do_page_fault";

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Table")]
pub struct ViewArgs {
    /// The columns: comm, pid, tid, cpu, dso, sym, symoff, srcline, srcfile, parent, trace, daddr,
    /// type, typeoff, typecln. A leading + adds them to the usual ones
    #[arg(short, long, value_name = "KEY,...")]
    sort: Vec<FieldList>,
    /// All columns in their order: keys, overhead, overhead_children, overhead_sys, overhead_us,
    /// sample, period. A leading + adds them to the usual ones
    #[arg(long, value_name = "FIELD,...")]
    fields: Option<FieldList>,
    /// Nest the rows: each key subdivides the one before
    #[arg(short = 'H', long, conflicts_with_all = ["fields", "children"])]
    hierarchy: bool,
    /// Give each group of events one table, or all events if there are no groups
    #[arg(long, overrides_with = "no_group")]
    group: bool,
    /// Give each event its own table (the default)
    #[arg(long, hide = true)]
    no_group: bool,
    /// Add the key parent: the nearest function of the stack that matches [default: ^sys_|^do_page_fault]
    #[arg(long, value_name = "REGEX")]
    parent: Option<ParentPattern>,
    /// Only samples that have a parent
    #[arg(short = 'x', long)]
    exclude_other: bool,
    /// Use only this many frames of each stack, from the innermost on
    #[arg(long, value_name = "N")]
    max_stack: Option<usize>,
    /// Count a sample for all its callers too (the default with call stacks)
    #[arg(long, overrides_with = "no_children")]
    children: bool,
    /// Count a sample only where it hit
    #[arg(long)]
    no_children: bool,
    /// Show the number of samples
    #[arg(short = 'n', long)]
    show_nr_samples: bool,
    /// Show the number of events
    #[arg(long)]
    show_total_period: bool,
    /// Leave out rows below this percentage
    #[arg(long, value_name = "PERCENT", default_value_t = 0.0)]
    percent_limit: f64,
    /// Print text (the default when stdout is no terminal)
    #[arg(long)]
    stdio: bool,
    /// Browse on a screen (the default on a terminal)
    #[arg(long, conflicts_with = "stdio")]
    tui: bool,
}

impl ViewArgs {
    pub fn wants_screen(&self, has_terminal: bool) -> Result<bool> {
        let is_built = cfg!(feature = "tui");
        ensure!(
            is_built || !self.tui,
            "this build of tcmd has no screens\n  use --stdio, or build with the cargo feature `tui`"
        );
        ensure!(has_terminal || !self.tui, "--tui needs a terminal\n  use --stdio");
        Ok(is_built && has_terminal && !self.stdio)
    }

    pub fn view(&self, usual_columns: &[Column], graph: GraphOptions) -> View {
        let chosen = self.fields.clone().unwrap_or(FieldList { adds: true, fields: Vec::new() });
        let sorted = Vec::from_iter(self.sort.iter().flat_map(|list| list.fields.clone()));
        let keeps_usual = self.sort.first().map_or(chosen.adds, |list| list.adds);
        let usual = usual_columns.iter().filter(|_| keeps_usual).copied().map(Field::Key);
        let flagged = [
            (self.parent.is_some(), Field::Key(Column::Parent)),
            (self.show_nr_samples, Field::Number(Number::Samples)),
            (self.show_total_period, Field::Number(Number::Period)),
        ];
        let flagged = flagged.into_iter().filter_map(|(is_set, field)| is_set.then_some(field));
        let (first, last) =
            if chosen.adds { (&[][..], &chosen.fields[..]) } else { (&chosen.fields[..], &[][..]) };
        let mut all = Vec::new();
        for field in
            first.iter().copied().chain(usual).chain([&sorted, last].concat()).chain(flagged)
        {
            all.extend((!all.contains(&field)).then_some(field));
        }
        let numbers = all.iter().filter_map(|field| match field {
            Field::Number(Number::Overhead | Number::Children) | Field::Key(_) => None,
            Field::Number(number) => Some(*number),
        });
        let children = match chosen.adds {
            true => !self.no_children && !self.hierarchy,
            false => all.contains(&Field::Number(Number::Children)),
        };
        let columns = Vec::from_iter(all.iter().filter_map(|field| field.key()));
        let mut order = [&sorted, first].concat();
        order.retain(|field| !chosen.adds || field.key().is_none());
        View {
            is_nested: self.hierarchy && !columns.is_empty(),
            columns,
            more_numbers: numbers.collect(),
            order,
            fields: if chosen.adds { Vec::new() } else { all },
            children,
            has_stacks: true,
            least_percent: self.percent_limit,
            graph,
            ..View::default()
        }
    }

    /// Fits `view` to the recorded events, and refuses keys that they cannot serve.
    pub fn collector(
        &self,
        view: &mut View,
        filter: SampleFilter,
        metadata: &Metadata,
        symbols: &SymbolArgs,
    ) -> Result<Collector> {
        view.fit(metadata);
        if self.group {
            view.join_groups(metadata);
        }
        let needed =
            view.columns.iter().copied().chain(self.exclude_other.then_some(Column::Parent));
        if let Some(reason) = needed.clone().find_map(|column| missing_for(column, metadata)) {
            anyhow::bail!(reason);
        }
        let has = |column| needed.clone().any(|other| other == column);
        let mut collector = Collector::default();
        (collector.filter, collector.max_stack) = (filter, self.max_stack);
        collector.needs_parent = self.exclude_other;
        if has(Column::Parent) {
            collector.parent = Some(self.parent.clone().map_or_else(|| USUAL_PARENT.parse(), Ok)?);
        }
        if has(Column::Trace) {
            collector.payloads = Some(Payloads::new(metadata, symbols.paths().kallsyms(metadata)?));
        }
        collector.types =
            view.columns.iter().any(|column| column.needs_types()).then(Default::default);
        Ok(collector)
    }
}

pub fn detail_for(view: &View) -> Detail {
    if view.columns.iter().any(|column| column.needs_lines()) {
        Detail::Lines
    } else {
        Detail::Stacks
    }
}
