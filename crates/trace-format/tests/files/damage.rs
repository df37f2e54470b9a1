use std::collections::BTreeSet;

use trace_format::Selection;

use super::*;

fn is_subsequence(part: &[Seen], whole: &[Seen]) -> bool {
    let mut whole = whole.iter();
    part.iter().all(|seen| whole.any(|other| other == seen))
}

/// Cuts `bytes` at each of `lengths`, and gives the number of records kept by each cut.
fn check_cuts(bytes: &[u8], lengths: impl Iterator<Item = usize>) -> Vec<usize> {
    let whole = collect(open(bytes).records());
    let kept = lengths.map(|length| {
        let Ok(trace) = Trace::from_bytes(bytes[..length].to_vec()) else { return 0 };
        let seen = collect(trace.records());
        assert!(is_subsequence(&seen, &whole), "a cut at {length} made up events");
        assert!(seen == whole || !trace.damage().is_empty(), "a cut at {length} went unnoticed");
        seen.len()
    });
    kept.collect()
}

#[test]
fn no_cut_loses_events_silently_or_makes_any_up() {
    let mut builder = ticks(60, 2);
    builder.instance("other").raw_event(1, 5, &[1; 8]);
    for encoding in ENCODINGS {
        let bytes = builder.bytes(encoding);
        let lengths = (0..bytes.len()).step_by(61).chain(bytes.len() - 40..bytes.len());
        let kept = check_cuts(&bytes, lengths.collect::<BTreeSet<_>>().into_iter());
        assert!(kept.is_sorted() && kept.last() >= Some(&60), "{encoding:?}");
    }
}

#[test]
fn a_file_whose_index_was_at_its_end_is_rebuilt() {
    let bytes = std::fs::read(test_corpus::fixture("x86_64-crc-with-hog.dat")).unwrap();
    // trace-cmd counts 1,107 events in it. Its data ends at 554,743, and its index follows.
    assert_eq!(check_cuts(&bytes, [554_743, 554_760].into_iter()), [1107, 1107]);
    let kept = check_cuts(&bytes, (544_000..bytes.len()).step_by(397));
    assert!(kept.is_sorted() && kept.contains(&873), "CPU 0 alone has 873 events: {kept:?}");
    let damage = open(&bytes[..552_000]).damage();
    assert!(
        damage.iter().any(|damage| damage.to_string() == "all 234 events of CPU 1 are missing"),
        "{damage:?}"
    );
}

#[test]
fn a_rebuilt_index_keeps_instances_and_cpu_numbers() {
    for name in ["x86_64-instances", "x86_64-subbuf64k", "ppc64le-graph", "s390x-events"] {
        let Some(path) = test_corpus::corpus(&format!("recorded/{name}.dat")) else { return };
        let bytes = std::fs::read(path).unwrap();
        let trace = open(&bytes);
        let last_index = trace.outline().sections.iter().rfind(|section| section.id == 0).unwrap();
        let kept = check_cuts(&bytes, [last_index.offset as usize].into_iter());
        assert_eq!(kept, [collect(trace.records()).len()], "{name}");
    }
}

#[test]
fn a_broken_chunk_costs_only_its_own_events() {
    let bytes = ticks(6000, 1).bytes(Encoding::default());
    let first_chunk = open(&bytes).buffers()[0].cpus[0].offset as usize + 4;
    // Each byte of its two sizes, its magic number and its data.
    for place in (0..9).chain([200]) {
        let mut altered = bytes.clone();
        altered[first_chunk + place] ^= 0x11;
        let trace = open(&altered);
        let kept = times(trace.records());
        // A chunk is 64 pages of 20 events.
        assert!(kept.ends_with(&tick_times(1281..=6000)), "byte {place}: {} kept", kept.len());
        assert!(!trace.damage().is_empty());
    }
}

#[test]
fn a_wrong_count_of_chunks_is_noticed() {
    let bytes = ticks(6000, 2).bytes(Encoding::default());
    let count = open(&bytes).buffers()[0].cpus[0].offset as usize;
    for wrong in [0, 1, 200] {
        let mut altered = bytes.clone();
        altered[count] = wrong;
        let trace = open(&altered);
        assert_eq!(times(trace.records()), tick_times(1..=6000));
        assert!(!trace.damage().is_empty());
    }
}

#[test]
fn a_broken_page_costs_only_its_own_events() {
    let mut bytes = ticks(60, 1).bytes(ENCODINGS[3]);
    let second_commit = bytes.len() - 2 * 4096 + 8;
    bytes[second_commit + 2] = 0x7f;
    let trace = open(&bytes);
    assert_eq!(times(trace.records()), tick_times((1..=20).chain(41..=60)));
    assert_eq!(trace.damage()[0].to_string(), "a page of CPU 0 is broken, after time 0.000020");
}

#[test]
fn damage_has_one_date_whatever_is_selected() {
    let mut builder = TraceBuilder::new();
    let rare = builder.event_type("test", "rare", &[], "\"\"");
    builder.event(0, 1, 7, rare, &[]);
    add_ticks(&mut builder, 60, 1);
    let mut bytes = builder.bytes(ENCODINGS[3]);
    let second_commit = bytes.len() - 2 * 4096 + 8;
    bytes[second_commit + 2] = 0x7f;
    let trace = open(&bytes);
    assert_eq!(times(trace.select(Selection::default().event_ids([rare]))), [1]);
    assert_eq!(times(trace.records()).len(), 41);
    let damage: Vec<_> = trace.damage().iter().map(ToString::to_string).collect();
    assert_eq!(damage, ["a page of CPU 0 is broken, after time 0.000020"]);
}

#[test]
fn pages_of_zeros_are_noticed() {
    let mut bytes = ticks(60, 1).bytes(ENCODINGS[3]);
    let second_page = bytes.len() - 2 * 4096;
    bytes[second_page..].fill(0);
    let trace = open(&bytes);
    assert_eq!(times(trace.records()), tick_times(1..=20));
    assert_eq!(
        trace.damage()[0].to_string(),
        "a page of CPU 0 holds only zeros, after time 0.000020"
    );
}

#[test]
fn a_page_that_is_later_than_the_next_is_noticed() {
    let mut bytes = ticks(60, 1).bytes(ENCODINGS[3]);
    let second_page = bytes.len() - 2 * 4096;
    bytes[second_page + 7] = 0x40;
    let trace = open(&bytes);
    assert_eq!(times(trace.records()).len(), 60);
    assert!(trace.damage()[0].to_string().contains("goes back in time"));
}

#[test]
fn a_second_trace_appended_to_the_first_is_noticed() {
    for encoding in ENCODINGS {
        let trace = open(&ticks(60, 2).bytes(encoding).repeat(2));
        assert_eq!(times(trace.records()), tick_times(1..=60));
        assert!(trace.damage()[0].to_string().starts_with("a second trace"), "{encoding:?}");
    }
}
