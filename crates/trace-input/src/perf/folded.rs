//! Reads folded stacks: lines such as `main;work 30`.

use trace_format::Content;

use super::lines::Lines;

/// Gives `visit` each stack, root first and joined by `;`, and its weight. Returns the damage.
pub fn read(content: Content, mut visit: impl FnMut(&str, u64)) -> Vec<String> {
    let mut lines = Lines::new(content);
    while let Some(line) = lines.next() {
        match parse(&line) {
            Some((stack, weight)) => visit(stack, weight),
            None if line.is_empty() || line.starts_with('#') => {}
            None => lines.reject(),
        }
    }
    lines.damage()
}

fn parse(line: &str) -> Option<(&str, u64)> {
    let (stack, weight) = line.rsplit_once([' ', '\t']).filter(|_| !line.starts_with("# "))?;
    Some((stack.trim(), weight.parse().ok()?))
}
