//! Builds, tests, measures and packages tcmd.

fn main() {}
