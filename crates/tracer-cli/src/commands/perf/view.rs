//! The flags of a table of overheads, for `report` and `top` alike.

use anyhow::{Result, ensure};
use trace_perf::report::Column;
use trace_print::perf::report::{GraphOptions, View, parse_column};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Table")]
pub struct ViewArgs {
    /// The columns: comm, pid, tid, cpu, dso, sym, srcline
    #[arg(short, long, value_name = "KEY,...", value_delimiter = ',', value_parser = parse_column)]
    sort: Vec<Column>,
    /// Count a sample for all its callers too (the default with call stacks)
    #[arg(long, overrides_with = "no_children")]
    children: bool,
    /// Count a sample only where it hit
    #[arg(long)]
    no_children: bool,
    /// Show the number of samples
    #[arg(short = 'n', long)]
    show_nr_samples: bool,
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
        View {
            columns: if self.sort.is_empty() { usual_columns.to_vec() } else { self.sort.clone() },
            children: !self.no_children,
            has_stacks: true,
            shows_samples: self.show_nr_samples,
            least_percent: self.percent_limit,
            graph,
        }
    }
}
