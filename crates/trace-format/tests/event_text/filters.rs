//! The language of `report -F`.

use trace_format::filter::{Candidate, Filter, FilterError};
use trace_format::format::EventFormats;

use crate::sample::{Sample, X86_64, with_tables};

fn events() -> (EventFormats, [Sample; 3]) {
    let event = |system, name, id| Sample::new(X86_64).named(system, name, id);
    let samples = [
        event("sched", "sched_switch", 1)
            .int("p", -1)
            .int("state", 5)
            .bytes("char comm[8]", b"kworker\0"),
        event("sched", "sched_wakeup", 2).int("p", 7).dynamic("__data_loc char[] comm", b"a b\0"),
        event("irq", "entry", 3)
            .word("void * ip", 0xc010_0204)
            .word("unsigned long ret", u64::MAX)
            .int("comm", 1),
    ];
    let mut formats = EventFormats::new();
    samples.iter().for_each(|sample| formats.insert(sample.format(r#""""#)));
    (formats, samples)
}

fn compile(filter: &str) -> Result<Filter, FilterError> {
    Filter::compile(filter, &events().0)
}

#[track_caller]
fn check(filter: &str, expected: &[u16]) {
    let ((formats, samples), compiled) = (events(), compile(filter).unwrap());
    let matches = |data, format| {
        with_tables(|tables| compiled.matches(&Candidate::new(format, data, 3, b"bash", tables)))
    };
    let kept =
        formats.iter().zip(&samples).filter(|(format, sample)| matches(&sample.data, format));
    assert_eq!(kept.map(|(format, _)| format.id()).collect::<Vec<_>>(), expected, "{filter}");
}

#[test]
fn events_are_named_by_system_name_or_pattern() {
    check("sched", &[1, 2]);
    check("sched/sched_wak.* , entry", &[2, 3]);
    check("SCHED_SWITCH", &[1]);
    check("sched_*", &[1, 2]);
    check("sched:sched_wakeup", &[2]);
    check("sched:sched_switch: p == 7", &[]);
    check(".*:", &[1, 2, 3]);
}

#[test]
fn numbers_keep_their_sign() {
    check("sched: p < 0", &[1]);
    check("sched: p == -1 || p + 1 == 2 * 4", &[1, 2]);
    check("entry: ret > 0 && ret == -1 && ret == 0xffffffffffffffff", &[3]);
    check("sched: state & 4 == 4", &[1]);
    check("sched: state & 2", &[]);
    check("sched: p / 0 == 0", &[]);
    check("sched: p > 6.5 && CPU == 3 && common_pid == 42", &[2]);
}

#[test]
fn and_binds_tighter_than_or() {
    check("sched: p == 7 || p == -1 && state == 0", &[2]);
    check("sched: !(p == 7 || p == 8)", &[1]);
    check("sched: !p == 7", &[1]);
}

#[test]
fn text_is_compared_whole_or_by_pattern() {
    check(r#".*: comm == "a b""#, &[2]);
    check("sched: comm != 'a b' && COMM == 'bash'", &[1]);
    check("sched: comm =~ '^KW' && comm !~ 'x'", &[1]);
    check("sched: comm ~ '[a-c] *'", &[2]);
    check("entry: ip == 'f'", &[3]);
    check(".*: comm == 1", &[3]);
}

#[test]
fn a_missing_field_makes_only_its_comparison_false() {
    check("sched: bogus == 1 || common_pid == 42", &[1, 2]);
    let filter = compile("sched: state == 5 || bogus == 1").unwrap();
    assert_eq!(filter.unknown_fields(), ["bogus"]);
    assert!(filter.selects(1) && !filter.is_unconditional(1) && !filter.selects(2));
}

#[test]
fn errors_point_at_the_fault() {
    let message = |filter: &str| compile(filter).unwrap_err().to_string();
    assert_eq!(message("sched: p = 1"), "the filter needs == to compare here\n  p = 1\n    ^");
    assert!(message("shed").contains("`shed`"));
    assert!(message("sched: (p == 1").contains("closing parenthesis"));
    assert!(message("sched: comm == 'a").contains("closing quote"));
    assert!(message("sched: comm > 1").starts_with("comm is not a number"));
    assert!(message("sched: comm =~ '('").contains("not a valid regular expression"));
    assert!(message(&format!("sched: {}", "(".repeat(100_000))).contains("levels of nesting"));
    assert!(message(&format!("sched: p{}", "+p".repeat(100_000))).contains("operands"));
    check(&format!("sched: p{} == 7000", "+p".repeat(999)), &[2]);
}
