//! Programs from every compiler and level: each recorded value must be the literal in the source.
// programs: probe

use std::collections::BTreeMap;
use std::fs;

use kernel_tests::Guest;
use regex::Regex;

const UNAVAILABLE: &str = "<unavailable>";

/// One value of an `expect` comment.
#[derive(Debug, Clone)]
struct Case {
    place: String,
    value: String,
    /// What each hit must show.
    hits: Vec<String>,
    /// Whether it may be refused even without optimisation.
    is_hard: bool,
}

fn cases(file: &str, source: &str) -> Vec<Case> {
    let mut cases = Vec::new();
    for (index, line) in source.lines().enumerate() {
        let Some((place, values)) =
            line.trim().strip_prefix("// expect ").and_then(|rest| rest.split_once(": "))
        else {
            continue;
        };
        let place =
            if place == "here" { format!("{file}:{}", index + 2) } else { place.to_owned() };
        for (value, hits) in values.split(" | ").map(|pair| pair.split_once(" = ").unwrap()) {
            cases.push(Case {
                place: place.clone(),
                value: value.trim_start_matches('?').to_owned(),
                hits: hits.split(" then ").map(str::to_owned).collect(),
                is_hard: value.starts_with('?'),
            });
        }
    }
    cases
}

/// Defines a probe for each place, in a group named for the build, and returns the cases that were
/// not refused. Case N is the field `vN`.
fn define(guest: &Guest, build: &str, cases: &[Case]) -> BTreeMap<usize, Case> {
    let mut accepted: BTreeMap<_, _> = cases.iter().cloned().enumerate().collect();
    let refusal = Regex::new("cannot record `(.*)` at (.*)").unwrap();
    loop {
        let mut specs: BTreeMap<&str, String> = BTreeMap::new();
        for (number, case) in &accepted {
            let head = || format!("{build}:{build}_at{number}={}", case.place);
            *specs.entry(&case.place).or_insert_with(head) += &format!(" v{number}={}", case.value);
        }
        let flags: String = specs.values().map(|spec| format!(" -a '{spec}'")).collect();
        let outcome = guest.sh(&format!("tcmd probe -q -x {build}{flags}"));
        let Some(named) = refusal.captures(&outcome.stderr) else {
            outcome.succeeds();
            return accepted;
        };
        // Only `$retval` is expected at more than one place.
        let is_named = |case: &Case| {
            case.value == named[1]
                && (case.value != "$retval"
                    || named[2].contains(case.place.trim_end_matches("%return")))
        };
        assert_eq!(
            accepted.extract_if(.., |_, case| is_named(case)).count(),
            1,
            "{build}: {}",
            outcome.stderr
        );
    }
}

/// What each field showed at each hit of one build's events.
fn recorded(report: &str, build: &str) -> BTreeMap<usize, Vec<String>> {
    let mut values: BTreeMap<usize, Vec<String>> = BTreeMap::new();
    let own = report.lines().filter(|line| line.contains(&format!(" {build}_at")));
    for (name, value) in own.flat_map(str::split_whitespace).filter_map(|word| word.split_once('='))
    {
        if let Some(number) = name.strip_prefix('v').and_then(|number| number.parse().ok()) {
            values.entry(number).or_default().push(value.to_owned());
        }
    }
    values
}

fn check_language(language: &str, file: &str, source: &str) {
    let guest = Guest::enter();
    let cases = cases(file, source);
    guest.sh(&format!("cp $PROGRAMS/probe/matrix/{language}_* .")).succeeds();
    let listing = guest.sh("ls").succeeds().stdout;
    let builds: Vec<_> =
        listing.lines().map(|build| (build, define(&guest, build, &cases))).collect();
    let run_all: String = builds.iter().map(|(build, _)| format!("./{build} || exit; ")).collect();
    guest.sh(&format!("tcmd record -e '{language}_*:*' sh -c '{run_all}'")).succeeds();
    let report = guest.sh("tcmd report").succeeds().stdout;

    let (mut faults, mut tally) = (Vec::new(), String::new());
    for (build, accepted) in &builds {
        let recorded = recorded(&report, build);
        let mut refused = Vec::new();
        for (number, case) in cases.iter().enumerate() {
            let seen = recorded.get(&number).cloned().unwrap_or_default();
            let is_true = seen.len() == case.hits.len()
                && seen
                    .iter()
                    .zip(&case.hits)
                    .all(|(seen, wanted)| seen == wanted || seen == UNAVAILABLE);
            if accepted.contains_key(&number) && !is_true {
                faults.push(format!("{build}: {case:?} was {seen:?}"));
            } else if seen != case.hits {
                faults.extend(
                    (build.contains("O0") && !case.is_hard)
                        .then(|| format!("{build}: {case:?} was refused")),
                );
                refused.push(case.value.as_str());
            }
        }
        faults
            .extend((refused.len() > cases.len() / 3).then(|| format!("{build} refuses too much")));
        tally += &format!(
            "{build}: {} right, {} refused {refused:?}\n",
            cases.len() - refused.len(),
            refused.len()
        );
    }
    let name = format!("matrix-{language}.txt");
    fs::write(guest.path(&name), &tally).unwrap();
    guest.keep(&name);
    assert!(faults.is_empty(), "{}\n{tally}", faults.join("\n"));
}

#[test]
#[ignore = "needs the guest"]
fn c_values_are_true_or_refused() {
    check_language("c", "values.c", include_str!("../../programs/probe/values.c"));
}

#[test]
#[ignore = "needs the guest"]
fn cpp_values_are_true_or_refused() {
    check_language("cpp", "values.cpp", include_str!("../../programs/probe/values.cpp"));
}

#[test]
#[ignore = "needs the guest"]
fn rust_values_are_true_or_refused() {
    check_language("rust", "values.rs", include_str!("../../programs/probe/values.rs"));
}
