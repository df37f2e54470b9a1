//! A function's basic blocks, and the ways between them.

use std::ops::Range;

use debug_info::ElfFile;

use crate::instruction::{Arch, Flow, Instruction, Origin, Register, Step, ZERO};

/// How far before its jump a table's entry is loaded and its index checked.
const TABLE_REACH: usize = 12;
const LONGEST_TABLE: u64 = 4096;

pub(crate) struct Block {
    /// As indices.
    pub instructions: Range<usize>,
    pub predecessors: Vec<usize>,
    /// Whether control arrives by a way that cannot be seen: a call, an exception, patched code.
    pub is_entry: bool,
}

/// The blocks in reverse postorder, so that only a loop's edge comes from a block that is not earlier.
pub(crate) fn blocks(
    instructions: &[Instruction],
    entry: u64,
    elf: &ElfFile,
    arch: Arch,
) -> Vec<Block> {
    let position = |address| instructions.binary_search_by_key(&address, |it| it.address).ok();
    let mut tables = TableSearch { elf, arch, addresses: [None; 256], recent: Vec::new() };
    let targets: Vec<Vec<usize>> = (instructions.iter().enumerate())
        .map(|(index, instruction)| {
            tables.note(index, instruction);
            match instruction.flow {
                Flow::Jump(target) => position(target).into_iter().collect(),
                Flow::IndirectJump => tables.targets(index, position),
                _ => Vec::new(),
            }
        })
        .collect();
    let next = |index: usize| {
        let own = &instructions[index];
        let follows = instructions.get(index + 1).is_some_and(|next| next.address == own.end());
        (follows && own.falls_through()).then_some(index + 1)
    };
    let mut starts: Vec<usize> = targets.iter().flatten().copied().chain(position(entry)).collect();
    let mut is_padding = false;
    for (index, instruction) in instructions.iter().enumerate() {
        let is_cut_off = index == 0 || next(index - 1).is_none();
        if is_cut_off
            || !targets[index - 1].is_empty()
            || (is_padding && instruction.flow != Flow::Padding)
        {
            starts.push(index);
        }
        is_padding = (is_cut_off || is_padding) && instruction.flow == Flow::Padding;
    }
    starts.sort_unstable();
    starts.dedup();
    let range = |block: usize| starts[block]..*starts.get(block + 1).unwrap_or(&instructions.len());
    let successors: Vec<Vec<usize>> = (0..starts.len())
        .map(|block| {
            let last = range(block).end - 1;
            let all = targets[last].iter().copied().chain(next(last));
            all.filter_map(|index| starts.binary_search(&index).ok()).collect()
        })
        .collect();
    let is_real =
        |&block: &usize| instructions[range(block)].iter().any(|it| it.flow != Flow::Padding);
    let first = position(entry).and_then(|index| starts.binary_search(&index).ok());
    let (order, entries) =
        order(&successors, first.into_iter().chain((0..starts.len()).filter(is_real)));
    let mut rank = vec![0; starts.len()];
    let mut blocks = Vec::new();
    for (place, &block) in order.iter().enumerate() {
        rank[block] = place;
        let is_entry = entries.contains(&block);
        blocks.push(Block { instructions: range(block), predecessors: Vec::new(), is_entry });
    }
    for (place, &block) in order.iter().enumerate() {
        successors[block].iter().for_each(|&next| blocks[rank[next]].predecessors.push(place));
    }
    blocks.iter_mut().for_each(|block| block.predecessors.dedup());
    blocks
}

/// The reverse postorder, and those of `candidates` that no earlier one leads to.
fn order(
    successors: &[Vec<usize>],
    candidates: impl Iterator<Item = usize>,
) -> (Vec<usize>, Vec<usize>) {
    let (mut finished, mut entries) = (Vec::new(), Vec::new());
    let mut is_seen = vec![false; successors.len()];
    for entry in candidates {
        if std::mem::replace(&mut is_seen[entry], true) {
            continue;
        }
        entries.push(entry);
        let mut open = vec![(entry, successors[entry].iter())];
        while let Some((block, rest)) = open.last_mut() {
            match rest.find(|&&next| !std::mem::replace(&mut is_seen[next], true)) {
                Some(&next) => open.push((next, successors[next].iter())),
                None => {
                    finished.push(*block);
                    open.pop();
                }
            }
        }
    }
    finished.reverse();
    (finished, entries)
}

