use std::collections::BTreeMap;

use super::*;

const LANE: Lane = 7;

/// Several chunks of slices with twenty labels and then with three, with now and then a long slice or a long pause.
fn written() -> (Vec<Piece>, Store) {
    let mut writer = StoreWriter::new(Arc::new(tempfile::tempfile().unwrap()), 0);
    let mut time = 1 << 60;
    let slice = |n: u64| {
        let stretch = |every| if n.is_multiple_of(every) { 100_000 } else { 1 };
        let start = time + n * 7 % 13 * stretch(5003);
        time = start + (1 + n * n % 11) * stretch(7001);
        Piece::new(start..time, (n % if n < 20_000 { 20 } else { 3 }) as u32, 0)
    };
    let slices: Vec<_> = (1..=4 * u64::from(CHUNK_PIECES) + 9).map(slice).collect();
    for &slice in &slices {
        [LANE - 1, LANE, LANE + 1].into_iter().for_each(|lane| writer.push(lane, slice));
    }
    (slices, writer.finish().unwrap())
}

fn read(store: &Store, start: u64, end: u64, grain: Option<u64>) -> Vec<Piece> {
    let request = Request { lanes: Vec::new(), start, end, grain };
    let mut pieces = Vec::new();
    decode(&store.read(LANE, &request, 0).unwrap(), |piece| pieces.push(piece));
    pieces
}

/// Each label's time, and its count.
fn totals(pieces: &[Piece]) -> BTreeMap<u32, (u64, u64)> {
    let mut totals = BTreeMap::<_, (u64, u64)>::new();
    for piece in pieces {
        let (busy, count) = totals.entry(piece.label).or_default();
        (*busy, *count) = (*busy + piece.busy, *count + piece.count);
    }
    totals
}

#[test]
fn any_stretch_has_its_own_slices_and_exact_totals() {
    let (slices, store) = written();
    for part in [&slices[..], &slices[100..30_000], &slices[8190..8195], &slices[32_770..]] {
        let (start, end) = (part[0].end, part[part.len() - 1].start);
        let touches = |slice: &Piece| slice.start <= end && start <= slice.end;
        let expected: Vec<_> = slices.iter().copied().filter(touches).collect();
        assert_eq!(read(&store, start, end, Some(0)), expected);
        assert_eq!(totals(&read(&store, start, end, None)), totals(&expected));
    }
}

#[test]
fn numbers_of_every_size_come_back() {
    let sized = |bits: u32| Piece {
        start: u64::MAX >> bits >> 1,
        end: u64::MAX >> bits,
        label: u32::MAX >> (bits / 2),
        value: [i64::MIN, i64::MAX][bits as usize % 2] >> bits,
        busy: u64::MAX >> bits,
        count: 2 + (u64::MAX >> bits >> 1),
    };
    let pieces = Vec::from_iter((0..64).map(sized).chain([Piece::instant(0, 0)]));
    let (mut encoder, mut read) = (Encoder::default(), Vec::new());
    pieces.iter().for_each(|piece| encoder.push(piece));
    decode(&encoder.bytes, |piece| read.push(piece));
    assert_eq!(read, pieces);
}

#[test]
fn a_picture_loses_no_time_and_moves_none_by_more_than_a_pixel() {
    let (slices, store) = written();
    let Range { start, end } = store.extent().unwrap();
    let busy_before = |pieces: &[Piece], time| -> u64 {
        pieces.iter().filter(|piece| piece.end <= time).map(|piece| piece.busy).sum()
    };
    for pixels in [1, 10, 100, 2000] {
        let grain = (end - start) / pixels;
        let picture = read(&store, start, end, Some(grain));
        assert!(picture.len() as u64 <= 2 * (pixels + 1) * DRAWN_LABELS as u64);
        assert!(picture.iter().all(|piece| piece.count == 1 || piece.end - piece.start <= grain));
        assert_eq!(busy_before(&picture, end), busy_before(&slices, end));
        for time in (1..10).map(|tenths| start + (end - start) / 10 * tenths) {
            assert!(busy_before(&picture, time).abs_diff(busy_before(&slices, time)) <= grain);
        }
    }
}
