//! Reads folded stacks: lines such as `main;work 30`.

use trace_format::Content;

use super::lines::Lines;

/// Gives `visit` each stack, root first and joined by `;`, and its weight. Returns the damage.
pub fn read(content: Content, mut visit: impl FnMut(&str, u64)) -> Vec<String> {
    let mut lines = Lines::new(content);
    let (mut stacks, mut with_two_counts, mut has_fractions) = (0u64, 0, false);
    while let Some(line) = lines.next() {
        if line.is_empty() || line.starts_with("# ") || line == "#" {
            continue;
        }
        let (stack, count) = split_count(&line);
        let Ok(weight) = count.parse() else {
            has_fractions |= count.parse::<f64>().is_ok();
            lines.reject();
            continue;
        };
        stacks += 1;
        with_two_counts += u64::from(split_count(stack).1.parse::<u64>().is_ok());
        visit(stack, weight);
    }
    let mut damage = lines.damage();
    if has_fractions {
        damage.push("a count has to be a whole number\n  scale the counts up".to_owned());
    }
    if stacks > 0 && with_two_counts == stacks {
        damage.push("each line ends in two counts, as from difffolded, and the first is taken for part of a name\n  draw each profile alone".to_owned());
    }
    damage
}

fn split_count(line: &str) -> (&str, &str) {
    line.rsplit_once([' ', '\t']).map_or((line, ""), |(stack, count)| (stack.trim(), count))
}
