//! The start that a flight recorder gave up is a loss, also where its file does not mark it.

use trace_format::synthetic::TraceBuilder;
use trace_format::{FileOption, Lost, Record, Selection, Trace};

/// A file of tcmd 0.1.0. Each CPU has events at some microseconds, of a count that was read.
fn unmarked(cpus: &[(std::ops::Range<u64>, u64)]) -> Trace {
    let mut trace = TraceBuilder::new();
    trace.description.options.push(FileOption::Version("tcmd 0.1.0".into()));
    for (cpu, (times, read)) in (0..).zip(cpus) {
        for time in times.clone() {
            trace.raw_event(cpu, time * 1000, &[1; 64]);
        }
        let stats = format!("CPU: {cpu}\noldest event ts:     0.009990\nread events: {read}\n");
        trace.description.options.push(FileOption::CpuStat(stats));
    }
    trace.open()
}

fn losses(trace: &Trace, selection: Selection) -> Vec<(u32, u64, Lost)> {
    let (mut records, mut losses) = (trace.select(selection), Vec::new());
    while let Some(record) = records.next_record() {
        if let Record::Lost(loss) = record {
            losses.push((loss.stream.cpu, loss.timestamp, loss.count));
        }
    }
    losses
}

#[test]
fn a_trimmed_cpu_begins_with_a_loss_and_a_quiet_one_does_not() {
    let trace = unmarked(&[(7000..10_000, 10_000), (9990..10_000, 10)]);
    assert_eq!(losses(&trace, Selection::default()), [(0, 7_000_000, Lost::Counted(7000))]);
    assert_eq!(losses(&trace, Selection::default().since(9_000_000)), []);
}

#[test]
fn the_parts_of_a_split_lost_nothing() {
    let first = unmarked(&[(0..3000, 10_000), (0..3000, 10_000)]);
    let last_with_a_quiet_cpu = unmarked(&[(7000..10_000, 10_000), (9990..10_000, 20)]);
    let last = unmarked(&[(7000..10_000, 10_000), (7001..10_000, 10_000)]);
    for part in [first, last, last_with_a_quiet_cpu] {
        assert_eq!(losses(&part, Selection::default()), []);
    }
}

#[test]
fn a_real_flight_recording_lacks_what_the_kernel_counted_and_the_file_has_not() {
    let Some(path) = test_corpus::corpus("late/uneven-start.dat") else { return };
    let trace = Trace::open(path).unwrap();
    let (mut records, mut totals) = (trace.records(), [0; 2]);
    while let Some(record) = records.next_record() {
        totals[record.stream().cpu as usize] += match record {
            Record::Lost(trace_format::Loss { count: Lost::Counted(count), .. }) => count,
            _ => 1,
        };
    }
    // The `read events` of the kernel's statistics.
    assert_eq!(totals, [20_177, 120_682]);
}
