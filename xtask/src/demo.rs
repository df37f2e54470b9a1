//! `cargo xtask demo`: tcmd's two main jobs, on the guest's kernel.

use anyhow::Result;

use crate::arch::Arch;
use crate::stage;

const SCRIPT: &str = r#"
set -e
cp "$PROGRAMS/crc_random" /mnt
cp "$EXAMPLES/crc_random.c" /mnt
cd /mnt
show() { printf '\n$ %s\n' "$*"; "$@"; }

echo "== What kept interrupts off? A test module does, for 50 ms."
show tcmd record -p irqsoff -- sh -c \
    'insmod $MODULES/preemptirq_delay_test.ko test_mode=irq delay=50000 burst_size=10; sleep 1'
show tcmd report

printf '\n== What is `crc` at line 35 of main?\n'
show tcmd probe --source=./ -x ./crc_random -L main
show tcmd probe --source=./ -x ./crc_random main:35 crc
printf '\n$ %s\n' 'tcmd record -e probe_crc_random:main_L35 --duration 1 ./crc_random | head -n 5'
tcmd record -e probe_crc_random:main_L35 --duration 1 ./crc_random >printed
head -n 5 printed
printf '\n$ %s\n' 'tcmd report | head -n 6'
tcmd report >reported
head -n 6 reported
"#;

pub fn run() -> Result<()> {
    let guest = stage::guest_with_programs(Arch::X86_64, "demo", Some(&["crc"]))?;
    let examples = crate::process::quoted(crate::paths::checkout().join("examples"));
    guest.run(&format!("{}\nEXAMPLES={examples}{SCRIPT}", stage::PREAMBLE))
}
