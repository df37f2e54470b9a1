//! `tcmd report` gives the kernel's own text for the blk, hwlat, osnoise and timerlat tracers.
// programs: none

#![cfg(target_arch = "x86_64")]

use kernel_tests::Guest;

const THREE_SAMPLES: &str = "until [ $(grep -vc '^#' $T/trace) -ge 3 ]; do sleep 0.1; done";

/// Traces `load` under `tracer`, and gives each record's text as tcmd and as the kernel print it.
fn texts(setup: &str, tracer: &str, load: &str, event: &str) -> (Vec<String>, Vec<String>) {
    let guest = Guest::enter();
    let script = format!(
        "set -e
        {setup}
        echo {tracer} > $T/current_tracer
        echo 1 > $T/tracing_on
        {load}
        echo 0 > $T/tracing_on
        cat $T/trace
        tcmd extract >&2
        echo nop > $T/current_tracer"
    );
    let kernel = guest.sh(&script).succeeds().stdout;
    let ours = guest.sh("tcmd report").succeeds().stdout;
    let after = |text: &str, mark: &str| -> Vec<String> {
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        lines.filter_map(|line| Some(line.split_once(mark)?.1.trim().to_owned())).collect()
    };
    let (ours, kernel) = (after(&ours, &format!(" {event}: ")), after(&kernel, ": "));
    assert!(!kernel.is_empty(), "{tracer} recorded nothing");
    (ours, kernel)
}

#[test]
#[ignore = "needs the guest"]
fn blk_records_read_as_in_the_kernel() {
    let enable = "/sys/block/vda/trace/enable";
    let write = "dd if=/dev/zero of=out bs=4k count=4 conv=fsync";
    let load = format!("echo 1 > {enable}; {write}; echo 0 > {enable}");
    let (ours, kernel) = texts("", "blk", &load, "blktrace");
    // The kernel's text has the task's latest name, which may have changed.
    let without_task = |text: &String| text.split('[').next().unwrap_or_default().to_owned();
    assert!(
        ours.iter().map(without_task).eq(kernel.iter().map(without_task)),
        "{ours:#?}{kernel:#?}"
    );
}

#[test]
#[ignore = "needs the guest"]
fn timerlat_and_hwlat_samples_read_as_in_the_kernel() {
    let (ours, kernel) =
        texts("echo 20000 > $T/osnoise/timerlat_period_us", "timerlat", THREE_SAMPLES, "timerlat");
    assert_eq!(ours, kernel);

    let setup = "echo 20000 > $T/hwlat_detector/width; echo 50000 > $T/hwlat_detector/window";
    let (ours, kernel) = texts(setup, "hwlat", THREE_SAMPLES, "hwlat");
    assert_eq!(ours, kernel);
}

#[test]
#[ignore = "needs the guest"]
fn osnoise_samples_have_the_kernels_numbers() {
    let setup = "echo 20000 > $T/osnoise/runtime_us; echo 50000 > $T/osnoise/period_us";
    let (ours, kernel) = texts(setup, "osnoise", THREE_SAMPLES, "osnoise");
    let numbers = |text: &String| -> Vec<String> {
        let parts = text.split(|c: char| !c.is_ascii_digit() && c != '.');
        parts.filter(|part| !part.is_empty()).map(str::to_owned).collect()
    };
    assert!(ours.iter().map(numbers).eq(kernel.iter().map(numbers)), "{ours:#?}{kernel:#?}");
}
