//! What a lane is made of, its bytes, and its summary. `web/timeline/pieces.js` reads the bytes.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashMap;
use trace_format::print::snippet::append;

/// The label of the pieces that a summary has no room for.
pub const OTHERS: u32 = u32::MAX;

/// A slice, an instant, or the sum of several of one label that lie close together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Piece {
    pub start: u64,
    pub end: u64,
    pub label: u32,
    /// Of a sum, the mean over time.
    pub value: i64,
    /// How much of the time from `start` to `end` it fills.
    pub busy: u64,
    pub count: u64,
}

impl Piece {
    #[inline]
    pub fn new(time: Range<u64>, label: u32, value: i64) -> Self {
        let (start, end) = (time.start, time.end.max(time.start));
        Self { start, end, label, value, busy: end - start, count: 1 }
    }

    #[inline]
    pub fn instant(time: u64, label: u32) -> Self {
        Self::new(time..time, label, 0)
    }

    #[inline(always)]
    fn absorb(&mut self, other: &Self) {
        (self.start, self.end) = (self.start.min(other.start), self.end.max(other.end));
        self.busy = self.busy.saturating_add(other.busy);
        self.count = self.count.saturating_add(other.count);
        if self.value != other.value {
            let share = other.busy as f64 / self.busy.max(1) as f64;
            self.value = (self.value as f64 * (1.0 - share) + other.value as f64 * share) as i64;
        }
    }
}

/// Pieces as [groups](write_group): the step from the last one's end, the length, the label and the
/// value. The label's lowest bit marks a sum, whose busy time and count follow in a second group.
#[derive(Default)]
pub struct Encoder {
    pub bytes: Vec<u8>,
    last_end: u64,
}

impl Encoder {
    pub fn counting_from(origin: u64) -> Self {
        Self { bytes: Vec::new(), last_end: origin }
    }

    #[inline(always)]
    pub fn push(&mut self, &Piece { start, end, label, value, busy, count }: &Piece) {
        let step = start.wrapping_sub(std::mem::replace(&mut self.last_end, end));
        let label = u64::from(label) << 1 | u64::from(count > 1);
        write_group(&mut self.bytes, [zigzag(step as i64), end - start, label, zigzag(value)]);
        if count > 1 {
            write_group(&mut self.bytes, [busy, count, 0, 0]);
        }
    }
}

/// Visits the pieces that an [`Encoder`] wrote, counting from 0.
#[inline(always)]
pub fn decode(mut bytes: &[u8], mut visit: impl FnMut(Piece)) {
    let mut end = 0u64;
    while let Some([step, length, label, value]) = read_group(&mut bytes) {
        let start = end.wrapping_add(unzigzag(step) as u64);
        end = start.saturating_add(length);
        let mut piece = Piece::new(start..end, (label >> 1) as u32, unzigzag(value));
        if label & 1 == 1 {
            let Some([busy, count, ..]) = read_group(&mut bytes) else { return };
            (piece.busy, piece.count) = (busy, count);
        }
        visit(piece);
    }
}

/// Writes four sizes of four bits each, and then so many bytes of each number, all lowest first.
/// Unlike LEB128 this takes no branch, and no piece's sizes can be predicted.
#[inline(always)]
pub fn write_group(bytes: &mut Vec<u8>, numbers: [u64; 4]) {
    const LONGEST: usize = 2 + 4 * 8;
    let start = bytes.len();
    append(bytes, &[0; LONGEST]);
    let (group, mut sizes, mut end) = (&mut bytes[start..start + LONGEST], 0, 2);
    for (index, number) in numbers.into_iter().enumerate() {
        let size = 8 - number.leading_zeros() as usize / 8;
        group[end..end + 8].copy_from_slice(&number.to_le_bytes());
        (sizes, end) = (sizes | size << (4 * index), end + size);
    }
    group[..2].copy_from_slice(&(sizes as u16).to_le_bytes());
    bytes.truncate(start + end);
}

#[inline(always)]
fn read_group(bytes: &mut &[u8]) -> Option<[u64; 4]> {
    // Even sizes that are damaged stay within these.
    let mut padded: [u8; 64];
    let group = match bytes.first_chunk() {
        Some(group) => group,
        None => {
            padded = [0; 64];
            padded[..bytes.len()].copy_from_slice(bytes);
            &padded
        }
    };
    let (sizes, mut numbers, mut end) = (u16::from_le_bytes([group[0], group[1]]), [0; 4], 2);
    for (index, number) in numbers.iter_mut().enumerate() {
        let size = u32::from(sizes >> (4 * index) & 15);
        let word = u64::from_le_bytes(*group[end..].first_chunk()?);
        (*number, end) = (word & !u64::MAX.unbounded_shl(8 * size), end + size as usize);
    }
    *bytes = bytes.get(end..)?;
    Some(numbers)
}

#[inline]
fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63) as u64
}

#[inline]
fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

/// Sums up a lane's pieces by label, in cells no longer than `grain`. A longer piece stays as it
/// is, and no time or count is lost, so a pixel that is a cell wide is drawn true.
pub struct Summary {
    grain: u64,
    /// The lighter labels of a cell become [`OTHERS`].
    most_labels: usize,
    cell: Vec<Piece>,
    /// Each label's place in `cell`, or in an earlier one.
    places: FxHashMap<u32, usize>,
    has_others: bool,
    out: Encoder,
}

impl Summary {
    pub fn new(grain: u64, most_labels: usize, out: Encoder) -> Self {
        let (cell, places) = Default::default();
        Self { grain, most_labels, cell, places, has_others: false, out }
    }

    #[inline(always)]
    pub fn add(&mut self, piece: Piece) {
        if piece.end - piece.start >= self.grain {
            return self.add_whole(piece);
        }
        if self.cell.first().is_some_and(|first| piece.end.saturating_sub(first.start) > self.grain)
        {
            self.close_cell();
        }
        if let Some(last) = self.cell.last_mut().filter(|last| last.label == piece.label) {
            return last.absorb(&piece);
        }
        let place = self.places.entry(piece.label).or_default();
        match self.cell.get_mut(*place).filter(|sum| sum.label == piece.label) {
            Some(sum) => sum.absorb(&piece),
            None => {
                *place = self.cell.len();
                self.cell.push(piece);
            }
        }
    }

    /// Adds a piece that is to be summed with no other.
    pub fn add_whole(&mut self, piece: Piece) {
        self.close_cell();
        self.out.push(&piece);
    }

    /// The bytes, and whether any label has become [`OTHERS`].
    pub fn finish(mut self) -> (Vec<u8>, bool) {
        self.close_cell();
        (self.out.bytes, self.has_others)
    }

    fn close_cell(&mut self) {
        if self.cell.len() > self.most_labels {
            let weight = |sum: &Piece| (sum.label == OTHERS, Reverse((sum.busy, sum.count)));
            let (_, others, lighter) =
                self.cell.select_nth_unstable_by_key(self.most_labels - 1, weight);
            (others.label, self.has_others) = (OTHERS, true);
            lighter.iter().for_each(|sum| others.absorb(sum));
            self.cell.truncate(self.most_labels);
            self.cell.sort_unstable_by_key(|sum| sum.start);
        }
        self.cell.drain(..).for_each(|sum| self.out.push(&sum));
    }
}
