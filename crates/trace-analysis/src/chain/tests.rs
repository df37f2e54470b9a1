use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use trace_format::latency::LatencyReader;

use super::*;

fn chain_of_text(latency_us: u64, body: &str, line_limit: usize) -> Chain {
    let text = format!(
        "# tracer: irqsoff\n# latency: {latency_us} us, #4/4, CPU#0 | (M:preempt)\n\
         # | task: t-1 (uid:0 nice:0 policy:0 rt_prio:0)\n{body}"
    );
    let mut reader = LatencyReader::new(text.as_bytes()).unwrap();
    let mut builder = ChainBuilder::new(reader.header(), line_limit);
    while let Some(entry) = reader.next_entry().unwrap() {
        builder.push(&entry);
    }
    builder.finish()
}

/// A section of these functions, each taking its microseconds, and the tracer's last record.
fn chain(steps: &[(String, u64)], line_limit: usize) -> Chain {
    let (mut body, mut now) = (String::new(), 0);
    for (function, length) in steps {
        body += &format!("t-1 0d..1 {now}us : {function} <-main\n");
        now += length;
    }
    body += &format!("t-1 0d..1 {now}us : tracer_hardirqs_on <-main\n");
    chain_of_text(now, &body, line_limit)
}

fn letters(text: &str) -> Vec<(String, u64)> {
    text.chars().map(|letter| (letter.to_string(), 1)).collect()
}

fn outline(rows: &[Row]) -> String {
    let words = rows.iter().map(|row| match &row.kind {
        RowKind::Step(label) => format!("{}{}", &label.text[..1], row.count),
        RowKind::Loop(body) => format!("({}){}", outline(body), row.count),
        other => format!("{other:?}"),
    });
    words.collect::<Vec<_>>().join(" ")
}

#[test]
fn repeats_and_loops_fold() {
    assert_eq!(outline(&chain(&letters("abbbc"), 99).rows), "a1 b3 c1 t1");
    assert_eq!(outline(&chain(&letters("xabcabbbcabcay"), 99).rows), "x1 (a3 b5 c3)3 a1 y1 t1");
}

#[test]
fn a_long_step_survives_among_many_quick_ones() {
    let mut steps: Vec<_> = (0..20_000).map(|index| (format!("f{index}"), 1)).collect();
    steps[7_777].1 = 5_000;
    let chain = chain(&steps, 40);
    let long = chain.rows.iter().find(|row| row.longest_ns == 5_000_000).unwrap();
    assert!(matches!(&long.kind, RowKind::Step(label) if label.text == "f7777"));
    assert_eq!(chain.functions[0].function, "f7777");
    assert_eq!(chain.last.unwrap().text, "f19999");
}

#[test]
fn time_of_omitted_lines_goes_to_no_function() {
    let chain = chain_of_text(90, "t-1 0d..1 0us : a <-m\n[...]\nt-1 0d..1 90us : b <-m\n", 99);
    assert_eq!(outline(&chain.rows), "a1 Omitted b1");
    assert!(chain.abridged && chain.functions.iter().all(|share| share.total_ns == 0));
}

#[test]
fn time_after_a_graph_leaf_goes_to_its_parent() {
    let body = "0 us | 0) t-1 | d..1 |           |  outer() {\n\
                1 us | 0) t-1 | d..1 | 2.000 us  |    inner();\n\
                50 us | 0) t-1 | d..1 | 50.00 us |  }\n";
    let chain = chain_of_text(50, body, 99);
    let shares: Vec<_> =
        chain.functions.iter().map(|f| (f.function.as_str(), f.total_ns)).collect();
    assert_eq!(shares, [("outer", 48_000), ("inner", 2_000)]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn folding_keeps_every_step_and_microsecond(
        steps in prop::collection::vec(("[a-d]", 0..50u64), 0..400),
        line_limit in 1..60usize,
    ) {
        let rows = chain(&steps, line_limit).rows;
        prop_assert!(rows.iter().map(Row::lines).sum::<usize>() <= line_limit);
        prop_assert!(rows.is_sorted_by_key(|row| row.start_ns));
        prop_assert_eq!(rows.iter().map(Row::steps).sum::<u64>(), steps.len() as u64 + 1);
        let total_us: u64 = steps.iter().map(|(_, length)| length).sum();
        prop_assert_eq!(rows.iter().map(|row| row.duration_ns).sum::<u64>(), total_us * 1000);
    }
}
