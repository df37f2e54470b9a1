//! Durations as people read them.

/// A duration to four figures, such as `50.74 ms`.
pub fn format_nanos(nanos: u64) -> String {
    // The bounds sit where rounding would reach the next unit.
    let (scale, unit) = match nanos {
        0..1_000 => return format!("{nanos} ns"),
        1_000..999_950 => (1e3, "us"),
        999_950..999_950_000 => (1e6, "ms"),
        _ => (1e9, "s"),
    };
    let value = nanos as f64 / scale;
    let decimals = match value {
        ..9.9995 => 3,
        ..99.995 => 2,
        _ => 1,
    };
    format!("{value:.decimals$} {unit}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_print_to_four_figures() {
        assert_eq!(format_nanos(50_743_000), "50.74 ms");
        assert_eq!(format_nanos(999), "999 ns");
        assert_eq!(format_nanos(999_999), "1.000 ms");
        assert_eq!(format_nanos(123_456), "123.5 us");
    }
}
