//! The speed of `tcmd flame`.

use super::Bench;

pub fn run(_bench: &Bench) -> anyhow::Result<()> {
    anyhow::bail!("the flame benchmark is not built yet")
}
