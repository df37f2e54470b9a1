//! The line's columns, and the events that have a style.

use trace_format::synthetic::{FieldValue, TraceBuilder};

use crate::run::{assert_like_peer, has_peer, report};
use crate::traces::{SECOND, TEXT, graph_types, kernel, note_type, saved, stack_type, with_names};

const MIDDLE: u64 = TEXT + 0x100;
const INNER: u64 = TEXT + 0x200;

fn numbers<const N: usize>(values: [u64; N]) -> [FieldValue; N] {
    values.map(FieldValue::from)
}

fn words(values: &[u64]) -> FieldValue {
    FieldValue::Bytes(values.iter().flat_map(|value| value.to_le_bytes()).collect())
}

#[test]
fn rounding_carries_into_the_seconds_and_a_name_keeps_its_spaces() {
    let mut trace = kernel();
    let note = note_type(&mut trace);
    let trace =
        saved(trace.task(9, "Web Content").event(0, 1_234_999_999_501, 9, note, &["x".into()]));
    let line = "     Web Content-9     [000]  1235.000000: note:                 x";
    assert_eq!(report(&trace, &[]).lines(), [line]);
}

#[test]
fn a_task_gets_its_name_from_the_scheduler() {
    let mut trace = kernel();
    let note = note_type(&mut trace);
    let fields = ["__data_loc char[] comm", "pid_t pid", "int prio", "int target_cpu"];
    let wakeup = trace.event_type("sched", "sched_wakeup", &fields, r#""%d", REC->pid"#);
    trace.event(0, 1000, 8, note, &["before".into()]);
    trace.event(1, 2000, 7, wakeup, &["new\nline".into(), 8.into(), (-1).into(), 0.into()]);
    let text = report(saved(trace.event(0, 3000, 8, note, &["after".into()])), &[]);
    assert_eq!(text.bodies()[1], r"new\x0aline:8 [-1] CPU:000");
    let tasks = text.lines().into_iter().map(|line| line.split_whitespace().next().unwrap());
    assert_eq!(tasks.collect::<Vec<_>>(), ["<...>-8", "app-7", r"new\x0aline-8"]);
}

#[test]
fn functions_and_stacks_match_trace_cmd() {
    let mut trace = kernel();
    let fields = ["unsigned long ip", "unsigned long parent_ip"];
    let print = r#"" %ps <-- %ps", (void *)REC->ip, (void *)REC->parent_ip"#;
    let function = trace.event_type("ftrace", "function", &fields, print);
    let counts = ["u16 count", "u16 top_delta_ts", "u32 bottom_delta_ts"];
    let repeats =
        trace.event_type("ftrace", "func_repeats", &[&fields[..], &counts].concat(), print);
    let stack = stack_type(&mut trace);
    let raw = trace.event_type("ftrace", "raw_data", &["unsigned int id", "char buf[]"], r#""""#);
    let calls = [(MIDDLE, TEXT + 5), (INNER, MIDDLE + 9), (MIDDLE, TEXT), (16, MIDDLE), (TEXT, 16)];
    for (time, (ip, parent)) in (0..).zip(calls) {
        trace.flags(0x1d, 0x21).event(0, SECOND + time, 7, function, &numbers([ip, parent]));
    }
    trace.event(0, 2 * SECOND, 7, stack, &numbers([1, INNER + 4]));
    trace.event(0, 3 * SECOND, 7, raw, &[0xab.into(), "abc".into()]);
    trace.event(0, 123_456 * SECOND, 7, repeats, &numbers([INNER, MIDDLE, 9, 0, 5000]));
    let trace = saved(&mut trace);
    assert_eq!(report(&trace, &[]).bodies()[..3], ["middle", "   inner", "middle"]);
    if has_peer() {
        for flags in [&["-l"][..], &["-O", "parent", "-O", "ftrace:offset"], &["-O", "indent=0"]] {
            assert_like_peer(&trace, flags);
        }
    }
}

#[test]
fn graph_durations_of_every_size_match_trace_cmd() {
    let mut trace = kernel();
    let (entry, exit) = graph_types(&mut trace, &[], &[]);
    for power in 0..12 {
        for (step, length) in (0..).zip([10u64.pow(power), 10u64.pow(power) + 1]) {
            let time = u64::from(power) * SECOND + step * 10;
            trace.event(0, time, 7, entry, &numbers([TEXT, 0]));
            trace.event(0, time + 1, 7, entry, &numbers([MIDDLE, 1]));
            trace.event(0, time + 2, 7, exit, &numbers([MIDDLE, 1, 0, length]));
            trace.event(0, time + 3, 7, exit, &numbers([TEXT, 0, 0, length]));
        }
    }
    if has_peer() {
        let trace = saved(&mut trace);
        for flags in
            [&[][..], &["-O", "tailprint", "-O", "fgraph:depth"], &["-F", "funcgraph_entry"]]
        {
            assert_like_peer(&trace, flags);
        }
    }
}

#[test]
fn a_leaf_is_one_line_across_batches_and_other_instances() {
    let mut trace = kernel();
    let (entry, exit) = graph_types(&mut trace, &[], &[]);
    let note = note_type(&mut trace);
    for call in 0..9000 {
        trace.instance("").event(0, 3 * call, 7, entry, &numbers([TEXT, 0]));
        trace.event(0, 3 * call + 2, 7, exit, &numbers([TEXT, 0, 0, 2]));
        trace.instance("other").event(0, 3 * call + 1, 7, note, &["x".into()]);
    }
    let text = report(saved(&mut trace), &[]).exits(0);
    assert_eq!((text.stdout.matches("outer();").count(), text.lines().len()), (9000, 18_000));
}

#[test]
fn a_leaf_is_one_line_wherever_a_batch_ends() {
    let mut trace = kernel();
    let (entry, exit) = graph_types(&mut trace, &[], &[]);
    let note = note_type(&mut trace);
    // With three events a round, the batches end at each of them in turn.
    for call in 0..9000 {
        trace.event(0, 3 * call, 7, entry, &numbers([TEXT, 0]));
        trace.event(0, 3 * call + 1, 7, exit, &numbers([TEXT, 0, 0, 1]));
        trace.event(0, 3 * call + 2, 7, note, &["x".into()]);
    }
    let text = report(saved(&mut trace), &[]).exits(0);
    assert_eq!((text.stdout.matches("outer();").count(), text.lines().len()), (9000, 18_000));
}

#[test]
fn a_call_that_moves_to_another_cpu_is_one_call() {
    let mut trace = kernel();
    let (entry, exit) = graph_types(&mut trace, &[], &[]);
    trace.event(1, SECOND, 7, entry, &numbers([TEXT, 0]));
    trace.event(0, SECOND + 400_000, 7, exit, &numbers([TEXT, 0, SECOND, SECOND + 400_000]));
    assert_eq!(report(saved(&mut trace), &[]).bodies(), ["! 400.000 us |  outer();"]);
}

#[test]
fn a_packed_32_bit_exit_has_its_true_duration() {
    let mut trace = with_names(TraceBuilder::for_target(false, 4));
    let fields =
        ["unsigned long func", "int depth", "unsigned int overrun", "u64 calltime", "u64 rettime"];
    let id = trace.event_type("ftrace", "funcgraph_exit", &fields, r#""""#);
    let mut record = [u32::from(id), 7, TEXT as u32, 0, 0].map(u32::to_le_bytes).concat();
    record.extend([5000u64, 7500].map(u64::to_le_bytes).concat());
    let trace = saved(trace.raw_event(0, SECOND, &record));
    assert_eq!(report(&trace, &[]).bodies(), ["  2.500 us   |  }"]);
}

#[test]
fn arguments_and_return_values_are_shown() {
    let mut trace = kernel();
    let (entry, exit) =
        graph_types(&mut trace, &["unsigned long args[]"], &["unsigned long retval"]);
    trace.event(0, 1, 7, entry, &[TEXT.into(), 0.into(), words(&[1, 0xff])]);
    trace.event(0, 2, 7, entry, &[MIDDLE.into(), 1.into(), words(&[])]);
    trace.event(0, 3, 7, exit, &numbers([MIDDLE, 1, 0, 1000, 0xffff_ffea]));
    trace.event(0, 4, 7, exit, &numbers([TEXT, 0, 0, 2000, 0x10]));
    let trace = saved(&mut trace);
    let calls = |flags: &[&str]| {
        let text = report(&trace, flags).exits(0);
        text.bodies().iter().map(|body| body[16..].trim().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(calls(&[]), ["outer(0x1, 0xff) {", "middle(); /* = -22 */", "} /* outer = 0x10 */"]);
    assert_eq!(calls(&["-O", "retval-hex"])[1], "middle(); /* = 0xffffffea */");
    assert_eq!(calls(&["-O", "retval-dec"])[2], "} /* outer = 16 */");
    assert_eq!(calls(&["-O", "retval-skip", "-O", "args=0"]), ["outer() {", "middle();", "}"]);
}

#[test]
fn futex_timer_memory_and_kvm_events_match_trace_cmd() {
    let mut trace = kernel();
    let fields = ["u64 uaddr", "u64 op", "u64 val", "u64 utime", "u64 uaddr2", "u64 val3"];
    let futex = trace.event_type("syscalls", "sys_enter_futex", &fields, r#""op: %lx", REC->op"#);
    for operation in (0..14).chain([0x80, 0x189]) {
        trace.event(0, operation, 7, futex, &numbers([0x1000, operation, 20, 30, 0x4000, 50]));
    }
    let fields = ["void * hrtimer", "void * function", "s64 expires", "s64 softexpires"];
    let timer = trace.event_type("timer", "hrtimer_start", &fields, r#""%p", REC->hrtimer"#);
    trace.event(1, 1, 7, timer, &numbers([0x1000, MIDDLE, 20, 30]));
    trace.event(1, 2, 7, timer, &numbers([0x1000, 16, 20, 30]));
    let free = trace.event_type("kmem", "kfree", &["unsigned long call_site"], r#""freed""#);
    trace.event(1, 3, 7, free, &numbers([MIDDLE + 7])).event(1, 4, 7, free, &numbers([16]));
    let fields = ["unsigned int vcpu_id", "unsigned long rip"];
    let entry = trace.event_type("kvm", "kvm_entry", &fields, r#""vcpu %u", REC->vcpu_id"#);
    let fields =
        ["u32 exit_reason", "unsigned long guest_rip", "u32 isa", "u64 info1", "u64 info2"];
    let print = r#""vcpu 0 reason %s rip 0x%lx", __print_symbolic(REC->exit_reason, {12, "HLT"}), REC->guest_rip"#;
    let exit = trace.event_type("kvm", "kvm_exit", &fields, print);
    trace.event(1, 5, 7, entry, &numbers([2, 0xfff0]));
    trace.event(1, 6, 7, exit, &numbers([12, 0xfff0, 1, 0xa, 0xb]));
    if has_peer() {
        assert_like_peer(saved(&mut trace), &[]);
    }
}

#[test]
fn osnoise_samples_name_their_columns() {
    let mut trace = kernel();
    let times = ["u64 noise", "u64 runtime", "u64 max_sample"];
    let counts =
        ["u32 hw_count", "u32 nmi_count", "u32 irq_count", "u32 softirq_count", "u32 thread_count"];
    let osnoise = trace.event_type("ftrace", "osnoise", &[&times[..], &counts].concat(), r#""""#);
    // The first sample in the kernel's osnoise-tracer.rst.
    trace.event(0, 1, 7, osnoise, &numbers([190, 1_000_000, 9, 18, 0, 1007, 18, 1]));
    let expected = "runtime=1000000us noise=190us available=99.98100% max_sample=9us \
                    hw=18 nmi=0 irq=1007 softirq=18 thread=1";
    assert_eq!(report(saved(&mut trace), &[]).bodies(), [expected]);
}