/// Guesses at a `switch`'s table from the instructions before its jump. A target too many only
/// makes the analysis know less.
struct TableSearch<'e> {
    elf: &'e ElfFile,
    arch: Arch,
    /// The fixed address that each register was last given.
    addresses: [Option<u64>; 256],
    recent: Vec<(usize, Clue)>,
}

#[derive(Clone, Copy)]
enum Clue {
    Bound(u64),
    Table {
        address: u64,
        entry_size: u64,
    },
    /// What an entry is multiplied by and added to.
    Origin {
        address: u64,
        factor: i64,
    },
}

impl TableSearch<'_> {
    fn note(&mut self, index: usize, instruction: &Instruction) {
        let known =
            |addresses: &[Option<u64>; 256], register: Register| addresses[usize::from(register)];
        if let Some(memory) = instruction.memory.filter(|it| it.address.index != ZERO) {
            let sum = memory.address;
            let base = [sum.base, sum.index].into_iter().find_map(|it| known(&self.addresses, it));
            let base = if sum.base == ZERO { 0 } else { base.unwrap_or(u64::MAX) };
            let address = base.wrapping_add_signed(sum.constant);
            self.recent.push((index, Clue::Table { address, entry_size: memory.size }));
        }
        for step in &instruction.steps {
            let mut result = None;
            match *step {
                Step::Compare(bound) => {
                    self.recent.push((index, Clue::Bound(bound.cast_unsigned())))
                }
                Step::Set(_, sum) => {
                    let own = (sum.origin == Origin::Image).then_some(0);
                    let base = own.or_else(|| known(&self.addresses, sum.base));
                    if sum.index == ZERO {
                        result = base.map(|base| base.wrapping_add_signed(sum.constant));
                    } else if let Some(base) = base.or_else(|| known(&self.addresses, sum.index))
                        && (instruction.memory.is_none() || instruction.mnemonic == "tbb")
                    {
                        let address = base.wrapping_add_signed(sum.constant);
                        self.recent.push((index, Clue::Origin { address, factor: sum.factor }));
                    }
                }
                _ => {}
            }
            if let Some(register) = step.written().filter(|&register| register != ZERO) {
                self.addresses[usize::from(register)] = result;
            }
        }
    }

    fn targets(&mut self, jump: usize, position: impl Fn(u64) -> Option<usize>) -> Vec<usize> {
        let (mut bound, mut table, mut origin) = (None, None, (0, 1));
        for (_, clue) in self.recent.drain(..).filter(|(index, _)| index + TABLE_REACH >= jump) {
            match clue {
                Clue::Bound(last) => bound = Some(last),
                Clue::Table { address, entry_size } => {
                    (table, origin) = (Some((address, entry_size)), (0, 1));
                }
                Clue::Origin { address, factor } => origin = (address, factor),
            }
        }
        let Some((table, size @ (1 | 2 | 4 | 8))) = table else { return Vec::new() };
        // Nearly any narrow entry leads to some instruction, so only the bound tells the end.
        let count = bound.filter(|_| size < 4).unwrap_or(LONGEST_TABLE).min(LONGEST_TABLE) + 1;
        let entries = self.elf.bytes_at(table).unwrap_or_default().chunks_exact(size as usize);
        let mut targets = Vec::new();
        for entry in entries.take(count as usize) {
            let unsigned = entry.iter().rev().fold(0, |all, &byte| all << 8 | i64::from(byte));
            let spare = 64 - 8 * size;
            let found = [unsigned, unsigned << spare >> spare].into_iter().filter_map(|value| {
                let target = origin.0.wrapping_add_signed(value.wrapping_mul(origin.1));
                position(if self.arch == Arch::Arm { target & !1 } else { target })
            });
            let before = targets.len();
            targets.extend(found);
            if targets.len() == before {
                break;
            }
        }
        targets.sort_unstable();
        targets.dedup();
        targets
    }
}
