//! What a watch costs while all is well, beside a recording of the same events in the same boot.

use std::fmt::Write;

use anyhow::{Context, Result};

use super::Bench;
use super::measure::median;
use crate::arch::Arch;
use crate::stage;

/// The events of `tcmd time`, with their stacks. `record` samples no places, so it does less.
const EVENTS: &str = "--probe step --probe step%return \
    -e sched_switch -R 'stacktrace if prev_state & 3' -e sched_waking -e sched_wakeup \
    -e sched_wakeup_new -e sched_migrate_task -e sched_process_fork -e irq -e local_timer_entry \
    -e local_timer_exit -e hrtimer_start -e hrtimer_expire_entry -R stacktrace \
    -e hrtimer_expire_exit -e block_rq_issue -e block_rq_complete -e workqueue_execute_start \
    -e workqueue_execute_end -e raw_syscalls -e page_fault_user";

const SECONDS: u64 = 10;
/// The long run's minutes. The first is quiet, and each other one begins with a spike.
const MINUTES: usize = 10;
const SPIKES: [&str; 3] = ["hog:900", "work:900", "nap:900"];

/// Leaves the start and the end out, which a watch of days pays once. It prints the CPU time of
/// tcmd's threads in nanoseconds, and its resident KiB before and after.
const MEASURE: &str = r#"
cp programs/spikes programs/cpu_time /mnt; cd /mnt
resident() { awk '/^VmRSS/ { print $2 }' /proc/$1/status; }
measure() {
    name=$1 seconds=$2; shift 2
    rm -rf over trace.dat* incidents
    "$@" -- ./spikes until:over >/tmp/said 2>&1 & tool=$!
    until pgrep -x loop >/dev/null; do kill -0 $tool || { cat /tmp/said; exit 1; }; sleep 1; done
    sleep 3; cpu=$(./cpu_time $tool) memory=$(resident $tool)
    sleep $seconds
    echo "figures $name $(($(./cpu_time $tool) - cpu)) $memory $(resident $tool)"
    touch over; wait $tool || { cat /tmp/said; exit 1; }
}
follow() {
    minutes=$1; shift
    rm -rf incidents
    tcmd watch time step --over 700ms -- ./spikes "$@" >/tmp/said 2>&1 & tool=$!
    for minute in $(seq $minutes); do
        sleep 60
        kill -0 $tool || { cat /tmp/said; exit 1; }
        mib=$(awk '/^(VmRSS|RssAnon|VmHWM)/ { printf " %.1f |", $2 / 1024 }' /proc/$tool/status)
        echo "| $minute | $(ls incidents 2>/dev/null | wc -l) |$mib"
        touch minute$minute
    done
    # A watch that met a breach exits 1.
    wait $tool || [ -d incidents ] || { cat /tmp/said; exit 1; }
}
"#;

pub fn run(bench: &Bench) -> Result<()> {
    let watch = "tcmd watch time step --over 5s";
    let tools = [
        ("tcmd record", format!("tcmd record {EVENTS}")),
        ("tcmd watch", watch.to_owned()),
        ("tcmd watch --detect user", format!("{watch} --detect user")),
    ];
    let mut script = MEASURE.to_owned();
    for _ in 0..bench.runs {
        for (index, (_, command)) in tools.iter().enumerate() {
            writeln!(script, "measure {index} {SECONDS} {command}")?;
        }
    }
    if bench.long {
        let spikes = (1..MINUTES).zip(SPIKES.iter().cycle());
        let plan =
            String::from_iter(spikes.map(|(at, spike)| format!("until:minute{at} {spike} ")));
        writeln!(script, "follow {MINUTES} {plan} until:minute{MINUTES}")?;
    }
    let mut guest = stage::guest_with_programs(Arch::X86_64, "release", Some(&["watch"]))?;
    guest.timeout += std::time::Duration::from_secs(
        60 * MINUTES as u64 + 2 * SECONDS * (bench.runs * tools.len()) as u64,
    );
    let output = guest.read(&script)?;
    println!("\n{SECONDS} quiet seconds of a 500 Hz loop");
    println!(
        "{:30}{:>13}{:>13}{:>13}{:>13}",
        "", "own CPU ms", "of record's", "MiB before", "MiB after"
    );
    let [record_ns, ..] = medians(&output, 0)?;
    for (index, (title, _)) in tools.iter().enumerate() {
        let [cpu_ns, before_kib, after_kib] = medians(&output, index)?;
        let row = [cpu_ns / 1e6, cpu_ns / record_ns, before_kib / 1024.0, after_kib / 1024.0];
        println!("{title:30}{}", row.map(|value| format!("{value:13.2}")).concat());
    }
    if bench.long {
        println!("\n| Minute | Incidents | Peak so far, MiB | Resident | Anonymous |");
        println!("|--:|--:|--:|--:|--:|");
        output.lines().filter(|line| line.starts_with('|')).for_each(|row| println!("{row}"));
    }
    Ok(())
}

fn medians(output: &str, tool: usize) -> Result<[f64; 3]> {
    let prefix = format!("figures {tool} ");
    let figures = |line: &str| {
        let numbers: Option<Vec<f64>> = line.split(' ').map(|word| word.parse().ok()).collect();
        let numbers = numbers.and_then(|numbers| <[f64; 3]>::try_from(numbers).ok());
        numbers.with_context(|| format!("bad figures: {line}"))
    };
    let runs = output.lines().filter_map(|line| line.strip_prefix(&prefix)).map(figures);
    let runs = runs.collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|column| median(runs.iter().map(|run| run[column]))))
}
