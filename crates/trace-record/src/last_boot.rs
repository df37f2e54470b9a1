//! A buffer that persists across boots holds the addresses of the boot that filled it.

use std::io::Write;

use tracefs::Instance;

/// What to add to an address of this boot to get that of the last one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shift {
    text: u64,
    data: u64,
}

impl Shift {
    /// `None` unless the buffer's addresses differ from this boot's.
    pub fn of(instance: &Instance, kallsyms: &[u8]) -> Option<Self> {
        Self::parse(&instance.read("last_boot_info").ok()?, kallsyms)
            .filter(|shift| (shift.text, shift.data) != (0, 0))
    }

    /// Linux 6.12 gives the differences, and later kernels the old address of `_text`.
    fn parse(info: &str, kallsyms: &[u8]) -> Option<Self> {
        let delta = |label| {
            let value = info.lines().find_map(|line| line.strip_prefix(label))?;
            Some(value.trim().parse::<i64>().ok()?.wrapping_neg().cast_unsigned())
        };
        if let (Some(text), Some(data)) = (delta("text delta:"), delta("data delta:")) {
            return Some(Self { text, data });
        }
        let then = info.lines().find_map(|line| line.strip_suffix("[kernel]"))?;
        let now = kernel_tables::kallsyms::address_in(kallsyms, "_text")?;
        let shift = u64::from_str_radix(then.trim(), 16).ok()?.wrapping_sub(now);
        Some(Self { text: shift, data: shift })
    }

    /// The kernel's own symbols where they were. Nothing says where the modules' were.
    pub fn symbols(self, kallsyms: &[u8]) -> Vec<u8> {
        kernel_tables::kallsyms::moved(kallsyms, self.text)
    }

    pub fn printk_formats(self, table: &[u8]) -> Vec<u8> {
        let mut moved = Vec::with_capacity(table.len());
        for (address, rest) in lines(table) {
            let _ = writeln!(moved, "{:#x} {rest}", address.wrapping_add(self.data));
        }
        moved
    }
}

/// Each line's leading address, and the rest.
fn lines(table: &[u8]) -> impl Iterator<Item = (u64, &str)> {
    table.split(|byte| *byte == b'\n').filter_map(|line| {
        let (address, rest) = str::from_utf8(line).ok()?.split_once(' ')?;
        Some((u64::from_str_radix(address.trim_start_matches("0x"), 16).ok()?, rest))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: &[u8] = b"81200000 T _text\n81200040 t f\nc0000000 t g\t[demo]\n";

    #[test]
    fn both_kinds_of_boot_info_move_symbols_back() {
        for info in ["text delta:\t2097152\ndata delta:\t2097152\n", "81000000\t[kernel]\n"] {
            let shift = Shift::parse(info, NOW).unwrap();
            assert_eq!(shift.symbols(NOW), b"81000000 T _text\n81000040 t f\n");
            assert_eq!(shift.printk_formats(b"0x81300000 : \"x\"\n"), b"0x81100000 : \"x\"\n");
        }
        assert_eq!(Shift::parse("# Current\n", NOW), None);
    }
}
