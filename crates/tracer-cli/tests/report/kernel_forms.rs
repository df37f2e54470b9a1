//! Where `-l` and `-N` follow the kernel, and not trace-cmd.

use regex::Regex;
use trace_format::FileOption;

use crate::run::report;
use crate::traces::{SECOND, kernel, saved};

/// The flag columns of each line.
fn flag_columns<'a>(before: &str, text: &'a str) -> Vec<&'a str> {
    let columns = Regex::new(&format!(r"(?m){before}([A-Za-z.]{{3}}\S+) +\d+\.\d+:")).unwrap();
    columns.captures_iter(text).map(|found| found.get(1).unwrap().as_str()).collect()
}

#[test]
fn the_flags_are_those_of_the_kernels_own_text() {
    for name in ["x86_64-all-events", "arm-events", "s390x-events"] {
        let Some(text) = test_corpus::corpus(&format!("recorded/{name}.kernel.txt")) else {
            return;
        };
        let theirs = String::from_utf8_lossy(&std::fs::read(&text).unwrap()).into_owned();
        let ours = report(text.with_file_name(format!("{name}.dat")), &["-l"]).exits(0).stdout;
        let [mut ours, mut theirs] = [flag_columns(r"\d", &ours), flag_columns(r"\] ", &theirs)];
        ours.sort_unstable();
        theirs.sort_unstable();
        assert!(theirs.len() > 100 && ours == theirs, "{name}: {}, {}", ours.len(), theirs.len());
    }
}

/// The letters are from `trace_print_lat_fmt` in each kernel's trace_output.c.
#[test]
fn each_kernel_has_its_own_bit_for_lazy_rescheduling() {
    const LAZY_COUNT: &str = "unsigned char common_preempt_lazy_count";
    const MIGRATE_DISABLE: &str = "unsigned char common_migrate_disable";
    let cases: &[(&str, &[&str], u8, &str)] = &[
        ("3.10.49", &[], 0x05, "dN.1."),
        ("6.12.1", &[], 0x02, "X..1."),
        ("6.12.1", &[], 0xe9, "DpZ1."),
        ("6.13.0", &[], 0x02, ".l.1."),
        ("6.13.0", &[], 0x22, ".L.1."),
        ("6.13.0", &[], 0x06, ".b.1."),
        ("7.1.0", &[], 0xa6, "bB.1."),
        ("6.12.8-rt8", &[], 0x02, ".l.1."),
        ("6.6.20-rt25", &[], 0x04, ".l.1."),
        ("6.6.20-rt25", &[], 0x22, ".N.1."),
        ("6.1.0-40-rt-amd64", &[LAZY_COUNT], 0xa0, "b.L.12."),
        ("5.10.0-36-rt-amd64", &[MIGRATE_DISABLE, LAZY_COUNT], 0xa4, ".NL.122"),
    ];
    for &(release, fields, flags, expected) in cases {
        let mut trace = kernel();
        trace.description.options.push(FileOption::Uname(format!("Linux board {release} x86_64")));
        let id = trace.event_type("test", "tick", fields, r#""""#);
        trace.flags(flags, 1).event(0, SECOND, 7, id, &vec![2.into(); fields.len()]);
        let printed = report(saved(&mut trace), &["-l"]).exits(0).stdout;
        assert_eq!(flag_columns(r"\d", &printed), [expected], "{release}");
    }
}

#[test]
fn an_array_has_the_kernels_braces_without_the_styles() {
    let mut trace = kernel();
    let print = r#""%s", __print_array(REC->list, 2, 1)"#;
    let id = trace.event_type("test", "pair", &["u8 list[2]"], print);
    let trace = saved(trace.event(0, SECOND, 7, id, &[[1, 2][..].into()]));
    assert_eq!(report(&trace, &[]).bodies(), ["1 2"]);
    assert_eq!(report(&trace, &["-N"]).bodies(), ["{0x1,0x2}"]);
}
