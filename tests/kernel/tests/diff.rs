//! `tcmd diff` on two builds of a program, which differ in a known way.
// programs: upgrade

use kernel_tests::Guest;

#[test]
#[ignore = "needs the guest"]
fn an_upgrade_that_triples_parse_and_adds_an_fsync_is_told_so() {
    let guest = Guest::enter();
    let probes = "--probe parse --probe parse%return --probe store --probe store%return \
                  --probe handle --probe handle%return -e raw_syscalls -e sched_switch";
    for (build, requests) in [("v1", 200), ("v2", 120)] {
        let program = guest.install(&format!("upgrade_{build}"));
        let (program, output) = (program.display(), guest.path(build));
        // An fsync costs something only on a disk.
        let script =
            format!("cd /mnt && tcmd record {probes} -o {} {program} {requests}", output.display());
        guest.sh(&script).succeeds();
    }
    let run = guest.sh("tcmd diff --format json --max-growth 20% --noise 10% v1 v2").exits(1);
    let answer = run.json();
    let changes = answer["changes"].as_array().unwrap();
    let find = |name: &str| {
        let found = changes.iter().find(|change| change["name"] == name);
        found.unwrap_or_else(|| panic!("{name} is not listed: {run:?}"))
    };
    assert_eq!(
        (&find("parse")["change"], &find("parse")["after_count"]),
        (&"slower".into(), &120.into())
    );
    assert_eq!(
        (&find("fsync")["change"], &find("fsync")["kind"]),
        (&"new".into(), &"syscall".into())
    );
    let parts = find("handle")["parts"].as_array().unwrap();
    // The rest shrinks if the machine was faster in the second run.
    let grown = parts.iter().filter(|part| part["after_ns"].as_u64() > part["before_ns"].as_u64());
    let mut largest = Vec::from_iter(grown.take(2).map(|part| part["name"].as_str().unwrap()));
    largest.sort_unstable();
    assert_eq!(largest, ["parse", "store"], "{run:?}");
}

#[test]
#[ignore = "needs the guest"]
#[cfg(target_arch = "x86_64")]
fn perf_diff_gives_the_functions_of_two_builds_the_figures_that_perf_gives() {
    let guest = Guest::enter();
    for build in ["v1", "v2"] {
        guest.install(&format!("upgrade_{build}"));
        let record = format!("tcmd perf record -e cpu-clock:u -o {build} ./upgrade_{build} 100");
        guest.sh(&record).succeeds();
    }
    let rows = |tool: &str| {
        let text = guest.sh(&format!("{tool} diff -q -p -s symbol v1 v2")).succeeds().stdout;
        let rows = text.lines().filter(|row| row.contains(" parse") || row.contains(" compute"));
        Vec::from_iter(rows.map(|row| Vec::from_iter(row.split_whitespace()).join(" ")))
    };
    let ours = rows("tcmd perf");
    assert_eq!((ours.len(), &ours), (2, &rows("perf-6.12")));
}

#[test]
#[ignore = "needs the guest"]
#[cfg(target_arch = "x86_64")]
fn samples_with_stacks_show_the_new_system_call() {
    let guest = Guest::enter();
    for build in ["v1", "v2"] {
        let (program, output) = (guest.install(&format!("upgrade_{build}")), guest.path(build));
        let (program, output) = (program.display(), output.display());
        guest.sh(&format!("cd /mnt && tcmd perf record -g -o {output} {program}")).succeeds();
    }
    let run = guest.sh("tcmd diff --format json v1 v2").succeeds();
    let answer = run.json();
    let is_fsync = |it: &&serde_json::Value| it["name"] == "fsync" && it["kind"] == "syscall_cpu";
    let fsync = answer["changes"].as_array().unwrap().iter().find(is_fsync);
    assert!(fsync.is_some_and(|fsync| fsync["change"] == "new"), "{run:?}");
}
