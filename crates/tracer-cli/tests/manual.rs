//! Each `$` command in the manual's console blocks prints what is shown below it.

use std::os::unix::fs::symlink;
use std::process::Command;

use test_corpus::{fixture, repository};

#[test]
fn the_manuals_output_is_real() {
    let folder = tempfile::tempdir().unwrap();
    symlink(fixture("x86_64-crc-with-hog.dat"), folder.path().join("trace.dat")).unwrap();
    symlink(repository().join("tests"), folder.path().join("tests")).unwrap();
    let mut count = 0;
    for page in repository().join("docs").read_dir().unwrap() {
        let text = std::fs::read_to_string(page.unwrap().path()).unwrap_or_default();
        for block in text.split("```console\n$ tcmd ").skip(1) {
            let (arguments, shown) = block.split("```").next().unwrap().split_once('\n').unwrap();
            let script = format!("{} {arguments}", env!("CARGO_BIN_EXE_tcmd"));
            let ran =
                Command::new("sh").args(["-c", &script]).current_dir(&folder).output().unwrap();
            // A page may leave out the tables at the end.
            let printed = String::from_utf8(ran.stdout).unwrap();
            assert!(printed.starts_with(shown), "tcmd {arguments}\n{printed}");
            count += 1;
        }
    }
    assert!(count >= 3, "{count} examples");
}
