//! Overhead by command, object, function and the like.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::counts::{Count, Level, Stack, StackCounts};
use crate::sample::{Site, UNKNOWN};

/// What rows are told apart by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    Command,
    Process,
    Thread,
    Cpu,
    Object,
    Symbol,
    SourceLine,
}

impl Column {
    fn of_task(self, stack: &Stack) -> Option<String> {
        match self {
            Self::Command => Some(stack.comm.to_string()),
            Self::Process => Some(format!("{}:{}", stack.pid, stack.comm)),
            Self::Thread => Some(format!("{}:{}", stack.tid, stack.comm)),
            Self::Cpu => Some(stack.cpu.map_or("-".to_owned(), |cpu| format!("{cpu:03}"))),
            _ => None,
        }
    }

    fn of_code(self, level: Level<'_>) -> Option<String> {
        let site = level.site;
        match self {
            Self::Object => Some(site.object_name().to_owned()),
            Self::Symbol => {
                Some(format!("[{}] {}", if site.kernel { 'k' } else { '.' }, level.label()))
            }
            Self::SourceLine => Some(match (&site.file, site.line) {
                (Some(file), Some(line)) => {
                    format!("{}:{line}", file.rsplit('/').next().unwrap_or_default())
                }
                _ => UNKNOWN.to_owned(),
            }),
            _ => None,
        }
    }
}

/// The samples that agree in every column.
#[derive(Debug)]
pub struct Row {
    pub cells: Vec<String>,
    /// The samples that hit here.
    pub own: Count,
    /// Those, and the samples in what was called from here.
    pub total: Count,
    /// One of the places that the row covers, and which function there.
    pub site: Rc<Site>,
    pub inlined: Option<usize>,
    /// Each stack that counts here, the level at which it does, and whether it hit here.
    pub(super) members: Vec<(usize, usize, bool)>,
}

/// Numbers for the distinct lists of cells.
#[derive(Default)]
struct Numbering(FxHashMap<Vec<String>, usize>);

impl Numbering {
    fn number(&mut self, cells: Vec<String>) -> usize {
        let next = self.0.len();
        *self.0.entry(cells).or_insert(next)
    }
}

struct Builder<'a> {
    columns: &'a [Column],
    rows: Vec<Row>,
    numbering: Numbering,
    code_numbers: FxHashMap<(u32, Option<usize>), usize>,
    row_numbers: FxHashMap<(usize, usize), usize>,
}

impl Builder<'_> {
    fn row(&mut self, task: usize, stack: &Stack, level: Level<'_>) -> &mut Row {
        let code = *self.code_numbers.entry((level.site.id, level.inlined)).or_insert_with(|| {
            let mut cells: Vec<_> =
                self.columns.iter().filter_map(|column| column.of_code(level)).collect();
            // Functions of one name in two objects are two functions, even where no column shows it.
            cells.extend(
                self.columns.contains(&Column::Symbol).then(|| level.site.object.to_string()),
            );
            self.numbering.number(cells)
        });
        let index = *self.row_numbers.entry((task, code)).or_insert_with(|| {
            let cells = self
                .columns
                .iter()
                .filter_map(|column| column.of_task(stack).or_else(|| column.of_code(level)))
                .collect();
            let (own, total, members) = Default::default();
            self.rows.push(Row {
                cells,
                own,
                total,
                site: level.site.clone(),
                inlined: level.inlined,
                members,
            });
            self.rows.len() - 1
        });
        &mut self.rows[index]
    }
}

/// The rows, heaviest first. With `children`, a sample counts for all its callers too.
pub fn rows(counts: &StackCounts, columns: &[Column], children: bool) -> Vec<Row> {
    let (rows, numbering, code_numbers, row_numbers) = Default::default();
    let mut builder = Builder { columns, rows, numbering, code_numbers, row_numbers };
    for (index, stack) in counts.stacks().iter().enumerate() {
        let task = builder
            .numbering
            .number(columns.iter().filter_map(|column| column.of_task(stack)).collect());
        let row = builder.row(task, stack, Level { site: &stack.site, inlined: None });
        row.own += stack.count;
        row.total += stack.count;
        row.members.push((index, 0, true));
        for (depth, level) in stack.levels().enumerate().filter(|_| children) {
            let row = builder.row(task, stack, level);
            // Recursion must not count a sample twice.
            if row.members.last().is_none_or(|member| member.0 != index) {
                row.total += stack.count;
                row.members.push((index, depth, false));
            }
        }
    }
    let weight = |row: &Row| (row.total.period, row.own.period);
    builder.rows.sort_by(|a, b| weight(b).cmp(&weight(a)).then_with(|| a.cells.cmp(&b.cells)));
    builder.rows
}
