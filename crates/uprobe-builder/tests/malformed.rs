//! Damaged files give errors: never a panic, and never a hang.

mod programs;

use std::fs;

use debug_info::ElfFile;
use programs::Folder;
use uprobe_builder::Error;

const SOURCE: &str = "#include <sys/sdt.h>
enum mode { SLOW, FAST };
struct state { int id : 5; enum mode mode; struct state *next; char name[4]; float grid[2][2]; };
volatile int counter;
static inline int step(struct state *state, int by) { return state->id += by; }
__attribute__((noinline)) int run(struct state copy, struct state *state) { return step(state, copy.id) + counter; }
int main(int argc, char **argv)
{
    struct state state = { argc, FAST };
    for (int i = 0; i < argc; i++)
        DTRACE_PROBE2(test, turn, i, run(state, &state));
    return step(&state, counter);
}
";

/// xorshift64: the same damage on every run.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 % limit) as usize
    }
}

fn build(command: &str) -> (Folder, Vec<u8>) {
    let folder = Folder::with(&[("p.c", SOURCE)]);
    folder.sh(&format!(
        "{command} -idirafter /usr/include/$(gcc -print-multiarch) -shared -fPIC -nostdlib p.c -o p"
    ));
    let bytes = fs::read(folder.path("p")).unwrap();
    (folder, bytes)
}

/// `TCMD_MUTATIONS=20000` makes a longer run.
fn survives_damage(command: &str, seed: u64) {
    let (_folder, bytes) = build(command);
    let elf = ElfFile::from_bytes("p", bytes.clone()).unwrap();
    let stored = elf
        .sections()
        .iter()
        .filter(|section| section.size > 0)
        .filter_map(|section| Some((section.file_offset?, section.size)));
    let headers = [(0, 0x200), (bytes.len() as u64 - 0x600, 0x600)];
    let info =
        elf.section(".debug_info").map(|info| (info.file_offset.unwrap(), info.size)).unwrap();
    let regions: Vec<_> = stored.chain(headers).chain([info; 8]).collect();
    let mut random = Random(seed);
    for _ in 0..std::env::var("TCMD_MUTATIONS").map_or(150, |count| count.parse().unwrap()) {
        let mut damaged = bytes.clone();
        for _ in 0..=random.below(3) {
            let (start, size) = regions[random.below(regions.len() as u64)];
            let value =
                [0, 0xff, 0x80, random.below(256) as u8, random.below(256) as u8][random.below(5)];
            let at = start as usize + random.below(size);
            damaged
                .iter_mut()
                .skip(at)
                .take([1, 1, 1, 4, 8][random.below(5)])
                .for_each(|byte| *byte = value);
        }
        uprobe_builder::exercise(&damaged);
    }
    (0..bytes.len()).step_by(997).for_each(|length| uprobe_builder::exercise(&bytes[..length]));
}

#[test]
fn optimised_gcc_output_survives_damage() {
    survives_damage("gcc -gdwarf-5 -O2", 1);
}

#[test]
fn clang_output_survives_damage() {
    survives_damage("clang -gdwarf-5", 2);
}

#[test]
fn arm_output_survives_damage() {
    survives_damage("arm-linux-gnueabihf-gcc -marm -gdwarf-4 -Og", 3);
}

#[test]
fn damaged_dwarf_is_reported_as_damaged_rather_than_as_missing() {
    let (folder, mut bytes) = build("gcc -g");
    let info =
        ElfFile::from_bytes("p", bytes.clone()).unwrap().section(".debug_info").unwrap().clone();
    let middle = (info.file_offset.unwrap() + info.size / 2) as usize;
    bytes[middle..middle + 64].fill(0x7f);
    fs::write(folder.path("p"), bytes).unwrap();
    assert!(matches!(folder.resolve("p", "main argc"), Err(Error::DamagedDwarf { .. })));
}
