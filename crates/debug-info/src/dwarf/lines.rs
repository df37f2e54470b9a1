//! The line table, with gcc's location views.

use std::path::{Component, Path, PathBuf};

use gimli::{ColumnType, LineInstruction, LineRow};

use super::Unit;

/// A point in a program's execution.
///
/// In optimised code several statements share an address. gcc numbers them with views, and a
/// variable can have another value in each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub address: u64,
    pub view: u64,
}

impl From<u64> for Position {
    fn from(address: u64) -> Self {
        Self { address, view: 0 }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub position: Position,
    pub file: u64,
    pub line: u32,
    pub column: u64,
    pub is_statement: bool,
    pub ends_prologue: bool,
}

pub(super) fn rows(unit: Unit<'_>) -> gimli::Result<Vec<Row>> {
    let Some(mut program) = unit.raw.line_program.clone() else {
        return Ok(Vec::new());
    };
    let mut instructions = program.header().instructions();
    let mut state = LineRow::new(program.header());
    let (mut rows, mut view, mut is_live) = (Vec::new(), 0, false);
    while let Some(instruction) = instructions.next_instruction(program.header())? {
        if let LineInstruction::SetAddress(address) = instruction {
            (view, is_live) = (0, unit.index.is_code(address));
        }
        let keeps_view = matches!(instruction, LineInstruction::FixedAddPc(_));
        let before = state.address();
        let emitted = state.execute(instruction, &mut program)?;
        if state.address() != before && !keeps_view {
            view = 0;
        }
        if emitted {
            if is_live && !state.end_sequence() {
                rows.push(row(&state, view));
            }
            view += 1;
            state.reset(program.header());
        }
    }
    rows.sort_by_key(|row| row.position.address);
    Ok(rows)
}

fn row(state: &LineRow, view: u64) -> Row {
    Row {
        position: Position { address: state.address(), view },
        file: state.file_index(),
        line: state.line().and_then(|line| line.get().try_into().ok()).unwrap_or(0),
        column: match state.column() {
            ColumnType::Column(column) => column.get(),
            ColumnType::LeftEdge => 0,
        },
        is_statement: state.is_stmt(),
        ends_prologue: state.prologue_end(),
    }
}

pub(super) fn files(unit: Unit<'_>) -> Vec<String> {
    let Some(header) = unit.raw.line_program.as_ref().map(|program| program.header()) else {
        return Vec::new();
    };
    let text =
        |value| Some(unit.index.ok(unit.raw.attr_string(value))?.to_string_lossy().into_owned());
    let path = |number: u64| {
        let file = header.file(number)?;
        let mut path = PathBuf::from(
            unit.raw
                .comp_dir
                .map(|folder| folder.to_string_lossy().into_owned())
                .unwrap_or_default(),
        );
        // Folder 0 is the compiler's own.
        if file.directory_index() != 0 {
            path.push(text(file.directory(header)?)?);
        }
        path.push(text(file.path_name())?);
        Some(normalised(&path).to_string_lossy().into_owned())
    };
    (0..=header.file_names().len() as u64).map(|number| path(number).unwrap_or_default()).collect()
}

fn normalised(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => _ = plain.pop(),
            other => plain.push(other),
        }
    }
    plain
}

/// Whether `typed`, as a user names a source file, is the file at `path`.
pub fn path_ends_with(path: &str, typed: &str) -> bool {
    let last = typed.rsplit('/').next().unwrap_or(typed);
    let named = || {
        normalised(typed.as_ref())
            .components()
            .skip_while(|part| *part == Component::ParentDir)
            .collect::<PathBuf>()
    };
    path.ends_with(last) && Path::new(path).ends_with(named())
}
