//! The performance monitoring units that the kernel describes in sysfs.

use std::path::{Path, PathBuf};

use super::scope::parse_cpu_list;
use crate::attr::Attr;
use crate::host;

const DEVICES: &str = "/sys/bus/event_source/devices";

pub(super) struct Pmu {
    pub name: String,
    pub kind: u32,
    folder: PathBuf,
}

impl Pmu {
    pub(super) fn all() -> Vec<Self> {
        Self::all_in(Path::new(DEVICES))
    }

    pub(super) fn all_in(devices: &Path) -> Vec<Self> {
        let open = |name: String| {
            let folder = devices.join(&name);
            Some(Self { kind: host::read(folder.join("type"))?.parse().ok()?, name, folder })
        };
        host::names_in(devices).into_iter().filter_map(open).collect()
    }

    /// The events that the unit has names for.
    pub(super) fn events(&self) -> Vec<String> {
        host::names_in(self.folder.join("events"))
            .into_iter()
            .filter(|name| !name.contains('.'))
            .collect()
    }

    /// The terms that an event's name stands for; with a suffix, its `.scale` or `.unit`.
    pub(super) fn event(&self, name: &str) -> Option<String> {
        host::read(self.folder.join("events").join(name))
    }

    /// The CPUs on which the unit's events are opened, if not all.
    pub(super) fn cpus(&self) -> Option<Vec<u32>> {
        ["cpumask", "cpus"]
            .iter()
            .find_map(|file| parse_cpu_list(&host::read(self.folder.join(file))?))
    }

    /// Whether this is the unit of one kind of core. Those outside the cores have a `cpumask`.
    pub(super) fn is_of_cores(&self) -> bool {
        self.folder.join("cpus").is_file()
    }

    /// Puts `value` into the bits that the unit assigns to `term`.
    pub(super) fn set(&self, attr: &mut Attr, term: &str, value: u64) -> Result<(), String> {
        let whole_word =
            matches!(term, "config" | "config1" | "config2").then(|| format!("{term}:0-63"));
        let format = whole_word.or_else(|| host::read(self.folder.join("format").join(term)));
        place(
            attr,
            &format.ok_or_else(|| format!("{} has no term or event '{term}'", self.name))?,
            value,
        )
        .ok_or_else(|| format!("{value:#x} does not fit '{term}'"))
    }
}

/// Spreads `value` over bits that are given as `config:0-7,32-35`.
fn place(attr: &mut Attr, format: &str, mut value: u64) -> Option<()> {
    let (word, bits) = format.split_once(':')?;
    let word = match word {
        "config" => &mut attr.config,
        "config1" => &mut attr.config1,
        "config2" => &mut attr.config2,
        _ => return None,
    };
    for bit in parse_cpu_list(bits)? {
        *word = *word & !1u64.checked_shl(bit)? | (value & 1) << bit;
        value >>= 1;
    }
    (value == 0).then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_spread_over_split_bit_ranges() {
        let mut attr = Attr::new(4, 0xff00);
        assert_eq!(place(&mut attr, "config:0-7,32-35", 0x1c0), Some(()));
        assert_eq!(attr.config, 0x1_0000_ffc0);
        assert_eq!(place(&mut attr, "config:0-7", 0x100), None);
    }
}
