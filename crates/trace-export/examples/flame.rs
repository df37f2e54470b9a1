//! Draws a flame graph of the folded stacks on stdin:
//! `echo 'main;crc32 3' | cargo run --example flame >flame.svg`

use std::io::{self, BufRead};

use trace_export::flame::{Caption, FoldedStacks, Frame, FrameKind, Unit};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut stacks = FoldedStacks::default();
    for line in io::stdin().lock().lines() {
        let line = line?;
        let (names, count) = line.rsplit_once(' ').ok_or("expected `a;b;c COUNT`")?;
        let frames = names.split(';').map(|name| Frame { name, kind: FrameKind::User });
        stacks.add(frames, count.parse()?);
    }
    let caption = Caption { title: "Flame graph", unit: Unit::Samples };
    Ok(stacks.write_svg(&caption, &mut io::stdout().lock())?)
}
