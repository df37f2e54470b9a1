//! The speed of `tcmd probe`.

use super::Bench;

pub fn run(_bench: &Bench) -> anyhow::Result<()> {
    anyhow::bail!("the probe benchmark is not built yet")
}
