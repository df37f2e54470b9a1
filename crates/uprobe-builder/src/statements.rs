//! Where a source line starts, such that each run of it is one hit.

use std::collections::BTreeSet;
use std::ops::Range;

use debug_info::dwarf::{Position, Row};

use crate::body::Body;
use crate::code::Effect;
use crate::function::Function;

/// The function copy in `body` whose source holds `row`'s line.
///
/// The address alone does not tell: in optimised code, the next instruction after a statement's
/// start often belongs to a function that it calls, or to its caller.
pub(crate) fn owner<'b, 'a>(body: &'b Body<'a>, row: &Row) -> &'b Function<'a> {
    let Position { address, view } = row.position;
    let file = body.function.die.unit.file(row.file);
    let near = |function: &&Function<'a>| {
        function.entry.address == address
            || function.ranges.iter().any(|range| (range.start..=range.end).contains(&address))
    };
    let in_source = body
        .members()
        .iter()
        .filter(|function| function.file == file && function.line <= row.line)
        .filter(near);
    // Between two copies of one function, the one entered last is running.
    let best = in_source.max_by_key(|function| {
        let entered_here = (function.entry.address == address).then_some(function.entry.view);
        let is_ahead = entered_here.is_some_and(|entry| entry > view);
        (function.line, !is_ahead, entered_here, function.contains(address))
    });
    best.unwrap_or_else(|| innermost(body, address))
}

pub(crate) fn innermost<'b, 'a>(body: &'b Body<'a>, address: u64) -> &'b Function<'a> {
    body.members().iter().rfind(|function| function.contains(address)).unwrap_or(&body.function)
}

/// The lines of its own file on which `function` has statements.
pub(crate) fn lines<'a>(body: &Body<'a>, function: &Function<'a>) -> BTreeSet<u32> {
    let unit = body.function.die.unit;
    let own = body.rows.iter().filter(|row| {
        row.is_statement && row.line >= function.line.max(1) && unit.file(row.file) == function.file
    });
    own.filter(|row| owner(body, row).die.id() == function.die.id())
        .map(|row| row.line)
        .chain([function.line])
        .collect()
}

/// Whether `ranges` hold an instruction from `line` of `function`, or from a later one.
pub(crate) fn reaches_line<'a>(
    body: &Body<'a>,
    function: &Function<'a>,
    ranges: &[Range<u64>],
    file: &str,
    line: u32,
) -> bool {
    // Of the rows at one address, the last is the instruction's own.
    let own = body
        .rows
        .chunk_by(|a, b| a.position.address == b.position.address)
        .filter_map(<[Row]>::last);
    let mut inside =
        own.filter(|row| ranges.iter().any(|range| range.contains(&row.position.address)));
    inside.any(|row| {
        row.line >= line
            && function.die.unit.file(row.file) == Some(file)
            && owner(body, row).die.id() == function.die.id()
    })
}

/// Whether the optimiser has put the step of the loop on `loop_line` before `address`, which is in
/// that loop's body. Only gcc then still describes the counter's old value.
pub(crate) fn has_stepped(body: &Body<'_>, address: u64, loop_line: u32) -> bool {
    let targets = body.code.instructions.iter().filter_map(|instruction| instruction.target());
    let start = targets.filter(|&target| target <= address).max().unwrap_or(address);
    let closing = body.code.straight_line(address).last().and_then(|last| last.target());
    let rows = body.rows.iter().filter(|row| (start..address).contains(&row.position.address));
    let mut after_body = rows.skip_while(|row| row.line <= loop_line);
    !marks_statements(body)
        && closing.is_some_and(|target| (body.function.entry.address..=start).contains(&target))
        && after_body.any(|row| row.line == loop_line)
}

/// Whether the rows flagged as statements are exactly the starts of statements, as gcc's are
/// when it optimises. Otherwise a row is only a change of line or column.
pub(crate) fn marks_statements(body: &Body<'_>) -> bool {
    body.function.die.unit.compiler().is_gcc && body.rows.iter().any(|row| !row.is_statement)
}

