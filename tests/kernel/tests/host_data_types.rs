//! The types in the guests' recordings, against the accesses that their program counts out.

use std::collections::BTreeMap;
use std::fs;

use kernel_tests::{Finished, host_sh, kept};

const ARCHES: [&str; 2] = ["x86_64", "arm"];

fn annotate(arch: &str, recording: &str, flags: &str) -> Option<Finished> {
    let (recording, root) = (kept(arch, recording)?, tempfile::tempdir().unwrap());
    fs::create_dir(root.path().join("tmp")).unwrap();
    fs::copy(kept(arch, "touches.elf")?, root.path().join("tmp/touches")).unwrap();
    let script = format!("tcmd perf annotate --symfs . -i {} {flags}", recording.display());
    Some(host_sh(root.path(), &script).succeeds())
}

/// The members of the one type in a JSON result that have samples.
fn samples(result: &Finished) -> BTreeMap<String, u64> {
    let json = result.json();
    let members = json["members"].as_array().unwrap().iter();
    let counts = members
        .map(|it| (it["name"].as_str().unwrap().to_owned(), it["samples"].as_u64().unwrap()));
    counts.filter(|(_, samples)| *samples > 0).collect()
}

#[test]
fn each_fault_counts_for_the_member_that_its_instruction_stores() {
    for result in ARCHES
        .iter()
        .filter_map(|arch| annotate(arch, "faults.data", "--data-type=record --format json"))
    {
        assert_eq!(samples(&result), [("hot".into(), 30), ("cold".into(), 10)].into());
        let is_said = |text| result.stderr.contains(text);
        assert!(!is_said("approximate") && !is_said("with -g"), "{}", result.stderr);
    }
}

#[test]
fn the_data_address_names_a_global_that_libc_or_the_kernel_touches() {
    for result in ARCHES
        .iter()
        .filter_map(|arch| annotate(arch, "faults.data", "--data-type=archive --format json"))
    {
        assert_eq!(samples(&result), [("by_libc".into(), 5), ("by_kernel".into(), 3)].into());
    }
}

#[test]
fn a_watchpoint_counts_for_the_instruction_before_its_address() {
    let Some(result) = annotate("x86_64", "watched.data", "--data-type --format json") else {
        return;
    };
    assert_eq!(samples(&result), [("peak".into(), 7)].into());
}

#[test]
fn timer_samples_of_the_kernel_have_its_types_and_are_called_approximate() {
    for arch in ARCHES {
        let flags = format!("--data-type --type-stat -k $VMLINUX_{}", arch.to_uppercase());
        let Some(result) = annotate(arch, "kernel.data", &flags) else { continue };
        result.prints("Annotate type: 'struct ").prints("no_mem_ops").says("are approximate");
    }
}
