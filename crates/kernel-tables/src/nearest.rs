//! Ranks known names by their likeness to a mistyped one.

/// The names of `known` that `typed` was most likely meant to be, the likeliest first.
///
/// Case does not count. Nor does a prefix that `typed` lacks, as in `system:event` or `scope::name`.
pub fn nearest<T: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = T>) -> Vec<String> {
    const MOST: usize = 5;
    const SHORTEST_FRAGMENT: usize = 3;
    let typed = typed.to_ascii_lowercase().replace('*', "");
    let most_edits = (typed.len() / 3).clamp(1, 4);
    let distance = |name: &str| {
        let name = name.to_ascii_lowercase();
        if !typed.is_empty() && last_part(&typed) == last_part(&name) {
            return Some(0);
        }
        let compared = if typed.contains(':') { &name } else { last_part(&name) };
        let edits = (compared.len().abs_diff(typed.len()) <= most_edits)
            .then(|| strsim::osa_distance(&typed, compared))
            .filter(|&edits| edits <= most_edits);
        // A name that only holds the typed text ranks after every misspelling.
        let holds = || typed.len() >= SHORTEST_FRAGMENT && compared.contains(&typed);
        edits.or_else(|| holds().then(|| most_edits + compared.len()))
    };
    let mut ranked: Vec<_> = known
        .into_iter()
        .filter_map(|name| Some((distance(name.as_ref())?, name.as_ref().to_owned())))
        .collect();
    ranked.sort_unstable();
    ranked.dedup();
    ranked.into_iter().take(MOST).map(|(_, name)| name).collect()
}

fn last_part(name: &str) -> &str {
    name.rsplit(':').next().unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typo_a_wrong_system_and_a_fragment_each_find_the_event() {
        let known = ["sched:sched_switch", "sched:sched_waking", "irq:softirq_entry"];
        for typed in ["sched_swtich", "irq:sched_switch", "switch"] {
            assert_eq!(nearest(typed, known)[0], "sched:sched_switch", "{typed}");
        }
        assert!(nearest("zebra", known).is_empty());
    }

    #[test]
    fn a_function_is_found_without_its_scope() {
        assert_eq!(nearest("prase", ["main", "json::Parse"]), ["json::Parse"]);
    }
}
