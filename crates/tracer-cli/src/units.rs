//! Durations and sizes, as people type and read them.

use std::time::Duration;

pub use trace_print::units::format_nanos;

const NANOS_PER_UNIT: &[(&str, u64)] = &[
    ("ns", 1),
    ("us", 1_000),
    ("µs", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("", 1_000_000_000),
    ("m", 60_000_000_000),
    ("min", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

/// Reads `200us`, `1.5ms` or `10` (seconds) as nanoseconds, exactly.
pub fn parse_nanos(text: &str) -> Result<u64, String> {
    exact_nanos(text.trim()).ok_or_else(|| {
        "expected a number with a unit (ns, us, ms, s, min, h), such as 200us; a bare number is seconds"
            .to_owned()
    })
}

/// [`parse_nanos`] for a limit that is compared with, where a number taken for seconds would
/// silently let everything pass.
pub fn parse_limit(text: &str) -> Result<u64, String> {
    let has_unit = text.trim().ends_with(char::is_alphabetic);
    exact_nanos(text.trim()).filter(|&nanos| has_unit || nanos == 0).ok_or_else(|| {
        "expected a number with a unit (ns, us, ms, s, min, h), such as 200us".to_owned()
    })
}

fn exact_nanos(text: &str) -> Option<u64> {
    let unit_start = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, unit) = text.split_at(unit_start);
    let (_, scale) = NANOS_PER_UNIT.iter().find(|(name, _)| *name == unit.trim_start())?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    (digits.checked_mul(u128::from(*scale))? / divisor).try_into().ok()
}

/// [`parse_nanos`] as a [`Duration`].
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    parse_nanos(text).map(Duration::from_nanos)
}

/// Reads `500K`, `20M`, `1.5GiB` or `4096` as bytes. Each unit is 1024 of the one before.
pub fn parse_bytes(text: &str) -> Result<u64, String> {
    let start = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let unit = text[start..].trim().to_ascii_uppercase();
    let prefix = unit.strip_suffix("IB").or(unit.strip_suffix('B')).unwrap_or(&unit);
    let power = ["", "K", "M", "G", "T"].iter().position(|known| *known == prefix);
    let size = text[..start].parse::<f64>().ok().zip(power);
    let size = size.map(|(number, power)| (number * (1u64 << (10 * power)) as f64) as u64);
    size.filter(|&size| size > 0).ok_or_else(|| "expected a size such as 50M".to_owned())
}

/// A size such as `1.4 MiB`.
pub fn format_bytes(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_keep_every_nanosecond() {
        assert_eq!(parse_nanos("200us"), Ok(200_000));
        assert_eq!(parse_nanos("1.5 ms"), Ok(1_500_000));
        assert_eq!(parse_nanos("1700000000.123456789"), Ok(1_700_000_000_123_456_789));
        assert_eq!(parse_nanos(".5"), Ok(500_000_000));
    }

    #[test]
    fn what_is_no_duration_is_refused() {
        for text in ["", "ms", "-1", "1.2.3", "5 days", "99999999999999999999h"] {
            assert!(parse_nanos(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_limit_needs_its_unit() {
        assert_eq!(parse_limit("200us"), Ok(200_000));
        assert!(parse_limit("200").is_err());
    }
}
