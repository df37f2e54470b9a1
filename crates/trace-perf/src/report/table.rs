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
    SourceFile,
    SymbolOffset,
    Parent,
    Trace,
    DataAddress,
    Type,
    TypeOffset,
    TypeCacheLine,
}

impl Column {
    pub fn needs_lines(self) -> bool {
        matches!(self, Self::SourceLine | Self::SourceFile)
    }

    pub fn needs_types(self) -> bool {
        matches!(self, Self::Type | Self::TypeOffset | Self::TypeCacheLine)
    }

    /// The cells that are the same at every level of a stack.
    fn of_task(self, stack: &Stack, counts: &StackCounts) -> Option<String> {
        let labels = &stack.labels;
        let data_type = |index: usize| {
            let names = labels.touch.and_then(|touch| counts.types.get(&touch));
            Some(names.map_or(UNKNOWN, |names| &names[index]).to_owned())
        };
        match self {
            Self::Parent => Some(labels.parent.as_deref().unwrap_or("[other]").to_owned()),
            Self::Trace => Some(labels.trace.as_deref().unwrap_or("N/A").to_owned()),
            Self::DataAddress => Some(format!("{:#018x}", labels.data_address.unwrap_or(0))),
            Self::Type => data_type(0),
            Self::TypeOffset => data_type(1),
            Self::TypeCacheLine => data_type(2),
            Self::Command => Some(stack.comm.to_string()),
            Self::Process => Some(format!("{}:{}", stack.pid, stack.comm)),
            Self::Thread => Some(format!("{}:{}", stack.tid, stack.comm)),
            Self::Cpu => Some(stack.cpu.map_or("-".to_owned(), |cpu| format!("{cpu:03}"))),
            _ => None,
        }
    }

    fn of_code(self, level: Level<'_>) -> Option<String> {
        let site = level.site;
        let mark = if site.kernel { 'k' } else { '.' };
        let file = site.file.as_deref().and_then(|file| file.rsplit('/').next());
        match self {
            Self::Object => Some(site.object_name().to_owned()),
            Self::Symbol => Some(format!("[{mark}] {}", level.label())),
            Self::SymbolOffset => Some(match &site.symbol {
                Some(name) => format!("[{mark}] {name}+{:#x}", site.symbol_offset),
                None => format!("[{mark}] {:#018x}", site.offset),
            }),
            Self::SourceLine => Some(match (file, site.line) {
                (Some(file), Some(line)) => format!("{file}:{line}"),
                _ => UNKNOWN.to_owned(),
            }),
            Self::SourceFile => Some(file.unwrap_or(UNKNOWN).to_owned()),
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
    /// `own` and `total` for each further member of a group.
    pub others: Vec<(Count, Count)>,
    /// One of the places that the row covers, and which function there.
    pub site: Rc<Site>,
    pub inlined: Option<usize>,
    /// Each stack that counts here, the level at which it does, and whether it hit here.
    pub(super) members: Vec<(usize, usize, bool)>,
}

impl Row {
    /// `own` and `total` for a member of the group, of which the leader is the first.
    pub fn counts_of(&self, member: usize) -> (Count, Count) {
        member.checked_sub(1).map_or((self.own, self.total), |index| self.others[index])
    }

    /// The stacks that count here. The row must have been made from `counts`, as they are now.
    pub fn stacks<'a>(&'a self, counts: &'a StackCounts) -> impl Iterator<Item = &'a Stack> {
        self.members.iter().map(|member| &counts.stacks()[member.0])
    }

    /// Those of them that hit here.
    pub fn own_stacks<'a>(&'a self, counts: &'a StackCounts) -> impl Iterator<Item = &'a Stack> {
        self.members.iter().filter(|member| member.2).map(|member| &counts.stacks()[member.0])
    }

    fn add(&mut self, stack: &Stack, member: (usize, usize, bool)) {
        let (own, total) = match stack.labels.member.checked_sub(1) {
            None => (&mut self.own, &mut self.total),
            Some(index) => {
                let (own, total) = &mut self.others[index];
                (own, total)
            }
        };
        *total += stack.count;
        if member.2 {
            *own += stack.count;
        }
        self.members.push(member);
    }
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
    counts: &'a StackCounts,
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
                .filter_map(|column| {
                    column.of_task(stack, self.counts).or_else(|| column.of_code(level))
                })
                .collect();
            let (own, total, members) = Default::default();
            self.rows.push(Row {
                cells,
                own,
                total,
                others: vec![Default::default(); self.counts.totals().len().saturating_sub(1)],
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
    let mut builder = Builder { columns, counts, rows, numbering, code_numbers, row_numbers };
    for (index, stack) in counts.stacks().iter().enumerate() {
        let task = builder
            .numbering
            .number(columns.iter().filter_map(|column| column.of_task(stack, counts)).collect());
        let row = builder.row(task, stack, Level { site: &stack.site, inlined: None });
        row.add(stack, (index, 0, true));
        for (depth, level) in stack.levels().enumerate().filter(|_| children) {
            let row = builder.row(task, stack, level);
            // Recursion must not count a sample twice.
            if row.members.last().is_none_or(|member| member.0 != index) {
                row.add(stack, (index, depth, false));
            }
        }
    }
    let others = |row: &Row| Vec::from_iter(row.others.iter().map(|(_, total)| total.period));
    let weight = |row: &Row| (row.total.period, row.own.period, others(row));
    builder.rows.sort_by(|a, b| weight(b).cmp(&weight(a)).then_with(|| a.cells.cmp(&b.cells)));
    builder.rows
}

/// A row for each value of the first column, each followed by its rows for the next column, and so
/// on. A row has as many cells as it lies deep.
pub fn nested_rows(counts: &StackCounts, columns: &[Column]) -> Vec<Row> {
    // For each stack, the ranks of the rows that hold it, from the outermost on.
    let mut ranks = vec![Vec::new(); counts.stacks().len()];
    let mut ranked = Vec::new();
    for depth in 1..=columns.len() {
        for (rank, row) in rows(counts, &columns[..depth], false).into_iter().enumerate() {
            row.members.iter().for_each(|member| ranks[member.0].push(rank));
            ranked.push((ranks[row.members[0].0].clone(), row));
        }
    }
    ranked.sort_by(|a, b| a.0.cmp(&b.0));
    ranked.into_iter().map(|(_, row)| row).collect()
}
