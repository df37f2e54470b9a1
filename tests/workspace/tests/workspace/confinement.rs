//! Cargo confines the host's tests. The `harness` kernel suite tries the control files, in the guest.

use std::process::Command;

fn printed(program: &str, arguments: &[&str]) -> String {
    String::from_utf8(Command::new(program).args(arguments).output().unwrap().stdout).unwrap()
}

#[test]
fn a_tests_children_can_neither_sample_nor_mount() {
    assert!(std::env::var_os("TCMD_CONFINED").is_some(), "cargo did not use .cargo/runner");
    let status = printed("cat", &["/proc/self/status"]);
    assert!(status.contains("NoNewPrivs:\t1") && status.contains("Seccomp:\t2"), "{status}");

    // No kernel would act on such arguments: without the filter they give EINVAL or EFAULT.
    for call in [libc::SYS_perf_event_open, libc::SYS_bpf, libc::SYS_mount, libc::SYS_fsopen] {
        let script = format!("syscall({call}, -1, -1, -1, -1, -1); print $! + 0");
        assert_eq!(printed("perl", &["-e", &script]), libc::EPERM.to_string(), "call {call}");
    }
}
