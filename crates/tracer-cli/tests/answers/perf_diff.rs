//! `perf diff` beside perf's.

use std::process::Command;

use test_corpus::{corpus, has_program};

use crate::run;

/// Each line's words. perf labels nameless code with one of its addresses, and brackets a module.
fn rows(text: &str) -> Vec<String> {
    let row = |line: &str| {
        let words = line.split([' ', ',']).filter(|word| !word.is_empty());
        let words = words.map(|word| {
            if word.starts_with("0x") || word == "0000000000000000" { "[unknown]" } else { word }
        });
        let words = words.map(|word| {
            word.strip_suffix(".ko").map_or(word.to_owned(), |name| format!("[{name}]"))
        });
        Vec::from_iter(words).join(" ")
    };
    text.lines().filter(|line| !line.starts_with("# ..")).map(row).collect()
}

#[test]
fn the_table_is_perfs_under_each_flag() {
    let files = ["callgraph-3.8", "armv7-3.4"]
        .map(|name| corpus(&format!("public/perf/quipper-{name}.perf.data")));
    let [Some(old), Some(new)] = files.each_ref().map(|path| path.as_ref()?.to_str()) else {
        return;
    };
    if !has_program("perf") {
        return;
    }
    let nowhere = tempfile::tempdir().unwrap();
    for flags in [
        "",
        "-s comm,dso -p -F",
        "-s dso -c delta",
        "-s dso -c ratio -p -F",
        "-s dso -c wdiff:2,3 -F",
        "-s comm -b -q",
        "-s dso -o 0",
        "-s comm -t , -p",
        "-s comm,dso -d chrome",
        "-s comm,dso -C chrome,swapper --percentage relative",
        "-s dso --cpu 1",
        &format!("-s dso -o 2 -p {new}"),
    ] {
        let words = ["diff", "-f", "--symfs", nowhere.path().to_str().unwrap()].into_iter();
        let words = Vec::from_iter(words.chain(flags.split_whitespace()).chain([old, new]));
        let theirs =
            Command::new("perf").args(&words).arg("--kallsyms=/dev/null").output().unwrap();
        let ours = run(["perf"].into_iter().chain(words));
        assert_eq!(ours.status, Some(0), "{flags}: {}", ours.stderr);
        let (mut ours, mut theirs) =
            (rows(&ours.stdout), rows(&String::from_utf8_lossy(&theirs.stdout)));
        // Rows with equal figures may come in any order.
        let figures = |rows: &[String]| {
            Vec::from_iter(rows.iter().map(|row| {
                row.split(char::is_alphabetic).next().map(|it| it.trim_end_matches('[').to_owned())
            }))
        };
        assert_eq!(figures(&ours), figures(&theirs), "{flags}");
        ours.sort();
        theirs.sort();
        assert_eq!(ours, theirs, "{flags}");
        assert!(ours.len() > 3, "{flags}");
    }
}

#[test]
fn what_needs_branch_records_is_refused_by_name() {
    for flag in ["--stream", "--cycles-hist", "--compute=cycles"] {
        let refusal = run(["perf", "diff", flag]);
        assert!(refusal.status == Some(2) && refusal.stderr.contains("branch records"), "{flag}");
    }
}