/// The positions at which `function` starts to run `line` of `file`.
pub(crate) fn starts<'a>(
    body: &Body<'a>,
    function: &Function<'a>,
    file: &str,
    line: u32,
) -> Vec<Position> {
    let unit = body.function.die.unit;
    let is_candidate = |row: &Row| {
        row.is_statement
            && row.line == line
            && unit.file(row.file) == Some(file)
            && owner(body, row).die.id() == function.die.id()
    };
    let mut rows: Vec<Row> = body.rows.iter().copied().filter(is_candidate).collect();
    let exact = marks_statements(body);
    if exact {
        // The line's first statement, and the copies that unrolling and the like made of it.
        let first_column = rows.iter().map(|row| row.column).min();
        rows.retain(|row| Some(row.column) == first_column);
    }
    let candidates: Vec<Position> = rows.iter().map(|row| row.position).collect();
    if candidates.len() < 2 || !body.code.complete {
        return candidates.into_iter().take(1).collect();
    }
    // What a line calls inline does not end it.
    let leaves_line = |row: &Row| {
        let is_other = row.line != line || unit.file(row.file) != Some(file);
        let is_called = || {
            (unit.file(row.file) != Some(file) || row.line < function.line)
                && function.contains(row.position.address)
        };
        exact && row.is_statement && is_other && !is_called()
    };
    let found = Walk::new(body, &candidates, &leaves_line).run();
    if found.is_empty() {
        candidates.into_iter().take(1).collect()
    } else {
        found.into_iter().collect()
    }
}

/// Follows every path through a function, and keeps each candidate that some path reaches from
/// outside the line.
struct Walk<'w, 'a> {
    body: &'w Body<'a>,
    candidates: &'w [Position],
    leaves_line: &'w dyn Fn(&Row) -> bool,
    /// For each instruction, whether it was reached outside the line, and inside.
    reached: Vec<[bool; 2]>,
    found: BTreeSet<Position>,
}

impl<'w, 'a> Walk<'w, 'a> {
    fn new(
        body: &'w Body<'a>,
        candidates: &'w [Position],
        leaves_line: &'w dyn Fn(&Row) -> bool,
    ) -> Self {
        Self {
            body,
            candidates,
            leaves_line,
            reached: vec![[false; 2]; body.code.instructions.len()],
            found: BTreeSet::new(),
        }
    }

    fn run(mut self) -> BTreeSet<Position> {
        let code = &self.body.code;
        if let Some(entry) = code.position(self.body.function.entry.address) {
            self.walk_from(entry);
        }
        // No branch names the cases of a jump table, nor the kernel's patched branches. Nor does
        // one name a landing pad, but that repeats the lines that it cleans up after.
        let has_table =
            code.instructions.iter().any(|instruction| instruction.effect == Effect::IndirectJump);
        if has_table || self.found.is_empty() || self.body.function.die.unit.compiler().is_c {
            for (index, instruction) in code.instructions.iter().enumerate() {
                if self.reached[index] == [false; 2] && instruction.effect != Effect::Nop {
                    self.walk_from(index);
                }
            }
        }
        self.found
    }

    fn walk_from(&mut self, start: usize) {
        let code = &self.body.code;
        let mut pending = vec![(start, false)];
        while let Some((index, inside)) = pending.pop() {
            if std::mem::replace(&mut self.reached[index][usize::from(inside)], true) {
                continue;
            }
            let instruction = &code.instructions[index];
            let inside = self.pass(instruction.address, inside);
            let next = instruction
                .falls_through()
                .then(|| instruction.end())
                .into_iter()
                .chain(instruction.target());
            pending.extend(
                next.filter_map(|address| code.position(address)).map(|index| (index, inside)),
            );
        }
    }

    /// Passes the rows at one address, and tells whether that ends inside the line.
    fn pass(&mut self, address: u64, mut inside: bool) -> bool {
        let rows =
            &self.body.rows[self.body.rows.partition_point(|row| row.position.address < address)..];
        for row in rows.iter().take_while(|row| row.position.address == address) {
            if self.candidates.contains(&row.position) {
                self.found.extend((!inside).then_some(row.position));
                inside = true;
            } else if (self.leaves_line)(row) {
                inside = false;
            }
        }
        inside
    }
}
