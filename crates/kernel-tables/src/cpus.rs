//! Sets of CPUs, in the kernel's two forms: lists and masks.

/// A range that reaches this is refused, not allocated.
const MOST_CPUS: u32 = 1 << 16;

/// Reads a list such as `0,2-5`.
pub fn parse_list(list: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for range in list.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (u32, u32) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        cpus.extend((first <= last && last < MOST_CPUS).then_some(first..=last)?);
    }
    Some(cpus)
}

/// Reads a mask in hexadecimal, with a comma after each 32 bits.
pub fn parse_mask(mask: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    let mut first = 0;
    for group in mask.trim().trim_start_matches("0x").rsplit(',') {
        if group.is_empty() {
            return None;
        }
        for (digit, base) in group.chars().rev().zip((first..).step_by(4)) {
            let bits = digit.to_digit(16)?;
            cpus.extend((0..4).filter(|bit| bits >> bit & 1 == 1).map(|bit| base + bit));
        }
        first += 32;
    }
    Some(cpus)
}

/// The mask of `cpus`, in the form that [`parse_mask`] reads.
pub fn format_mask(cpus: &[u32]) -> String {
    let mut words = vec![0u32; cpus.iter().max().map_or(1, |&last| last as usize / 32 + 1)];
    for &cpu in cpus {
        words[cpu as usize / 32] |= 1 << (cpu % 32);
    }
    words.iter().rev().map(|word| format!("{word:x}")).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_holds_numbers_and_rising_ranges() {
        assert_eq!(parse_list("0, 2-4"), Some(vec![0, 2, 3, 4]));
        for list in ["", "3-1", "0-4000000000", "one"] {
            assert_eq!(parse_list(list), None, "{list}");
        }
    }
}
