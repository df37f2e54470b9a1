//! The x86-64 build and trace-cmd read what the `record` suite recorded in both guests.

use std::path::Path;

use kernel_tests::{host_sh, kept};

const GUESTS: [&str; 2] = ["x86_64", "arm"];

fn report(tool: &str, file: &Path, filter: &str) -> String {
    let script = format!("set -o pipefail; {tool} -i '{}' {filter}", file.display());
    host_sh(&std::env::temp_dir(), &script).succeeds().stdout
}

fn each_file(name: &str) -> impl Iterator<Item = std::path::PathBuf> {
    GUESTS.into_iter().filter_map(move |arch| kept(arch, name))
}

/// Each event's task, CPU, time and name. The tools are free to differ in what follows.
fn event_heads(report: &str) -> Vec<String> {
    let head = |line: &str| {
        let words: Vec<_> =
            line.split_inclusive(": ").take(2).flat_map(str::split_whitespace).collect();
        line.contains("] ").then(|| words.join(" "))
    };
    report.lines().filter_map(head).collect()
}

#[test]
fn trace_cmd_shows_the_same_events() {
    for file in ["function.dat", "graph.dat", "irq.dat"].into_iter().flat_map(each_file) {
        let ours = event_heads(&report("tcmd report -t -R", &file, ""));
        let theirs = event_heads(&report("trace-cmd report -t -R", &file, ""));
        assert!(!ours.is_empty());
        assert_eq!(ours.iter().zip(&theirs).find(|(a, b)| a != b), None, "{}", file.display());
        assert_eq!(ours.len(), theirs.len(), "{}", file.display());
    }
}

#[test]
fn the_graph_holds_the_ten_reads_of_dd() {
    for file in each_file("graph.dat") {
        let reads = report("tcmd report", &file, "| grep -c ' dd-.* read_zero()'");
        assert_eq!(reads.trim(), "10", "{}", file.display());
    }
}

#[test]
fn trace_cmd_counts_a_million_system_calls() {
    for file in each_file("million.dat") {
        let count = report("trace-cmd report", &file, "| grep -c sys_enter_getppid");
        assert_eq!(count.trim(), "1000000");
    }
}

#[test]
fn both_tools_name_the_culprit_of_the_latency() {
    for file in each_file("irqsoff.dat") {
        assert!(report("tcmd report", &file, "").contains("preemptirqtest"));
        // The module was gone when the kernel wrote the text, so trace-cmd has only the task.
        assert!(report("trace-cmd report", &file, "").contains("task: irq_test"));
    }
}
