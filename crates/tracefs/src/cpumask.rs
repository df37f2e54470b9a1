//! CPU masks, in the kernel's form: hexadecimal, with a comma after each 32 bits.

pub(crate) use kernel_tables::cpus::format_mask as format;
use kernel_tables::cpus::parse_mask;

use crate::{Error, Result};

/// The kernel's form of the mask `typed`, less the CPUs that are not `possible`. `-1` is all.
pub(crate) fn parse(typed: &str, possible: &[u32]) -> Result<String> {
    if typed == "-1" {
        return Ok(format(possible));
    }
    let asked = parse_mask(typed).ok_or_else(|| {
        Error::invalid(
            format!("`{typed}` is not a CPU mask"),
            "give it in hexadecimal: 5 is CPUs 0 and 2, and -1 is all",
        )
    })?;
    let present: Vec<_> = asked.iter().copied().filter(|cpu| possible.contains(cpu)).collect();
    if present.is_empty() && !asked.is_empty() {
        return Err(Error::invalid(
            format!("the CPU mask {typed} holds none of this machine's CPUs"),
            format!("all of them are {}", format(possible)),
        ));
    }
    Ok(format(&present))
}

impl crate::Instance {
    /// The CPUs that `tracing_cpumask` lets events in from.
    pub fn traced_cpus(&self) -> Result<Vec<u32>> {
        let text = self.value("tracing_cpumask")?;
        parse_mask(&text)
            .ok_or(Error::Unexpected { path: self.path().join("tracing_cpumask"), text })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_take_the_kernels_form() {
        let forty: Vec<_> = (0..40).collect();
        for (typed, kernel) in
            [("5", "5"), ("0xC", "c"), ("-1", "ff,ffffffff"), ("100000001", "1,1"), ("1,2", "1,2")]
        {
            assert_eq!(parse(typed, &forty).unwrap(), kernel);
        }
        assert_eq!(parse("ff", &[0, 1]).unwrap(), "3");
    }

    #[test]
    fn a_mask_of_absent_cpus_or_of_words_is_refused() {
        for typed in ["10", "0-3", "", "all"] {
            assert!(parse(typed, &[0, 1]).is_err(), "{typed}");
        }
    }
}
