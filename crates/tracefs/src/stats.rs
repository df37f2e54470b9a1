//! A CPU buffer's counters.

use crate::{Instance, Result};

/// The counters of one CPU's buffer since it was last cleared.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CpuStats {
    /// Events waiting to be read.
    pub entries: u64,
    /// Events overwritten before they were read.
    pub overrun: u64,
    /// Events dropped because nested writers filled the whole buffer.
    pub commit_overrun: u64,
    /// Events dropped because the buffer was full and `overwrite` is off.
    pub dropped: u64,
    /// Events read.
    pub read: u64,
    /// Bytes waiting to be read.
    pub bytes: u64,
    /// The kernel's own text, which a trace.dat stores.
    pub text: String,
}

impl CpuStats {
    fn parse(text: String) -> Self {
        let count = |label: &str| {
            let value = text.lines().find_map(|line| line.strip_prefix(label)?.strip_prefix(':'));
            let count: i64 = value.and_then(|value| value.trim().parse().ok()).unwrap_or(0);
            // The kernel prints an unsigned long as signed, which shows on 32 bits.
            u64::try_from(count).unwrap_or(u64::from(count as u32))
        };
        Self {
            entries: count("entries"),
            overrun: count("overrun"),
            commit_overrun: count("commit overrun"),
            dropped: count("dropped events"),
            read: count("read events"),
            bytes: count("bytes"),
            text,
        }
    }

    /// Events that no reader will ever see.
    pub fn lost(&self) -> u64 {
        self.overrun + self.commit_overrun + self.dropped
    }
}

impl Instance {
    /// The counters of `cpu`'s buffer.
    pub fn stats(&self, cpu: u32) -> Result<CpuStats> {
        self.read(&format!("per_cpu/cpu{cpu}/stats")).map(CpuStats::parse)
    }

    /// The sum of `count` over all CPUs.
    pub(crate) fn total(&self, count: impl Fn(&CpuStats) -> u64) -> Result<u64> {
        self.cpus()?.into_iter().map(|cpu| Ok(count(&self.stats(cpu)?))).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_32_bit_kernels_count_past_two_billion_is_not_zero() {
        assert_eq!(CpuStats::parse("overrun: -2147483648\n".into()).lost(), 1 << 31);
    }

    #[test]
    fn all_three_kinds_of_loss_are_counted() {
        let text = "entries: 5\noverrun: 100\ncommit overrun: 20\nbytes: 640\n\
                    oldest event ts:     1.5\nnow ts:     2.5\ndropped events: 3\nread events: 7\n";
        let stats = CpuStats::parse(text.into());
        assert_eq!((stats.entries, stats.bytes, stats.read, stats.lost()), (5, 640, 7, 123));
    }
}
