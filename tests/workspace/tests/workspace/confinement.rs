//! Cargo confines the host's tests. The `harness` kernel suite tries, in the guest, what that
//! stops; trying it here would reach the host's kernel if the confinement were broken.

use std::process::Command;

#[test]
fn a_test_and_its_children_are_confined() {
    assert!(std::env::var_os("TCMD_CONFINED").is_some(), "cargo did not use .cargo/runner");
    let child = Command::new("cat").arg("/proc/self/status").output().unwrap();
    let status = String::from_utf8(child.stdout).unwrap();
    assert!(status.contains("NoNewPrivs:\t1") && status.contains("Seccomp:\t2"), "{status}");
}
