//! `sqlhist` on a copy of two events' formats. The kernel tests run what it prints.

use std::fs;

use crate::{Run, run};

fn sqlhist(flags: &str, statement: &str) -> Run {
    let copy = tempfile::tempdir().unwrap();
    for event in ["sched_waking", "sched_switch"] {
        let trace = test_corpus::fixture("x86_64-inversion.dat");
        let format = crate::text(&format!("report --event ^{event}$"), &trace);
        let folder = copy.path().join("events/sched").join(event);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("format"), &format[format.find("name:").unwrap()..]).unwrap();
    }
    let words = ["sqlhist", "-t", copy.path().to_str().unwrap()].into_iter();
    run(words.chain(flags.split_whitespace()).chain([statement]))
}

#[test]
fn a_select_becomes_a_trigger_in_the_kernels_syntax() {
    let statement = "select cast(common_pid as COMM), comm, CAST(prio AS _COUNTER_) \
                     from sched.sched_waking where prio < 0x64 or pid = 1, comm ~ 'a*';";
    assert_eq!(
        sqlhist("", statement).stdout,
        "echo 'hist:keys=common_pid.execname,comm:vals=prio if (prio < 100 || pid == 1) && comm ~ \"a*\"' \
         >> /sys/kernel/tracing/events/sched/sched_waking/trigger\n"
    );
}

#[test]
fn a_wrong_statement_is_refused_with_its_reason() {
    let join = "FROM sched_waking a JOIN sched_switch b ON a.pid = b.next_pid";
    for (flags, statement, reason) in [
        ("", "SELECT pid sched_waking".to_owned(), "expected FROM"),
        ("", "SELECT pid FROM nothing".to_owned(), "no event nothing"),
        ("", "SELECT pod FROM sched_waking".to_owned(), "it has: comm, pid"),
        ("", "SELECT CAST(comm AS hex) FROM sched_waking".to_owned(), "no number"),
        ("", format!("SELECT pid FROM sched_waking WHERE {}", "(".repeat(9999)), "fewer"),
        ("", format!("SELECT common_pid {join}"), "either event"),
        ("", format!("SELECT a.prio - b.next_prio {join}"), "AS NAME"),
        ("", format!("SELECT a.pid {join} WHERE a.prio < 1 || b.prev_pid > 2"), "both events"),
        ("", format!("SELECT a.pid {join}, a.comm = b.next_prio"), "differ in type"),
        ("-m lat", format!("SELECT a.pid {join}"), "no number called lat"),
        ("-T", format!("SELECT a.pid {join}"), "-m"),
    ] {
        let refusal = sqlhist(flags, &statement);
        assert_eq!((refusal.status, refusal.stdout.as_str()), (Some(2), ""), "{statement}");
        assert!(refusal.stderr.contains(reason), "{}", refusal.stderr);
    }
}
