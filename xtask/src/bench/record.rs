//! The speed of `tcmd record`.

use super::Bench;

pub fn run(_bench: &Bench) -> anyhow::Result<()> {
    anyhow::bail!("the record benchmark is not built yet")
}
