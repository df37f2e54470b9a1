//! What perf says of the same sites, given one sample at each.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use debug_info::Binary;

use crate::{Claim, Score, Site};

const PERF: &str = "perf-6.12";
const LOAD_ADDRESS: u64 = 0x1000_0000;

/// A recording in the layout for pipes, of a program that is mapped whole.
fn recording(binary: &Binary, sites: &[Site]) -> Vec<u8> {
    const IP_AND_TID: u64 = 3;
    let header = |kind: u64, words: u64| kind | 2 << 32 | (8 * words) << 48;
    let mut words = vec![u64::from_le_bytes(*b"PERFILE2"), 16];
    words.extend([
        header(64, 16),
        1 | 112 << 32,
        2,
        1,
        IP_AND_TID,
        0,
        0,
        0,
        0,
        0,
        0,
        0,
        0,
        0,
        0,
        1,
    ]);
    let mut path = binary.elf().path().as_os_str().as_encoded_bytes().to_vec();
    path.resize((path.len() + 1).next_multiple_of(8), 0);
    words.extend([header(1, 5 + path.len() as u64 / 8), 7 << 32 | 7, LOAD_ADDRESS, 1 << 24, 0]);
    words.extend(path.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
    for site in sites {
        let offset = binary.elf().file_offset(site.address).unwrap();
        words.extend([header(9, 3), LOAD_ADDRESS + offset, 7 << 32 | 7]);
    }
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

/// `None` if perf is missing or crashes. Its figures are only shown, so that fails no test.
pub fn score(binary: &Binary, sites: &[Site]) -> Option<Score> {
    let root = tempfile::tempdir().unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    // perf reads the code under --symfs, and the DWARF at the recorded path.
    let copy = root.path().join(binary.elf().path().strip_prefix("/").unwrap());
    fs::create_dir_all(copy.parent().unwrap()).unwrap();
    fs::copy(binary.elf().path(), copy).unwrap();
    fs::write(&file, recording(binary, sites)).unwrap();
    let mut perf = Command::new(PERF);
    perf.args([
        "report",
        "--stdio",
        "--no-demangle",
        "-w",
        "9,999,999",
        "-s",
        "symoff,typeoff",
        "-t",
        "\t",
        "-i",
        "-",
        "--symfs",
    ]);
    let output = perf.arg(root.path()).stdin(file.reopen().unwrap()).output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let row = |line: &str| {
        let [_, place, claim] = *line.split('\t').map(str::trim).collect::<Vec<_>>() else {
            return None;
        };
        let number = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
        let (symbol, offset) = place.strip_prefix("[.] ")?.rsplit_once('+')?;
        let address = binary.symbols().named(symbol).next()?.address + number(offset)?;
        let (name, rest) = claim.rsplit_once(" +")?;
        let is_struct = !rest.ends_with("(no field)")
            || name.contains("struct ")
            || name.contains('<')
            || name.starts_with(char::is_uppercase);
        let name = if name.trim() == "struct" { "(unnamed)" } else { name.trim_end_matches("[]") };
        Some((address, (name.to_owned(), number(rest.split(' ').next()?)?, is_struct)))
    };
    let claims: HashMap<_, _> = text.lines().filter_map(row).collect();
    let claim = |site: &Site| {
        let (name, offset, is_struct) =
            claims.get(&site.address).filter(|it| it.0 != "(unknown)")?.clone();
        let is_pointer = name.ends_with(['*', '&']) || name.starts_with(['&', '*']);
        Some(Claim {
            name: if is_pointer { "*".to_owned() } else { name },
            offset,
            is_struct: is_struct && !is_pointer,
        })
    };
    output.status.success().then(|| Score::of(sites, claim))
}
