//! Formats and records that no kernel wrote.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use trace_format::print::PrintError;

use crate::sample::{Sample, X86_64, raw_text, text};

fn event() -> Sample {
    Sample::new(X86_64)
        .int("a", 1)
        .bytes("u8 m[6]", b"abcdef")
        .dynamic("__data_loc char[] s", b"text\0")
}

#[test]
fn deep_nesting_is_refused_before_the_stack_runs_out() {
    let prefixes = [
        "(",
        "- ",
        "(int)",
        "REC->a ? 1 : ",
        "REC->a + ",
        "({",
        "f(",
        "REC->m[",
        "sizeof ",
        "REC->a && ",
    ];
    let in_blocks = ["{", "if (1) ", "t = ", "switch (1) {", "typeof("]
        .map(|part| format!("({{ int t; {}", part.repeat(5000)));
    let doubling = format!("{}REC->a{}", "(".repeat(70), " ?: 1)".repeat(70));
    for argument in
        prefixes.map(|prefix| prefix.repeat(5000)).into_iter().chain(in_blocks).chain([doubling])
    {
        let format = event().format(&format!(r#""%d %d", REC->a, {argument} 1"#));
        assert!(
            matches!(format.check_print_format(), Err(PrintError::TooLarge { .. })),
            "{argument:.40}"
        );
        assert!(text(&format, &event().data).starts_with("1 <unavailable"));
    }
}

#[test]
fn a_long_chain_below_the_limit_has_its_value() {
    assert_eq!(event().print(&format!(r#""%d", {} 0"#, "REC->a + ".repeat(1000))), "1000");
    assert_eq!(event().print(&format!(r#""%d", {} 1"#, "REC->a && ".repeat(1000))), "1");
}

#[test]
fn one_events_text_is_bounded() {
    let text = event().print(&format!(r#""{}"{}"#, "%999999999d".repeat(5000), ", 1".repeat(5000)));
    assert!(text.len() < 2 << 20 && text.ends_with("..."));
}

const WORDS: &str = r#"REC->a REC->m REC __get_str(s) ( ) ( ) ({ }) { } [ ] , ; ? : + - * / % << >> & ! ~ = == . -> 0 1 -1 64
    0x8000000000000000 "x" 'c' int long u8 struct t typeof sizeof if switch case default break do while
    __print_flags( __print_symbolic( __print_array( __print_hex( __get_bitmask( scsi_trace_parse_cdb("#;

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_argument_leaves_its_neighbours_whole(
        words in prop::collection::vec(prop::sample::select(WORDS.split_whitespace().collect::<Vec<_>>()), 1..9),
        conversion in prop::sample::select(vec!["d", "s", "*ph", "pISpc", "*pb", "-9c", "pS", "pU"]),
        length in 12usize..28,
    ) {
        let format = event().format(&format!(r#""%d<%{conversion}>", REC->a, {}"#, words.join(" ")));
        let data = &event().data[..length];
        let printed = text(&format, data);
        prop_assert!(printed.starts_with("1<") && printed.ends_with('>'), "{printed}");
        prop_assert!(raw_text(&format, data).starts_with(" a=1"));
    }
}

#[test]
fn a_helper_cannot_print_itself() {
    let argument =
        r#"({ char *s; s = __print_symbolic(trace_seq_printf(p, "%s", s), {0, "x"}); s; })"#;
    assert_eq!(event().print(&format!(r#""%s", {argument}"#)), "<unavailable>");
}
