use super::*;

const TRACE: &str = "\
# tracer: preemptoff
#
# preemptoff latency trace v1.1.5 on 6.1.0-rt
# --------------------------------------------------------------------
# latency: 812 us, #3/9, CPU#11 | (M:preempt_rt VP:0, KP:0, SP:0 HP:0 #P:12)
#    -----------------
#    | task: irq/9-a b--77 (uid:0 nice:-5 policy:1 rt_prio:50)
#    -----------------
#  => started at: take
#  => ended at:   give
#
irq/9-a -77       11d..1.    0us!: lock <-take
[...]
irq/9-a -77       11d.h1.  812us : unlock <-give
irq/9-a -77       11...1.  820us : <stack trace>
 => give
";

fn read(text: &[u8]) -> (Header, Vec<String>) {
    assert!(looks_like_latency_text(text));
    let mut reader = LatencyReader::new(text).unwrap();
    let mut entries = Vec::new();
    while let Some(entry) = reader.next_entry().unwrap() {
        entries.push(format!("{entry:?}"));
    }
    (reader.header().clone(), entries)
}

fn step(line: &str) -> Step<'_> {
    match entry::parse(line.trim()) {
        Entry::Step(step) => step,
        other => panic!("{other:?}"),
    }
}

#[test]
fn header_gives_every_fact() {
    let (header, entries) = read(TRACE.as_bytes());
    assert_eq!((header.tracer, header.latency_us, header.cpu), (Tracer::PreemptOff, 812, 11));
    assert_eq!((header.comm.as_str(), header.pid), ("irq/9-a b-", 77));
    assert_eq!((header.nice, header.policy, header.rt_priority), (-5, 1, 50));
    assert_eq!((header.entries_kept, header.entries_written), (3, 9));
    assert_eq!(header.kernel.as_deref(), Some("6.1.0-rt"));
    assert_eq!(header.ended_at.as_deref(), Some("give"));
    assert_eq!(entries.len(), 5);
    assert_eq!(entries[1], "Omitted");
}

#[test]
fn only_a_critical_section_among_several_cpus_may_hide_a_longer_one() {
    let may_miss = |text: String| read(text.as_bytes()).0.may_miss_longer();
    assert!(may_miss(TRACE.to_owned()));
    assert!(!may_miss(TRACE.replace("#P:12", "#P:1")));
    assert!(!may_miss(TRACE.replace("preemptoff", "wakeup")));
}

#[test]
fn saved_copies_read_like_the_original() {
    let each_line = |prefix: &str| TRACE.lines().map(|l| format!("{prefix}{l}\n")).collect();
    let copies: [String; 10] = [
        TRACE.replace('\n', "\r\n"),
        TRACE.replace('\n', "\r\r\n"),
        TRACE.replace('\n', "\r"),
        format!("\u{feff}{TRACE}"),
        format!("\x1b[32mroot@board\x1b[0m:~# cat trace\n\x1b[?2004l{TRACE}"),
        format!("/ # {TRACE}"),
        each_line("[2024-05-01 10:00:01.250] "),
        each_line("10:00:01.250 "),
        each_line("> "),
        each_line("\t"),
    ];
    let original = read(TRACE.as_bytes());
    for copy in copies {
        assert_eq!(read(copy.as_bytes()), original, "{copy}");
    }
    let utf16: Vec<u8> =
        "\u{feff}".encode_utf16().chain(TRACE.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(&utf16), original);
}

#[test]
fn a_log_may_hold_several_traces_and_empty_ones() {
    let log = format!(
        "# tracer: irqsoff\n#\n{TRACE}/ # cat trace\n{}",
        TRACE.replace("812 us", "900 us")
    );
    let mut reader = LatencyReader::new(log.as_bytes()).unwrap();
    assert_eq!(reader.header().latency_us, 812);
    while reader.next_entry().unwrap().is_some() {}
    assert!(reader.next_trace().unwrap());
    assert_eq!(reader.header().latency_us, 900);
    assert!(!reader.next_trace().unwrap());
}

