//! The speed of `tcmd report`.

use super::Bench;

pub fn run(_bench: &Bench) -> anyhow::Result<()> {
    anyhow::bail!("the report benchmark is not built yet")
}
