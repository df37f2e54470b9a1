//! The speed of `tcmd export`.

use super::Bench;

pub fn run(_bench: &Bench) -> anyhow::Result<()> {
    anyhow::bail!("the export benchmark is not built yet")
}
