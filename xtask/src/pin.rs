//! `cargo xtask pin`: adds what is new to the snapshots in `tests/release`.

use anyhow::Result;

use crate::process::Run;
use crate::test::cargo_test;

pub fn run() -> Result<()> {
    let targets = ["--bin=tcmd", "--test=release", "--test=workspace"];
    cargo_test("dev")?.args(targets).arg("released_").env("TCMD_PIN", "1").run()
}