#[test]
fn texts_without_a_section_are_told_apart() {
    let error = |text: &str| LatencyReader::new(text.as_bytes()).unwrap_err();
    assert!(matches!(error("# tracer: wakeup\n#\n"), LatencyError::NoSection(Tracer::Wakeup)));
    assert!(matches!(error(&TRACE[..140]), LatencyError::IncompleteHeader { .. }));
    let graph = "# tracer: function_graph\n# function_graph latency trace v1.1.5 on 5.10\n";
    assert!(matches!(error(graph), LatencyError::NoHeader));
    assert!(!looks_like_latency_text(graph.as_bytes()));
}

#[test]
fn function_layout_of_each_kernel_generation() {
    for line in [
        "k/0:1: x-42    3d.h1   17us+: callee (caller)",
        "k/0:1: x-42    3d.h1   17us : callee <-caller",
        "k/0:1: x-42       3dN.h1.2   17us#: callee <-caller",
        "k/0:1: x      42   3 9 00000001 00000005 [0a1b2c3d] 0.017ms (+0.002ms): callee <-caller",
    ] {
        let step = step(line);
        assert_eq!(
            (step.comm, step.pid, step.cpu, step.time_us),
            ("k/0:1: x", 42, 3, 17),
            "{line}"
        );
        assert_eq!(step.context, Context::HardIrq, "{line}");
        assert_eq!(step.action, Action::Call { function: "callee", caller: Some("caller") });
    }
    let event = step("sh-1  0d..1  3us : hrtimer_start: function=f <-x");
    assert_eq!(event.action, Action::Event("hrtimer_start: function=f <-x"));
    assert_eq!(step("sh-1  0d..1  52000: f <-g").clock, Clock::Ticks);
}

#[test]
fn wakeups_and_switches_name_their_task() {
    let change = TaskChange { comm: "my hog", pid: 143, cpu: 2, running_priority: 120 };
    let wakeup = step("sh-144  0dNh4.   12us!:      144:120:R   + [002]     143: 49:R my hog");
    assert_eq!(wakeup.action, Action::Wakeup(change));
    let switch = step(
        "9 us |   0)  sh-144  |  d..3. |               |  /*     144:120:R ==> [002]     143: -1:R my hog */",
    );
    assert_eq!(switch.action, Action::Switch(change));
}

#[test]
fn graph_layout_of_each_kernel_generation() {
    let leaf = Action::Leaf { function: "f [m]", depth: 1, duration_ns: 12_500 };
    let new = step("7 us |   1)  a|b-166   |  d.s1. | + 12.500 us   |    f [m](); /* = 0x0 */");
    assert_eq!(
        (new.comm, new.time_us, new.context, new.action),
        ("a|b", 7, Context::SoftIrq, leaf)
    );
    let old = step("360.774522 |   1)  sh-166   |  d.s1  12.500 us   |    f [m]();");
    assert_eq!((old.time_us, old.clock, old.action), (360_774_522, Clock::Boot, leaf));
    let enter = step("360.774522 |   1)  sh-166   |  d.s1              |  g(a=1) {");
    assert_eq!(enter.action, Action::Enter { function: "g", depth: 0 });
    let exit = step("9 us |   1)  sh-166   |  d.... |   1234567 us |  } /* g = -22 */");
    assert_eq!(
        exit.action,
        Action::Exit { function: Some("g"), depth: 0, duration_ns: 1_234_567_000 }
    );
}

#[test]
fn places_split_into_their_parts() {
    let place = Place::parse("spin.part.0+0x5c/0xf0 [my_module] <ffffffffa000421c>");
    assert_eq!((place.function, place.offset), ("spin.part.0", Some(0x5c)));
    assert_eq!((place.module, place.address), (Some("my_module"), Some(0xffff_ffff_a000_421c)));
    assert!(Place::parse("0xbf000120").is_nameless());
    assert_eq!(Place::parse("f(name=[1])").module, None);
}
